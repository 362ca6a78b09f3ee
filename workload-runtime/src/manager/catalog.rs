//! A manager's configuration: the layers that it came from, and what they resolved to.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::history::History;
use super::live::Live;
use crate::config::{ConfigError, Lane, Plan, Problem, Settings, Target, resolve};
use crate::registry;
use crate::routing::Router;
use crate::scheduler::Scheduler;
use crate::strategy::AllStrategyCounts;
use crate::sync::{AtomicBool, Mutex, Ordering};

pub(crate) struct Catalog {
    pub(crate) live: ArcSwap<Live>,
    /// What `live` is until the first retuning. Reading it takes no atomic write.
    first: Arc<Live>,
    is_retuned: AtomicBool,
    /// By place of declaration. Retuning changes neither.
    pub(crate) pipelines: Box<[Target]>,
    pub(crate) workloads: Box<[Target]>,
    pub(super) default_lane: Mutex<Lane>,
    pub(super) strategies: Arc<AllStrategyCounts>,
    pub(super) history: History,
    /// Locked for the whole of a retuning, and before any lane.
    pub(super) layers: Mutex<Layers>,
}

/// What stands above the attributes, lowest first.
#[derive(Clone, Default)]
pub(super) struct Layers {
    pub(super) builder: Vec<Settings>,
    pub(super) file: Settings,
    pub(super) environment: Settings,
    pub(super) retuned: Vec<Settings>,
    /// A retuning that is yet to be accepted.
    pub(super) proposed: Settings,
    #[cfg(feature = "config")]
    pub(super) source: Option<crate::config::File>,
}

impl Layers {
    /// The number of layers that the program starts with, before any file.
    pub(super) fn in_code(&self) -> usize {
        1 + self.builder.len()
    }

    /// `running` is the plan in force, if there is one. `problems` are those found so far.
    pub(super) fn resolve(
        &self,
        running: Option<&Plan>,
        mut problems: Vec<Problem>,
    ) -> Result<Live, ConfigError> {
        let mut all = vec![registry::attributes()];
        all.extend(self.builder.iter().chain([&self.file, &self.environment]));
        // What an accepted retuning unmapped may have left the file since.
        let lenient = all.len()..all.len() + self.retuned.len();
        all.extend(self.retuned.iter().chain([&self.proposed]));
        let plan = resolve(all, running, &mut problems);
        let router = Router::new(&plan, lenient, &mut problems);
        ConfigError::check(problems).map(|()| Live { plan, router })
    }

    /// Drops what the proposal overrides, or a manager retuned every second would grow for ever.
    pub(super) fn accept_proposal(&mut self) {
        let proposed = std::mem::take(&mut self.proposed);
        self.retuned.iter_mut().for_each(|older| older.remove_overridden_by(&proposed));
        self.retuned.push(proposed);
        self.retuned.retain(|layer| !layer.entries.is_empty());
    }
}

impl Catalog {
    pub(super) fn new(layers: Layers, live: Arc<Live>) -> Self {
        Self {
            pipelines: live.plan.pipelines.iter().map(|item| item.target).collect(),
            workloads: live.plan.workloads.iter().map(|item| item.target).collect(),
            default_lane: Mutex::new(live.plan.default_lane),
            strategies: Arc::default(),
            history: History::default(),
            layers: Mutex::new(layers),
            first: Arc::clone(&live),
            is_retuned: AtomicBool::new(false),
            live: ArcSwap::new(live),
        }
    }

    /// Looks at the configuration in force.
    #[inline]
    pub(crate) fn read<R>(&self, look: impl FnOnce(&Live) -> R) -> R {
        let latest = self.is_retuned.load(Ordering::Acquire).then(|| self.live.load());
        look(latest.as_deref().unwrap_or(&self.first))
    }

    pub(super) fn replace(&self, live: Arc<Live>) {
        self.is_retuned.store(true, Ordering::Release);
        self.live.store(live);
    }

    #[inline]
    pub(crate) fn of(scheduler: &Scheduler) -> &Self {
        scheduler.catalog.downcast_ref().expect("a manager built the scheduler")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retuning_the_same_options_keeps_only_the_latest() {
        let mut layers = Layers::default();
        for limit in 1..100 {
            layers.proposed = Settings::new().pipeline("a", |it| it.max_concurrent(limit));
            layers.accept_proposal();
            layers.proposed = match limit % 2 {
                0 => Settings::new().unmap_key("k"),
                _ => Settings::new().pipeline("b", |it| it.keys(["k"])),
            };
            layers.accept_proposal();
        }
        assert_eq!(layers.retuned.len(), 2);
    }
}
