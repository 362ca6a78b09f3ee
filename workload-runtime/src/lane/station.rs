//! A producing thread's standing in its lane.

use std::sync::Arc;

use super::frame::Role;
use super::scheduler::Guard;
use super::state::{Ending, Pass, Relief};
use super::{Frame, Scheduler};
use crate::call::CallContext;
use crate::config::Target;
use crate::contain;
use crate::error::Error;
use crate::limit::Outcome;
use crate::task::WorkId;

/// It lasts for as long as one thread produces, or runs what it has produced.
pub(crate) struct Station {
    seat: Seat,
    pass: Option<Pass>,
}

#[derive(Clone, Copy)]
enum Seat {
    /// The thread is its caller's.
    None,
    /// The thread runs this closure of the lane's own queue.
    Held(WorkId),
    /// Waiting work got the right to the thread, which must now go back to the lane.
    Lost,
}

/// A job that has its slot, and must be run.
#[must_use]
pub(crate) struct Started {
    id: WorkId,
    target: Target,
    under_pass: bool,
}

impl Station {
    /// For a thread that the lane did not provide for production.
    pub(crate) fn of_caller() -> Self {
        Self { seat: Seat::None, pass: None }
    }

    /// For the closure of the own queue that is running on this thread.
    pub(crate) fn of_worker(scheduler: &Scheduler) -> Self {
        Self { seat: scheduler.innermost_holder().map_or(Seat::None, Seat::Held), pass: None }
    }

    /// Runs `body` in this manager, with no context: which thread produces a job is an accident,
    /// so the job must inherit nothing from it.
    pub(crate) fn enter(&mut self, scheduler: &Arc<Scheduler>, body: impl FnOnce(&mut Self)) {
        Frame { scheduler: Some(Arc::clone(scheduler)), ..Frame::default() }.enter(|| body(self));
    }

    #[inline]
    pub(crate) fn must_leave(&self) -> bool {
        matches!(self.seat, Seat::Lost)
    }

    #[inline]
    pub(crate) fn is_in_stride(&self) -> bool {
        self.pass.is_some()
    }

    fn seat(&self) -> Option<WorkId> {
        match self.seat {
            Seat::Held(id) => Some(id),
            Seat::None | Seat::Lost => None,
        }
    }

    /// Takes a slot without the lane's lock.
    #[inline]
    pub(crate) fn start_by_pass(&self, target: Target, call: &CallContext) -> Option<Started> {
        let id = self.pass.as_ref().filter(|_| Pass::covers(call))?.begin(target)?;
        Some(Started { id, target, under_pass: true })
    }

    /// Takes a slot and gives `relief` a thread, or does neither.
    pub(crate) fn start(
        &mut self,
        lane: &mut Guard<'_>,
        target: Target,
        call: &CallContext,
        relief: Option<Relief<'_>>,
    ) -> Option<Started> {
        self.pass = None;
        let id = lane.hand_over(target, call, self.seat(), relief)?;
        Some(Started { id, target, under_pass: false })
    }

    /// Runs the job as the holder of its slot, and gives that back. The error is a panic.
    #[inline]
    pub(crate) fn run(
        &mut self,
        scheduler: &Arc<Scheduler>,
        started: Started,
        call: CallContext,
        work: impl FnOnce(),
    ) -> Option<Error> {
        let mut frame = Frame { call, role: Role::Future(started.id), ..Frame::default() };
        let ending = match frame.enter(|| contain::catch(work)) {
            Ok(()) if started.under_pass && self.pass.as_mut().is_some_and(Pass::end) => {
                return None;
            }
            Ok(()) => Ending::Returned(frame.outcome.unwrap_or(Outcome::Success)),
            Err(message) => Ending::Panicked(message),
        };
        self.finish(scheduler, &started, &frame.call, ending)
    }

    fn finish(
        &mut self,
        scheduler: &Arc<Scheduler>,
        &Started { id, target, under_pass }: &Started,
        call: &CallContext,
        ending: Ending,
    ) -> Option<Error> {
        self.pass = None;
        let mut lane = scheduler.lock(id.lane);
        let brief = lane.brief_run_time(id).filter(|_| !under_pass && Pass::covers(call));
        let error = lane.finish(id, ending);
        if self.seat().is_some_and(|seat| !lane.retake_seat(seat)) {
            self.seat = Seat::Lost;
        } else if let Some(run_time) = brief {
            self.pass = lane.issue_pass(target, self.seat(), run_time);
        }
        error
    }
}
