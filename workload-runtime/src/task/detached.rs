//! A closure with an error handler in place of a handle.

use super::{Carried, Job, within};
use crate::contain::{self, Panic};
use crate::error::Error;

pub(crate) trait Detached: Send {
    fn run(&mut self) -> Result<(), Panic>;

    /// Drops the closure, if it never ran, and calls the handler.
    fn fail(self: Box<Self>, error: Error);
}

struct Handled<F, H> {
    closure: Option<F>,
    carried: Carried,
    handler: H,
}

pub(crate) fn detached(
    closure: impl FnOnce() + Send + 'static,
    handler: impl FnOnce(Error) + Send + 'static,
    carried: Carried,
) -> Job {
    Job::Detached(Box::new(Handled { closure: Some(closure), carried, handler }))
}

impl<F: FnOnce() + Send, H: FnOnce(Error) + Send> Detached for Handled<F, H> {
    fn run(&mut self) -> Result<(), Panic> {
        let closure = self.closure.take().expect("a job starts once");
        contain::catch(|| {
            within(&self.carried, closure);
            // After a panic, the handler still needs it.
            self.carried = None;
        })
    }

    fn fail(self: Box<Self>, error: Error) {
        let Self { closure, carried, handler } = *self;
        contain::discard(closure);
        within(carried, || handler(error));
    }
}
