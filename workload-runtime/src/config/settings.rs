//! The builders through which users write settings.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::callback::Callback;
use super::value::{RateText, StoreUrl};
use super::{
    Entry, InvocationType, Lane, Origin, QueueDiscipline, Reference, Setting, Subject, WhenFull,
};
use crate::control::elastic::LimitAlgorithm;

/// A set of overrides and additions, for a builder or for retuning a running manager.
///
/// Pipelines and workloads are found by name, or by id (their full path) where two share a name.
///
/// With the feature `config`, it is `Deserialize` from any self-describing format, with the tables and
/// options of the file. A null means `"none"`. A problem names the path to its key, since serde tells no lines.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settings {
    pub(crate) entries: Vec<Entry>,
}

/// Options of one lane.
#[derive(Debug)]
#[must_use]
pub struct LaneSettings(pub(crate) Vec<(Setting, Origin)>);

/// Options of one pipeline, named as in `#[pipeline_config]`.
#[derive(Debug)]
#[must_use]
pub struct PipelineSettings(pub(crate) Vec<(Setting, Origin)>);

/// Options of one workload, named as in `#[static_workload]` and `#[elastic_workload]`.
#[derive(Debug)]
#[must_use]
pub struct WorkloadSettings(pub(crate) Vec<(Setting, Origin)>);

impl Settings {
    /// Settings that change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn has_origin(&self, origin: &Origin) -> bool {
        self.entries.iter().flat_map(|it| &it.settings).any(|it| it.1 == *origin)
    }

    /// Sets options of a lane.
    #[track_caller]
    pub fn lane(self, lane: Lane, set: impl FnOnce(LaneSettings) -> LaneSettings) -> Self {
        self.with(Subject::Lane(lane), set(LaneSettings(Vec::new())).0)
    }

    /// Overrides options of a pipeline that exists.
    #[track_caller]
    pub fn pipeline(
        self,
        name: &str,
        set: impl FnOnce(PipelineSettings) -> PipelineSettings,
    ) -> Self {
        let subject = Subject::Pipeline(Reference::Named(name.to_owned()));
        self.with(subject, set(PipelineSettings(Vec::new())).0)
    }

    /// Adds a pipeline.
    #[track_caller]
    pub fn add_pipeline(
        self,
        name: &str,
        set: impl FnOnce(PipelineSettings) -> PipelineSettings,
    ) -> Self {
        let subject = Subject::Pipeline(Reference::Added(name.to_owned()));
        self.with(subject, set(PipelineSettings(Vec::new())).0)
    }

    /// Overrides options of a workload that exists.
    #[track_caller]
    pub fn workload(
        self,
        name: &str,
        set: impl FnOnce(WorkloadSettings) -> WorkloadSettings,
    ) -> Self {
        let subject = Subject::Workload(Reference::Named(name.to_owned()));
        self.with(subject, set(WorkloadSettings(Vec::new())).0)
    }

    /// Adds a workload.
    #[track_caller]
    pub fn add_workload(
        self,
        name: &str,
        set: impl FnOnce(WorkloadSettings) -> WorkloadSettings,
    ) -> Self {
        let subject = Subject::Workload(Reference::Added(name.to_owned()));
        self.with(subject, set(WorkloadSettings(Vec::new())).0)
    }

    /// Sets the lane of pipelines that name none.
    #[track_caller]
    pub fn default_lane(self, lane: Lane) -> Self {
        self.with(Subject::Manager, vec![(Setting::DefaultLane(lane), Origin::caller())])
    }

    /// Sets the pipeline for unmapped requests and for workloads that name none.
    #[track_caller]
    pub fn default_pipeline(self, name: &str) -> Self {
        let subject = Subject::Pipeline(Reference::Named(name.to_owned()));
        self.with(subject, vec![(Setting::Default(true), Origin::caller())])
    }

    /// Names the Valkey or Redis that holds the limits of items with `fleet`.
    #[track_caller]
    pub fn fleet_url(self, url: &str) -> Self {
        let setting = Setting::FleetUrl(StoreUrl(url.to_owned()));
        self.with(Subject::Manager, vec![(setting, Origin::caller())])
    }

    /// Separates this fleet from others in the same store.
    #[track_caller]
    pub fn fleet_name(self, name: &str) -> Self {
        self.with(Subject::Manager, vec![(Setting::FleetName(name.to_owned()), Origin::caller())])
    }

    /// Removes the mapping of a route.
    #[track_caller]
    pub fn unmap_route(self, route: &str) -> Self {
        self.with(
            Subject::Manager,
            vec![(Setting::UnmapRoutes(route.to_owned()), Origin::caller())],
        )
    }

    /// Removes the mapping of a key.
    #[track_caller]
    pub fn unmap_key(self, key: &str) -> Self {
        self.with(Subject::Manager, vec![(Setting::UnmapKeys(key.to_owned()), Origin::caller())])
    }

    pub(crate) fn of_lane(&self, lane: Lane) -> impl Iterator<Item = &Setting> {
        let entries = self.entries.iter().filter(move |it| it.subject == Subject::Lane(lane));
        entries.flat_map(|entry| entry.settings.iter().map(|(setting, _)| setting))
    }

    pub(crate) fn remove_overridden_by(&mut self, newer: &Self) {
        let mut decided = HashSet::new();
        for Entry { subject, settings, .. } in &newer.entries {
            decided.extend(settings.iter().flat_map(|(setting, _)| setting.decides(subject)));
        }
        self.entries.retain_mut(|Entry { subject, settings, .. }| {
            settings.retain(|(older, _)| !older.decides(subject).any(|it| decided.contains(&it)));
            !settings.is_empty()
        });
    }

    #[track_caller]
    fn with(mut self, subject: Subject, settings: Vec<(Setting, Origin)>) -> Self {
        self.entries.push(Entry { subject, origin: Origin::caller(), settings });
        self
    }
}

/// A builder method, whose argument suits the option's type.
macro_rules! setter {
    ($builder:ident $doc:literal $name:ident $key:ident [Texts]) => {
        setter!($builder $doc $name(texts: impl IntoIterator<Item: AsRef<str>>)
            => texts.into_iter().map(|text| Setting::$key(text.as_ref().to_owned())));
    };
    ($builder:ident $doc:literal $name:ident $key:ident [String]) => {
        setter!($builder $doc $name(text: &str) => [Setting::$key(text.to_owned())]);
    };
    ($builder:ident $doc:literal $name:ident $key:ident [ThreadHook]) => {
        setter!($builder $doc $name(hook: impl Fn() + Send + Sync + 'static)
            => [Setting::$key(Callback(Arc::new(hook)))]);
    };
    ($builder:ident $doc:literal $name:ident $key:ident [Option<RateText>]) => {
        setter!($builder $doc $name<'a>(rate: impl Into<Option<&'a str>>)
            => [Setting::$key(rate.into().map(|text| RateText(text.to_owned())))]);
    };
    ($builder:ident $doc:literal $name:ident $key:ident [Option<$ty:ty>]) => {
        setter!($builder $doc $name(value: impl Into<Option<$ty>>) => [Setting::$key(value.into())]);
    };
    ($builder:ident $doc:literal $name:ident $key:ident [$ty:ty]) => {
        setter!($builder $doc $name(value: $ty) => [Setting::$key(value)]);
    };
    ($builder:ident $doc:literal $name:ident$(<$life:lifetime>)?($($arg:ident: $ty:ty)?) => $settings:expr) => {
        impl $builder {
            #[doc = $doc]
            #[track_caller]
            pub fn $name$(<$life>)?(mut self $(, $arg: $ty)?) -> Self {
                let origin = Origin::caller();
                self.0.extend($settings.into_iter().map(|setting| (setting, origin.clone())));
                self
            }
        }
    };
}

macro_rules! setters {
    (
        settings { $(
            $key:ident $name:ident $ty:tt $default:tt $places:tt
            $change:ident $range:ident $example:literal $($doc:literal)?;
        )* }
        attributes_only $others:tt
    ) => { $($(setters!($places ($doc $name $key $ty));)?)* };
    ([$($place:ident)+] $row:tt) => { $(setters!($place $row);)+ };
    (Lane ($($row:tt)+)) => { setter!(LaneSettings $($row)+); };
    (Pipeline ($($row:tt)+)) => { setter!(PipelineSettings $($row)+); };
    (Mapping $row:tt) => {};
    ($workload:ident ($($row:tt)+)) => { setter!(WorkloadSettings $($row)+); };
}

workload_options::table!(setters);

setter!(WorkloadSettings "The pipeline that the workload runs in."
    pipeline(name: &str) => [Setting::Pipeline(Reference::Named(name.to_owned()))]);
setter!(WorkloadSettings "Makes the limit tune itself, up to `max_concurrent`."
    elastic() => [Setting::Elastic(true)]);
setter!(WorkloadSettings "Makes the limit `max_concurrent`, also for an `#[elastic_workload]`."
    fixed() => [Setting::Elastic(false)]);

impl WorkloadSettings {
    /// Replaces the algorithm of an elastic limit. Each manager calls `new` once.
    #[track_caller]
    pub fn algorithm<A: LimitAlgorithm>(
        mut self,
        new: impl Fn() -> A + Send + Sync + 'static,
    ) -> Self {
        let factory = move || Box::new(new()) as Box<dyn LimitAlgorithm>;
        self.0.push((Setting::Algorithm(Callback(Arc::new(factory))), Origin::caller()));
        self
    }
}
