//! What a strategy is given.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use smallbox::{SmallBox, smallbox};

use crate::config::InvocationType;
use crate::contain::{self, Panic};
use crate::error::{Error, Label};
use crate::routing::{OwnedRequest, RequestType};

/// A source of jobs, such as an I/O selector or a frame parser. Closures are producers.
pub trait Producer: Send + 'static {
    /// The next job, or `None` to rest until production is asked for again.
    ///
    /// One thread calls it at a time, but not always the same one. It may block unless
    /// [`is_non_blocking`](crate::is_non_blocking) is true.
    fn produce(&mut self) -> Option<Job>;
}

impl<F: FnMut() -> Option<Job> + Send + 'static> Producer for F {
    #[inline]
    fn produce(&mut self) -> Option<Job> {
        self()
    }
}

/// A producer that writes its job where it will run: moving a job costs as much as a tiny one does.
pub(super) trait Source: Send {
    fn produce_into(&mut self, job: &mut Option<Job>) -> Result<(), Panic>;
}

pub(super) type Held = Box<dyn Source>;

impl<P: Producer> Source for P {
    fn produce_into(&mut self, job: &mut Option<Job>) -> Result<(), Panic> {
        *job = None;
        contain::catch(|| _ = self.produce().map(|next| job.insert(next)))
    }
}

/// A piece of work that a [`Producer`] has found.
#[must_use = "a job does nothing until a producer returns it"]
pub struct Job {
    pub(super) work: Work,
    pub(super) on_error: OnError,
}

/// A small closure is held in place.
pub(super) type Closure = SmallBox<dyn Once, [usize; 4]>;
pub(super) type OnError = Option<Box<dyn FnOnce(Error) + Send>>;

/// An `FnOnce` that can be used up through a reference.
pub(super) trait Once: Send {
    fn run(&mut self);

    fn discard(&mut self);
}

impl<F: FnOnce() + Send> Once for Option<F> {
    fn run(&mut self) {
        self.take().expect("a job starts once")();
    }

    fn discard(&mut self) {
        contain::discard(self.take());
    }
}

pub(super) enum Work {
    Typed(InvocationType, Closure),
    Mapped(Box<OwnedRequest>, Closure),
    Chained(Arc<dyn Chained>),
}

/// Another strategy, whose type is made of jobs and so cannot be named here.
pub(super) trait Chained: Any + Send + Sync {
    fn label(&self) -> Arc<Label>;
}

impl Job {
    /// A job for the strategy's own pipeline.
    #[inline]
    pub fn new(invocation: InvocationType, work: impl FnOnce() + Send + 'static) -> Self {
        Self { work: Work::Typed(invocation, smallbox!(Some(work))), on_error: None }
    }

    /// A job that takes its pipeline, limits and `invocation` from the workload that the request
    /// maps to.
    pub fn for_request(request: &RequestType<'_>, work: impl FnOnce() + Send + 'static) -> Self {
        let request = Box::new(OwnedRequest::new(request));
        Self { work: Work::Mapped(request, smallbox!(Some(work))), on_error: None }
    }

    /// Sets who is told if the job is refused, expires or panics. Without a handler, that is the
    /// manager's hook for unobserved errors.
    ///
    /// It can be called on the producing thread, so it should not block.
    #[inline]
    pub fn on_error(self, handler: impl FnOnce(Error) + Send + 'static) -> Self {
        Self { on_error: Some(Box::new(handler)), ..self }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut job = f.debug_tuple("Job");
        match &self.work {
            Work::Typed(invocation, _) => job.field(invocation),
            Work::Mapped(request, _) => job.field(&request.name()),
            Work::Chained(inner) => job.field(&inner.label().name),
        };
        job.finish()
    }
}
