//! The slot of work that its caller runs: a future, or a job on the thread that produced it.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::frame::Role;
use super::state::{Admitted, Ending, Payload};
use super::{Frame, Kind, Scheduler, Submission};
use crate::contain::{self, Panic};
use crate::error::Error;
use crate::hooks::Notice;
use crate::limit::Outcome;
use crate::task::WorkId;

/// A place in the queue, then a slot. Dropping it gives either back.
pub(crate) struct Slot {
    /// Owns the scheduler, so that entering it counts no reference.
    frame: Frame,
    id: WorkId,
    stage: Stage,
}

enum Stage {
    /// With the holder that last polled it.
    Waiting(Option<WorkId>),
    Running,
    Ended,
}

impl Slot {
    #[inline]
    pub(crate) fn request(
        scheduler: Arc<Scheduler>,
        submission: Submission,
        waker: &Waker,
    ) -> Result<Self, Error> {
        let mut state = scheduler.lock(submission.target.lane);
        let admitted =
            state.admit(&submission, Kind::Future, &mut || Payload::Waker(waker.clone()));
        let admitted = admitted.and_then(|admitted| match admitted {
            Admitted::Granted(id) => match state.poll_future(id, waker) {
                Poll::Ready(started) => started.map(|()| (id, Stage::Running)),
                Poll::Pending => unreachable!("it has its slot"),
            },
            waiting => {
                Ok((waiting.id(), Stage::Waiting(submission.lineage.holders.first().copied())))
            }
        });
        drop(state);
        let (id, stage) = admitted.inspect_err(|error| {
            if submission.patience != super::Patience::NowOrNever {
                scheduler.hooks.notice(Notice::Refused(error));
            }
        })?;
        let (scheduler, call) = (Some(scheduler), submission.call);
        Ok(Self {
            frame: Frame { scheduler, call, role: Role::Future(id), outcome: None },
            id,
            stage,
        })
    }

    #[inline]
    fn scheduler(&self) -> &Arc<Scheduler> {
        self.frame.scheduler.as_ref().expect("the frame is back from the stack")
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running)
    }

    pub(crate) fn poll_start(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        let Stage::Waiting(known) = self.stage else { return Poll::Ready(Ok(())) };
        let scheduler = self.scheduler();
        let waiter = scheduler.innermost_holder();
        let waiters = (waiter != known).then(|| scheduler.surroundings().1);
        let mut state = scheduler.lock(self.id.lane);
        if let Some(waiters) = waiters {
            state.set_waiters_of(self.id, waiters);
        }
        let started = state.poll_future(self.id, waker);
        drop(state);
        self.stage = Stage::Waiting(waiter);
        let started = ready!(started);
        self.stage = if started.is_ok() { Stage::Running } else { Stage::Ended };
        Poll::Ready(started)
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
    pub(crate) fn finish(mut self) {
        self.end(Ending::Returned(self.frame.outcome.unwrap_or(Outcome::Success)));
    }

    /// Gives the slot back, after the work has panicked.
    pub(crate) fn panicked(mut self, message: Panic) -> Error {
        self.end(Ending::Panicked(message)).expect("a panic is an error")
    }

    #[inline]
    fn end(&mut self, ending: Ending) -> Option<Error> {
        self.stage = Stage::Ended;
        self.scheduler().lock(self.id.lane).finish(self.id, ending)
    }
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        match self.stage {
            Stage::Waiting(_) => self.scheduler().lock(self.id.lane).abandon(self.id),
            Stage::Running => drop(self.end(Ending::Dropped)),
            Stage::Ended => {}
        }
    }
}
