//! The pause before a retry. It needs no async runtime.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use crate::clock::Nanos;
use crate::scheduler::SchedulerRef;
use crate::timer::AlarmId;

/// Ends at a time of its manager's clock.
#[must_use = "a future does nothing until it is awaited"]
pub struct Backoff {
    scheduler: SchedulerRef,
    until: Nanos,
    alarm: AlarmId,
    /// The one that the alarm has.
    waker: Option<Waker>,
}

impl Backoff {
    pub(super) fn new(scheduler: SchedulerRef, until: Nanos) -> Self {
        Self { alarm: scheduler.timer.new_alarm(), scheduler, until, waker: None }
    }
}

impl Future for Backoff {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { scheduler, until, alarm, waker } = self.get_mut();
        if scheduler.clock.now() >= *until {
            return Poll::Ready(());
        }
        if waker.as_ref().is_some_and(|it| it.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        scheduler.timer.cancel(*alarm);
        let waker = waker.insert(cx.waker().clone()).clone();
        let Err(error) = scheduler.timer.set(*alarm, *until, || waker.wake()) else {
            return Poll::Pending;
        };
        // Nothing may ever ring, and an early retry is better than none.
        scheduler.report_no_timer(&error);
        Poll::Ready(())
    }
}

impl Drop for Backoff {
    fn drop(&mut self) {
        self.scheduler.timer.cancel(self.alarm);
    }
}
