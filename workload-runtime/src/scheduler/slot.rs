//! The slot of a future.

use std::mem;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::poll_timer::PollTimer;
use super::{Scheduler, SchedulerRef, Scope, frame};
use crate::admission::{
    Admission, Admitted, AtOnce, Ending, FastPath, Kind, Newcomer, Payload, Section, Start,
    Submission, WaitPolicy,
};
use crate::call::{CallContext, CallParams};
use crate::clock::Nanos;
use crate::config::Target;
use crate::contain::{self, Panic};
use crate::coop::has_no_task;
use crate::error::{Cause, Error};
use crate::hooks::Notice;
use crate::index::WorkloadIndex;
use crate::judgement::{Judgement, Outcome, RunReport};
use crate::sync::MutexGuard;
use crate::task::{self, Holder, Holders, Task, WorkId};
use crate::waits;

/// An executor that polls a future this much after its time-out has stalled. An answer that came in time
/// may not have got through it yet, so the future gets as long again, within these bounds.
const STALL: Nanos = 1_000_000;
const GRACE: RangeInclusive<Nanos> = 10_000_000..=100_000_000;

/// A place in the queue, then a slot. Dropping it gives either back.
pub(crate) struct Slot {
    /// Owns the scheduler, so that entering it counts no reference.
    scope: Scope,
    report: RunReport,
    state: SlotState,
    params: CallParams,
    /// It serves a request, whether that may take a turn or not.
    times_polls: bool,
    /// Apart from its `Reading`, since each waiting future would pay for the padding.
    read_at: Nanos,
    reading: Reading,
    times_out_at: Option<NonZeroU64>,
    pending: Option<Box<Pending>>,
}

#[derive(Clone, Copy)]
enum SlotState {
    Unsubmitted(Target),
    Waiting(WorkId),
    /// It has the slot, and starts at its next poll.
    Turn(WorkId),
    /// A permit's: it has the slot, and no work yet.
    Held(WorkId),
    Running(WorkId),
    Ended,
}

/// A request's last reading of the clock, which serves twice.
#[derive(Clone, Copy)]
enum Reading {
    None,
    /// Its first poll is next.
    Started,
    /// If that was the last, its end is next.
    Polled,
}

/// What few futures must remember between polls.
enum Pending {
    /// It waits for its slot, and these holders polled it last.
    Awaited(Holders),
    /// It runs under a time-out.
    Watched {
        /// When it times out, unless it has been given a grace.
        ends: Nanos,
        /// The one that its pipeline has.
        waker: Waker,
    },
}

/// What a slot is wanted for.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Run,
    Hold(WaitPolicy),
}

impl Slot {
    /// It is submitted at its first poll.
    #[inline]
    pub(crate) fn new(
        scheduler: SchedulerRef,
        target: Target,
        call: CallContext,
        params: CallParams,
    ) -> Self {
        Self::of(Scope { scheduler: Some(scheduler), call }, SlotState::Unsubmitted(target), params)
    }

    #[inline(always)]
    fn of(scope: Scope, state: SlotState, params: CallParams) -> Self {
        let (report, times_polls) = (RunReport::default(), params.is_request);
        Self {
            scope,
            report,
            state,
            params,
            times_polls,
            read_at: 0,
            reading: Reading::None,
            times_out_at: None,
            pending: None,
        }
    }

    #[inline]
    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        self.scope.scheduler.as_ref().expect("the scope is back from the stack")
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.state, SlotState::Running(..))
    }

    pub(crate) fn is_queued(&self) -> bool {
        matches!(self.state, SlotState::Waiting(..))
    }

    pub(crate) fn is_taking_turn(&self) -> bool {
        matches!(self.state, SlotState::Turn(_))
    }

    /// An error ends it.
    #[inline(always)]
    pub(crate) fn poll_start(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        match self.state {
            SlotState::Running(_) => {}
            SlotState::Unsubmitted(target) => {
                // Such a caller would take `Pending` for an answer.
                self.params.is_request &= !has_no_task(waker);
                self.submit(target, waker)?;
            }
            _ => self.resume(waker)?,
        }
        if self.is_running() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// The same for a permit, which leaves the start for later.
    pub(crate) fn poll_hold(
        &mut self,
        wait_policy: WaitPolicy,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        let goal = Goal::Hold(wait_policy);
        match mem::replace(&mut self.state, SlotState::Ended) {
            SlotState::Unsubmitted(target) => {
                self.scope.inherit_call();
                self.after_applying(None, target, goal, waker)?;
            }
            SlotState::Waiting(id) => {
                let admission = self.scheduler().lock_admission(id.pipeline);
                let found = self.look_again(admission, id, goal, waker)?;
                self.enter_state(found, waker);
            }
            _ => panic!("an `Acquire` was polled after it had given its result"),
        }
        if let SlotState::Held(_) = self.state { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn submit(&mut self, target: Target, waker: &Waker) -> Result<(), Error> {
        let is_inside = self.scope.inherit_call();
        let scheduler = self.scheduler();
        let is_request = self.params.is_request;
        if is_request && let Some((id, now)) = self.start_by_bypass(target) {
            (self.state, self.reading, self.read_at) =
                (SlotState::Running(id), Reading::Started, now);
            return Ok(());
        }
        let mut admission = scheduler.lock_admission(target.pipeline);
        if !is_request && self.params.is_plain() {
            let (workload, call) = (target.workload, &self.scope.call);
            if let Some(id) = FastPath(&mut admission).start(workload, call) {
                drop(admission);
                scheduler.after_fast_path(target.pipeline);
                self.state = SlotState::Running(id);
                return Ok(());
            }
            if let Some((id, due)) = FastPath(&mut admission).start_paced(workload, call) {
                drop(admission);
                scheduler.after_fast_path(target.pipeline);
                self.enter_state(Found::Running(id, due), waker);
                return Ok(());
            }
        }
        match self.submit_locked(admission, target, is_inside, waker) {
            Some(Ok(found)) => self.enter_state(found, waker),
            answer => self.after_applying(answer, target, Goal::Run, waker)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn start_by_bypass(&self, Target { pipeline, workload }: Target) -> Option<(WorkId, Nanos)> {
        let scheduler = self.scheduler();
        let bypass = scheduler
            .pipeline(pipeline)
            .bypass
            .as_ref()
            .filter(|_| workload == WorkloadIndex::DIRECT)?;
        let started = bypass.start(self.params.route()?, &self.scope.call, &scheduler.clock)?;
        scheduler.after_fast_path(pipeline);
        Some(started)
    }

    /// There is no answer if the pipeline must first catch up.
    #[inline(never)]
    fn submit_locked(
        &self,
        admission: MutexGuard<'_, Admission>,
        target: Target,
        is_inside: bool,
        waker: &Waker,
    ) -> Option<Result<Found, Error>> {
        let (scheduler, call) = (self.scheduler(), &self.scope.call);
        scheduler.in_locked(
            target.pipeline,
            admission,
            #[inline(always)]
            |admission, section| {
                match admission.start_at_once(section, target.workload, call, &self.params) {
                    Some(AtOnce::Running(id, due)) => return Some(Ok(Found::Running(id, due))),
                    Some(AtOnce::AfterTurn(id)) => return Some(Ok(Found::Turn(id))),
                    None => section.read_clock(&scheduler.clock),
                }
                if !admission.is_caught_up(section) {
                    return None;
                }
                if self.params.is_plain()
                    && !(self.params.is_request
                        || (is_inside && frame::innermost_holder(scheduler).is_some()))
                    && let Some(id) =
                        FastPath(admission).wait(section, target.workload, call, waker)
                {
                    return Some(Ok(Found::waiting(id, &[])));
                }
                Some(self.apply(admission, section, target, Goal::Run, waker))
            },
        )
    }

    /// With no answer, it applies once the pipeline has caught up.
    #[inline(never)]
    fn after_applying(
        &mut self,
        answer: Option<Result<Found, Error>>,
        target: Target,
        goal: Goal,
        waker: &Waker,
    ) -> Result<(), Error> {
        self.state = SlotState::Ended;
        let answer = answer.unwrap_or_else(|| {
            let mut guard = self.scheduler().lock_caught_up(target.pipeline, Kind::Future);
            let (admission, section) = guard.pipeline(target.pipeline.index);
            self.apply(admission, section, target, goal, waker)
        });
        if let (Err(error), false) = (&answer, goal == Goal::Hold(WaitPolicy::Persistent)) {
            self.scheduler().hooks.notice(Notice::Refused(error));
        }
        answer.map(|found| self.enter_state(found, waker))
    }

    #[inline(never)]
    fn apply(
        &self,
        admission: &mut Admission,
        section: &mut Section,
        target: Target,
        goal: Goal,
        waker: &Waker,
    ) -> Result<Found, Error> {
        let (wait_policy, start) = match goal {
            Goal::Run => (WaitPolicy::AsConfigured, Start::Promptly),
            Goal::Hold(it) => (it, Start::WhenUsed { is_persistent: it == WaitPolicy::Persistent }),
        };
        let (call, params) = (self.scope.call.clone(), self.params.clone());
        let lineage = frame::current_lineage(self.scheduler());
        let submission =
            Submission { call, params, lineage, wait_policy, ..Submission::unrelated(target) };
        let payload = &mut || Payload::Waker(waker.clone());
        let waiters = &submission.lineage.holders;
        match Newcomer::new(admission, section, &submission, Kind::Future)
            .admit(section, start, payload)?
        {
            Admitted::Granted(id) if admission.view().starts_after_turn(id) => Ok(Found::Turn(id)),
            Admitted::Granted(id) => look(admission, section, (id, waiters), goal, waker),
            waiting => Ok(Found::waiting(waiting.id(), waiters)),
        }
    }

    fn resume(&mut self, waker: &Waker) -> Result<(), Error> {
        let found = match mem::replace(&mut self.state, SlotState::Ended) {
            SlotState::Waiting(id) if self.params.is_request && self.is_turn_due(id) => {
                Found::Turn(id)
            }
            SlotState::Waiting(id) | SlotState::Turn(id) => {
                let mut admission = self.scheduler().lock_admission(id.pipeline);
                if FastPath(&mut admission).start_granted(id.key) {
                    drop(admission);
                    self.scheduler().after_fast_path(id.pipeline);
                    self.state = SlotState::Running(id);
                    return Ok(());
                }
                self.look_again(admission, id, Goal::Run, waker)?
            }
            SlotState::Held(id) => self.start_held(id, waker)?,
            _ => panic!("a `Run` was polled after it had given its result"),
        };
        self.enter_state(found, waker);
        Ok(())
    }

    fn start_held(&self, id: WorkId, waker: &Waker) -> Result<Found, Error> {
        self.scheduler().in_pipeline(id.pipeline, |it, s| look(it, s, (id, &[]), Goal::Run, waker))
    }

    /// An executor may poll a task that another has woken ahead of its backlog, as tokio does.
    fn is_turn_due(&self, id: WorkId) -> bool {
        self.scheduler()
            .in_pipeline(id.pipeline, |admission, _| admission.view().starts_after_turn(id))
    }

    #[inline(never)]
    fn look_again(
        &self,
        admission: MutexGuard<'_, Admission>,
        id: WorkId,
        goal: Goal,
        waker: &Waker,
    ) -> Result<Found, Error> {
        let lineage = frame::current_lineage(self.scheduler());
        self.scheduler().in_locked(id.pipeline, admission, |admission, section| {
            let known = if let Some(Pending::Awaited(it)) = self.pending.as_deref() {
                &it[..]
            } else {
                &[]
            };
            if *lineage.holders != *known {
                admission.set_waiters(section, id, lineage.clone());
            }
            admission.note_poll(section, id);
            look(admission, section, (id, &lineage.holders), goal, waker)
        })
    }

    #[inline(always)]
    fn enter_state(&mut self, found: Found, waker: &Waker) {
        self.state = match found {
            Found::Waiting(id, waiters) => {
                waits::note();
                self.pending = waiters;
                SlotState::Waiting(id)
            }
            Found::Turn(id) => {
                waker.wake_by_ref();
                SlotState::Turn(id)
            }
            Found::Held(id) => SlotState::Held(id),
            Found::Running(id, due) => {
                self.times_out_at = due.map(|it| NonZeroU64::new(it).unwrap_or(NonZeroU64::MIN));
                SlotState::Running(id)
            }
        };
    }

    /// Its work is pending. Says whether its time is up, and else has it woken when it is.
    #[inline]
    pub(crate) fn is_overdue(&mut self, waker: &Waker) -> bool {
        self.times_out_at.is_some() && self.watch_timeout(waker)
    }

    fn watch_timeout(&mut self, waker: &Waker) -> bool {
        let (Some(due), SlotState::Running(id), Some(scheduler)) =
            (self.times_out_at, self.state, &self.scope.scheduler)
        else {
            return false;
        };
        let mut ends = due.get();
        if let Some(&Pending::Watched { ends: watched, waker: ref known }) = self.pending.as_deref()
        {
            let now = scheduler.clock.now();
            match now.checked_sub(watched) {
                Some(late)
                    if late < STALL || watched > ends || scheduler.clock.manual().is_some() =>
                {
                    return true;
                }
                Some(late) => ends = now + late.clamp(*GRACE.start(), *GRACE.end()),
                None if known.will_wake(waker) => return false,
                None => ends = watched,
            }
        }
        self.pending = Some(Box::new(Pending::Watched { ends, waker: waker.clone() }));
        let waker = waker.clone();
        scheduler.in_pipeline(id.pipeline, |it, s| it.wake_at(s, id, ends, waker));
        false
    }

    /// Runs a step of the work, as the holder of this slot.
    #[inline(always)]
    pub(crate) fn enter<R>(&mut self, step: impl FnOnce() -> R) -> Result<R, Panic> {
        let timer = if self.times_polls { Some(self.begin_poll()) } else { None };
        let result = self.enter_unguarded(|| contain::catch(step));
        if let Some(timer) = timer {
            self.end_poll(timer);
        }
        result
    }

    fn begin_poll(&self) -> PollTimer {
        let clock = &self.scheduler().clock;
        PollTimer::start(
            clock,
            if let Reading::Started = self.reading { self.read_at } else { clock.now() },
        )
    }

    fn end_poll(&mut self, timer: PollTimer) {
        let (clock, now) = (&self.scheduler().clock, self.scheduler().clock.now());
        self.report.add_poll(timer.stop(clock, now));
        (self.reading, self.read_at) = (Reading::Polled, now);
    }

    /// The same, but a panic passes through.
    #[inline(always)]
    pub(crate) fn enter_unguarded<R>(&mut self, step: impl FnOnce() -> R) -> R {
        let id = if let SlotState::Running(id) = self.state { Some(id) } else { None };
        // A client's time-out ends with the head of a response, so the other side must not take it for a deadline.
        let times_out_at = self.times_out_at.filter(|_| self.params.outbound.is_none());
        self.scope.enter_as(id, times_out_at, &mut self.report, step)
    }

    pub(crate) fn judgement(&self) -> Judgement {
        self.report.judgement()
    }

    /// Unless the work has said otherwise.
    pub(crate) fn report_implied(&mut self, judgement: Judgement) {
        self.report = self.report.or(judgement);
    }

    /// Gives the slot back, after the work has returned.
    pub(crate) fn finish(&mut self) {
        let SlotState::Running(id) = mem::replace(&mut self.state, SlotState::Ended) else {
            return;
        };
        if self.times_polls {
            return self.finish_request(id);
        }
        let scheduler = self.scheduler();
        let mut admission = scheduler.lock_admission(id.pipeline);
        if !FastPath(&mut admission).finish(id.key, self.report) {
            return self.finish_locked(admission, id);
        }
        if admission.must_dispatch() {
            return scheduler.hand_over_slot(admission, id.pipeline);
        }
        drop(admission);
        scheduler.after_fast_path(id.pipeline);
    }

    #[inline(never)]
    fn finish_request(&self, id: WorkId) {
        let scheduler = self.scheduler();
        let now = || {
            if let Reading::Polled = self.reading { self.read_at } else { scheduler.clock.now() }
        };
        match &scheduler.pipeline(id.pipeline).bypass {
            Some(bypass) if bypass.finish(id, self.report, now) => {
                scheduler.after_fast_path(id.pipeline)
            }
            _ => self.finish_locked(scheduler.lock_admission(id.pipeline), id),
        }
    }

    #[inline(never)]
    fn finish_locked(&self, admission: MutexGuard<'_, Admission>, id: WorkId) {
        self.scheduler().in_locked(
            id.pipeline,
            admission,
            #[inline(always)]
            |admission, section| {
                let id = admission.adopt(section, id);
                admission.finish(section, id, Ending::Returned(self.report));
            },
        );
    }

    /// Gives the slot back, after the work has panicked.
    pub(crate) fn panicked(&mut self, message: Panic) -> Error {
        self.end(Ending::Panicked(message)).expect("a panic of running work is an error")
    }

    /// Gives the slot back, after overdue work has been dropped.
    pub(crate) fn timed_out(&mut self, panic: Option<Panic>) -> Error {
        let due = self.times_out_at.expect("it is overdue").get();
        self.end(Ending::TimedOut(due, panic)).expect("a time-out is an error")
    }

    #[cold]
    fn dropped(&mut self) {
        self.end(Ending::Dropped(self.report.or(Judgement::CutShort)));
    }

    fn end(&mut self, ending: Ending) -> Option<Error> {
        match mem::replace(&mut self.state, SlotState::Ended) {
            SlotState::Running(id) => self.scheduler().in_pipeline(id.pipeline, |it, s| {
                let id = it.adopt(s, id);
                it.finish(s, id, ending)
            }),
            SlotState::Waiting(id) | SlotState::Turn(id) | SlotState::Held(id) => {
                self.scheduler().in_pipeline(id.pipeline, |it, s| it.abandon(s, id));
                None
            }
            SlotState::Unsubmitted(_) | SlotState::Ended => None,
        }
    }

    /// Fails it if it is still in the queue.
    pub(crate) fn reject(&mut self, cause: Cause) {
        if let SlotState::Waiting(id) = self.state {
            self.scheduler().in_pipeline(id.pipeline, |it, s| it.refuse_if_waiting(s, id, cause));
        }
    }

    /// Fails it if it is in the queue, and all that it waits for stands still for so long.
    pub(crate) fn reject_if_stalled(&mut self, patience: Nanos) {
        if let SlotState::Waiting(id) = self.state {
            self.scheduler().in_pipeline(id.pipeline, |it, s| it.watch_for_stall(s, id, patience));
        }
    }

    /// Gives a held slot back, after its holder has done the work by itself.
    pub(crate) fn report(mut self, outcome: Outcome) {
        let SlotState::Held(id) = mem::replace(&mut self.state, SlotState::Ended) else { return };
        let report = RunReport::of(Judgement::Is(outcome));
        self.scheduler().in_pipeline(id.pipeline, |it, s| it.finish_permit(s, id, report));
    }

    /// Gives a held slot to a closure.
    pub(crate) fn spawn<T: Send + 'static>(
        mut self,
        target: Target,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let SlotState::Held(id) = mem::replace(&mut self.state, SlotState::Ended) else {
            unreachable!("a permit holds its slot")
        };
        let scheduler = self.scheduler();
        let (carried, lineage) = (scheduler.hooks.capture(), frame::current_lineage(scheduler));
        let (job, accepted) = task::joined(closure, carried, lineage, target);
        scheduler.lock_both(id.pipeline).pipeline(id.pipeline.index).0.attach(id, job);
        Task::new(scheduler.share(), Ok(accepted))
    }

    /// Moves what it holds into a new slot. Work that follows there has no time-out.
    pub(crate) fn take(&mut self) -> Self {
        let state = mem::replace(&mut self.state, SlotState::Ended);
        let mut taken = Self::of(mem::take(&mut self.scope), state, mem::take(&mut self.params));
        (taken.report, taken.times_polls) = (self.report, self.times_polls);
        taken
    }
}

/// Where a pipeline has a future.
enum Found {
    Waiting(WorkId, Option<Box<Pending>>),
    /// It has its slot, and starts at its next poll.
    Turn(WorkId),
    Held(WorkId),
    /// With the time at which it times out.
    Running(WorkId, Option<Nanos>),
}

impl Found {
    #[inline]
    fn waiting(id: WorkId, waiters: &[Holder]) -> Self {
        Self::Waiting(id, (!waiters.is_empty()).then(|| Box::new(Pending::Awaited(waiters.into()))))
    }
}

#[inline(always)]
fn look(
    admission: &mut Admission,
    section: &mut Section,
    (id, waiters): (WorkId, &[Holder]),
    goal: Goal,
    waker: &Waker,
) -> Result<Found, Error> {
    let polled = match goal {
        Goal::Run => admission.poll_future(section, id, waker)?.map(|due| Found::Running(id, due)),
        Goal::Hold(_) => admission.poll_permit(section, id, waker)?.map(|()| Found::Held(id)),
    };
    Ok(if let Poll::Ready(found) = polled { found } else { Found::waiting(id, waiters) })
}

impl Drop for Slot {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.state, SlotState::Ended) {
            self.dropped();
        }
    }
}
