//! The allocation that a joined task and its lane share.

use std::mem;
use std::task::{Poll, Waker};

use super::lineage::Link;
use super::{Carried, Lineage, within};
use crate::contain::{self, Panic};
use crate::error::{Error, ErrorKind};
use crate::index::EntryKey;
use crate::sync::{AtomicU32, Mutex, Ordering};
use crate::waits;

/// The lane's side of a task.
pub(crate) trait Runnable: Send + Sync {
    /// Runs the closure and keeps its value for `settle`.
    fn run(&self) -> Result<(), Panic>;

    /// Publishes the value, or this error. Hands the error back if nobody will see it.
    fn settle(&self, error: Option<Error>) -> Option<Error>;

    /// Whether `discard` would run a destructor.
    fn needs_discard(&self) -> bool;

    /// Drops a closure that will never run.
    fn discard(&self);

    fn caller_is_gone(&self) -> bool;

    fn with_link(&self, f: &mut dyn FnMut(&mut Link));

    /// Where its pipeline keeps the task, once that has left the inbox. Set under the pipeline's lock.
    fn key(&self) -> Option<EntryKey>;

    fn set_key(&self, key: EntryKey);
}

/// The handle's side of a task.
pub(super) trait Join<T>: Runnable {
    fn poll(&self, waker: &Waker) -> Poll<Result<T, Error>>;

    fn give_up(&self);

    /// Drops the handle's claim. Returns an error that has come and should be reported.
    fn leave(&self, interest: Interest) -> Option<Error>;
}

/// Who is left to hear of the outcome.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interest {
    Handle,
    /// The handle was dropped without ever being awaited.
    Hook,
    /// The handle was dropped by a caller who stopped waiting.
    Nobody,
}

impl Interest {
    pub(super) fn reports(self, error: &Error) -> bool {
        match self {
            Self::Handle => false,
            Self::Hook => error.kind() != ErrorKind::Cancelled,
            Self::Nobody => error.kind() == ErrorKind::Panicked,
        }
    }
}

enum TaskState<F, T> {
    Unstarted(F, Carried),
    Empty,
    Returned(T),
}

struct Contents<F, T> {
    stage: TaskState<F, T>,
    settled: bool,
    caller_is_gone: bool,
    interest: Interest,
    error: Option<Box<Error>>,
    waker: Option<Waker>,
    link: Link,
}

impl<F, T> Contents<F, T> {
    fn take_closure(&mut self) -> Option<(F, Carried)> {
        match mem::replace(&mut self.stage, TaskState::Empty) {
            TaskState::Unstarted(closure, carried) => return Some((closure, carried)),
            other => self.stage = other,
        }
        None
    }

    fn take_value(&mut self) -> Option<T> {
        match mem::replace(&mut self.stage, TaskState::Empty) {
            TaskState::Returned(value) => return Some(value),
            other => self.stage = other,
        }
        None
    }
}

pub(super) struct Cell<F, T> {
    key: AtomicU32,
    state: Mutex<Contents<F, T>>,
}

impl<F, T> Cell<F, T> {
    pub(super) fn new(closure: F, carried: Carried, submitter: Lineage) -> Self {
        let state = Contents {
            stage: TaskState::Unstarted(closure, carried),
            settled: false,
            caller_is_gone: false,
            interest: Interest::Handle,
            error: None,
            waker: None,
            link: Link { parent: submitter, ..Link::default() },
        };
        Self { key: AtomicU32::new(u32::MAX), state: Mutex::new(state) }
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Runnable for Cell<F, T> {
    fn run(&self) -> Result<(), Panic> {
        let (closure, carried) = self.state.lock().take_closure().expect("a task starts once");
        let value = contain::catch(|| within(carried, closure))?;
        let mut state = self.state.lock();
        // It is settled already if it has timed out.
        if state.interest == Interest::Handle && !state.settled {
            state.stage = TaskState::Returned(value);
        } else {
            drop(state);
            contain::discard(value);
        }
        Ok(())
    }

    fn settle(&self, mut error: Option<Error>) -> Option<Error> {
        let mut state = self.state.lock();
        state.settled = true;
        state.caller_is_gone |= error.is_some();
        let interest = state.interest;
        state.error = error.take_if(|_| interest == Interest::Handle).map(Box::new);
        let (waker, link) = (state.waker.take(), mem::take(&mut state.link));
        drop((state, link));
        if let Some(waker) = waker {
            contain::shield(|| waker.wake());
        }
        error.filter(|error| interest.reports(error))
    }

    fn needs_discard(&self) -> bool {
        matches!(&self.state.lock().stage,
            TaskState::Unstarted(_, carried) if mem::needs_drop::<F>() || carried.is_some())
    }

    fn discard(&self) {
        let closure = self.state.lock().take_closure();
        contain::discard(closure);
    }

    fn caller_is_gone(&self) -> bool {
        self.state.lock().caller_is_gone
    }

    fn with_link(&self, f: &mut dyn FnMut(&mut Link)) {
        let mut state = self.state.lock();
        if !state.settled {
            f(&mut state.link);
        }
    }

    fn key(&self) -> Option<EntryKey> {
        let key = self.key.load(Ordering::Relaxed);
        (key != u32::MAX).then(|| EntryKey::new(key as usize))
    }

    fn set_key(&self, key: EntryKey) {
        self.key.store(key.get() as u32, Ordering::Relaxed);
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Join<T> for Cell<F, T> {
    fn poll(&self, waker: &Waker) -> Poll<Result<T, Error>> {
        let mut state = self.state.lock();
        if state.settled {
            let (error, value) = (state.error.take(), state.take_value());
            drop(state);
            let Some(error) = error else {
                return Poll::Ready(Ok(value.expect("a settled task has a value or an error")));
            };
            // It may have returned just as it timed out.
            contain::discard(value);
            return Poll::Ready(Err(*error));
        }
        if let TaskState::Unstarted(..) = state.stage {
            waits::note();
        }
        if !state.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            let replaced = state.waker.replace(waker.clone());
            drop((state, replaced));
        }
        Poll::Pending
    }

    fn give_up(&self) {
        self.state.lock().caller_is_gone = true;
    }

    fn leave(&self, interest: Interest) -> Option<Error> {
        let mut state = self.state.lock();
        state.interest = interest;
        let (value, waker, error) = (state.take_value(), state.waker.take(), state.error.take());
        drop((state, waker));
        contain::discard(value);
        error.map(|error| *error).filter(|error| interest.reports(error))
    }
}
