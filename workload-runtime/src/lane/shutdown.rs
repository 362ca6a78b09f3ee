//! Draining and closing a manager.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::Scheduler;
use super::scheduler::Guard;
use crate::clock::nanos;
use crate::contain;
use crate::sync::{AtomicBool, Mutex, Ordering};
use crate::task::block_on;
use crate::timer::AlarmId;

/// A shutdown that has begun. Await it, or [`wait`](Shutdown::wait), for the report.
#[must_use = "the shutdown has begun; await it or call `wait()` to let the work drain"]
pub struct Shutdown(Arc<Scheduler>);

/// What a shutdown left undone.
#[derive(Clone, Debug, Default)]
pub struct ShutdownReport {
    refused: usize,
    still_running: Vec<String>,
}

/// A manager shuts down once, at the earliest time-out that anyone has asked for.
pub(super) struct Drains {
    alarm: AlarmId,
    begun: AtomicBool,
    state: Mutex<(Option<ShutdownReport>, Vec<Waker>)>,
}

impl Drains {
    pub(super) fn new(alarm: AlarmId) -> Self {
        Self { alarm, begun: AtomicBool::new(false), state: Mutex::default() }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.begun.load(Ordering::Relaxed)
    }
}

impl Scheduler {
    pub(crate) fn shutdown(self: &Arc<Self>, timeout: Duration) -> Shutdown {
        contain::forbid_in_policy();
        let deadline = self.clock.now() + nanos(timeout);
        self.drains.begun.store(true, Ordering::Relaxed);
        self.lock_all(|lanes| lanes.iter_mut().for_each(|lane| lane.begin_draining()));
        self.timer.end_schedules();
        self.finish_if_drained();
        if self.drains.state.lock().0.is_none() {
            let scheduler = Arc::clone(self);
            let close = move || scheduler.close_if(|_| true);
            if let Err(error) = self.timer.set(self.drains.alarm, deadline, close) {
                self.report_no_timer(&error);
                self.close_if(|_| true);
            }
            // It may have drained, and cancelled the alarm, before that was set.
            if self.drains.state.lock().0.is_some() {
                self.timer.cancel(self.drains.alarm);
            }
        }
        Shutdown(Arc::clone(self))
    }

    /// Nested work moves between lanes, so all must be empty at one moment.
    pub(super) fn finish_if_drained(self: &Arc<Self>) {
        self.close_if(|lanes| lanes.iter().all(|lane| lane.is_drained()));
    }

    fn close_if(self: &Arc<Self>, is_time: impl FnOnce(&[Guard<'_>; 4]) -> bool) {
        let report = self.lock_all(|lanes| {
            if lanes[0].phase() == super::Phase::Closed || !is_time(lanes) {
                return None;
            }
            let mut report = ShutdownReport::default();
            for lane in lanes {
                report.refused += lane.shut();
                report
                    .still_running
                    .extend(lane.running().iter().map(|(_, work)| work.to_string()));
            }
            Some(report)
        });
        if report.is_some() {
            let wakers = std::mem::replace(&mut *self.drains.state.lock(), (report, Vec::new())).1;
            self.timer.cancel(self.drains.alarm);
            wakers.into_iter().for_each(|waker| contain::shield(|| waker.wake()));
        }
    }
}

impl Shutdown {
    /// Blocks until the work has drained or the time-out has passed.
    pub fn wait(self) -> ShutdownReport {
        block_on(|waker| self.poll_report(waker))
    }

    fn poll_report(&self, waker: &Waker) -> Poll<ShutdownReport> {
        let (report, wakers) = &mut *self.0.drains.state.lock();
        if report.is_none() && !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        report.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Future for Shutdown {
    type Output = ShutdownReport;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ShutdownReport> {
        self.poll_report(cx.waker())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown").finish_non_exhaustive()
    }
}

impl ShutdownReport {
    /// Whether all accepted work ended in time.
    pub fn is_clean(&self) -> bool {
        self.refused == 0 && self.still_running.is_empty()
    }

    /// How much queued work failed as `ShutDown` at the time-out.
    pub fn refused(&self) -> usize {
        self.refused
    }

    /// A line for each piece of work that still had a slot: its name, and how long it has run.
    pub fn still_running(&self) -> impl ExactSizeIterator<Item = &str> {
        self.still_running.iter().map(String::as_str)
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_clean() {
            return f.write_str("all work has ended");
        }
        write!(
            f,
            "{} refused in queues, {} still running",
            self.refused,
            self.still_running.len()
        )?;
        self.still_running().try_for_each(|work| write!(f, "\n  {work}"))
    }
}
