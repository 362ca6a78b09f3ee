//! The builders through which users write settings.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::setting::Callback;
use super::{
    Entry, InvocationType, Lane, Origin, QueueDiscipline, Reference, Setting, Subject, WhenFull,
};
use crate::limit::LimitAlgorithm;

/// A set of overrides and additions, for a builder or for retuning a running manager.
///
/// Pipelines and workloads are found by name, or by id (their full path) where two share a name.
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

    /// Removes the mapping of a route.
    #[track_caller]
    pub fn unmap_route(self, route: &str) -> Self {
        self.with(Subject::Manager, vec![(Setting::UnmapRoute(route.to_owned()), Origin::caller())])
    }

    /// Removes the mapping of a key.
    #[track_caller]
    pub fn unmap_key(self, key: &str) -> Self {
        self.with(Subject::Manager, vec![(Setting::UnmapKey(key.to_owned()), Origin::caller())])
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

macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty)?) => $setting:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(mut self $(, $arg: $ty)?) -> Self {
            self.0.push(($setting, Origin::caller()));
            self
        }
    )*};
}

macro_rules! mapping_setters {
    ($($(#[$doc:meta])* fn $name:ident => $setting:path;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(mut self, $name: impl IntoIterator<Item: AsRef<str>>) -> Self {
            let origin = Origin::caller();
            let settings = $name.into_iter().map(|text| $setting(text.as_ref().to_owned()));
            self.0.extend(settings.map(|setting| (setting, origin.clone())));
            self
        }
    )*};
}

impl LaneSettings {
    setters! {
        /// The most closures that the lane runs at once, its pipelines' `core_threads` included.
        fn max_running(limit: usize) => Setting::MaxRunning(limit);
        /// The stack size of the lane's threads, in bytes.
        fn stack_size(bytes: usize) => Setting::StackSize(bytes);
        /// How far the lane's threads lower their OS priority, from 0 to 19. It is 5 for
        /// `CpuIntense` and 0 for the others, and has an effect on Linux and Android only.
        fn nice(increment: u8) => Setting::Nice(increment);
        /// Reports each closure that runs longer than this as an incident. `None` is off.
        fn watchdog(limit: impl Into<Option<Duration>>) => Setting::Watchdog(limit.into());
        /// Called on each of the lane's threads before its first closure.
        fn on_thread_start(hook: impl Fn() + Send + Sync + 'static)
            => Setting::OnThreadStart(Callback(Arc::new(hook)));
        /// Called on each of the lane's threads that has run a closure, before it ends.
        fn on_thread_stop(hook: impl Fn() + Send + Sync + 'static)
            => Setting::OnThreadStop(Callback(Arc::new(hook)));
    }
}

impl PipelineSettings {
    setters! {
        /// What the pipeline is for, shown in dumps and on the dashboard.
        fn description(text: &str) => Setting::Description(text.to_owned());
        /// The lane whose threads run the pipeline's closures.
        fn lane(lane: Lane) => Setting::Lane(lane);
        /// How many of the lane's threads no other pipeline can take.
        fn core_threads(count: usize) => Setting::CoreThreads(count);
        /// The number of slots.
        fn max_concurrent(limit: usize) => Setting::MaxConcurrent(limit);
        /// How long a thread that last served this pipeline stays idle before it ends.
        fn keep_alive(idle: Duration) => Setting::KeepAlive(idle);
        /// The order in which waiting work is served.
        fn queue(discipline: QueueDiscipline) => Setting::Queue(discipline);
        /// How much work may wait.
        fn max_queue_depth(depth: usize) => Setting::MaxQueueDepth(depth);
        /// What happens to work that finds the queue full.
        fn when_full(action: WhenFull) => Setting::WhenFull(action);
        /// How long work may wait for a slot. `None` is for ever.
        fn max_latency(wait: impl Into<Option<Duration>>) => Setting::MaxLatency(wait.into());
        /// In a `Fair` queue, the most slots that one tenant holds. `None` is all of them.
        fn max_per_tenant(limit: impl Into<Option<usize>>) => Setting::MaxPerTenant(limit.into());
    }
    mapping_setters! {
        /// Maps these routes to the pipeline.
        fn routes => Setting::Route;
        /// Maps these keys to the pipeline.
        fn keys => Setting::Key;
    }
}

impl WorkloadSettings {
    setters! {
        /// The pipeline that the workload runs in.
        fn pipeline(name: &str) => Setting::Pipeline(Reference::Named(name.to_owned()));
        /// The most slots that the workload holds.
        fn max_concurrent(limit: usize) => Setting::MaxConcurrent(limit);
        /// Its place in a `Priority` queue: higher goes first.
        fn priority(priority: i32) => Setting::Priority(priority);
        /// Its share of slot time in a `Fair` queue.
        fn weight(weight: u32) => Setting::Weight(weight);
        /// How strategies treat the jobs that map to it.
        fn invocation(invocation: InvocationType) => Setting::Invocation(invocation);
        /// Makes the limit tune itself, up to `max_concurrent`.
        fn elastic() => Setting::Elastic(true);
        /// Makes the limit `max_concurrent`, also for an `#[elastic_workload]`.
        fn fixed() => Setting::Elastic(false);
        /// The lowest that an elastic limit goes.
        fn min_concurrent(limit: usize) => Setting::MinConcurrent(limit);
        /// Where an elastic limit starts.
        fn initial_concurrent(limit: usize) => Setting::InitialConcurrent(limit);
        /// The run time that an elastic limit keeps the work under.
        fn target_latency(latency: impl Into<Option<Duration>>)
            => Setting::TargetLatency(latency.into());
    }
    mapping_setters! {
        /// Maps these routes to the workload.
        fn routes => Setting::Route;
        /// Maps these keys to the workload.
        fn keys => Setting::Key;
    }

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
