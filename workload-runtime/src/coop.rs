//! Gives the executor a turn now and then, when results keep coming without a wait.
//!
//! A loop of calls that are refused or ready at once would never return `Pending`, and so would
//! starve its thread's other tasks and its own time-out. Each thread therefore counts such results,
//! and when a budget is spent, the next future wakes itself and returns `Pending`. No executor tells
//! where its tasks begin, so the budgets are the thread's. Any result that was waited for renews them.

use std::cell::Cell;
use std::task::{Context, Poll, Waker, ready};

use crate::error::Error;
use crate::sync::per_thread;

/// The same as tokio's.
const BUDGET: u8 = 128;
/// Every branch of a `select!` must yield, or the task goes on. But a future that has yielded may
/// never be polled again, so only this many yield before the budget is renewed anyway.
const MOST_YIELDS: u8 = 8;

per_thread! {
    /// For each budget: results without a wait, and then yields.
    static SPENT: [Cell<u8>; 2] = [Cell::new(0), Cell::new(0)];
}

#[derive(Clone, Copy)]
pub(crate) enum Budget {
    /// Futures that end at their first poll. The turn comes before the submission: later, it would
    /// keep a slot from others, or hold a result that a `select!` could drop.
    Runs,
    /// Refusals, and the results of closures. These have been submitted before their turn, so a
    /// flood of them changes no order.
    Outcomes,
}

/// One future's part in its thread's budget.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Coop {
    #[default]
    Unpolled,
    AtFirstPoll,
    HasWaited,
}

impl Coop {
    /// Call it at the start of each poll. It is `Pending` only at the first.
    #[inline]
    pub(crate) fn poll_proceed(&mut self, budget: Budget, waker: &Waker) -> Poll<()> {
        if *self != Self::Unpolled {
            *self = Self::HasWaited;
            return Poll::Ready(());
        }
        *self = Self::AtFirstPoll;
        let spent = SPENT.with(|all| all[budget as usize].get());
        if spent < BUDGET || has_no_task(waker) {
            return Poll::Ready(());
        }
        SPENT.with(|all| all[budget as usize].set((spent + 1) % (BUDGET + MOST_YIELDS)));
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Call it when the future has its result.
    #[inline]
    pub(crate) fn finish(self, budget: Budget, waker: &Waker) {
        SPENT.with(|all| {
            let spent = &all[budget as usize];
            if self == Self::HasWaited {
                all.iter().for_each(|spent| spent.set(0));
            } else if spent.get() < BUDGET && !has_no_task(waker) {
                spent.set(spent.get() + 1);
            }
        });
    }
}

/// As in `now_or_never`, whose caller would take `Pending` for an answer.
#[inline]
pub(crate) fn has_no_task(waker: &Waker) -> bool {
    waker.data().is_null()
}

/// An error, given when the budget allows.
pub struct Refusal {
    error: Option<Error>,
    coop: Coop,
}

impl Refusal {
    /// One that has not been polled.
    pub fn new(error: Error) -> Self {
        Self { error: Some(error), coop: Coop::Unpolled }
    }

    /// `Pending` at most once.
    pub fn poll(&mut self, cx: &Context<'_>) -> Poll<Error> {
        ready!(self.coop.poll_proceed(Budget::Outcomes, cx.waker()));
        self.coop.finish(Budget::Outcomes, cx.waker());
        Poll::Ready(self.error.take().expect("it is not polled after it has given its result"))
    }
}
