//! How the features of the `workload` crate reach every manager.

use std::sync::Arc;

use super::WorkloadManager;
use crate::hooks::{Hooks, Notice};
use crate::lane::Scheduler;
use crate::task::Carried;

/// Submitted through `inventory`. Each field is taken from the one registration that has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Integration {
    /// Called on the submitter of each closure.
    pub capture: Option<fn() -> Carried>,
    /// Called for what is worth a line in a log.
    pub notice: Option<fn(Notice<'_>)>,
    /// Called on a courier thread, a quarter of a second after a lane's figures have changed.
    pub publish: Option<fn(&WorkloadManager)>,
}

inventory::collect!(Integration);

fn registered<T>(field: impl Fn(&Integration) -> Option<T>) -> Option<T> {
    inventory::iter::<Integration>().find_map(field)
}

pub(super) fn hooks() -> Hooks {
    Hooks { capture: registered(|it| it.capture), notice: registered(|it| it.notice) }
}

pub(super) fn publisher() -> Option<fn(&Arc<Scheduler>)> {
    registered(|it| it.publish)?;
    Some(|scheduler| {
        if let Some(publish) = registered(|it| it.publish) {
            publish(&WorkloadManager::of(Arc::clone(scheduler)));
        }
    })
}
