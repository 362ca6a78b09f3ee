//! Changes to a running lane.

use std::sync::Arc;
use std::time::Duration;

use super::{Effect, State};
use crate::clock::nanos;
use crate::config::LanePlan;
use crate::error::{Cause, Label};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Only nested work is admitted.
    Draining,
    Closed,
}

impl State {
    pub(crate) fn set_max_running(&mut self, cap: usize) {
        let before = self.rights.cap;
        self.rights.set_cap(cap);
        self.limit_changed(Arc::clone(&self.pipelines[0].workloads[0].label), before, cap);
        self.reconsider();
    }

    pub(crate) fn watchdog(&self) -> Option<Duration> {
        self.alarms.watchdog.map(Duration::from_nanos)
    }

    pub(crate) fn set_watchdog(&mut self, allowed: Option<Duration>) {
        self.alarms.watchdog = allowed.map(nanos);
        self.find_overruns();
    }

    /// Goes from one plan to the next. What the two agree on keeps any value set since.
    pub(crate) fn retune(&mut self, old: &LanePlan, new: &LanePlan) {
        self.close_inboxes();
        self.settle();
        for (index, plan) in new.pipelines.iter().enumerate() {
            let before = self.limits(index);
            self.pipelines[index].tune(plan);
            for ((label, before), (_, after)) in before.into_iter().zip(self.limits(index)) {
                self.limit_changed(label, before, after);
            }
        }
        if new.max_running != old.max_running {
            self.set_max_running(new.max_running);
        }
        if new.watchdog != old.watchdog {
            self.set_watchdog(new.watchdog);
        }
        self.rouse_idle();
        self.ring();
        self.reconsider();
    }

    fn limits(&self, index: usize) -> Vec<(Arc<Label>, usize)> {
        let pipeline = &self.pipelines[index];
        let workloads = pipeline.workloads.iter();
        workloads.map(|it| (Arc::clone(&it.label), it.limit.min(pipeline.limit))).collect()
    }

    fn limit_changed(&mut self, label: Arc<Label>, before: usize, after: usize) {
        if before != after {
            self.outbox.push(Effect::LimitChanged(Box::new((label, before, after))));
        }
    }

    fn reconsider(&mut self) {
        self.mark_all_dirty();
        self.loans.note_change();
        self.note_change();
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    pub(crate) fn begin_draining(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Draining;
            self.close_inboxes();
        }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.unfinished == 0
    }

    /// Admits nothing more, and fails what waits. Returns how much that was.
    pub(crate) fn shut(&mut self) -> usize {
        self.phase = Phase::Closed;
        let waiting = self.all_waiting();
        waiting.iter().for_each(|key| self.refuse(*key, Cause::ShutDown));
        self.rouse_idle();
        waiting.len()
    }
}
