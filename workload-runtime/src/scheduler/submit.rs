//! Submitting closures, and what their tasks ask of the lane afterwards.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use super::handles::Shard;
use super::{Guard, Scheduler, frame, worker};
use crate::admission::{Admitted, Kind, Newcomer, Payload, Place, Start, Submission, WaitPolicy};
use crate::call::CallContext;
use crate::config::Target;
use crate::contain;
use crate::error::Error;
use crate::hooks::Notice;
use crate::sync::per_thread;
use crate::task::{self, Host, Job, Lineage, LinkId, Runnable, Task, WorkId};

per_thread! {
    static IN_HANDLER: Cell<bool> = Cell::new(false);
}

impl Scheduler {
    /// A submission from the code on this thread, with what it inherits.
    #[inline(always)]
    pub(crate) fn submission(&self, target: Target, call: &CallContext) -> Submission {
        let mut submission = Submission { call: call.clone(), ..Submission::unrelated(target) };
        frame::inherit(self, &mut submission);
        submission
    }

    #[inline]
    pub(crate) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        submission: &Submission,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let (lineage, carried) = (submission.lineage.clone(), self.hooks.capture());
        let (job, accepted) = task::joined(closure, carried, lineage, submission.target);
        let host = self.share();
        if let Some(place) = self.place_in_inbox(submission) {
            place.fill(job, submission.target.workload, submission.call.clone());
            return Task::new(host, Ok(accepted));
        }
        let mut job = Some(job);
        let submitted = self.submit(submission, &mut || job.take().expect("it is taken once"));
        if let Some(Job::Joined(refused)) = job {
            refused.discard();
        }
        Task::new(host, submitted.map(|_| accepted))
    }

    /// Allocates only if the closure is accepted. Returns its id unless it went to an inbox, which
    /// a labelled one never does.
    #[inline]
    pub(crate) fn execute(
        self: &Arc<Self>,
        submission: &Submission,
        handler: impl FnOnce(Error) + Send + 'static,
        closure: impl FnOnce() + Send + 'static,
    ) -> Option<WorkId> {
        let carried = self.hooks.capture();
        if let Some(place) = self.place_in_inbox(submission) {
            let job = task::detached(closure, handler, carried);
            place.fill(job, submission.target.workload, submission.call.clone());
            return None;
        }
        let mut parts = Some((closure, handler, carried));
        let submitted = self.submit(submission, &mut || {
            let (closure, handler, carried) = parts.take().expect("they are taken once");
            task::detached(closure, handler, carried)
        });
        match (submitted, parts) {
            (Err(error), Some((closure, handler, _))) => {
                contain::discard(closure);
                self.refuse_now(handler, error);
                None
            }
            (submitted, _) => submitted.ok().flatten(),
        }
    }

    /// Calls the handler here, unless this is a handler already: one that resubmits would recurse.
    pub(crate) fn refuse_now(
        self: &Arc<Self>,
        handler: impl FnOnce(Error) + Send + 'static,
        error: Error,
    ) {
        if IN_HANDLER.try_with(Cell::get).unwrap_or(false) {
            self.post(|scheduler| scheduler.call_handler(|| handler(error)));
        } else {
            self.call_handler(|| handler(error));
        }
    }

    pub(super) fn call_handler(self: &Arc<Self>, handler: impl FnOnce()) {
        let was = IN_HANDLER.try_with(|flag| flag.replace(true));
        self.contain("an error handler", handler);
        let _ = IN_HANDLER.try_with(|flag| flag.set(was.unwrap_or(false)));
    }

    #[inline(always)]
    fn place_in_inbox(&self, submission: &Submission) -> Option<Place<'_>> {
        contain::forbid_in_policy();
        let inbox = &self.pipeline(submission.target.pipeline).inbox;
        if submission.is_plain() { inbox.place(&self.clock) } else { None }
    }

    /// `job` is called if and only if the closure is accepted.
    pub(crate) fn submit(
        self: &Arc<Self>,
        submission: &Submission,
        job: &mut dyn FnMut() -> Job,
    ) -> Result<Option<WorkId>, Error> {
        let Target { pipeline, workload } = submission.target;
        let mut guard = self.lock_both(pipeline);
        let (admission, section) = guard.pipeline(pipeline.index);
        if submission.is_plain()
            && admission.has_open_inbox()
            && admission.open_inbox(section)
            && let Some(place) = self.place_in_inbox(submission)
        {
            place.fill(job(), workload, submission.call.clone());
            return Ok(None);
        }
        let mut guard = guard.caught_up(pipeline.index, Kind::Closure);
        let (admission, section) = guard.pipeline(pipeline.index);
        let payload = &mut || Payload::Job(job());
        let admitted = Newcomer::new(admission, section, submission, Kind::Closure).admit(
            section,
            Start::Promptly,
            payload,
        );
        if admitted.is_ok() && submission.is_plain() {
            admission.open_inbox(section);
        }
        drop(guard);
        match admitted {
            Ok(admitted) => {
                if let Admitted::Blocked(_, parker) = &admitted {
                    parker.park();
                }
                Ok(Some(admitted.id()))
            }
            Err(error) => {
                if submission.wait_policy != WaitPolicy::NowOrNever {
                    self.hooks.notice(Notice::Refused(&error));
                }
                Err(error)
            }
        }
    }

    /// Refuses, and counts, a submission that would be refused. Any other leaves no trace.
    pub(crate) fn refuse_early(
        self: &Arc<Self>,
        submission: &Submission,
        kind: Kind,
    ) -> Option<Error> {
        let id = submission.target.pipeline;
        let mut guard = self.lock_caught_up(id, kind);
        let (admission, section) = guard.pipeline(id.index);
        let refusal = Newcomer::new(admission, section, submission, kind).refuse_early(section);
        drop(guard);
        refusal.inspect(|error| self.hooks.notice(Notice::Refused(error)))
    }

    pub(crate) fn is_overloaded(self: &Arc<Self>, submission: &Submission) -> bool {
        let (id, Submission { call, params, .. }) = (submission.target.pipeline, submission);
        let mut guard = self.lock_caught_up(id, Kind::Closure);
        let (admission, section) = guard.pipeline(id.index);
        let (route, priority) =
            (params.partition().map(|it| it.text()), call.priority().unwrap_or(0));
        admission
            .view()
            .counters()
            .routes()
            .is_some_and(|it| it.refuses(route, priority, section.now))
            || Newcomer::new(admission, section, submission, Kind::Closure).finds_no_room(section)
    }

    /// Cancels a closure that has not started.
    pub(crate) fn withdraw(self: &Arc<Self>, id: WorkId) {
        let mut guard = self.lock_lane(id.pipeline.lane);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        admission.withdraw(section, id);
    }

    pub(crate) fn unobserved(self: &Arc<Self>, error: Error) {
        let scheduler = Arc::clone(self);
        self.refuse_now(move |error| scheduler.reporter.unobserved(&error), error);
    }

    /// A task's pipeline, and its entry if it has not started.
    fn lock_task(self: &Arc<Self>, at: Target, task: &dyn Runnable) -> (Guard<'_>, Option<WorkId>) {
        let mut guard = match task.key() {
            Some(_) => self.lock_lane(at.lane()),
            None => self.lock_caught_up(at.pipeline, Kind::Closure),
        };
        let id = guard.pipeline(at.pipeline.index).0.view().find_task(task);
        (guard, id)
    }
}

impl Host for Shard {
    fn withdraw(&self, target: Target, task: &dyn Runnable) -> bool {
        let (mut guard, id) = self.lock_task(target, task);
        let (admission, section) = guard.pipeline(target.pipeline.index);
        id.is_some_and(|id| admission.withdraw(section, id))
    }

    fn current_holders(&self) -> task::Holders {
        frame::current_lineage(self).holders
    }

    fn set_awaited(&self, target: Target, task: &dyn Runnable, awaited: bool) {
        let waiters = if awaited { frame::current_lineage(self) } else { Lineage::default() };
        let mut watchers = Default::default();
        task.with_link(&mut |link| {
            if awaited {
                link.parent = waiters.clone();
            }
            link.awaited = awaited;
            watchers = std::mem::take(&mut link.watchers);
        });
        if let (mut guard, Some(id)) = self.lock_task(target, task) {
            let (admission, section) = guard.pipeline(target.pipeline.index);
            admission.set_waiters(section, id, waiters);
        }
        for id in smallvec::SmallVec::into_iter(watchers) {
            let relink = |after| {
                let mut guard = self.lock_pipeline(id);
                let (admission, section) = guard.pipeline(id.index);
                admission.relink_behind(section, LinkId::of(task), after)
            };
            let mut done = relink(None);
            while done.is_some() {
                self.let_others_in(id);
                done = relink(done);
            }
        }
    }

    fn can_help(&self, target: Target) -> bool {
        frame::is_worker_of(self, target.lane())
    }

    fn help(&self, target: Target, task: &dyn Runnable, waker: &Waker) {
        let waiters = self.current_holders();
        let (mut guard, id) = self.lock_task(target, task);
        let (admission, section) = guard.pipeline(target.pipeline.index);
        let assignment = id.and_then(|id| admission.help(section, id, waker, &waiters));
        drop(guard);
        if let Some(assignment) = assignment {
            // The closure runs on this stack, so its submitter waits for it from the start.
            self.set_awaited(target, task, true);
            drop(worker::run_here(self, assignment));
        }
    }

    fn unobserved(&self, error: Error) {
        Scheduler::unobserved(self, error);
    }
}
