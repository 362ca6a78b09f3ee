//! Starting a schedulable by the clock.

use std::sync::Arc;
use std::time::Duration;

use super::{Runs, Schedulable, ScheduledJob};
use crate::clock::{Nanos, nanos};
use crate::scheduler::Scheduler;
use crate::sync::MutexGuard;
use crate::timer::AlarmId;

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub(super) alarm: AlarmId,
    /// `None` while a fixed delay waits for the end of a run.
    due: Option<Nanos>,
    repeat: Repeat,
}

#[derive(Clone, Copy)]
enum Repeat {
    Never,
    AfterDelay(Nanos),
    AtRate(Nanos),
}

impl Schedulable {
    /// Starts it once, after `delay`. Like the other two timers, this replaces any that is set.
    pub fn start_after(&self, delay: Duration) {
        self.set_timer(delay, Repeat::Never);
    }

    /// Starts it after `first`, and again `delay` after the end of each run.
    pub fn start_with_fixed_delay(&self, first: Duration, delay: Duration) {
        self.set_timer(first, Repeat::AfterDelay(nanos(delay)));
    }

    /// Starts it after `first`, and then every `period`. Starts that it misses become one run.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    pub fn start_at_fixed_rate(&self, first: Duration, period: Duration) {
        assert!(!period.is_zero(), "a fixed rate needs a period above zero");
        self.set_timer(first, Repeat::AtRate(nanos(period)));
    }

    /// Says whether a timer was set. A run that it has started already goes ahead.
    pub fn cancel_timer(&self) -> bool {
        let timer = self.job.lock().timer.take();
        timer.inspect(|timer| self.job.scheduler.timer.cancel(timer.alarm)).is_some()
    }

    fn set_timer(&self, first: Duration, repeat: Repeat) {
        let Scheduler { timer, clock, .. } = &*self.job.scheduler;
        let (alarm, due) = (timer.new_schedule(), clock.now() + nanos(first));
        let old = self.job.lock().timer.replace(Timer { alarm, due: Some(due), repeat });
        old.inspect(|old| timer.cancel(old.alarm));
        self.job.set_alarm(alarm, due);
    }
}

impl ScheduledJob {
    /// Sets the alarm of a fixed delay that has waited for the end of a run.
    pub(super) fn begin_delay(self: &Arc<Self>, mut state: MutexGuard<'_, Runs>) {
        if let Some(Timer { due: due @ None, repeat: Repeat::AfterDelay(delay), alarm }) =
            &mut state.timer
        {
            let (alarm, due) = (*alarm, *due.insert(self.scheduler.clock.now() + *delay));
            drop(state);
            self.set_alarm(alarm, due);
        }
    }

    fn set_alarm(self: &Arc<Self>, alarm: AlarmId, due: Nanos) {
        let job = Arc::clone(self);
        if let Err(error) = self.scheduler.timer.set(alarm, due, move || job.ring(alarm)) {
            self.scheduler.report_no_timer(&error);
        }
        if self.lock().timer.is_none_or(|timer| timer.alarm != alarm) {
            self.scheduler.timer.cancel(alarm);
        } else if !self.scheduler.is_in_service() {
            self.scheduler.timer.end_schedules();
        }
    }

    fn ring(self: Arc<Self>, alarm: AlarmId) {
        let mut state = self.lock();
        let timer = state.timer.take_if(|timer| timer.alarm == alarm);
        let now = self.scheduler.clock.now();
        // An early ring ends the timer, even if running work has got a new handle since.
        let is_due = |timer: &Timer| timer.due.is_some_and(|due| due <= now);
        if let Some(timer) = timer.filter(|it| is_due(it) && self.scheduler.is_in_service()) {
            let due = match (timer.repeat, timer.due) {
                (Repeat::AtRate(period), Some(due)) => Some(now + period - (now - due) % period),
                _ => None,
            };
            state.timer =
                (!matches!(timer.repeat, Repeat::Never)).then_some(Timer { due, ..timer });
            self.start(state);
            due.inspect(|due| self.set_alarm(alarm, *due));
        } else {
            drop(state);
        }
        // The body's destructor must not run on the timer's thread.
        if let Some(last) = Arc::into_inner(self) {
            Arc::clone(&last.scheduler).post(move |_| drop(last));
        }
    }
}
