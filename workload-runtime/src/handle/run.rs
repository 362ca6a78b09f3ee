//! A future behind a slot.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use pin_project_lite::pin_project;

use crate::call::{CallContext, CallParams};
use crate::clock::Nanos;
use crate::config::Target;
use crate::contain;
use crate::coop::{Budget, Coop, Refusal};
use crate::error::{Cause, Error};
use crate::judgement::Judgement;
use crate::scheduler::{SchedulerRef, Scope, Slot};

/// Finds where work goes, in whichever manager is current.
pub(crate) trait Locate: Sync {
    fn locate(&self) -> (SchedulerRef, Target);
}

pin_project! {
    /// A future that is polled only while it holds a slot.
    ///
    /// It is submitted at its first poll. It keeps the slot until it ends or is dropped. A panic in
    /// it becomes a `Panicked` error. If it is still pending at its `timeout`, it is dropped.
    ///
    /// When 128 in a row on one thread have ended at their first poll, the next gives the executor
    /// a turn, and is submitted at its second poll. So a loop of ready calls starves no other task.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct Run<F> {
        #[pin]
        future: Option<F>,
        state: RunState,
        coop: Coop,
    }

    impl<F> PinnedDrop for Run<F> {
        // The future's destructor is part of the work: it comes before the slot's, and may nest.
        fn drop(this: Pin<&mut Self>) {
            if matches!(&this.state, RunState::Located(slot) if slot.is_running()) {
                this.drop_running();
            }
        }
    }
}

enum RunState {
    Unlocated(&'static dyn Locate, CallParams),
    Located(Slot),
    Refused(Refusal),
}

impl<F> Run<F> {
    #[inline]
    pub(crate) fn in_slot(slot: Slot, future: F) -> Self {
        Self { future: Some(future), state: RunState::Located(slot), coop: Coop::default() }
    }

    #[inline]
    pub(crate) fn in_current_manager(
        workload: &'static dyn Locate,
        params: CallParams,
        future: F,
    ) -> Self {
        Self {
            future: Some(future),
            state: RunState::Unlocated(workload, params),
            coop: Coop::default(),
        }
    }

    pub(crate) fn refused(error: Error) -> Self {
        Self { future: None, state: RunState::Refused(Refusal::new(error)), coop: Coop::default() }
    }

    #[cold]
    fn drop_running(self: Pin<&mut Self>) {
        let mut this = self.project();
        this.state.slot().enter_unguarded(|| this.future.set(None));
    }

    /// The future, while it waits for its slot.
    pub(crate) fn unstarted(self: Pin<&mut Self>) -> Option<Pin<&mut F>> {
        let this = self.project();
        let is_queued = matches!(this.state, RunState::Located(slot) if slot.is_queued());
        this.future.as_pin_mut().filter(|_| is_queued)
    }

    pub(crate) fn is_taking_turn(&self) -> bool {
        matches!(&self.state, RunState::Located(slot) if slot.is_taking_turn())
    }

    /// Fails it, if it is waiting for its slot. Its next poll gives the outcome.
    pub(crate) fn reject(self: Pin<&mut Self>, cause: Cause) {
        if let RunState::Located(slot) = self.project().state {
            slot.reject(cause);
        }
    }

    pub(crate) fn reject_if_stalled(self: Pin<&mut Self>, patience: Nanos) {
        if let RunState::Located(slot) = self.project().state {
            slot.reject_if_stalled(patience);
        }
    }
}

impl RunState {
    #[inline(always)]
    fn slot(&mut self) -> &mut Slot {
        if let Self::Unlocated(workload, params) = self {
            let (scheduler, target) = workload.locate();
            *self =
                Self::Located(Slot::new(scheduler, target, CallContext::new(), mem::take(params)));
        }
        let Self::Located(slot) = self else { unreachable!("it has just been located") };
        slot
    }
}

impl<F: Future> Run<F> {
    /// Polls to the end of the future, and leaves it to `then` to give the slot back.
    #[inline(always)]
    pub(super) fn poll_then<R>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        then: impl FnOnce(F::Output, &mut Slot) -> R,
    ) -> Poll<Result<R, Error>> {
        let mut this = self.project();
        if let RunState::Refused(refusal) = this.state {
            return refusal.poll(cx).map(Err);
        }
        let slot = this.state.slot();
        if let Err(error) = ready!(slot.poll_start(cx.waker())) {
            contain::shield(|| this.future.set(None));
            let mut refusal = Refusal::new(error);
            let polled = refusal.poll(cx);
            *this.state = RunState::Refused(refusal);
            return polled.map(Err);
        }
        let polled = slot.enter(|| {
            let future = this.future.as_mut().as_pin_mut().expect("it is there until the end");
            future.poll(cx).map(|output| (output, this.future.set(None)).0)
        });
        Poll::Ready(match polled {
            Ok(Poll::Ready(output)) => Ok(then(output, slot)),
            Ok(Poll::Pending) if slot.is_overdue(cx.waker()) => {
                let panic = slot.enter(|| this.future.set(None)).err();
                Err(slot.timed_out(panic))
            }
            Ok(Poll::Pending) => return Poll::Pending,
            Err(message) => {
                let _ = slot.enter(|| this.future.set(None));
                Err(slot.panicked(message))
            }
        })
    }

    /// Also gives what the work has reported or its result implies.
    pub(crate) fn poll_judged(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(F::Output, Judgement), Error>> {
        self.poll_in_turn(cx, |output, slot| {
            let judgement = slot.judgement();
            slot.finish();
            (output, judgement)
        })
    }

    #[inline(always)]
    fn poll_in_turn<R>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        then: impl FnOnce(F::Output, &mut Slot) -> R,
    ) -> Poll<Result<R, Error>> {
        ready!(self.as_mut().project().coop.poll_proceed(Budget::Runs, cx.waker()));
        let result = ready!(self.as_mut().poll_then(cx, then));
        if !matches!(self.state, RunState::Refused(_)) {
            self.coop.finish(Budget::Runs, cx.waker());
        }
        Poll::Ready(result)
    }

    /// Only its refusals take turns. A turn would send a served request to the back of the
    /// executor's queue, and its socket has a budget of its own.
    #[inline(always)]
    pub(crate) fn poll_request(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        keeps_slot: bool,
        judge: impl FnOnce(&F::Output) -> Option<Judgement>,
    ) -> Poll<Result<Served<F::Output>, Error>> {
        self.poll_then(cx, |output, slot| {
            judge(&output).inspect(|outcome| slot.report_implied(*outcome));
            let kept = keeps_slot.then(|| KeptSlot(Box::new(slot.take())));
            slot.finish();
            (output, kept)
        })
    }
}

impl<F: Future> Future for Run<F> {
    type Output = Result<F::Output, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_in_turn(cx, |output, slot| {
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

/// A result, and the slot in which it was made if that is kept.
pub type Served<T> = (T, Option<KeptSlot>);

/// The slot of a request that has been answered, kept for its body. It counts as completed however it goes
/// back: servers drop bodies unread for `HEAD`, and a client that leaves a stream is no sign of overload.
pub struct KeptSlot(Box<Slot>);

impl KeptSlot {
    /// Runs a step of a body: as the holder of its slot if it has one, and else in its scope.
    #[inline]
    pub fn enter<R>(slot: &mut Option<Self>, scope: &mut Scope, step: impl FnOnce() -> R) -> R {
        match slot {
            Some(Self(slot)) => slot.enter_unguarded(step),
            None => scope.enter(step),
        }
    }
}

impl Drop for KeptSlot {
    fn drop(&mut self) {
        self.0.finish();
    }
}

impl fmt::Debug for KeptSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeptSlot").finish_non_exhaustive()
    }
}
