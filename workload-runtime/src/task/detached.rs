//! A closure with an error handler in place of a handle.

use smallbox::{SmallBox, smallbox};

use super::{Carried, Job, within};
use crate::contain::{self, Panic};
use crate::error::Error;

/// Small ones are held in place: memory that one thread allocates and another frees is slow.
pub(crate) type AnyDetached = SmallBox<dyn Detached, [usize; 3]>;

pub(crate) trait Detached: Send {
    /// Runs the closure. If that returns, it drops the handler, whose destructor is part of the work.
    fn run(&mut self) -> Result<(), Panic>;

    /// Drops the closure, if it never ran, and calls the handler.
    fn fail(&mut self, error: Error);

    /// Moves the handler into a job of its own, which can only fail.
    fn split(&mut self, ambient: Carried) -> Job;
}

#[inline]
pub(crate) fn detached(
    closure: impl FnOnce() + Send + 'static,
    handler: impl FnOnce(Error) + Send + 'static,
    carried: Carried,
) -> Job {
    boxed(Handled { closure: Some(closure), handler: Some(handler) }, carried)
}

#[inline]
fn boxed<F, H>(job: Handled<F, H>, carried: Carried) -> Job
where
    Handled<F, H>: Detached + 'static,
{
    Job::Detached(match carried {
        None => smallbox!(job),
        ambient => smallbox!(Carrying { ambient, job }),
    })
}

struct Handled<F, H> {
    closure: Option<F>,
    handler: Option<H>,
}

impl<F: FnOnce() + Send, H: FnOnce(Error) + Send + 'static> Detached for Handled<F, H> {
    fn run(&mut self) -> Result<(), Panic> {
        contain::catch(self.closure.take().expect("a job starts once"))?;
        contain::discard(self.handler.take());
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        contain::discard(self.closure.take());
        self.handler.take().expect("a job has one outcome")(error);
    }

    fn split(&mut self, ambient: Carried) -> Job {
        boxed(Handled { closure: None::<fn()>, handler: self.handler.take() }, ambient)
    }
}

struct Carrying<J> {
    ambient: Carried,
    job: J,
}

impl<J: Detached> Detached for Carrying<J> {
    fn run(&mut self) -> Result<(), Panic> {
        contain::catch(|| within(&self.ambient, || self.job.run()))??;
        // After a panic, the handler would still need it.
        contain::discard(self.ambient.take());
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        within(self.ambient.take(), || self.job.fail(error));
    }

    fn split(&mut self, _: Carried) -> Job {
        self.job.split(self.ambient.clone())
    }
}
