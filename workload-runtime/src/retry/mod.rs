//! The attempts at one call: whether there is another, and when.

mod backoff;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::call::{CallContext, CallParams};
use crate::chain::{Attempt, Retrier, Setback};
use crate::clock::{Nanos, nanos};
use crate::config::Target;
use crate::error::{Error, ErrorKind};
use crate::handle::{Address, Locate, Run};
use crate::judgement::{Judgement, Outcome};
use crate::manager::Catalog;
use crate::registry::WorkloadDef;
use crate::scheduler::{Scheduler, SchedulerRef, Slot};
pub use backoff::Backoff;

/// The pause before the first retry is between this and twice this. It doubles with each, up to the second.
const FIRST_PAUSE: Nanos = 20_000_000;
const LONGEST_PAUSE: Nanos = 2_500_000_000;
/// A call is not repeated if its host asks for a longer pause than this.
const LONGEST_WAIT: Nanos = 60_000_000_000;
/// A pause that was asked for is lengthened by up to this part, so that callers do not come back together.
const JITTER: f64 = 0.25;

/// The attempts at one call.
pub struct Retries {
    scheduler: SchedulerRef,
    target: Target,
    params: CallParams,
    /// The caller's, and that of the handle.
    call: CallContext,
    outer: Arc<Attempt>,
    attempt: Arc<Attempt>,
    made: u8,
    most: u8,
    /// The last attempt, if it is of a function.
    ended: Ended,
}

/// The workload's option `retry`.
#[inline]
pub(crate) fn most_retries(scheduler: &Scheduler, target: Target) -> u8 {
    Catalog::of(scheduler).read(|live| live.plan.workload(target).retry)
}

impl Retries {
    /// For an annotated function, in the current manager.
    pub fn of_function(def: &'static WorkloadDef, params: CallParams) -> Self {
        let (scheduler, target) = def.locate();
        Self::new(scheduler, target, params, CallContext::current())
    }

    pub(crate) fn of_handle(to: &Address, params: CallParams) -> Self {
        Self::new(to.scheduler.share(), to.target, params, to.call.inside(&CallContext::current()))
    }

    fn new(scheduler: SchedulerRef, target: Target, params: CallParams, call: CallContext) -> Self {
        let most = most_retries(&scheduler, target);
        if most > 0 {
            scheduler
                .in_pipeline(target.pipeline, |it, s| it.earn_retry(s, target.workload, &params));
        }
        let outer = call.attempt().cloned().unwrap_or_else(Attempt::at_edge);
        let attempt = Attempt::inside(&outer, false);
        Self {
            scheduler,
            target,
            params,
            call,
            outer,
            attempt,
            made: 0,
            most,
            ended: Ended::Returned,
        }
    }

    /// What the next attempt must be made in.
    pub fn context(&self) -> CallContext {
        CallContext::new().with_attempt(Arc::clone(&self.attempt))
    }

    /// Makes an attempt at a function, in a slot of its own.
    pub(crate) fn run<F>(&mut self, body: F) -> Attempting<'_, F> {
        let slot =
            Slot::new(self.scheduler.clone(), self.target, self.context(), self.params.clone());
        Attempting { run: Run::in_slot(slot, body), ended: &mut self.ended }
    }

    /// The same as `next`, for a function. `is_flagged` is what its `retry_if` says, if it has one.
    pub fn next_of_function(&mut self, is_flagged: Option<bool>) -> Option<Backoff> {
        self.next(self.ended != Ended::ForGood && is_flagged.unwrap_or(self.ended == Ended::Failed))
    }

    /// The pause before another attempt, if the last one `is_wanted` again and that is allowed.
    pub fn next(&mut self, is_wanted: bool) -> Option<Backoff> {
        let setback = self.attempt.setback();
        let backoff = is_wanted.then(|| self.backoff(setback)).flatten();
        if backoff.is_some() {
            (self.attempt, self.made) = (Attempt::inside(&self.outer, true), self.made + 1);
        } else if (is_wanted && self.most > 0) || (self.made > 0 && setback.is_refusal) {
            self.outer.note(Setback { retrier: Retrier::Nobody, ..setback });
        } else {
            self.outer.note(setback);
        }
        backoff
    }

    fn backoff(&self, Setback { retrier, wait, .. }: Setback) -> Option<Backoff> {
        if self.made >= self.most || retrier == Retrier::Nobody || nanos(wait) > LONGEST_WAIT {
            return None;
        }
        let least = (FIRST_PAUSE << self.made.min(32)).min(LONGEST_PAUSE);
        let pause = fastrand::u64(least..2 * least)
            .max(nanos(wait.mul_f64(1.0 + JITTER * fastrand::f64())));
        let (Target { pipeline, workload }, clock) = (self.target, &self.scheduler.clock);
        let until = clock.now() + pause;
        let time_left = self
            .call
            .deadline()
            .map_or(Nanos::MAX, |it| clock.reading_at(it).saturating_sub(until));
        let is_allowed = self
            .scheduler
            .in_pipeline(pipeline, |it, s| it.spend_retry(s, workload, &self.params, time_left));
        is_allowed.then(|| Backoff::new(self.scheduler.clone(), until))
    }
}

pin_project! {
    /// One attempt at a function.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct Attempting<'a, F> {
        #[pin]
        run: Run<F>,
        ended: &'a mut Ended,
    }
}

/// How an attempt at a function has ended.
#[derive(Clone, Copy, PartialEq)]
enum Ended {
    /// With a result that a breaker would not count as a failure.
    Returned,
    /// With one that it would, or with a time-out.
    Failed,
    /// With the workload's own refusal, or a panic.
    ForGood,
}

impl<F: Future> Future for Attempting<'_, F> {
    type Output = Result<F::Output, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (result, ended) = match ready!(this.run.poll_judged(cx)) {
            Ok((output, Judgement::Is(Outcome::Failure | Outcome::Overload))) => {
                (Ok(output), Ended::Failed)
            }
            Ok((output, _)) => (Ok(output), Ended::Returned),
            Err(error) if error.kind() == ErrorKind::TimedOut => (Err(error), Ended::Failed),
            Err(error) => (Err(error), Ended::ForGood),
        };
        **this.ended = ended;
        Poll::Ready(result)
    }
}
