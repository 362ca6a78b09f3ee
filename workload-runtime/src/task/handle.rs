//! [`Task`], the handle to a submitted closure.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Host;
use super::join::{Accepted, Handle};
use crate::error::Error;

/// The result of a closure that has been submitted. Await it on any executor, or [`wait`].
///
/// Dropping a task that was being awaited withdraws the closure if it has not started. A task that
/// nobody ever awaited runs anyway, and its error goes to the manager's hook for unobserved errors.
///
/// `E` is another type only for a function with `map_err`.
///
/// [`wait`]: Task::wait
#[must_use = "await the task or call `wait()`; `detach()` lets it run unobserved"]
pub struct Task<T, E = Error> {
    inner: Inner<T, E>,
    convert: fn(Error) -> E,
}

enum Inner<T, E> {
    Plain(Handle<T>),
    /// Of a function with `map_err`, whose own errors and the scheduler's have one type.
    Fallible(Handle<Result<T, E>>),
}

macro_rules! either {
    ($inner:expr, $handle:ident => $body:expr) => {
        match $inner {
            Inner::Plain($handle) => $body,
            Inner::Fallible($handle) => $body,
        }
    };
}

impl<T> Task<T> {
    #[inline]
    pub(crate) fn new(host: Arc<dyn Host>, submitted: Result<Accepted<T>, Error>) -> Self {
        Self { inner: Inner::Plain(Handle::new(host, submitted)), convert: |error| error }
    }
}

impl<T, E> Task<Result<T, E>> {
    pub(crate) fn flatten(self, convert: fn(Error) -> E) -> Task<T, E> {
        let Inner::Plain(handle) = self.inner else { unreachable!("it has just been submitted") };
        Task { inner: Inner::Fallible(handle), convert }
    }
}

impl<T, E> Task<T, E> {
    /// Blocks this thread until the result is there. In async code, use `.await`.
    ///
    /// # Errors
    ///
    /// If the closure was refused, withdrawn, panicked or timed out.
    pub fn wait(self) -> Result<T, E> {
        match self.inner {
            Inner::Plain(handle) => handle.wait().map_err(self.convert),
            Inner::Fallible(handle) => handle.wait().map_err(self.convert)?,
        }
    }

    /// Withdraws the closure if it has not started, and says whether it did. The result is then
    /// `Cancelled`. A closure that is running goes on, and sees `caller_is_gone()`.
    pub fn cancel(&self) -> bool {
        either!(&self.inner, handle => handle.cancel())
    }

    /// Lets the closure run with nobody waiting. An error goes to the hook for unobserved errors.
    pub fn detach(self) {
        either!(self.inner, handle => handle.detach());
    }
}

impl<T, E> Future for Task<T, E> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { inner, convert } = self.get_mut();
        Poll::Ready(match inner {
            Inner::Plain(handle) => ready!(handle.poll(cx.waker())).map_err(convert),
            Inner::Fallible(handle) => ready!(handle.poll(cx.waker())).map_err(convert)?,
        })
    }
}

impl<T, E> fmt::Debug for Task<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
