//! Draining and closing a manager.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::{FleetEvent, Scheduler, ShutdownReport};
use crate::admission::Kind;
use crate::clock::nanos;
use crate::config::Lane;
use crate::contain;
use crate::effect::Effects;
use crate::task::block_on;

/// A shutdown that has begun. Await it, or [`wait`](Shutdown::wait), for the report.
#[must_use = "the shutdown has begun; await it or call `wait()` to let the work drain"]
pub struct Shutdown(Arc<Scheduler>);

impl Scheduler {
    pub(crate) fn shutdown(self: &Arc<Self>, timeout: Duration) -> Shutdown {
        contain::forbid_in_policy();
        let (drain, deadline) = (&self.drain, self.clock.now() + nanos(timeout));
        let is_empty = drain.begin(|busy| {
            for id in self.all_pipelines() {
                self.lock_caught_up(id, Kind::Future).pipeline(id.index).0.begin_draining(busy);
            }
            self.timer.end_schedules();
        });
        if is_empty {
            self.close();
        }
        if !drain.is_closing() {
            let scheduler = Arc::clone(self);
            if let Err(error) = self.timer.set(drain.alarm(), deadline, move || scheduler.close()) {
                self.report_no_timer(&error);
                self.close();
            }
            // It may have drained, and cancelled the alarm, before that was set.
            if drain.is_closing() {
                self.timer.cancel(drain.alarm());
            }
        }
        Shutdown(Arc::clone(self))
    }

    pub(super) fn close(self: &Arc<Self>) {
        self.drain.end(|| self.close_pipelines());
    }

    /// Every pipeline is closed before any waiter hears of it, so that none makes room for another.
    fn close_pipelines(self: &Arc<Self>) -> (usize, Vec<String>) {
        self.timer.cancel(self.drain.alarm());
        let (mut refused, mut still_running) = (0, Vec::new());
        let (mut with_waiters, mut effects) = (Vec::new(), Effects::new());
        for lane in Lane::ALL {
            let (mut guard, mut running) = (self.lock_lane(lane), Vec::new());
            for id in self.pipelines_of(lane) {
                let (admission, section) = guard.pipeline(id.index);
                let waiting = admission.close();
                refused += waiting;
                with_waiters.extend((waiting > 0).then_some(id));
                running.extend(admission.running(section, usize::MAX));
            }
            guard.lane().close();
            effects.extend(guard.into_effects());
            running.sort_by_key(|work| std::cmp::Reverse(work.elapsed));
            still_running.extend(running.iter().map(ToString::to_string));
        }
        self.perform(effects);
        with_waiters.into_iter().for_each(|id| drop(self.lock_caught_up(id, Kind::Future)));
        self.fleet.send(FleetEvent::Leave);
        (refused, still_running)
    }

    /// The process may end as soon as it has the report, so the fleet must have heard by then.
    fn poll_shutdown(&self, waker: &Waker) -> Poll<ShutdownReport> {
        let report = ready!(self.drain.poll_report(waker));
        self.fleet.poll_left(waker).map(|()| report)
    }
}

impl Shutdown {
    /// Blocks until the work has drained or the time-out has passed.
    pub fn wait(self) -> ShutdownReport {
        block_on(|waker| self.0.poll_shutdown(waker))
    }
}

impl Future for Shutdown {
    type Output = ShutdownReport;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ShutdownReport> {
        self.0.poll_shutdown(cx.waker())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown").finish_non_exhaustive()
    }
}
