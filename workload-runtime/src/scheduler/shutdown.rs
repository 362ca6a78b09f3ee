//! Draining and closing a manager.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::{FleetEvent, Scheduler, ShutdownReport, perform};
use crate::admission::Kind;
use crate::clock::nanos;
use crate::config::Lane;
use crate::contain;
use crate::effect::Effects;
use crate::task::block_on;

/// A shutdown that has begun. Await it, or [`wait`](Shutdown::wait), for the report.
#[must_use = "the shutdown has begun; await it or call `wait()` to let the work drain"]
pub struct Shutdown(Arc<Scheduler>);

pub(super) fn close(scheduler: &Arc<Scheduler>) {
    scheduler.drain.end(|| close_pipelines(scheduler));
}

/// Every pipeline is closed before any waiter hears of it, so that none makes room for another.
fn close_pipelines(scheduler: &Arc<Scheduler>) -> (usize, Vec<String>) {
    scheduler.timer.cancel(scheduler.drain.alarm());
    let (mut refused, mut still_running) = (0, Vec::new());
    let (mut with_waiters, mut effects) = (Vec::new(), Effects::new());
    for lane in Lane::ALL {
        let (mut guard, mut running) = (scheduler.lock_lane(lane), Vec::new());
        for id in scheduler.pipelines_of(lane) {
            let (admission, section) = guard.pipeline(id.index);
            let waiting = admission.close();
            refused += waiting;
            with_waiters.extend((waiting > 0).then_some(id));
            running.extend(admission.view().running(usize::MAX, section.now));
        }
        guard.lane().close();
        effects.extend(guard.into_effects());
        running.sort_by_key(|work| std::cmp::Reverse(work.elapsed));
        still_running.extend(running.iter().map(ToString::to_string));
    }
    perform(scheduler, effects);
    with_waiters.into_iter().for_each(|id| drop(scheduler.lock_caught_up(id, Kind::Future)));
    scheduler.fleet.send(FleetEvent::Leave);
    (refused, still_running)
}

/// The process may end as soon as it has the report, so the fleet must have heard by then.
fn poll_shutdown(scheduler: &Scheduler, waker: &Waker) -> Poll<ShutdownReport> {
    let report = ready!(scheduler.drain.poll_report(waker));
    scheduler.fleet.poll_left(waker).map(|()| report)
}

impl Shutdown {
    pub(crate) fn begin(scheduler: &Arc<Scheduler>, timeout: Duration) -> Self {
        contain::forbid_in_policy();
        let (drain, deadline) = (&scheduler.drain, scheduler.clock.now() + nanos(timeout));
        let is_empty = drain.begin(|busy| {
            for id in scheduler.all_pipelines() {
                let mut guard = scheduler.lock_caught_up(id, Kind::Future);
                let (admission, section) = guard.pipeline(id.index);
                admission.begin_draining(section, busy);
            }
            scheduler.timer.end_schedules();
        });
        if is_empty {
            close(scheduler);
        }
        if !drain.is_closing() {
            let own = Arc::clone(scheduler);
            if let Err(error) = scheduler.timer.set(drain.alarm(), deadline, move || close(&own)) {
                scheduler.report_no_timer(&error);
                close(scheduler);
            }
            // It may have drained, and cancelled the alarm, before that was set.
            if drain.is_closing() {
                scheduler.timer.cancel(drain.alarm());
            }
        }
        Self(Arc::clone(scheduler))
    }

    /// Blocks until the work has drained or the time-out has passed.
    pub fn wait(self) -> ShutdownReport {
        block_on(|waker| poll_shutdown(&self.0, waker))
    }
}

impl Future for Shutdown {
    type Output = ShutdownReport;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ShutdownReport> {
        poll_shutdown(&self.0, cx.waker())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown").finish_non_exhaustive()
    }
}
