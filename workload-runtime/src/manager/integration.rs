//! How the features of the `workload` crate reach every manager.

use std::sync::Arc;

use super::WorkloadManager;
use crate::hooks::{Attachments, Hooks, Notice};
use crate::scheduler::Scheduler;
use crate::task::Carried;

/// Submitted through `inventory`. Each field is taken from the one registration that has it.
#[derive(Clone, Copy, Debug)]
pub struct Integration {
    /// Called on the submitter of each closure.
    pub capture: Option<fn(&Attachments) -> Carried>,
    /// Called for what is worth a line in a log.
    pub notice: Option<fn(Notice<'_>)>,
    /// Called on a thread of the callback pool, a quarter of a second after a lane's figures have changed.
    pub publish: Option<fn(&WorkloadManager)>,
}

impl Integration {
    /// Hooks into nothing.
    pub const NONE: Self = Self { capture: None, notice: None, publish: None };
}

inventory::collect!(Integration);

impl Attachments {
    /// Those that `capture` is given for this manager's closures.
    pub fn of(manager: &WorkloadManager) -> &Self {
        &manager.scheduler.hooks.attachments
    }
}

fn registered<T>(field: impl Fn(&Integration) -> Option<T>) -> Option<T> {
    inventory::iter::<Integration>().find_map(field)
}

/// What a manager is built with.
#[derive(Default)]
pub(crate) struct Integrations {
    pub(crate) hooks: Hooks,
    pub(crate) publish: Option<fn(&Arc<Scheduler>)>,
}

impl Integrations {
    pub(super) fn registered() -> Self {
        let hooks = Hooks {
            attachments: Attachments::default(),
            capture: registered(|it| it.capture),
            notice: registered(|it| it.notice),
        };
        Self { hooks, publish: registered(|it| it.publish).map(|_| publish as _) }
    }
}

fn publish(scheduler: &Arc<Scheduler>) {
    if let Some(publish) = registered(|it| it.publish) {
        publish(&WorkloadManager::of(Arc::clone(scheduler)));
    }
}
