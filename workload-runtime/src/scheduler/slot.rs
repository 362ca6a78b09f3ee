//! The slot of a future.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::frame::Role;
use super::{Frame, Guard, Scheduler, SchedulerRef};
use crate::admission::{Admitted, Ending, Kind, Payload, Submission};
use crate::call::CallContext;
use crate::config::Target;
use crate::contain::{self, Panic};
use crate::error::Error;
use crate::hooks::Notice;
use crate::limit::Outcome;
use crate::task::{Holder, Holders, WorkId};

/// A place in the queue, then a slot. Dropping it gives either back.
pub(crate) struct Slot {
    /// Owns the scheduler, so that entering it counts no reference.
    frame: Frame,
    stage: Stage,
}

enum Stage {
    Unsubmitted(Target),
    /// With the holders that last polled it.
    Waiting(WorkId, Holders),
    Running(WorkId),
    Ended,
}

impl Stage {
    fn after(poll: Poll<Result<(), Error>>, id: WorkId, waiters: Holders) -> Result<Self, Error> {
        Ok(if poll?.is_ready() { Self::Running(id) } else { Self::Waiting(id, waiters) })
    }
}

impl Slot {
    /// It is submitted at its first poll.
    #[inline]
    pub(crate) fn new(scheduler: SchedulerRef, target: Target, call: CallContext) -> Self {
        let frame = Frame { scheduler: Some(scheduler), call, ..Frame::default() };
        Self { frame, stage: Stage::Unsubmitted(target) }
    }

    #[inline]
    fn scheduler(&self) -> &Arc<Scheduler> {
        self.frame.scheduler.as_ref().expect("the frame is back from the stack")
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    #[inline]
    pub(crate) fn poll_start(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        self.stage = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Unsubmitted(target) => self.submit(target, waker)?,
            Stage::Waiting(id, waiters) => self.look_again(id, &waiters, waker)?,
            running @ Stage::Running(_) => running,
            Stage::Ended => panic!("a `Run` was polled after it had given its result"),
        };
        let Stage::Running(id) = self.stage else { return Poll::Pending };
        self.frame.role = Role::Future(Holder { id, closure: None });
        Poll::Ready(Ok(()))
    }

    fn submit(&mut self, target: Target, waker: &Waker) -> Result<Stage, Error> {
        self.frame.inherit_call();
        let mut guard = self.scheduler().lock_pipeline(target.pipeline);
        let (admission, section) = guard.pipeline(target.pipeline.index);
        match admission.start_at_once(section, target.workload, &self.frame.call) {
            Some(id) => Ok(Stage::Running(id)),
            None => self.apply(guard, target, waker),
        }
    }

    fn apply(&self, guard: Guard<'_>, target: Target, waker: &Waker) -> Result<Stage, Error> {
        let (scheduler, index) = (self.scheduler(), target.pipeline.index);
        let (call, lineage) = (self.frame.call.clone(), scheduler.current_lineage());
        let submission = Submission { call, lineage, ..Submission::unrelated(target) };
        let mut guard = guard.caught_up(index, Kind::Future);
        let (admission, section) = guard.pipeline(index);
        let payload = &mut || Payload::Waker(waker.clone());
        let admitted = admission.admit(section, &submission, Kind::Future, payload);
        let waiters = submission.lineage.holders;
        let stage = admitted.and_then(|admitted| match admitted {
            Admitted::Granted(id) => {
                Stage::after(admission.poll_future(section, id, waker), id, waiters)
            }
            waiting => Ok(Stage::Waiting(waiting.id(), waiters)),
        });
        drop(guard);
        stage.inspect_err(|error| scheduler.hooks.notice(Notice::Refused(error)))
    }

    fn look_again(&self, id: WorkId, known: &Holders, waker: &Waker) -> Result<Stage, Error> {
        let lineage = self.scheduler().current_lineage();
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        if lineage.holders != *known {
            admission.set_waiters(section, id, lineage.clone());
        }
        Stage::after(admission.poll_future(section, id, waker), id, lineage.holders)
    }

    /// Runs a step of the work, as the holder of this slot.
    #[inline]
    pub(crate) fn enter<R>(&mut self, step: impl FnOnce() -> R) -> Result<R, Panic> {
        self.frame.enter(|| contain::catch(step))
    }

    /// The same, but a panic passes through.
    pub(crate) fn enter_unguarded<R>(&mut self, step: impl FnOnce() -> R) -> R {
        self.frame.enter(step)
    }

    /// Gives the slot back, after the work has returned.
    #[inline]
    pub(crate) fn finish(&mut self) {
        self.end(Ending::Returned(self.frame.outcome.unwrap_or(Outcome::Success)));
    }

    /// Gives the slot back, after the work has panicked.
    pub(crate) fn panicked(&mut self, message: Panic) -> Error {
        self.end(Ending::Panicked(message)).expect("a panic of running work is an error")
    }

    fn end(&mut self, ending: Ending) -> Option<Error> {
        let stage = mem::replace(&mut self.stage, Stage::Ended);
        let (Stage::Running(id) | Stage::Waiting(id, _)) = stage else { return None };
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        if let Stage::Running(_) = stage {
            return admission.finish(section, id, ending);
        }
        admission.abandon(section, id);
        None
    }

    /// Moves what it holds into a new slot.
    pub(crate) fn take(&mut self) -> Self {
        Self {
            frame: mem::take(&mut self.frame),
            stage: mem::replace(&mut self.stage, Stage::Ended),
        }
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Ended) {
            // A caller that leaves is no evidence of overload, unless it has waited unusually long.
            self.end(Ending::Dropped(self.frame.outcome.unwrap_or(Outcome::Failure)));
        }
    }
}
