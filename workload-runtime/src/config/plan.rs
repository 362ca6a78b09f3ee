//! A configuration with every layer applied and every default filled in.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workload_options::Rate;

use super::callback::{AlgorithmFactory, ThreadHook};
use super::{
    Form, InvocationType, Items, Lane, Options, Origin, QueueDiscipline, Target, WhenFull,
};
use crate::error::Label;
use crate::index::WorkloadIndex;

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) default_lane: Lane,
    pub(crate) default_pipeline: Option<Target>,
    pub(crate) adaptive_pipeline: Target,
    pub(crate) options: Options,
    /// Whether any item has `fleet`. If not, the fleet's options are not looked at.
    pub(crate) has_fleet: bool,
    pub(crate) lanes: [LanePlan; 4],
    pub(crate) lane_options: [Options; 4],
    /// In order of declaration, attributes first.
    pub(crate) pipelines: Items,
    pub(crate) workloads: Items,
    /// In order of precedence, lowest first.
    pub(crate) mappings: Vec<Mapping>,
}

#[derive(Clone)]
pub(crate) struct LanePlan {
    pub(crate) lane: Lane,
    pub(crate) max_running: usize,
    /// What `max_running` left above the core threads at start-up.
    pub(crate) shared_part: usize,
    pub(crate) stack_size: Option<usize>,
    pub(crate) nice: u8,
    pub(crate) watchdog: Option<Duration>,
    pub(crate) on_thread_start: Option<ThreadHook>,
    pub(crate) on_thread_stop: Option<ThreadHook>,
    pub(crate) pipelines: Vec<PipelinePlan>,
}

impl LanePlan {
    /// For futures alone.
    pub(crate) fn without_threads(lane: Lane, pipeline: Option<PipelinePlan>) -> Self {
        Self {
            lane,
            max_running: 0,
            shared_part: 0,
            stack_size: None,
            nice: 0,
            watchdog: None,
            on_thread_start: None,
            on_thread_stop: None,
            pipelines: pipeline.into_iter().collect(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct PipelinePlan {
    /// The name, or the id where the name is shared.
    pub(crate) label: String,
    /// The lane's own queue, which users do not see as a pipeline.
    pub(crate) is_lanes_own: bool,
    pub(crate) is_adaptive: bool,
    /// It is not shown until it has had work.
    pub(crate) is_hidden: bool,
    pub(crate) description: String,
    pub(crate) core_threads: usize,
    pub(crate) max_concurrent: usize,
    /// What takes its place once work names partitions, if it was only meant for the pipeline's one workload.
    /// No partition then gets more than `max_concurrent`.
    pub(crate) max_concurrent_if_split: Option<usize>,
    pub(crate) keep_alive: Duration,
    pub(crate) queue: QueueDiscipline,
    pub(crate) max_queue_depth: usize,
    pub(crate) when_full: WhenFull,
    pub(crate) max_latency: Option<Duration>,
    pub(crate) max_per_tenant: Option<usize>,
    pub(crate) rate_per_tenant: Option<Rate>,
    pub(crate) quotas: Quotas,
    pub(crate) is_observed: bool,
    pub(crate) fleet: Option<FleetPlan>,
    pub(crate) workloads: Vec<WorkloadPlan>,
}

impl PipelinePlan {
    pub(crate) fn slots_of_all_partitions(&self) -> usize {
        self.max_concurrent_if_split.unwrap_or(self.max_concurrent)
    }

    /// How errors and events name the work of each workload.
    pub(crate) fn labels(&self) -> Vec<Arc<Label>> {
        let new = if self.is_lanes_own { Label::without_pipeline } else { Label::new };
        let declared =
            self.workloads.iter().skip(1).map(|it| Label::of_workload(&self.label, &it.label));
        [new(&self.label, &self.label)].into_iter().chain(declared).collect()
    }

    /// What a fleet shares of a workload, or else of the pipeline.
    pub(crate) fn fleet_of(&self, item: Option<WorkloadIndex>) -> Option<(FleetPlan, Quotas)> {
        match item.map(|workload| &self.workloads[workload]) {
            Some(workload) => Some((workload.fleet?, workload.quotas)),
            None => Some((self.fleet?, self.quotas)),
        }
    }

    /// The pipeline, as `None`, and its workloads, where a fleet shares their limits.
    pub(crate) fn fleet_items(&self) -> impl Iterator<Item = Option<WorkloadIndex>> {
        let workloads = (1..self.workloads.len()).map(WorkloadIndex::new).map(Some);
        [None].into_iter().chain(workloads).filter(|item| self.fleet_of(*item).is_some())
    }
}

#[derive(Clone)]
pub(crate) struct WorkloadPlan {
    pub(crate) label: String,
    pub(crate) form: Form,
    pub(crate) max_concurrent: Option<usize>,
    pub(crate) priority: i32,
    pub(crate) weight: u32,
    pub(crate) invocation: InvocationType,
    pub(crate) elastic: Option<ElasticPlan>,
    pub(crate) breaker: Option<BreakerOptions>,
    /// The most further attempts, and the percentage of calls that they may come to.
    pub(crate) retry: u8,
    pub(crate) retry_budget: u8,
    pub(crate) quotas: Quotas,
    pub(crate) is_observed: bool,
    pub(crate) fleet: Option<FleetPlan>,
}

#[derive(Clone, Copy)]
pub(crate) struct BreakerOptions {
    pub(crate) open_for: Duration,
    pub(crate) min_calls: u32,
    pub(crate) failure_percent: u8,
    pub(crate) slow: Option<Duration>,
}

/// The limits that a pipeline and a workload can both have.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Quotas {
    /// The option `timeout`.
    pub timeout: Option<Duration>,
    /// The option `rate`.
    pub rate: Option<Rate>,
    /// The option `burst`.
    pub burst: u32,
    /// The option `max_cost`.
    pub max_cost: Option<u64>,
    /// The option `cost_rate`.
    pub cost_rate: Option<Rate>,
}

/// An item has one only if it has `fleet` and a store is named.
#[derive(Clone, Copy)]
pub(crate) struct FleetPlan {
    /// Its `max_concurrent`, if that was set.
    pub(crate) slots: Option<usize>,
    pub(crate) floor: usize,
}

#[derive(Clone)]
pub(crate) struct ElasticPlan {
    pub(crate) min: usize,
    pub(crate) max: usize,
    pub(crate) initial: Option<usize>,
    pub(crate) target_latency: Option<Duration>,
    pub(crate) algorithm: Option<AlgorithmFactory>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Route(String),
    Key(String),
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(route) => write!(f, "the route {route:?}"),
            Self::Key(key) => write!(f, "the key {key:?}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Mapping {
    pub(crate) pattern: Pattern,
    /// `None` removes the mapping of a lower layer.
    pub(crate) target: Option<Target>,
    pub(crate) layer: usize,
    pub(crate) origin: Origin,
}

impl Plan {
    pub(crate) fn pipeline(&self, target: Target) -> &PipelinePlan {
        &self.lanes[target.lane().index()].pipelines[target.pipeline.index]
    }

    pub(crate) fn workload(&self, target: Target) -> &WorkloadPlan {
        &self.pipeline(target).workloads[target.workload]
    }

    pub(crate) fn describe(&self, target: Target) -> String {
        let kind = if target.workload == WorkloadIndex::DIRECT { "pipeline" } else { "workload" };
        format!("{kind} {:?}", self.workload(target).label)
    }
}
