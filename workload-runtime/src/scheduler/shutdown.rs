//! Draining and closing a manager.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::Scheduler;
use crate::admission::Kind;
use crate::clock::nanos;
use crate::config::Lane;
use crate::contain;
use crate::effect::Effects;
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Ordering};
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
///
/// Nested work moves between pipelines, so all must be empty at one moment. `busy` counts those
/// that are not, and each call of `shutdown` that is still going through them. Only running work
/// can submit to a draining pipeline, and its own pipeline counts meanwhile, so 0 is final.
pub(super) struct Drain {
    alarm: AlarmId,
    has_begun: AtomicBool,
    busy: Arc<AtomicUsize>,
    is_closing: AtomicBool,
    outcome: Mutex<(Option<ShutdownReport>, Vec<Waker>)>,
}

impl Drain {
    pub(super) fn new(alarm: AlarmId) -> Self {
        let (has_begun, is_closing) = (AtomicBool::new(false), AtomicBool::new(false));
        let busy = Arc::new(AtomicUsize::new(0));
        Self { alarm, has_begun, busy, is_closing, outcome: Mutex::default() }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    fn has_ended(&self) -> bool {
        self.outcome.lock().0.is_some()
    }
}

impl Scheduler {
    pub(crate) fn shutdown(self: &Arc<Self>, timeout: Duration) -> Shutdown {
        contain::forbid_in_policy();
        let (drain, deadline) = (&self.drain, self.clock.now() + nanos(timeout));
        drain.has_begun.store(true, Ordering::Relaxed);
        drain.busy.fetch_add(1, Ordering::AcqRel);
        for id in self.all_pipelines() {
            self.lock_caught_up(id, Kind::Future).pipeline(id.index).0.begin_draining(&drain.busy);
        }
        self.timer.end_schedules();
        if drain.busy.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.close();
        }
        if !drain.has_ended() {
            let scheduler = Arc::clone(self);
            if let Err(error) = self.timer.set(drain.alarm, deadline, move || scheduler.close()) {
                self.report_no_timer(&error);
                self.close();
            }
            // It may have drained, and cancelled the alarm, before that was set.
            if drain.has_ended() {
                self.timer.cancel(drain.alarm);
            }
        }
        Shutdown(Arc::clone(self))
    }

    /// Every pipeline is closed before any waiter hears of it, so that none makes room for another.
    pub(super) fn close(self: &Arc<Self>) {
        if self.drain.is_closing.swap(true, Ordering::AcqRel) {
            return;
        }
        let (mut report, mut effects) = (ShutdownReport::default(), Effects::new());
        let mut with_waiters = Vec::new();
        for lane in Lane::ALL {
            let (mut guard, mut running) = (self.lock_lane(lane), Vec::new());
            for id in self.pipelines_of(lane) {
                let (admission, section) = guard.pipeline(id.index);
                let waiting = admission.close();
                report.refused += waiting;
                with_waiters.extend((waiting > 0).then_some(id));
                running.extend(admission.running(section, usize::MAX));
            }
            guard.lane().close();
            effects.extend(guard.into_effects());
            running.sort_by_key(|work| std::cmp::Reverse(work.elapsed));
            report.still_running.extend(running.iter().map(ToString::to_string));
        }
        self.perform(effects);
        with_waiters.into_iter().for_each(|id| drop(self.lock_caught_up(id, Kind::Future)));
        let (_, wakers) =
            std::mem::replace(&mut *self.drain.outcome.lock(), (Some(report), Vec::new()));
        self.timer.cancel(self.drain.alarm);
        wakers.into_iter().for_each(|waker| contain::shield(|| waker.wake()));
    }
}

impl Shutdown {
    /// Blocks until the work has drained or the time-out has passed.
    pub fn wait(self) -> ShutdownReport {
        block_on(|waker| self.poll_report(waker))
    }

    fn poll_report(&self, waker: &Waker) -> Poll<ShutdownReport> {
        let (report, wakers) = &mut *self.0.drain.outcome.lock();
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
