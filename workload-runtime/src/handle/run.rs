//! A future behind a slot.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use pin_project_lite::pin_project;

use crate::call::CallContext;
use crate::config::Target;
use crate::contain;
use crate::error::Error;
use crate::lane::{Scheduler, Slot};

/// Finds where work goes, in whichever manager is current.
pub(crate) trait Locate: Sync {
    fn locate(&self) -> (Arc<Scheduler>, Target);
}

pin_project! {
    /// A future that is polled only while it holds a slot.
    ///
    /// It is submitted at its first poll. It keeps the slot until it ends or is dropped. A panic in
    /// it becomes a `Panicked` error.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct Run<F> {
        #[pin]
        future: Option<F>,
        stage: Stage,
    }

    impl<F> PinnedDrop for Run<F> {
        // The future's destructor is part of the work: it comes before the slot's, and may nest.
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Stage::Submitted(slot) = this.stage
                && slot.is_running()
            {
                slot.enter_unguarded(|| this.future.set(None));
            }
        }
    }
}

enum Stage {
    Addressed(Arc<Scheduler>, Target, CallContext),
    Unlocated(&'static dyn Locate),
    Submitted(Slot),
    Ended,
}

impl<F> Run<F> {
    #[inline]
    pub(crate) fn at(scheduler: Arc<Scheduler>, to: Target, call: CallContext, future: F) -> Self {
        Self { future: Some(future), stage: Stage::Addressed(scheduler, to, call) }
    }

    #[inline]
    pub(crate) fn in_current_manager(workload: &'static dyn Locate, future: F) -> Self {
        Self { future: Some(future), stage: Stage::Unlocated(workload) }
    }
}

impl Stage {
    #[inline]
    fn poll_slot(&mut self, cx: &Context<'_>) -> Poll<Result<&mut Slot, Error>> {
        if let Self::Submitted(slot) = self {
            ready!(slot.poll_start(cx.waker()))?;
        } else {
            let ((scheduler, target), call) = match mem::replace(self, Self::Ended) {
                Self::Addressed(scheduler, target, call) => ((scheduler, target), call),
                Self::Unlocated(workload) => (workload.locate(), CallContext::new()),
                _ => panic!("a `Run` was polled after it had given its result"),
            };
            let submission = scheduler.submission(target, &call);
            *self = Self::Submitted(Slot::request(scheduler, submission, cx.waker())?);
        }
        match self {
            Self::Submitted(slot) if slot.is_running() => Poll::Ready(Ok(slot)),
            _ => Poll::Pending,
        }
    }
}

impl<F: Future> Run<F> {
    /// Polls to the end of the future, and leaves it to `then` to give the slot back.
    #[inline]
    fn poll_then<R>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        then: impl FnOnce(F::Output, Slot) -> R,
    ) -> Poll<Result<R, Error>> {
        let mut this = self.project();
        let slot = match ready!(this.stage.poll_slot(cx)) {
            Ok(slot) => slot,
            Err(error) => {
                *this.stage = Stage::Ended;
                contain::shield(|| this.future.set(None));
                return Poll::Ready(Err(error));
            }
        };
        let polled = slot.enter(|| {
            let future = this.future.as_mut().as_pin_mut().expect("it is there until the end");
            future.poll(cx).map(|output| (output, this.future.set(None)).0)
        });
        let result = match polled {
            Ok(polled) => Ok(ready!(polled)),
            Err(message) => {
                let _ = slot.enter(|| this.future.set(None));
                Err(message)
            }
        };
        let Stage::Submitted(slot) = mem::replace(this.stage, Stage::Ended) else {
            unreachable!("it has just been polled in its slot")
        };
        Poll::Ready(match result {
            Ok(output) => Ok(then(output, slot)),
            Err(message) => Err(slot.panicked(message)),
        })
    }

    pub(crate) fn poll_keeping_slot(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(F::Output, Permit), Error>> {
        self.poll_then(cx, |output, slot| (output, Permit(slot)))
    }
}

impl<F: Future> Future for Run<F> {
    type Output = Result<F::Output, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_then(cx, |output, slot| {
            slot.finish();
            output
        })
    }
}

impl<F> fmt::Debug for Run<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}

/// The slot of a future that has ended, kept for work that follows from it. Dropping it counts as
/// dropping a running future.
pub struct Permit(Slot);

impl Permit {
    /// Runs a step of that work as the slot's holder, so that nested work can borrow it.
    pub fn enter<R>(&mut self, step: impl FnOnce() -> R) -> R {
        self.0.enter_unguarded(step)
    }

    /// Gives the slot back, and counts the work as completed.
    pub fn finish(self) {
        self.0.finish();
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}
