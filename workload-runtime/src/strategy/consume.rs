//! Choosing a mode for each job, and the modes that keep the producer.
//!
//! The paths of tiny jobs are inlined into the production loop, and work on the job in place.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use smallbox::smallbox;

use super::counts::Mode;
use super::job::{Closure, Held, Job, OnError, Work};
use super::non_blocking::invoke_non_blocking;
use super::production::Production;
use crate::admission::WaitPolicy;
use crate::call::CallContext;
use crate::config::{InvocationType, Target};
use crate::contain;
use crate::error::{Cause, Error};
use crate::scheduler::{ProducerThread, Scope, current_scheduler};

/// A job whose request has been looked up.
pub(super) struct Placed<'a> {
    invocation: InvocationType,
    target: &'a Option<Target>,
    pub(super) call: &'a CallContext,
    pub(super) work: &'a mut Closure,
    pub(super) on_error: &'a mut OnError,
}

impl Production {
    /// Uses up the job's closures. Returns the producer if this thread is to go on producing.
    #[inline(always)]
    pub(super) fn consume(
        self: &Arc<Self>,
        job: &mut Job,
        producer: Held,
        may_block: bool,
        thread: &mut ProducerThread,
    ) -> Option<Held> {
        let (placement, Job { work, on_error }) = (&self.placement, job);
        match work {
            &mut Work::Typed(invocation, ref mut work) => {
                let (target, call) = (&placement.target, &placement.call);
                let job = Placed { invocation, target, call, work, on_error };
                self.choose(job, producer, may_block, thread)
            }
            Work::Mapped(request, work) => {
                let (target, invocation) =
                    (placement.route)(&placement.scheduler, &request.name()).unzip();
                let invocation = invocation.unwrap_or(InvocationType::Blocking);
                let (target, call) = (&target, &request.call.inside(&placement.call));
                let job = Placed { invocation, target, call, work, on_error };
                self.choose(job, producer, may_block, thread)
            }
            Work::Chained(inner) => {
                self.conclude(on_error, None);
                let inner: Arc<dyn Any + Send + Sync> = inner.clone();
                let inner = inner.downcast().expect("only a strategy is chained");
                self.chain(&inner, producer, may_block, thread)
            }
        }
    }

    /// The table of modes.
    #[inline(always)]
    fn choose(
        self: &Arc<Self>,
        mut job: Placed<'_>,
        mut producer: Held,
        may_block: bool,
        thread: &mut ProducerThread,
    ) -> Option<Held> {
        if job.invocation == InvocationType::NonBlocking {
            self.run_in_passing(Mode::Pc, job);
            return Some(producer);
        }
        // A thread has the stack, priority and hooks of its lane, so it runs no other lane's jobs.
        if let Some(target) = job.target.filter(|it| may_block && it.lane() == self.placement.lane)
        {
            match self.run_in_slot(&mut job, target, producer, thread) {
                Ok(next) => return next,
                Err(kept) => producer = kept,
            }
        }
        if job.invocation == InvocationType::Either {
            invoke_non_blocking(|| self.run_in_passing(Mode::Pic, job));
        } else {
            self.enqueue(job, may_block);
        }
        Some(producer)
    }

    /// PC and PIC.
    #[inline(always)]
    fn run_in_passing(&self, mode: Mode, Placed { target, call, work, on_error, .. }: Placed<'_>) {
        self.counter.raise(mode);
        let failure = match call.is_empty() {
            true => contain::catch(|| work.run()).err().map(Cause::Panicked),
            false => self.run_in_context(call, work),
        };
        self.conclude(on_error, failure.map(|cause| self.error(*target, cause)));
    }

    fn run_in_context(&self, call: &CallContext, work: &mut Closure) -> Option<Cause> {
        if call.deadline().is_some_and(|it| it <= self.placement.scheduler.clock.instant()) {
            work.discard();
            return Some(Cause::Deadline);
        }
        contain::catch(|| call.scope(|| work.run())).err().map(Cause::Panicked)
    }

    /// PEC.
    fn enqueue(&self, Placed { target, call, work, on_error, .. }: Placed<'_>, may_block: bool) {
        self.counter.raise(Mode::Pec);
        let scheduler = &self.placement.scheduler;
        let Some(target) = *target else {
            work.discard();
            return self.fail(on_error.take(), Error::no_pipeline());
        };
        let mut submission = scheduler.submission(target, call);
        submission.params.clone_from(&self.placement.params);
        submission.wait_policy =
            if may_block { WaitPolicy::AsConfigured } else { WaitPolicy::NeverBlock };
        let mut work = mem::replace(work, smallbox!(None::<fn()>));
        match on_error.take() {
            Some(handler) => scheduler.execute(&submission, handler, move || work.run()),
            None => scheduler.execute(&submission, report_unobserved, move || work.run()),
        };
    }

    /// Calls or drops the handler of a job that has ended on this thread.
    #[inline(always)]
    pub(super) fn conclude(&self, on_error: &mut OnError, error: Option<Error>) {
        match error {
            Some(error) => self.fail(on_error.take(), error),
            None if on_error.is_some() => contain::discard(on_error.take()),
            None => {}
        }
    }

    #[cold]
    fn error(&self, target: Option<Target>, cause: Cause) -> Error {
        let label = target.map(|target| self.placement.scheduler.label(target));
        let label = label.cloned();
        Error::new(cause, label.unwrap_or_else(|| self.label()), None)
    }

    #[cold]
    pub(super) fn fail(&self, on_error: OnError, error: Error) {
        let scheduler = &self.placement.scheduler;
        let handler = on_error.unwrap_or_else(|| Box::new(report_unobserved));
        Scope::of_manager(scheduler.share()).enter(|| scheduler.refuse_now(handler, error));
    }
}

/// A handler runs with its manager as the current one.
pub(super) fn report_unobserved(error: Error) {
    current_scheduler().inspect(|scheduler| scheduler.reporter.unobserved(&error));
}
