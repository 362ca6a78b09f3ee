//! Everything about a manager at one moment: what the dashboard shows, as data.
//!
//! [`WorkloadManager::snapshot`](crate::WorkloadManager::snapshot) takes one. Fields may be added.

use std::fmt;
use std::time::{Duration, SystemTime};

use workload_options::Rate;

pub use crate::config::Quotas;
use crate::config::{Lane, QueueDiscipline};
use crate::error::{Label, Limit};
use crate::report::Stats;
pub use crate::report::{AdaptiveChange, CallerSnapshot, ObservedOverload, Overload, RouteCounts};

/// A manager. Its pipelines are read one after another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Tells this manager from any other, in any process. Counts compare only under one id.
    pub id: u64,
    /// When it was taken, by a clock that never steps.
    pub taken: SystemTime,
    /// How long the manager has been running.
    pub uptime: Duration,
    /// All four.
    pub lanes: Vec<LaneSnapshot>,
    /// The routes and keys in force.
    pub mappings: Vec<MappingSnapshot>,
    /// The requests that have matched no route or key.
    pub unmapped_requests: u64,
    /// By pipeline, then name.
    pub strategies: Vec<StrategySnapshot>,
    /// The last 16 changes of the configuration and the last 16 that were refused, the latest first.
    pub changes: Vec<ConfigChange>,
    /// The last call of `reload`, if it was refused. The file then differs from what is in force.
    pub failed_reload: Option<ConfigChange>,
    /// The name of the pipeline that takes what matches no route or key.
    pub default_pipeline: Option<String>,
}

/// A lane and its pipelines.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaneSnapshot {
    /// Which it is.
    pub lane: Lane,
    /// Closures that have a thread.
    pub running: usize,
    /// Closures that wait.
    pub pending: usize,
    /// The most closures that it runs at once. At 0 it is paused.
    pub max_running: usize,
    /// OS threads, idle ones included.
    pub threads: usize,
    /// The most that it has had.
    pub peak_threads: usize,
    /// The first is the lane's own queue, which is named as the lane is.
    pub pipelines: Vec<PipelineSnapshot>,
}

/// A pipeline and its workloads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PipelineSnapshot {
    /// Its name, or its id where the name is shared.
    pub name: String,
    /// The option `description`.
    pub description: String,
    /// The option `queue`.
    pub queue: QueueDiscipline,
    /// The option `core_threads`.
    pub core_threads: usize,
    /// The most threads that its lane can give it.
    pub most_threads: usize,
    /// The option `max_queue_depth`.
    pub max_queue_depth: usize,
    /// The option `max_latency`.
    pub max_latency: Option<Duration>,
    /// The option `max_per_tenant`.
    pub max_per_tenant: Option<usize>,
    /// The option `rate_per_tenant`.
    pub rate_per_tenant: Option<Rate>,
    /// Its time-out, rates and cost.
    pub quotas: Quotas,
    /// The option `observe`.
    pub observed: bool,
    /// The first few of the adaptive layer's routes that have a limit and are in use.
    pub limited_routes: Vec<RouteSnapshot>,
    /// The adaptive layer's routes.
    pub routes: Vec<RouteCounts>,
    /// When work last ended, to within a few milliseconds.
    pub last_end: Option<SystemTime>,
    /// Whether it has refused work in the last five seconds, or a closure submitted now would find no room.
    pub overloaded: bool,
    /// Its counts and times.
    pub stats: Stats,
    /// The first is work submitted to the pipeline itself, which is named as the pipeline is.
    pub workloads: Vec<WorkloadSnapshot>,
    /// The few that have run longest, longest first.
    pub running: Vec<WorkSnapshot>,
    /// The few that have waited longest, longest first.
    pub waiting: Vec<WorkSnapshot>,
    /// The last 16, the latest first.
    pub overloads: Vec<Overload>,
    /// The same for those that `observe` has let through.
    pub observed_overloads: Vec<ObservedOverload>,
    /// The most refused and the busiest of the last one to two minutes.
    pub tenants: Vec<CallerSnapshot>,
    /// The same for partitions, and for the adaptive layer's routes.
    pub partitions: Vec<CallerSnapshot>,
    pub(crate) binding_limit: Option<Limit>,
    /// Whether that is a rate of a fleet.
    pub(crate) is_binding_shared: bool,
    pub(crate) is_mostly_closures: bool,
    /// Whether some tenants have been left out of their list.
    #[doc(hidden)]
    pub has_more_tenants: bool,
    /// The same for partitions.
    #[doc(hidden)]
    pub has_more_partitions: bool,
}

/// A workload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkloadSnapshot {
    /// Its name, or its id where the name is shared.
    pub name: String,
    /// Whether its limit tunes itself.
    pub elastic: bool,
    /// The option `observe`.
    pub observed: bool,
    /// Its counts and times.
    pub stats: Stats,
    /// Since start-up, by reasons such as `completed` and `queue_full`.
    pub outcomes: Vec<(&'static str, u64)>,
    /// Since start-up: each distinct time, ascending, and how often it was seen.
    pub wait_times: Vec<(Duration, u64)>,
    /// The same for runs.
    pub run_times: Vec<(Duration, u64)>,
    /// The same for the waits for an executor.
    pub executor_delays: Vec<(Duration, u64)>,
    /// Its time-out, rates and cost.
    pub quotas: Quotas,
    /// The option `retry`.
    pub retry: u8,
    /// The option `breaker`.
    pub has_breaker: bool,
    /// Its own, or those of its partitions.
    pub open_breakers: usize,
    /// The named ones that it remembers.
    pub partitions: usize,
}

/// A route that the adaptive layer limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteSnapshot {
    /// Its method and pattern.
    pub name: String,
    /// Its requests in flight.
    pub running: usize,
    /// The most that may be, for it and the routes that share its bottleneck.
    pub limit: usize,
}

/// One piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkSnapshot {
    /// Its workload, or its schedulable.
    pub name: String,
    /// Its pipeline, or a schedulable's consumer.
    pub consumer: String,
    /// The tenant of its call.
    pub tenant: Option<String>,
    /// How long it has been running, or waiting.
    pub elapsed: Duration,
}

/// A route or a key, and where it leads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MappingSnapshot {
    /// A route as it was written, or a key.
    pub pattern: String,
    /// Which of the two it is.
    pub is_key: bool,
    /// The pipeline's name.
    pub pipeline: String,
    /// The workload's name, if it leads to one.
    pub workload: Option<String>,
    /// Whether any request has matched it.
    pub is_hit: bool,
}

/// A call of `retune`, `undo_retuning` or `reload` that changed something, or was refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConfigChange {
    /// When it was made.
    pub at: SystemTime,
    /// The name of that call.
    pub call: &'static str,
    /// Whether it took effect.
    pub is_accepted: bool,
    /// The first few things that it changed, or that were wrong with it, for people.
    pub details: Vec<String>,
}

/// All the strategies that have one name and pipeline, dropped ones included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StrategySnapshot {
    /// The name that they were given.
    pub name: String,
    /// The lane's name, for a strategy that has no pipeline of its own.
    pub pipeline: String,
    /// How many exist now.
    pub instances: usize,
    /// Their jobs.
    pub counts: StrategyCounts,
}

/// How many jobs a strategy has handled in each mode. A job counts once its mode is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StrategyCounts {
    /// Produce-consume: `NonBlocking` jobs, run by the producing thread.
    pub pc: u64,
    /// Produce-invoke-consume: `Either` jobs, run by the producing thread in non-blocking mode.
    pub pic: u64,
    /// Produce-execute-consume: jobs submitted to a pipeline, whether it accepted them or not.
    pub pec: u64,
    /// Execute-produce-consume: jobs run by the thread that produced them, after a hand-over.
    pub epc: u64,
}

impl StrategyCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.pc += other.pc;
        self.pic += other.pic;
        self.pec += other.pec;
        self.epc += other.epc;
    }
}

impl StrategySnapshot {
    /// Each mode's name and count.
    #[doc(hidden)]
    pub fn modes(&self) -> [(&'static str, u64); 4] {
        let StrategyCounts { pc, pic, pec, epc } = self.counts;
        [("pc", pc), ("pic", pic), ("pec", pec), ("epc", epc)]
    }
}

impl LaneSnapshot {
    /// With their places. The lane's own queue is left out until it has had work.
    #[doc(hidden)]
    pub fn pipelines_in_use(&self) -> impl Iterator<Item = (usize, &PipelineSnapshot)> {
        self.pipelines.iter().enumerate().filter(|(place, it)| *place > 0 || it.stats.submitted > 0)
    }
}

impl Quotas {
    /// Those that are set, as in `rate = 50/s`.
    #[doc(hidden)]
    pub fn described(&self) -> Vec<String> {
        let burst = self.rate.filter(|_| self.burst > 1).map(|_| format!("burst = {}", self.burst));
        [
            self.timeout.map(|it| format!("timeout = {it:?}")),
            self.rate.map(|it| format!("rate = {it}")),
            burst,
            self.max_cost.map(|it| format!("max_cost = {it}")),
            self.cost_rate.map(|it| format!("cost_rate = {it}")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

impl Snapshot {
    /// The pipelines of all lanes. A lane's own queue is left out until it has had work.
    pub fn pipelines(&self) -> impl Iterator<Item = &PipelineSnapshot> {
        self.lanes.iter().flat_map(|lane| lane.pipelines_in_use().map(|(_, pipeline)| pipeline))
    }
}

impl PipelineSnapshot {
    /// The limit that holds up the work that has waited longest.
    pub fn binding_limit(&self) -> Option<Limit> {
        self.binding_limit
    }

    /// The binding limit in words.
    #[doc(hidden)]
    pub fn described_binding_limit(&self) -> Option<String> {
        self.binding_limit.map(|it| it.explain(self.is_binding_shared))
    }

    /// Its time-out, rates and cost, where it has them.
    #[doc(hidden)]
    pub fn described(&self) -> Vec<String> {
        let per_tenant = self.rate_per_tenant.map(|it| format!("rate_per_tenant = {it}"));
        let slots = self.max_per_tenant.map(|it| format!("max_per_tenant = {it}"));
        self.quotas.described().into_iter().chain(slots).chain(per_tenant).collect()
    }
}

impl fmt::Display for WorkSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Label::write(f, &self.consumer, &self.name)?;
        if let Some(tenant) = &self.tenant {
            write!(f, " of tenant {tenant:?}")?;
        }
        write!(f, " for {:.1?}", self.elapsed)
    }
}
