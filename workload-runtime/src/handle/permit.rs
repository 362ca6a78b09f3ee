//! A slot in hand.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::{Address, Run};
use crate::admission::WaitPolicy;
use crate::config::Target;
use crate::coop::{Budget, Coop};
use crate::error::Error;
use crate::judgement::Outcome;
use crate::scheduler::Slot;
use crate::task::Task;

/// A slot, with its rate and cost paid, for work that is yet to be given.
///
/// Take one before a side effect, or before pulling a message. It has the context in which it was
/// acquired. Dropped unused, it counts as `cancelled` and teaches no limit anything.
#[must_use = "dropping a permit gives its slot back"]
pub struct Permit {
    slot: Slot,
    target: Target,
}

impl Permit {
    /// Runs a future in the slot. Its run time and `timeout` start at its first poll.
    pub fn run<F: IntoFuture>(self, work: F) -> Run<F::IntoFuture> {
        Run::in_slot(self.slot, work.into_future())
    }

    /// Runs a closure in the slot. It waits only for a thread of the lane.
    pub fn spawn<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        self.slot.spawn(self.target, work)
    }

    /// Gives the slot back, after work that was done while holding it. That counts as `completed`,
    /// and as having run since the permit was granted.
    pub fn report(self, outcome: Outcome) {
        self.slot.report(outcome);
    }
}

/// A future that waits in the queue for a [`Permit`].
#[must_use = "a future does nothing until it is awaited"]
pub struct Acquire {
    slot: Slot,
    target: Target,
    wait_policy: WaitPolicy,
    coop: Coop,
}

impl Acquire {
    pub(super) fn new(address: &Address, wait_policy: WaitPolicy) -> Self {
        Self { slot: address.slot(), target: address.target, wait_policy, coop: Coop::default() }
    }

    pub(super) fn poll_permit(&mut self, waker: &Waker) -> Poll<Result<Permit, Error>> {
        ready!(self.slot.poll_hold(self.wait_policy, waker))?;
        Poll::Ready(Ok(Permit { slot: self.slot.take(), target: self.target }))
    }
}

impl Future for Acquire {
    type Output = Result<Permit, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        ready!(this.coop.poll_proceed(Budget::Runs, cx.waker()));
        let result = ready!(this.poll_permit(cx.waker()));
        this.coop.finish(Budget::Runs, cx.waker());
        Poll::Ready(result)
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl fmt::Debug for Acquire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acquire").finish_non_exhaustive()
    }
}
