//! Everything about a manager at one moment, for dumps, metrics and the dashboard.
#![allow(missing_docs, reason = "hidden from users; the fields are named as the options are")]

use std::fmt;
use std::time::Duration;

use workload_options::Rate;

use crate::config::{Lane, QueueDiscipline, Quotas};
use crate::error::Label;
use crate::stats::Stats;

/// Each lane is read under its lock, one after another.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub lanes: Vec<LaneSnapshot>,
    pub mappings: Vec<MappingSnapshot>,
    /// By pipeline, then name.
    pub strategies: Vec<StrategySnapshot>,
}

#[derive(Clone, Debug)]
pub struct LaneSnapshot {
    pub lane: Lane,
    pub running: usize,
    pub pending: usize,
    pub max_running: usize,
    /// OS threads, idle ones included.
    pub threads: usize,
    pub peak_threads: usize,
    /// The first is the lane's own queue, which is named as the lane is.
    pub pipelines: Vec<PipelineSnapshot>,
}

#[derive(Clone, Debug)]
pub struct PipelineSnapshot {
    pub name: String,
    pub description: String,
    pub queue: QueueDiscipline,
    pub core_threads: usize,
    pub max_queue_depth: usize,
    pub max_latency: Option<Duration>,
    pub rate_per_tenant: Option<Rate>,
    pub quotas: Quotas,
    /// The first few of the adaptive layer's routes that have a limit and are in use.
    pub limited_routes: Vec<PartitionSnapshot>,
    /// A closure submitted now would find no room.
    pub overloaded: bool,
    pub stats: Stats,
    /// The first is work submitted to the pipeline itself, which is named as the pipeline is.
    pub workloads: Vec<WorkloadSnapshot>,
    /// The few that have run longest, longest first.
    pub running: Vec<WorkSnapshot>,
    /// The few that have waited longest, longest first.
    pub waiting: Vec<WorkSnapshot>,
}

#[derive(Clone, Debug)]
pub struct WorkloadSnapshot {
    pub name: String,
    pub elastic: bool,
    pub stats: Stats,
    /// Since start-up, by a fixed set of reasons such as `completed` and `queue_full`.
    pub outcomes: Vec<(&'static str, u64)>,
    /// Since start-up: each distinct time, ascending, and how often it was seen.
    pub wait_times: Vec<(Duration, u64)>,
    pub run_times: Vec<(Duration, u64)>,
    pub executor_delays: Vec<(Duration, u64)>,
    pub quotas: Quotas,
    pub has_breaker: bool,
    /// Its own, or those of its partitions.
    pub open_breakers: usize,
    /// The named ones that it remembers.
    pub partitions: usize,
}

#[derive(Clone, Debug)]
pub struct PartitionSnapshot {
    pub name: String,
    pub running: usize,
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub struct WorkSnapshot {
    pub name: String,
    pub consumer: String,
    pub tenant: Option<String>,
    /// How long it has been running, or waiting.
    pub elapsed: Duration,
}

#[derive(Clone, Debug)]
pub struct MappingSnapshot {
    /// A route as it was written, or a key.
    pub pattern: String,
    pub is_key: bool,
    pub pipeline: String,
    pub workload: Option<String>,
}

/// All the strategies that have one name and pipeline, dropped ones included.
#[derive(Clone, Debug)]
pub struct StrategySnapshot {
    pub name: String,
    /// The lane's name, for a strategy that has no pipeline of its own.
    pub pipeline: String,
    /// How many exist now.
    pub instances: usize,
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
    pub fn modes(&self) -> [(&'static str, u64); 4] {
        let StrategyCounts { pc, pic, pec, epc } = self.counts;
        [("pc", pc), ("pic", pic), ("pec", pec), ("epc", epc)]
    }
}

impl LaneSnapshot {
    /// With their places. The lane's own queue is left out until it has had work.
    pub fn pipelines_in_use(&self) -> impl Iterator<Item = (usize, &PipelineSnapshot)> {
        self.pipelines.iter().enumerate().filter(|(place, it)| *place > 0 || it.stats.submitted > 0)
    }
}

impl Quotas {
    /// Those that are set, as in `rate = 50/s`.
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

impl PipelineSnapshot {
    /// Its time-out, rates and cost, where it has them.
    pub fn described(&self) -> Vec<String> {
        let per_tenant = self.rate_per_tenant.map(|it| format!("rate_per_tenant = {it}"));
        self.quotas.described().into_iter().chain(per_tenant).collect()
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
