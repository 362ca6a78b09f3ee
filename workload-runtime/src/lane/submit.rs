//! Submitting closures, and what their tasks ask of the lane afterwards.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use super::inbox::Place;
use super::state::{Admitted, Payload};
use super::{Kind, Patience, Scheduler, Submission};
use crate::call::CallContext;
use crate::config::Target;
use crate::contain;
use crate::error::Error;
use crate::hooks::Notice;
use crate::sync::per_thread;
use crate::task::{self, Host, Job, Lineage, Runnable, Task, WorkId};

per_thread! {
    static IN_HANDLER: Cell<bool> = Cell::new(false);
}

impl Scheduler {
    /// A submission from the code on this thread, with what it inherits.
    #[inline]
    pub(crate) fn submission(&self, target: Target, call: &CallContext) -> Submission {
        let mut submission = Submission { call: call.clone(), ..Submission::unrelated(target) };
        self.inherit(&mut submission);
        submission
    }

    #[inline]
    pub(crate) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        submission: &Submission,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let (lineage, carried) = (submission.lineage.clone(), self.hooks.capture());
        let (job, mut accepted) = task::joined(closure, carried, lineage, submission.target);
        let host = Arc::<Self>::clone(self);
        if let Some(place) = self.place_in_inbox(submission) {
            accepted.is_imminent = place.is_imminent();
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

    #[inline]
    fn place_in_inbox(&self, submission: &Submission) -> Option<Place<'_>> {
        contain::forbid_in_policy();
        let Target { lane, pipeline, .. } = submission.target;
        let inbox = &self.lanes[lane.index()].inboxes[pipeline as usize];
        if submission.is_plain() { inbox.place(&self.clock) } else { None }
    }

    /// `job` is called if and only if the closure is accepted.
    pub(crate) fn submit(
        self: &Arc<Self>,
        submission: &Submission,
        job: &mut dyn FnMut() -> Job,
    ) -> Result<Option<WorkId>, Error> {
        let Target { lane, pipeline, workload } = submission.target;
        let mut state = self.lock(lane);
        if submission.is_plain()
            && state.renew_inbox(pipeline)
            && let Some(place) = self.place_in_inbox(submission)
        {
            place.fill(job(), workload, submission.call.clone());
            return Ok(None);
        }
        let admitted = state.admit(submission, Kind::Closure, &mut || Payload::Job(job()));
        drop(state);
        match admitted {
            Ok(admitted) => {
                if let Admitted::Blocked(_, bell) = &admitted {
                    bell.wait();
                }
                Ok(Some(admitted.id()))
            }
            Err(error) => {
                if submission.patience != Patience::NowOrNever {
                    self.hooks.notice(Notice::Refused(&error));
                }
                Err(error)
            }
        }
    }
}

impl Host for Scheduler {
    fn withdraw(self: Arc<Self>, target: Target, task: &dyn Runnable) -> bool {
        let mut state = self.lock(target.lane);
        state.find_task(target.pipeline, task).is_some_and(|id| state.withdraw(id))
    }

    fn current_holders(&self) -> task::Holders {
        self.current_lineage().holders
    }

    fn set_awaited(self: Arc<Self>, target: Target, task: &dyn Runnable, awaited: bool) {
        let waiters = if awaited { self.current_lineage() } else { Lineage::default() };
        let mut watchers = Default::default();
        task.with_link(&mut |link| {
            if awaited {
                link.parent = waiters.clone();
            }
            link.awaited = awaited;
            watchers = std::mem::take(&mut link.watchers);
        });
        let mut state = self.lock(target.lane);
        if let Some(id) = state.find_task(target.pipeline, task) {
            state.set_waiters_of(id, waiters);
        }
        drop(state);
        task::LaneSet::iter(watchers).for_each(|lane| self.lock(lane).relink_all());
    }

    fn can_help(&self, target: Target) -> bool {
        self.is_worker_of(target.lane)
    }

    fn help(self: Arc<Self>, target: Target, task: &dyn Runnable, waker: &Waker) {
        let mut state = self.lock(target.lane);
        let found = state.find_task(target.pipeline, task);
        let assignment = found.and_then(|id| state.help(id, waker));
        drop(state);
        if let Some(assignment) = assignment {
            // The closure runs on this stack, so its submitter waits for it from the start.
            Arc::clone(&self).set_awaited(target, task, true);
            drop(self.run_here(assignment));
        }
    }

    fn unobserved(self: Arc<Self>, error: Error) {
        let scheduler = Arc::clone(&self);
        self.refuse_now(move |error| scheduler.reporter.unobserved(&error), error);
    }
}
