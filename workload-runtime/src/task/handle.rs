//! [`Task`], the handle to a submitted closure.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use super::cell::{Cell, Interest, Join};
use super::{Carried, Holders, Host, Job, Lineage, block_on};
use crate::config::Target;
use crate::coop::{Budget, Coop};
use crate::error::Error;

/// The result of a closure that has been submitted. Await it on any executor, or [`wait`].
///
/// Dropping a task that was being awaited withdraws the closure if it has not started. A task that
/// nobody ever awaited runs anyway, and its error goes to the manager's hook for unobserved errors.
///
/// [`wait`]: Task::wait
#[must_use = "await the task or call `wait()`; `detach()` lets it run unobserved"]
pub struct Task<T> {
    host: Arc<dyn Host>,
    state: Progress<T>,
    coop: Coop,
}

enum Progress<T> {
    Refused(Error),
    Accepted(Accepted<T>),
    Consumed,
}

/// The handle's share of a task that a lane has taken.
pub(crate) struct Accepted<T> {
    cell: Arc<dyn Join<T>>,
    target: Target,
    waiters: Holders,
}

pub(crate) fn joined<T: Send + 'static>(
    closure: impl FnOnce() -> T + Send + 'static,
    carried: Carried,
    submitter: Lineage,
    target: Target,
) -> (Job, Accepted<T>) {
    let cell = Arc::new(Cell::new(closure, carried, submitter));
    (Job::Joined(cell.clone()), Accepted { cell, target, waiters: Holders::new() })
}

impl<T> Task<T> {
    pub(crate) fn new(host: Arc<dyn Host>, submitted: Result<Accepted<T>, Error>) -> Self {
        Self {
            host,
            state: submitted.map_or_else(Progress::Refused, Progress::Accepted),
            coop: Coop::default(),
        }
    }

    /// Blocks this thread until the result is there. In async code, use `.await`.
    ///
    /// # Errors
    ///
    /// If the closure was refused, withdrawn or panicked.
    pub fn wait(mut self) -> Result<T, Error> {
        let poll = |waker: &Waker| {
            if let Progress::Accepted(task) = &self.state
                && self.host.can_help(task.target)
            {
                self.host.help(task.target, &*task.cell, waker);
            }
            self.poll_result(waker)
        };
        block_on(poll)
    }

    /// Withdraws the closure if it has not started, and says whether it did. The result is then
    /// `Cancelled`. A closure that is running goes on, and sees `caller_is_gone()`.
    pub fn cancel(&self) -> bool {
        let Progress::Accepted(task) = &self.state else { return false };
        task.cell.give_up();
        self.host.withdraw(task.target, &*task.cell)
    }

    /// Lets the closure run with nobody waiting. An error goes to the hook for unobserved errors.
    pub fn detach(mut self) {
        self.leave(Interest::Hook);
    }

    fn poll_result(&mut self, waker: &Waker) -> Poll<Result<T, Error>> {
        if let Progress::Accepted(task) = &mut self.state {
            let result = task.cell.poll(waker);
            if result.is_pending() {
                task.set_waiters(&self.host, self.host.current_holders());
            }
            let result = ready!(result);
            self.state = Progress::Consumed;
            return Poll::Ready(result);
        }
        match mem::replace(&mut self.state, Progress::Consumed) {
            Progress::Refused(error) => Poll::Ready(Err(error)),
            _ => panic!("a `Task` was polled after it had given its result"),
        }
    }

    fn leave(&mut self, interest: Interest) {
        let error = match mem::replace(&mut self.state, Progress::Consumed) {
            Progress::Refused(error) => matches!(interest, Interest::Hook).then_some(error),
            Progress::Accepted(mut task) => {
                task.set_waiters(&self.host, Holders::new());
                task.cell.leave(interest)
            }
            Progress::Consumed => None,
        };
        if let Some(error) = error {
            self.host.unobserved(error);
        }
    }
}

impl<T> Accepted<T> {
    fn set_waiters(&mut self, host: &Arc<dyn Host>, waiters: Holders) {
        if self.waiters != waiters {
            self.waiters = waiters;
            host.set_awaited(self.target, &*self.cell, !self.waiters.is_empty());
        }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        ready!(this.coop.poll_proceed(Budget::Outcomes, cx.waker()));
        let result = ready!(this.poll_result(cx.waker()));
        this.coop.finish(Budget::Outcomes, cx.waker());
        Poll::Ready(result)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        match &self.state {
            Progress::Consumed => {}
            _ if self.coop != Coop::Unpolled => {
                self.cancel();
                self.leave(Interest::Nobody);
            }
            _ => self.leave(Interest::Hook),
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
