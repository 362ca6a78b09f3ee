//! Changing the configuration of a running manager.

use std::sync::Arc;

use super::WorkloadManager;
use super::catalog::Layers;
use crate::config::{ConfigError, Lane, Printed, Problem, Setting, Settings};
use crate::contain;
use crate::effect::Effects;
use crate::scheduler::perform;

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
    /// pipelines and workloads exist and where, `core_threads`, `queue`, whether a limit is
    /// elastic, where it starts and its algorithm, and how threads are started.
    pub fn retune(&self, settings: Settings) -> Result<(), ConfigError> {
        self.reconfigure("retune", |layers, _| {
            layers.proposed = settings;
            Ok(())
        })
    }

    /// Takes back every call of [`retune`](Self::retune), so that the other sources decide again.
    ///
    /// # Errors
    ///
    /// If they would now make a bad configuration. Nothing changes then.
    pub fn undo_retuning(&self) -> Result<(), ConfigError> {
        self.reconfigure("undo_retuning", |layers, _| {
            layers.retuned.clear();
            Ok(())
        })
    }

    /// Reads the configuration file again, and applies it as [`retune`](Self::retune) would: whole
    /// or not at all. A setting that has left the file goes back to what the program says. The
    /// environment and earlier calls of `retune` still outrank the file.
    ///
    /// It blocks while it reads. Needs the `config` feature.
    ///
    /// # Errors
    ///
    /// If the manager has no file, or the file is bad, has become empty, or changes what is fixed
    /// at start-up. The configuration in force then stays.
    #[cfg(feature = "config")]
    #[track_caller]
    pub fn reload(&self) -> Result<(), ConfigError> {
        let caller = crate::config::Origin::caller();
        self.reconfigure(super::history::RELOAD, |layers, problems| {
            let Some(source) = &mut layers.source else {
                let message = "there is no file to reload; name one at start-up, with \
                               WORKLOAD_CONFIG or the builder's config_file";
                return Err(Problem::new(&caller, message));
            };
            layers.file = source.read(problems)?;
            Ok(())
        })
    }

    /// The configuration in force, with where each value came from. It is a configuration file
    /// that gives this program the same settings.
    pub fn effective_config(&self) -> String {
        contain::forbid_in_policy();
        let catalog = self.catalog();
        let in_code = catalog.layers.lock().in_code();
        let live = catalog.live.load_full();
        let removed = live.router.removed.iter().filter(|(layer, _)| *layer < in_code);
        let printed = Printed {
            plan: &live.plan,
            mapped: &live.router.in_force,
            unmapped: removed.map(|(_, mapping)| mapping).collect(),
            caps: Lane::ALL.map(|lane| self.lane(lane).max_running()),
            watchdogs: Lane::ALL.map(|lane| self.scheduler.lock_lane(lane).lane().watchdog()),
        };
        printed.to_string()
    }

    /// `change` fails if it has nothing to offer, and adds lesser problems to the list.
    fn reconfigure(
        &self,
        call: &'static str,
        change: impl FnOnce(&mut Layers, &mut Vec<Problem>) -> Result<(), Problem>,
    ) -> Result<(), ConfigError> {
        contain::forbid_in_policy();
        let catalog = self.catalog();
        // Before the lock, so that users' functions in refused settings are dropped after it.
        let mut layers;
        let mut current = catalog.layers.lock();
        layers = current.clone();
        let (old, mut problems) = (catalog.live.load_full(), Vec::new());
        let (at, changed) = (
            self.scheduler.clock.system_time(self.scheduler.clock.now()),
            change(&mut layers, &mut problems),
        );
        let resolved = changed
            .map_err(ConfigError::from)
            .and_then(|()| layers.resolve(Some(&old.plan), problems));
        let mut new = resolved.inspect_err(|error| catalog.history.refused(at, call, error))?;
        new.router.inherit(&old.router);
        catalog.history.accepted(at, call, &old, &new);
        let new = Arc::new(new);
        let proposed = layers.proposed.clone();
        layers.accept_proposal();
        *current = layers;
        let mut effects = Effects::new();
        for (old, new) in old.plan.lanes.iter().zip(&new.plan.lanes) {
            effects.extend(self.scheduler.retune((old, new), |lane| {
                // The lane's handle may have moved these, even where the two plans agree.
                for setting in proposed.of_lane(new.lane) {
                    match setting {
                        Setting::MaxRunning(_) => lane.set_max_running(new.max_running),
                        Setting::Watchdog(_) => lane.set_watchdog(new.watchdog),
                        _ => {}
                    }
                }
            }));
        }
        catalog.replace(Arc::clone(&new));
        // Effects can run users' code, which may retune.
        drop(current);
        perform(&self.scheduler, effects);
        if let Some(incident) = new.router.unknown_methods(Some(&old.router)) {
            self.scheduler.report(incident);
        }
        Ok(())
    }
}
