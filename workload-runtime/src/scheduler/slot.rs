//! The slot of a future.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::frame::Role;
use super::poll_timer::PollTimer;
use super::{Frame, Guard, Scheduler, SchedulerRef};
use crate::admission::{
    Admission, Admitted, AtOnce, Ending, Kind, Patience, Payload, Section, Start, Submission,
};
use crate::call::{CallContext, Terms};
use crate::clock::Nanos;
use crate::config::Target;
use crate::contain::{self, Panic};
use crate::coop::has_no_task;
use crate::error::{Cause, Error};
use crate::hooks::Notice;
use crate::limit::{Judgement, Outcome, Report};
use crate::task::{self, Holder, Holders, Task, WorkId};
use crate::waits;

/// An executor that polls a future this much after its time-out has stalled. An answer that came in time
/// may not have got through it yet, so the future gets as long again, within these bounds.
const STALL: Nanos = 1_000_000;
const GRACE: RangeInclusive<Nanos> = 10_000_000..=100_000_000;

/// A place in the queue, then a slot. Dropping it gives either back.
pub(crate) struct Slot {
    /// Owns the scheduler, so that entering it counts no reference.
    frame: Frame,
    stage: Stage,
    /// Whether its polls are timed.
    is_request: bool,
    /// Its time-out ends with the head of a response, so the other side must not take it for a deadline.
    is_outbound: bool,
}

enum Stage {
    Unsubmitted(Target, Terms),
    /// With the holders that last polled it.
    Waiting(WorkId, Holders),
    /// It has the slot, and starts at its next poll.
    Turn(WorkId),
    /// A permit's: it has the slot, and no work yet.
    Held(WorkId),
    Running(WorkId, Option<Box<Timeout>>),
    Ended,
}

struct Timeout {
    due: Nanos,
    /// The same, unless it has been given a grace.
    ends: Nanos,
    /// The one that its pipeline has.
    waker: Option<Waker>,
    /// The context without this deadline.
    call: CallContext,
}

/// What a slot is wanted for.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Run,
    Hold(Patience),
}

impl Slot {
    /// It is submitted at its first poll.
    #[inline]
    pub(crate) fn new(
        scheduler: SchedulerRef,
        target: Target,
        call: CallContext,
        terms: Terms,
    ) -> Self {
        let frame = Frame { scheduler: Some(scheduler), call, ..Frame::default() };
        let (is_request, is_outbound) = (terms.is_request, terms.fingerprint.is_some());
        Self { frame, is_request, is_outbound, stage: Stage::Unsubmitted(target, terms) }
    }

    #[inline]
    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        self.frame.scheduler.as_ref().expect("the frame is back from the stack")
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(..))
    }

    pub(crate) fn is_queued(&self) -> bool {
        matches!(self.stage, Stage::Waiting(..))
    }

    pub(crate) fn is_taking_turn(&self) -> bool {
        matches!(self.stage, Stage::Turn(_))
    }

    /// An error ends it.
    #[inline]
    pub(crate) fn poll_start(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        if !self.is_running() {
            self.stage = match mem::replace(&mut self.stage, Stage::Ended) {
                Stage::Unsubmitted(target, terms) => self.submit(target, terms, waker)?,
                Stage::Waiting(id, _) if self.is_request && self.takes_turn(id, waker) => {
                    Stage::Turn(id)
                }
                Stage::Waiting(id, waiters) => {
                    self.look_again(id, Some(&waiters), Goal::Run, waker)?
                }
                Stage::Turn(id) => self.look_again(id, Some(&Holders::new()), Goal::Run, waker)?,
                Stage::Held(id) => self.look_again(id, None, Goal::Run, waker)?,
                _ => panic!("a `Run` was polled after it had given its result"),
            };
        }
        if self.is_running() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// The same for a permit, which leaves the start for later.
    pub(crate) fn poll_hold(
        &mut self,
        patience: Patience,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        let goal = Goal::Hold(patience);
        self.stage = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Unsubmitted(target, terms) => {
                self.frame.inherit_call();
                let scheduler = Arc::clone(self.scheduler());
                let guard = scheduler.lock_pipeline(target.pipeline);
                let found = self.apply(guard, (target, terms), goal, waker)?;
                self.enter_stage(found)
            }
            Stage::Waiting(id, waiters) => self.look_again(id, Some(&waiters), goal, waker)?,
            _ => panic!("an `Acquire` was polled after it had given its result"),
        };
        if let Stage::Held(_) = self.stage { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn submit(&mut self, target: Target, mut terms: Terms, waker: &Waker) -> Result<Stage, Error> {
        self.frame.inherit_call();
        // Such a caller would take `Pending` for an answer.
        terms.is_request &= !has_no_task(waker);
        let mut guard = self.scheduler().lock_pipeline(target.pipeline);
        let (admission, section) = guard.pipeline(target.pipeline.index);
        let found =
            match admission.start_at_once(section, target.workload, (&self.frame.call, &terms)) {
                Some(at_once) => {
                    drop(guard);
                    match at_once {
                        AtOnce::Running(id, due) => Found::Running(id, due),
                        AtOnce::AfterTurn(id) => Found::Turn(id),
                    }
                }
                None => self.apply(guard, (target, terms), Goal::Run, waker)?,
            };
        if let Found::Turn(_) = found {
            waker.wake_by_ref();
        }
        Ok(self.enter_stage(found))
    }

    fn apply(
        &self,
        guard: Guard<'_>,
        (target, terms): (Target, Terms),
        goal: Goal,
        waker: &Waker,
    ) -> Result<Found, Error> {
        let (scheduler, index) = (self.scheduler(), target.pipeline.index);
        let (call, lineage) = (self.frame.call.clone(), scheduler.current_lineage());
        let (patience, start) = match goal {
            Goal::Run => (Patience::AsConfigured, Start::Promptly),
            Goal::Hold(it) => (it, Start::WhenUsed { is_persistent: it == Patience::Persistent }),
        };
        let submission =
            Submission { call, terms, lineage, patience, ..Submission::unrelated(target) };
        let mut guard = guard.caught_up(index, Kind::Future);
        let (admission, section) = guard.pipeline(index);
        let payload = &mut || Payload::Waker(waker.clone());
        let admitted = admission.admit(section, &submission, (Kind::Future, start), payload);
        let waiters = submission.lineage.holders;
        let found = admitted.and_then(|admitted| match admitted {
            Admitted::Granted(id) if admission.starts_after_turn(id) => Ok(Found::Turn(id)),
            Admitted::Granted(id) => look(admission, section, (id, waiters), goal, waker),
            waiting => Ok(Found::Waiting(waiting.id(), waiters)),
        });
        drop(guard);
        if let (Err(error), false) = (&found, patience == Patience::Persistent) {
            scheduler.hooks.notice(Notice::Refused(error));
        }
        found
    }

    /// An executor may poll a task that another has woken ahead of its backlog, as tokio does.
    fn takes_turn(&self, id: WorkId, waker: &Waker) -> bool {
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let is_due = guard.pipeline(id.pipeline.index).0.starts_after_turn(id);
        drop(guard);
        if is_due {
            waker.wake_by_ref();
        }
        is_due
    }

    /// `known` are the holders that last polled it, if it has been waiting.
    fn look_again(
        &mut self,
        id: WorkId,
        known: Option<&Holders>,
        goal: Goal,
        waker: &Waker,
    ) -> Result<Stage, Error> {
        let lineage = self.scheduler().current_lineage();
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        if let Some(known) = known {
            if lineage.holders != *known {
                admission.set_waiters(section, id, lineage.clone());
            }
            admission.note_poll(section, id);
        }
        let found = look(admission, section, (id, lineage.holders), goal, waker);
        drop(guard);
        Ok(self.enter_stage(found?))
    }

    #[inline]
    fn enter_stage(&mut self, found: Found) -> Stage {
        match found {
            Found::Waiting(id, waiters) => {
                waits::note();
                Stage::Waiting(id, waiters)
            }
            Found::Turn(id) => Stage::Turn(id),
            Found::Held(id) => Stage::Held(id),
            Found::Running(id, due) => {
                self.frame.role = Role::Future(Holder { id, closure: None });
                Stage::Running(id, due.map(|due| self.set_deadline(due)))
            }
        }
    }

    fn set_deadline(&mut self, due: Nanos) -> Box<Timeout> {
        let call = self.frame.call.clone();
        if !self.is_outbound {
            self.frame.call = call.ending_by(self.scheduler().clock.instant_at(due));
        }
        Box::new(Timeout { due, ends: due, waker: None, call })
    }

    /// Its work is pending. Says whether its time is up, and else has it woken when it is.
    #[inline]
    pub(crate) fn is_overdue(&mut self, waker: &Waker) -> bool {
        let (Stage::Running(id, Some(timeout)), Some(scheduler)) =
            (&mut self.stage, &self.frame.scheduler)
        else {
            return false;
        };
        let now = timeout.waker.as_ref().map_or(0, |_| scheduler.clock.now());
        if let Some(late) = now.checked_sub(timeout.ends) {
            if late < STALL || timeout.ends > timeout.due || scheduler.clock.manual().is_some() {
                return true;
            }
            (timeout.ends, timeout.waker) = (now + late.clamp(*GRACE.start(), *GRACE.end()), None);
        }
        if !timeout.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            timeout.waker = Some(waker.clone());
            let (waker, mut guard) = (waker.clone(), scheduler.lock_pipeline(id.pipeline));
            let (admission, section) = guard.pipeline(id.pipeline.index);
            admission.wake_at(section, *id, timeout.ends, waker);
        }
        false
    }

    /// Runs a step of the work, as the holder of this slot.
    #[inline]
    pub(crate) fn enter<R>(&mut self, step: impl FnOnce() -> R) -> Result<R, Panic> {
        let timer = self.is_request.then(|| PollTimer::start(&self.scheduler().clock));
        let result = self.frame.enter(|| contain::catch(step));
        if let Some(timer) = timer {
            let time = timer.stop(&self.scheduler().clock);
            self.frame.report.add_poll(time);
        }
        result
    }

    /// The same, but a panic passes through.
    pub(crate) fn enter_unguarded<R>(&mut self, step: impl FnOnce() -> R) -> R {
        self.frame.enter(step)
    }

    /// Gives the slot back, after the work has returned.
    #[inline]
    pub(crate) fn finish(&mut self) {
        self.end(Ending::Returned(self.frame.report));
    }

    /// Gives the slot back, after the work has panicked.
    pub(crate) fn panicked(&mut self, message: Panic) -> Error {
        self.end(Ending::Panicked(message)).expect("a panic of running work is an error")
    }

    /// Gives the slot back, after overdue work has been dropped.
    pub(crate) fn timed_out(&mut self, panic: Option<Panic>) -> Error {
        let Stage::Running(_, Some(timeout)) = &self.stage else { unreachable!("it is overdue") };
        self.end(Ending::TimedOut(timeout.due, panic)).expect("a time-out is an error")
    }

    fn end(&mut self, ending: Ending) -> Option<Error> {
        let (id, has_run) = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Running(id, _) => (id, true),
            Stage::Waiting(id, _) | Stage::Turn(id) | Stage::Held(id) => (id, false),
            Stage::Unsubmitted(..) | Stage::Ended => return None,
        };
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        if has_run {
            return admission.finish(section, id, ending);
        }
        admission.abandon(section, id);
        None
    }

    /// Fails it if it is still in the queue.
    pub(crate) fn turn_away(&mut self, cause: Cause) {
        if let Stage::Waiting(id, _) = self.stage {
            let mut guard = self.scheduler().lock_pipeline(id.pipeline);
            let (admission, section) = guard.pipeline(id.pipeline.index);
            admission.refuse_if_waiting(section, id, cause);
        }
    }

    /// Fails it if it is in the queue, and all that it waits for stands still for so long.
    pub(crate) fn turn_away_if_stalled(&mut self, patience: Nanos) {
        if let Stage::Waiting(id, _) = self.stage {
            let mut guard = self.scheduler().lock_pipeline(id.pipeline);
            let (admission, section) = guard.pipeline(id.pipeline.index);
            admission.watch_for_stall(section, id, patience);
        }
    }

    /// Gives a held slot back, after its holder has done the work by itself.
    pub(crate) fn report(mut self, outcome: Outcome) {
        let Stage::Held(id) = mem::replace(&mut self.stage, Stage::Ended) else { return };
        let mut guard = self.scheduler().lock_pipeline(id.pipeline);
        let (admission, section) = guard.pipeline(id.pipeline.index);
        admission.finish_permit(section, id, Report::default().or(Judgement::Is(outcome)));
    }

    /// Gives a held slot to a closure.
    pub(crate) fn spawn<T: Send + 'static>(
        mut self,
        target: Target,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let Stage::Held(id) = mem::replace(&mut self.stage, Stage::Ended) else {
            unreachable!("a permit holds its slot")
        };
        let scheduler = self.scheduler();
        let (carried, lineage) = (scheduler.hooks.capture(), scheduler.current_lineage());
        let (job, accepted) = task::joined(closure, carried, lineage, target);
        scheduler.lock_both(id.pipeline).pipeline(id.pipeline.index).0.attach(id, job);
        Task::new(scheduler.share(), Ok(accepted))
    }

    /// Moves what it holds into a new slot. Work that follows there has no time-out.
    pub(crate) fn take(&mut self) -> Self {
        let (mut frame, mut stage) =
            (mem::take(&mut self.frame), mem::replace(&mut self.stage, Stage::Ended));
        if let Stage::Running(_, timeout) = &mut stage
            && let Some(timeout) = timeout.take()
        {
            frame.call = timeout.call;
        }
        Self { frame, stage, is_request: self.is_request, is_outbound: self.is_outbound }
    }
}

/// Where a pipeline has a future.
enum Found {
    Waiting(WorkId, Holders),
    /// It has its slot, and starts at its next poll.
    Turn(WorkId),
    Held(WorkId),
    /// With the time at which it times out.
    Running(WorkId, Option<Nanos>),
}

#[inline]
fn look(
    admission: &mut Admission,
    section: &mut Section,
    (id, waiters): (WorkId, Holders),
    goal: Goal,
    waker: &Waker,
) -> Result<Found, Error> {
    let polled = match goal {
        Goal::Run => admission.poll_future(section, id, waker)?.map(|due| Found::Running(id, due)),
        Goal::Hold(_) => admission.poll_permit(section, id, waker)?.map(|()| Found::Held(id)),
    };
    Ok(if let Poll::Ready(found) = polled { found } else { Found::Waiting(id, waiters) })
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Ended) {
            self.end(Ending::Dropped(self.frame.report.or(Judgement::CutShort)));
        }
    }
}
