//! A producing thread's standing in its lane.

use std::sync::Arc;

use super::frame::{Role, set_role};
use super::state::{Ending, PassHolder};
use super::{Frame, Guard, Scheduler};
use crate::call::CallContext;
use crate::config::Target;
use crate::contain::{self, Panic};
use crate::error::Error;
use crate::limit::Outcome;
use crate::task::WorkId;

/// It lasts for as long as one thread produces, or runs what it has produced.
pub(crate) struct Station {
    /// The closure of the lane's own queue that the thread runs, unless it is its caller's.
    seat: Option<WorkId>,
    /// Waiting work got the right to the thread, which must now go back to the lane.
    must_leave: bool,
}

impl Station {
    /// For a thread that the lane did not provide for production.
    pub(crate) fn of_caller() -> Self {
        Self { seat: None, must_leave: false }
    }

    /// For the closure of the own queue that is running on this thread.
    pub(crate) fn of_worker(scheduler: &Scheduler) -> Self {
        Self { seat: scheduler.innermost_holder(), must_leave: false }
    }

    /// Runs `body` in this manager, with no context: which thread produces a job is an accident,
    /// so the job must inherit nothing from it.
    pub(crate) fn enter(&mut self, scheduler: &Arc<Scheduler>, body: impl FnOnce(&mut Self)) {
        Frame::alone(scheduler).enter(|| body(self));
    }

    #[inline]
    pub(crate) fn seat(&self) -> Option<WorkId> {
        self.seat
    }

    pub(crate) fn must_leave(&self) -> bool {
        self.must_leave
    }

    /// Runs a job that has begun under a pass. The innermost frame must be that of `enter`.
    #[inline(always)]
    pub(crate) fn run_under_pass(&self, id: WorkId, work: impl FnOnce()) -> Result<(), Panic> {
        set_role(|| Role::Future(id));
        let result = contain::catch(work);
        set_role(|| Role::Scope);
        result
    }

    /// Runs a job that the lane has started, and gives its slot back. The error is a panic.
    ///
    /// If the job was tiny, `holder` may get a pass for more like it.
    pub(crate) fn run(
        &mut self,
        scheduler: &Arc<Scheduler>,
        (id, target, call): (WorkId, Target, &CallContext),
        holder: &Arc<impl PassHolder + 'static>,
        work: impl FnOnce(),
    ) -> Option<Error> {
        let frame = Frame { call: call.clone(), role: Role::Future(id), ..Frame::default() };
        let (result, outcome) = frame.enter_once(|| contain::catch(work));
        let mut lane = scheduler.lock(id.lane);
        let brief = lane.brief_run_time(id).filter(|_| call.is_empty());
        let error = self.finish(&mut lane, id, result, outcome);
        if let Some(run_time) = brief.filter(|_| !self.must_leave) {
            lane.issue_pass(target, self.seat, run_time, Arc::clone(holder) as _);
        }
        error
    }

    /// Gives a job's slot back. The error is a panic.
    pub(crate) fn finish(
        &mut self,
        lane: &mut Guard<'_>,
        id: WorkId,
        result: Result<(), Panic>,
        outcome: Option<Outcome>,
    ) -> Option<Error> {
        let returned = |()| Ending::Returned(outcome.unwrap_or(Outcome::Success));
        let error = lane.finish(id, result.map_or_else(Ending::Panicked, returned));
        self.must_leave = self.seat.is_some_and(|seat| !lane.retake_seat(seat));
        error
    }
}
