//! Handles on a pipeline and on a workload.

use std::fmt;

use super::Run;
use crate::admission::Submission;
use crate::call::CallContext;
use crate::config::{Lane, Target};
use crate::error::{Error, Label};
use crate::scheduler::Owner;
use crate::stats::Stats;
use crate::task::Task;

/// A handle on a pipeline: a bulkhead with a limit, a queue, and threads reserved in one lane.
#[derive(Clone)]
pub struct Pipeline(pub(crate) Address);

/// A handle on a workload: a class of work in one pipeline, with a limit of its own.
#[derive(Clone)]
pub struct Workload(pub(crate) Address);

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) scheduler: Owner,
    pub(crate) target: Target,
    pub(crate) call: CallContext,
}

impl Address {
    #[inline]
    pub(crate) fn submission(&self) -> Submission {
        self.scheduler.submission(self.target, &self.call)
    }

    fn label(&self) -> &Label {
        self.scheduler.label(self.target)
    }
}

macro_rules! submitting {
    ($handle:ident) => {
        impl $handle {
            /// Submits a closure, to run on a thread of the lane.
            #[inline]
            pub fn spawn<T: Send + 'static>(
                &self,
                work: impl FnOnce() -> T + Send + 'static,
            ) -> Task<T> {
                self.0.scheduler.spawn(&self.0.submission(), work)
            }

            /// Submits a closure that nobody waits for. If it is refused, expires or panics,
            /// `on_error` is called: on this thread for an immediate refusal, else on another.
            #[inline]
            pub fn execute(
                &self,
                on_error: impl FnOnce(Error) + Send + 'static,
                work: impl FnOnce() + Send + 'static,
            ) {
                self.0.scheduler.execute(&self.0.submission(), on_error, work);
            }

            /// Runs a future where it is awaited, once it has a slot.
            #[inline]
            pub fn run<F: IntoFuture>(&self, work: F) -> Run<F::IntoFuture> {
                let Address { scheduler, target, call } = &self.0;
                Run::at(scheduler.share(), *target, call.clone(), work.into_future())
            }

            /// A handle whose submissions have this tenant, priority or deadline.
            #[must_use]
            pub fn with_context(&self, context: CallContext) -> Self {
                Self(Address { call: context.inside(&self.0.call), ..self.0.clone() })
            }

            /// Whether a closure submitted now would find no room.
            pub fn is_overloaded(&self) -> bool {
                self.0.scheduler.is_overloaded(&self.0.submission())
            }

            /// Its name, or its id where the name is shared.
            pub fn name(&self) -> &str {
                &self.0.label().name
            }

            /// The lane that its closures run in.
            pub fn lane(&self) -> Lane {
                self.0.target.lane()
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.name()).finish()
            }
        }
    };
}

submitting!(Pipeline);
submitting!(Workload);

impl Pipeline {
    /// Its figures, which include those of its workloads.
    pub fn stats(&self) -> Stats {
        self.0.scheduler.stats(self.0.target.pipeline, None)
    }
}

impl Workload {
    /// Its figures.
    pub fn stats(&self) -> Stats {
        self.0.scheduler.stats(self.0.target.pipeline, Some(self.0.target.workload))
    }
}
