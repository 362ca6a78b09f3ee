//! The waiting side of a joined closure.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::cell::{Cell, Interest, Join};
use super::{Carried, Holders, Host, Job, Lineage, block_on};
use crate::config::Target;
use crate::coop::{Budget, Coop};
use crate::error::Error;

pub(super) struct Handle<T> {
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

impl<T> Handle<T> {
    pub(super) fn new(host: Arc<dyn Host>, submitted: Result<Accepted<T>, Error>) -> Self {
        Self {
            host,
            state: submitted.map_or_else(Progress::Refused, Progress::Accepted),
            coop: Coop::default(),
        }
    }

    pub(super) fn wait(mut self) -> Result<T, Error> {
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

    pub(super) fn cancel(&self) -> bool {
        let Progress::Accepted(task) = &self.state else { return false };
        task.cell.give_up();
        self.host.withdraw(task.target, &*task.cell)
    }

    pub(super) fn detach(mut self) {
        self.leave(Interest::Hook);
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Result<T, Error>> {
        ready!(self.coop.poll_proceed(Budget::Outcomes, waker));
        let result = ready!(self.poll_result(waker));
        self.coop.finish(Budget::Outcomes, waker);
        Poll::Ready(result)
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

impl<T> Drop for Handle<T> {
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
