//! Changing the configuration of a running manager.

use std::sync::Arc;

use super::WorkloadManager;
use super::catalog::Layers;
use crate::config::{ConfigError, Settings};
use crate::contain;

impl WorkloadManager {
    /// Changes limits, queue depths, time limits, priorities, weights and mappings, whole or not at
    /// all. It outranks every other source of settings.
    ///
    /// Accepted work stays: a lower limit stops only new starts, and a shorter queue only new
    /// arrivals. A new `max_latency` applies to the work that waits, too.
    ///
    /// # Errors
    ///
    /// If the result would be a bad configuration, or changes what is fixed at start-up: which
    /// pipelines and workloads exist and where, `core_threads`, `queue`, whether a limit is elastic
    /// and its algorithm, and how threads are started.
    pub fn retune(&self, settings: Settings) -> Result<(), ConfigError> {
        self.reconfigure(|layers| {
            // Without this, a manager that is retuned every second would grow for ever.
            layers.retuned.iter_mut().for_each(|older| older.remove_overridden_by(&settings));
            layers.retuned.retain(|older| !older.entries.is_empty());
            layers.retuned.push(settings);
            Ok(())
        })
    }

    pub(super) fn reconfigure(
        &self,
        change: impl FnOnce(&mut Layers) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        contain::forbid_in_policy();
        let catalog = self.catalog();
        let mut current = catalog.layers.lock();
        let (mut layers, old) = (current.clone(), catalog.live.load_full());
        change(&mut layers)?;
        let new = Arc::new(layers.resolve(Some(&old.plan), Vec::new())?);
        *current = layers;
        self.scheduler.lock_all(|lanes| {
            for (lane, (old, new)) in
                lanes.iter_mut().zip(old.plan.lanes.iter().zip(&new.plan.lanes))
            {
                lane.retune(old, new);
            }
            catalog.live.store(Arc::clone(&new));
            // Effects can run users' code, which may retune.
            drop(current);
        });
        Ok(())
    }
}
