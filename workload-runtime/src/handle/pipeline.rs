//! Handles on a pipeline and on a workload.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::Stream;

use super::{Acquire, Permit, Process, Run};
use crate::admission::{Submission, WaitPolicy};
use crate::call::{CallContext, CallParams};
use crate::config::{Lane, Target};
use crate::error::{Error, Label};
use crate::report::Stats;
use crate::scheduler::{SchedulerHandle, Slot, view};
use crate::task::Task;

/// A handle on a pipeline: a bulkhead with a limit, a queue, and threads reserved in one lane.
#[derive(Clone)]
pub struct Pipeline(pub(crate) Address);

/// A handle on a workload: a class of work in one pipeline, with a limit of its own.
#[derive(Clone)]
pub struct Workload(pub(crate) Address);

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) scheduler: SchedulerHandle,
    pub(crate) target: Target,
    pub(crate) call: CallContext,
    pub(crate) params: CallParams,
}

impl Address {
    #[inline]
    pub(crate) fn submission(&self) -> Submission {
        let mut submission = self.scheduler.submission(self.target, &self.call);
        submission.params.clone_from(&self.params);
        submission
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot {
        Slot::new(self.scheduler.share(), self.target, self.call.clone(), self.params.clone())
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
                Run::in_slot(self.0.slot(), work.into_future())
            }

            /// Waits in the queue for a slot, to be used later.
            pub fn acquire(&self) -> Acquire {
                Acquire::new(&self.0, WaitPolicy::AsConfigured)
            }

            /// Takes a slot to be used later, if one is free now.
            ///
            /// # Errors
            ///
            /// If work submitted now would have to wait, or be refused.
            pub fn try_acquire(&self) -> Result<Permit, Error> {
                match Acquire::new(&self.0, WaitPolicy::TryOnce).poll_permit(Waker::noop()) {
                    Poll::Ready(result) => result,
                    Poll::Pending => unreachable!("it does not wait"),
                }
            }

            /// Works on each item of a stream in a slot, and gives the results as they end.
            ///
            /// It holds at most one item that has no slot yet. That item is not refused: it waits
            /// out queues, rates and breakers. At shutdown, the last result is `ShutDown`.
            pub fn process<S, F, W>(&self, items: S, work_on: F) -> Process<S, F, W>
            where
                S: Stream,
                F: FnMut(S::Item) -> W,
                W: Future,
            {
                Process::new(self.0.clone(), items, work_on)
            }

            /// A handle whose submissions have this cost, instead of 1.
            #[must_use]
            pub fn with_cost(&self, cost: u64) -> Self {
                Self(Address { params: self.0.params.clone().with_cost(cost), ..self.0.clone() })
            }

            /// A handle whose submissions belong to this partition, which has its own copy of the
            /// workload's limit, rate and breaker.
            #[must_use]
            pub fn with_partition(&self, partition: impl AsRef<str>) -> Self {
                let params = self.0.params.clone().with_partition(Arc::from(partition.as_ref()));
                Self(Address { params, ..self.0.clone() })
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
        view::stats(&self.0.scheduler, self.0.target.pipeline, None)
    }
}

impl Workload {
    /// Its figures.
    pub fn stats(&self) -> Stats {
        view::stats(&self.0.scheduler, self.0.target.pipeline, Some(self.0.target.workload))
    }
}
