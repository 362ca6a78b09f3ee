//! The global manager, and which manager is current.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::{Builder, Catalog, WorkloadManager};
use crate::config::{ConfigError, Origin, Problem, Target};
use crate::handle::Locate;
use crate::registry::WorkloadDef;
use crate::scheduler::{Scheduler, SchedulerRef, current_scheduler};

static GLOBAL: OnceCell<WorkloadManager> = OnceCell::new();

/// The global manager, built from the attributes at first use. With the `config` feature, it also
/// reads `WORKLOAD_CONFIG` and the other `WORKLOAD_*` variables.
///
/// # Panics
///
/// If the configuration is bad, with every problem in the message. [`init`] returns that instead.
#[inline]
#[track_caller]
pub fn manager() -> &'static WorkloadManager {
    match init() {
        Ok(manager) => manager,
        Err(error) => panic!("{error}"),
    }
}

/// The global manager, built now if it does not exist. Call it early, to fail at start-up.
///
/// # Errors
///
/// If the configuration is bad.
#[inline]
pub fn init() -> Result<&'static WorkloadManager, ConfigError> {
    GLOBAL.get_or_try_init(|| Builder::new().build_global())
}

impl Builder {
    /// Builds the global manager.
    ///
    /// # Errors
    ///
    /// If the configuration is bad, or the global manager exists already.
    #[track_caller]
    pub fn init(self) -> Result<&'static WorkloadManager, ConfigError> {
        let mut unused = Some(self);
        let global =
            GLOBAL.get_or_try_init(|| unused.take().expect("it is called once").build_global())?;
        if unused.is_none() {
            return Ok(global);
        }
        let message = "the global manager exists already; call `init` once, before any annotated \
                       function or `manager()`, or change it with `retune`";
        Err(Problem::new(&Origin::caller(), message).into())
    }

    fn build_global(self) -> Result<WorkloadManager, ConfigError> {
        #[cfg(feature = "config")]
        return self.or_process_environment().build();
        #[cfg(not(feature = "config"))]
        self.build()
    }
}

#[inline]
pub(crate) fn with_current<R>(use_it: impl FnOnce(&Arc<Scheduler>) -> R) -> R {
    match current_scheduler() {
        Some(scheduler) => use_it(&scheduler),
        None => use_it(&manager().scheduler),
    }
}

impl WorkloadDef {
    #[inline]
    pub(crate) fn target_in(&self, scheduler: &Scheduler) -> Target {
        Catalog::of(scheduler).workloads[self.index.get()]
    }
}

impl Locate for WorkloadDef {
    #[inline]
    fn locate(&self) -> (SchedulerRef, Target) {
        let scheduler = current_scheduler().unwrap_or_else(|| manager().scheduler.share());
        let target = self.target_in(&scheduler);
        (scheduler, target)
    }
}
