//! Building a manager.

use std::fmt;
use std::sync::Arc;

use super::WorkloadManager;
use super::catalog::{Catalog, Layers};
use super::integration::Integrations;
use crate::clock::{Clock, ManualClock};
use crate::config::{
    ConfigError, Lane, LaneSettings, PipelineSettings, Settings, WorkloadSettings,
};
use crate::error::Error;
use crate::fleet::Member;
use crate::os::Spawner;
use crate::report::{Incident, Reporter};
use crate::scheduler::{Parts, Scheduler, Testing};

/// Builds a manager from the attributes, with overrides and additions.
///
/// Pipelines and workloads are found by name, or by id (their full path) where two share a name.
#[must_use = "end with `init()` for the global manager, or `build()` for a private one"]
pub struct Builder {
    /// One layer for each call of `settings`, and one for the calls before it.
    earlier: Vec<Settings>,
    settings: Settings,
    #[cfg(feature = "config")]
    pub(super) sources: super::sources::Sources,
    reporter: Reporter,
    clock: Option<ManualClock>,
    inline: bool,
    pub(crate) spawner: Spawner,
    pub(crate) testing: Testing,
    pub(crate) integrations: Integrations,
}

macro_rules! as_in_settings {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty),*);)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(mut self, $($arg: $ty),*) -> Self {
            self.settings = self.settings.$name($($arg),*);
            self
        }
    )*};
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            earlier: Vec::new(),
            settings: Settings::new(),
            #[cfg(feature = "config")]
            sources: super::sources::Sources::default(),
            reporter: Reporter::default(),
            clock: None,
            inline: false,
            spawner: Spawner::default(),
            testing: Testing::default(),
            integrations: Integrations::registered(),
        }
    }

    as_in_settings! {
        /// Sets options of a lane.
        fn lane(lane: Lane, set: impl FnOnce(LaneSettings) -> LaneSettings);
        /// Overrides options of a pipeline that exists.
        fn pipeline(name: &str, set: impl FnOnce(PipelineSettings) -> PipelineSettings);
        /// Adds a pipeline.
        fn add_pipeline(name: &str, set: impl FnOnce(PipelineSettings) -> PipelineSettings);
        /// Overrides options of a workload that exists.
        fn workload(name: &str, set: impl FnOnce(WorkloadSettings) -> WorkloadSettings);
        /// Adds a workload.
        fn add_workload(name: &str, set: impl FnOnce(WorkloadSettings) -> WorkloadSettings);
        /// Sets the default lane, which is also that of pipelines that name none.
        fn default_lane(lane: Lane);
        /// Sets the pipeline for unmapped requests and for workloads that name none.
        fn default_pipeline(name: &str);
        /// Names the Valkey or Redis that holds the limits of items with `fleet`.
        fn fleet_url(url: &str);
        /// Separates this fleet from others in the same store.
        fn fleet_name(name: &str);
        /// Removes the mapping of a route.
        fn unmap_route(route: &str);
        /// Removes the mapping of a key.
        fn unmap_key(key: &str);
    }

    /// Applies a whole set of settings, which outranks the calls before it.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.earlier.extend([std::mem::take(&mut self.settings), settings]);
        self
    }

    /// Sets who hears of the failures of tasks that nobody awaited, and of schedulables. By default
    /// they go to standard error, at most five a second.
    pub fn on_unobserved_error(mut self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.reporter.on_unobserved = Some(Arc::new(hook));
        self
    }

    /// Sets who hears of [`Incident`]s. By default they go to standard error, at most five a second.
    pub fn on_incident(mut self, hook: impl Fn(&Incident) + Send + Sync + 'static) -> Self {
        self.reporter.on_incident = Some(Arc::new(hook));
        self
    }

    /// For tests: tells the time by this clock.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Some(clock.clone());
        self
    }

    /// For tests: starts no lane threads. A closure, handler or listener runs on the thread that
    /// makes it ready, which with a free slot is its submitter. Limits and queues work as usual.
    pub fn inline(mut self) -> Self {
        self.inline = true;
        self
    }

    /// Builds a private manager, which shares nothing with any other.
    ///
    /// # Errors
    ///
    /// If the configuration is bad.
    pub fn build(self) -> Result<WorkloadManager, ConfigError> {
        let (manager, _member) = self.build_with_member()?;
        #[cfg(feature = "fleet")]
        _member.map_or(Ok(()), |member| start_member(&manager, member))?;
        Ok(manager)
    }

    /// Leaves it to the caller to join the member to a store.
    pub(crate) fn build_with_member(
        self,
    ) -> Result<(WorkloadManager, Option<Member>), ConfigError> {
        let Self { earlier, settings, reporter, clock, inline, testing, spawner, .. } = self;
        let mut layers = Layers { builder: earlier, ..Layers::default() };
        layers.builder.push(settings);
        #[cfg(feature = "config")]
        let problems = self.sources.read(&mut layers)?;
        #[cfg(not(feature = "config"))]
        let problems = Vec::new();
        let live = Arc::new(layers.resolve(None, problems)?);
        let Integrations { hooks, publish } = self.integrations;
        let parts = Parts {
            clock: Clock::new(clock),
            hooks,
            publish,
            catalog: Box::new(Catalog::new(layers, Arc::clone(&live))),
            reporter,
            spawner,
            inline,
            testing,
        };
        let manager = WorkloadManager { scheduler: Scheduler::build(&live.plan.lanes, parts) };
        if let Some(incident) = live.router.unknown_methods(None) {
            manager.scheduler.report(incident);
        }
        let member = Member::new(&manager.scheduler, &live.plan);
        Ok((manager, member))
    }
}

#[cfg(feature = "fleet")]
fn start_member(manager: &WorkloadManager, member: Member) -> Result<(), crate::config::Problem> {
    let (scheduler, options) = (&manager.scheduler, &manager.catalog().live.load().plan.options);
    let url = crate::config::option!(options, FleetUrl).expect("a member has a store");
    let address = crate::fleet::store::Address::parse(&url.0).expect("it has been checked");
    let events = scheduler.fleet.events().expect("the member has joined");
    crate::fleet::start(member, &address, events, &scheduler.spawner).map_err(|error| {
        let origin = options.origin(workload_options::Key::FleetUrl).expect("it is set");
        crate::config::Problem::new(origin, format!("the fleet got no thread from the OS: {error}"))
    })
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("earlier", &self.earlier)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
