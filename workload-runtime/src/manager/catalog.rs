//! A manager's configuration: the layers that it came from, and what they resolved to.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::config::{ConfigError, Lane, Plan, Problem, Settings, Target, resolve};
use crate::lane::Scheduler;
use crate::registry;
use crate::routing::Router;
use crate::strategy::Roster;
use crate::sync::Mutex;

pub(crate) struct Catalog {
    pub(crate) live: ArcSwap<Live>,
    /// By place of declaration. Retuning changes neither.
    pub(crate) pipelines: Box<[Target]>,
    pub(crate) workloads: Box<[Target]>,
    pub(super) default_lane: Mutex<Lane>,
    pub(super) strategies: Arc<Roster>,
    /// Locked for the whole of a retuning, and before any lane.
    pub(super) layers: Mutex<Layers>,
}

pub(crate) struct Live {
    pub(crate) plan: Plan,
    pub(crate) router: Router,
}

/// What stands above the attributes, lowest first.
#[derive(Clone, Default)]
pub(super) struct Layers {
    pub(super) builder: Settings,
    pub(super) retuned: Vec<Settings>,
}

impl Layers {
    /// `running` is the plan in force, if there is one. `problems` are those found so far.
    pub(super) fn resolve(
        &self,
        running: Option<&Plan>,
        mut problems: Vec<Problem>,
    ) -> Result<Live, ConfigError> {
        let lasting = [registry::attributes(), &self.builder];
        let plan = resolve(lasting.into_iter().chain(&self.retuned), running, &mut problems);
        let router = Router::new(&plan, lasting.len(), &mut problems);
        ConfigError::check(problems).map(|()| Live { plan, router })
    }
}

impl Catalog {
    pub(super) fn new(layers: Layers, live: Arc<Live>) -> Self {
        Self {
            pipelines: live.plan.pipelines.iter().map(|item| item.target).collect(),
            workloads: live.plan.workloads.iter().map(|item| item.target).collect(),
            default_lane: Mutex::new(live.plan.default_lane),
            strategies: Arc::default(),
            layers: Mutex::new(layers),
            live: ArcSwap::new(live),
        }
    }

    #[inline]
    pub(crate) fn of(scheduler: &Scheduler) -> &Self {
        scheduler.catalog.downcast_ref().expect("a manager built the scheduler")
    }
}
