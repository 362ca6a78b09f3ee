//! A configuration with every layer applied and every default filled in.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::problem::{fold, suggest};
use super::setting::{AlgorithmFactory, ThreadHook};
use super::{Form, InvocationType, Lane, Origin, QueueDiscipline, Setting, WhenFull};

/// Where work goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub(crate) lane: Lane,
    /// The place in its lane. 0 is the lane's own queue.
    pub(crate) pipeline: u32,
    /// The place in its pipeline. 0 is work submitted to the pipeline itself.
    pub(crate) workload: u32,
}

impl Target {
    pub(crate) fn own_queue(lane: Lane) -> Self {
        Self { lane, pipeline: 0, workload: 0 }
    }
}

/// The options that were set on one subject, by name.
pub(crate) type Options = BTreeMap<&'static str, (Setting, Origin)>;

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) default_lane: Lane,
    pub(crate) default_pipeline: Option<Target>,
    pub(crate) options: Options,
    pub(crate) lanes: [LanePlan; 4],
    pub(crate) lane_options: [Options; 4],
    /// In order of declaration, attributes first.
    pub(crate) pipelines: Vec<Item>,
    pub(crate) workloads: Vec<Item>,
    /// In order of precedence, lowest first.
    pub(crate) mappings: Vec<Mapping>,
}

/// A pipeline or workload as it was declared.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) form: Form,
    pub(crate) origin: Origin,
    pub(crate) options: Options,
    pub(crate) target: Target,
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

#[derive(Clone)]
pub(crate) struct PipelinePlan {
    /// The name, or the id where the name is shared.
    pub(crate) label: String,
    /// The lane's own queue, which users do not see as a pipeline.
    pub(crate) is_lanes_own: bool,
    pub(crate) description: String,
    pub(crate) core_threads: usize,
    pub(crate) max_concurrent: usize,
    pub(crate) keep_alive: Duration,
    pub(crate) queue: QueueDiscipline,
    pub(crate) max_queue_depth: usize,
    pub(crate) when_full: WhenFull,
    pub(crate) max_latency: Option<Duration>,
    pub(crate) max_per_tenant: Option<usize>,
    pub(crate) workloads: Vec<WorkloadPlan>,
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
}

#[derive(Clone)]
pub(crate) struct ElasticPlan {
    pub(crate) min: usize,
    pub(crate) max: usize,
    pub(crate) initial: Option<usize>,
    pub(crate) target_latency: Option<Duration>,
    pub(crate) algorithm: Option<AlgorithmFactory>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
        &self.lanes[target.lane.index()].pipelines[target.pipeline as usize]
    }

    pub(crate) fn workload(&self, target: Target) -> &WorkloadPlan {
        &self.pipeline(target).workloads[target.workload as usize]
    }

    pub(crate) fn describe(&self, target: Target) -> String {
        let kind = if target.workload == 0 { "pipeline" } else { "workload" };
        format!("{kind} {:?}", self.workload(target).label)
    }
}

impl Item {
    /// Whether it comes from no attribute. An attribute's id is a path that starts with a crate.
    pub(crate) fn is_added(&self) -> bool {
        self.id == self.name
    }

    /// Finds the one `kind` of item with this id or name.
    pub(crate) fn find(items: &[Self], kind: &str, name: &str) -> Result<usize, String> {
        Self::find_by(items, kind, name, |other| other == name)
    }

    /// The same, in any letter case and punctuation.
    pub(crate) fn find_loosely(items: &[Self], kind: &str, name: &str) -> Result<usize, String> {
        let folded = fold(name);
        Self::find_by(items, kind, name, |other| fold(other) == folded)
    }

    fn find_by(
        items: &[Self],
        kind: &str,
        name: &str,
        is_it: impl Fn(&str) -> bool,
    ) -> Result<usize, String> {
        // A whole path wins, or an id that is the end of another could never be named.
        let is_path = items.iter().any(|item| item.id.contains("::") && is_it(&item.id));
        let is_meant = |&index: &usize| {
            let Self { id, name, .. } = &items[index];
            // The end of an id, such as `Type::method`, but never the bare identifier.
            let mut ends = id.rmatch_indices("::").skip(1).map(|(at, _)| &id[at + 2..]);
            is_it(id) || (!is_path && (is_it(name) || ends.any(&is_it)))
        };
        match &*(0..items.len()).filter(is_meant).collect::<Vec<_>>() {
            [index] => Ok(*index),
            [] => {
                let advice = suggest(name, items.iter().map(|item| &*item.name));
                Err(format!("no {kind} is named {name:?}; {advice}"))
            }
            several => {
                let describe = |&index: &usize| {
                    let Self { id, origin, .. } = &items[index];
                    format!("{id:?} ({origin})")
                };
                let ids = several.iter().map(describe).collect::<Vec<_>>().join(", ");
                Err(format!("the {kind} name {name:?} is ambiguous; use one of the ids {ids}"))
            }
        }
    }
}
