//! Telling an integration, a little later, that the figures have changed.

use std::sync::Arc;

use super::Scheduler;
use crate::clock::Nanos;
use crate::sync::{AtomicBool, Ordering};
use crate::timer::AlarmId;

const DELAY: Nanos = 250_000_000;

pub(super) struct Publisher {
    publish: Option<fn(&Arc<Scheduler>)>,
    /// Cleared before the figures are read, so no change goes unpublished.
    is_due: AtomicBool,
    alarm: AlarmId,
}

impl Publisher {
    pub(super) fn new(publish: Option<fn(&Arc<Scheduler>)>, alarm: AlarmId) -> Self {
        Self { publish, is_due: AtomicBool::new(false), alarm }
    }

    pub(super) fn alarm(&self) -> AlarmId {
        self.alarm
    }

    /// Whether the caller, who has changed something, must `schedule`.
    #[inline]
    pub(super) fn claim(&self) -> bool {
        self.publish.is_some()
            && !self.is_due.load(Ordering::Relaxed)
            && !self.is_due.swap(true, Ordering::Relaxed)
    }

    pub(super) fn schedule(&self, scheduler: &Arc<Scheduler>) {
        self.set_alarm(scheduler, scheduler.clock.now() + DELAY);
    }

    fn set_alarm(&self, scheduler: &Arc<Scheduler>, at: Nanos) {
        let weak = Arc::downgrade(scheduler);
        let ring = move || weak.upgrade().iter().for_each(|it| it.publisher.ring(it));
        if let Err(error) = scheduler.timer.set(self.alarm, at, ring) {
            self.is_due.store(false, Ordering::Relaxed);
            scheduler.report_no_timer(&error);
        }
    }

    fn ring(&self, scheduler: &Arc<Scheduler>) {
        self.is_due.store(false, Ordering::Relaxed);
        self.publish.inspect(|publish| scheduler.post(*publish));
        let (mut is_busy, mut settled_from) = (false, 0);
        for id in scheduler.all_pipelines() {
            let admission = scheduler.pipeline(id).admission.lock();
            is_busy |= admission.view().counters().unfinished() > 0;
            settled_from = settled_from.max(admission.view().counters().settled_from());
        }
        // Running work changes figures that no pipeline sees: a strategy's counts. Those of recent work fall by themselves.
        if is_busy && self.claim() {
            self.schedule(scheduler);
        } else if settled_from > scheduler.clock.now() {
            self.set_alarm(scheduler, settled_from);
        }
    }
}
