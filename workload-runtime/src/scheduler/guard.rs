//! Taking a lane's and a pipeline's locks, and restoring the invariants before they are released.

use std::io::Write;
use std::sync::Arc;

use super::{Scheduler, perform};
use crate::admission::{Admission, Assignment, FastPath, Kind, Section};
use crate::config::{Lane, PipelineId};
use crate::contain;
use crate::effect::{Effect, Effects};
use crate::error::Cause;
use crate::index::PipelineIndex;
use crate::lane::LaneThreads;
use crate::sync::MutexGuard;

/// Holds a lane's lock, one of its pipelines', or both. Dropping it dispatches what has changed,
/// unlocks, and performs the effects.
pub(crate) struct Guard<'a> {
    scheduler: &'a Arc<Scheduler>,
    lane: Lane,
    pipeline: Option<(PipelineIndex, MutexGuard<'a, Admission>)>,
    section: Section<'a>,
}

impl Scheduler {
    /// The lane, from which any of its pipelines can be reached.
    #[inline(always)]
    pub(crate) fn lock_lane(self: &Arc<Self>, lane: Lane) -> Guard<'_> {
        let mut guard = Guard::new(self, lane);
        guard.lock_lane();
        guard
    }

    /// A lane and one of its pipelines.
    #[inline(always)]
    pub(super) fn lock_both(self: &Arc<Self>, id: PipelineId) -> Guard<'_> {
        let mut guard = self.lock_lane(id.lane);
        guard.enter(id.index, self.pipeline(id).admission.lock());
        guard
    }

    /// A pipeline, with its lane only if closures wait in it.
    #[inline(always)]
    pub(crate) fn lock_pipeline(self: &Arc<Self>, id: PipelineId) -> Guard<'_> {
        let mut guard = Guard::new(self, id.lane);
        let admission = self.pipeline(id).admission.lock();
        if admission.needs_lane() {
            drop(admission);
            guard.lock_lane();
        } else {
            guard.enter(id.index, admission);
        }
        guard
    }

    /// For a fast path, which ends with `after_fast_path` or goes on with `in_locked`.
    #[inline(always)]
    pub(super) fn lock_admission(&self, id: PipelineId) -> MutexGuard<'_, Admission> {
        contain::forbid_in_policy();
        self.pipeline(id).admission.lock()
    }

    /// With no lock held.
    #[inline(always)]
    pub(super) fn after_fast_path(self: &Arc<Self>, id: PipelineId) {
        if self.publisher.claim() {
            self.publisher.schedule(self);
        }
        if self.checks_invariants() {
            self.check_invariants(id);
        }
    }

    /// After an end by the fast path, which has just read the clock.
    #[inline(never)]
    pub(super) fn hand_over_slot(
        self: &Arc<Self>,
        mut admission: MutexGuard<'_, Admission>,
        id: PipelineId,
    ) {
        let Some(waker) = FastPath(&mut admission).grant_next() else {
            return self.in_locked(id, admission, |_, _| ());
        };
        drop(admission);
        contain::shield(|| waker.wake());
        self.after_fast_path(id);
    }

    #[cold]
    fn check_invariants(self: &Arc<Self>, id: PipelineId) {
        drop(self.lock_pipeline(id));
    }

    /// One step in a pipeline. It builds a `Guard` only if the lane has a part in that.
    #[inline(always)]
    pub(crate) fn in_pipeline<R>(
        self: &Arc<Self>,
        id: PipelineId,
        step: impl FnOnce(&mut Admission, &mut Section) -> R,
    ) -> R {
        self.in_locked(id, self.lock_admission(id), step)
    }

    #[inline(always)]
    pub(super) fn in_locked<'a, R>(
        self: &'a Arc<Self>,
        id: PipelineId,
        mut admission: MutexGuard<'a, Admission>,
        step: impl FnOnce(&mut Admission, &mut Section) -> R,
    ) -> R {
        let mut section = Section::new();
        let has_lane = admission.needs_lane();
        if has_lane {
            drop(admission);
            admission = self.lock_with_lane(id, &mut section);
        }
        admission.begin_section(&mut section);
        let result = step(&mut admission, &mut section);
        if has_lane {
            let pipeline = Some((id.index, admission));
            drop(Guard { scheduler: self, lane: id.lane, pipeline, section });
            return result;
        }
        if admission.must_dispatch() {
            admission.dispatch(&mut section);
        }
        if self.checks_invariants() {
            check_or_abort(|| admission.view().check_invariants(&mut section));
        }
        if admission.end_section(&mut section) && self.publisher.claim() {
            section.effects.push(Effect::Publish);
        }
        drop(admission);
        if let Some(effects) = section.into_effects() {
            perform(self, effects);
        }
        result
    }

    #[cold]
    fn lock_with_lane<'a>(
        &'a self,
        id: PipelineId,
        section: &mut Section<'a>,
    ) -> MutexGuard<'a, Admission> {
        section.read_clock(&self.clock);
        section.add_lane(self.lane(id.lane).threads.lock());
        self.pipeline(id).admission.lock()
    }

    /// The lane, once it knows of every closure that has been submitted.
    pub(crate) fn lock_lane_caught_up(self: &Arc<Self>, lane: Lane) -> Guard<'_> {
        contain::forbid_in_policy();
        for id in self.pipelines_of(lane) {
            if self.pipeline(id).admission.lock().needs_lane() {
                drop(self.lock_caught_up(id, Kind::Closure));
            }
        }
        self.lock_lane(lane)
    }

    /// A pipeline that is ready to judge a newcomer of this kind, or to be read.
    #[inline]
    pub(crate) fn lock_caught_up(self: &Arc<Self>, id: PipelineId, kind: Kind) -> Guard<'_> {
        match kind {
            Kind::Closure => self.lock_lane(id.lane).caught_up(id.index, kind),
            Kind::Future => self.lock_pipeline(id).caught_up(id.index, kind),
        }
    }
}

impl<'a> Guard<'a> {
    #[inline(always)]
    fn new(scheduler: &'a Arc<Scheduler>, lane: Lane) -> Self {
        contain::forbid_in_policy();
        Self { scheduler, lane, pipeline: None, section: Section::new() }
    }

    /// `now` was read before they were taken.
    pub(super) fn of_locks(
        scheduler: &'a Arc<Scheduler>,
        id: PipelineId,
        (lane, admission): (MutexGuard<'a, LaneThreads>, MutexGuard<'a, Admission>),
        now: crate::clock::Nanos,
    ) -> Self {
        let mut guard = Self::new(scheduler, id.lane);
        guard.section.set_time(now);
        guard.section.add_lane(lane);
        guard.enter(id.index, admission);
        guard
    }

    fn lock_lane(&mut self) {
        self.section.read_clock(&self.scheduler.clock);
        self.section.add_lane(self.scheduler.lane(self.lane).threads.lock());
    }

    #[inline]
    pub(crate) fn lane(&mut self) -> &mut LaneThreads {
        self.section.lane()
    }

    #[inline]
    pub(crate) fn now(&self) -> crate::clock::Nanos {
        self.section.now
    }

    /// Only a guard that has the lane can go from one pipeline to another.
    #[inline(always)]
    pub(crate) fn pipeline(&mut self, index: PipelineIndex) -> (&mut Admission, &mut Section<'a>) {
        if self.pipeline.as_ref().is_none_or(|(locked, _)| *locked != index) {
            self.move_to(index);
        }
        let (_, admission) = self.pipeline.as_mut().expect("it has just been entered");
        (admission, &mut self.section)
    }

    fn move_to(&mut self, index: PipelineIndex) {
        self.leave();
        let id = PipelineId { lane: self.lane, index };
        self.enter(index, self.scheduler.pipeline(id).admission.lock());
    }

    /// Unlocks between batches, so that the time that others wait does not grow with the backlog.
    #[inline(always)]
    pub(crate) fn caught_up(mut self, index: PipelineIndex, kind: Kind) -> Self {
        self.section.read_clock(&self.scheduler.clock);
        let (admission, section) = self.pipeline(index);
        if admission.is_caught_up(section) { self } else { self.catch_up(index, kind) }
    }

    fn catch_up(mut self, index: PipelineIndex, kind: Kind) -> Self {
        let (scheduler, id) = (self.scheduler, PipelineId { lane: self.lane, index });
        loop {
            let (admission, section) = self.pipeline(index);
            let has_all = admission.take_in_arrivals(section);
            self.settle();
            if has_all && !self.pipeline(index).0.is_behind() {
                return self;
            }
            drop(self);
            scheduler.let_others_in(id);
            self = match kind {
                Kind::Closure => scheduler.lock_lane(id.lane),
                Kind::Future => scheduler.lock_pipeline(id),
            };
            self.section.read_clock(&scheduler.clock);
        }
    }

    /// Has every pipeline of the lane queue its arrivals, where a policy or a listener can see them.
    pub(crate) fn empty_inboxes(&mut self) {
        for id in self.scheduler.pipelines_of(self.lane) {
            let (admission, section) = self.pipeline(id.index);
            while !admission.take_in_arrivals(section) {}
        }
    }

    /// Starts everything that can start.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        let has_changed = self.pipeline.as_ref().is_some_and(|(_, it)| it.must_dispatch());
        if has_changed || self.section.lane_if_locked().is_some_and(|it| it.has_agenda()) {
            self.dispatch();
        }
    }

    fn dispatch(&mut self) {
        let changed = self.pipeline.as_mut().filter(|(_, admission)| admission.must_dispatch());
        match (self.section.lane_if_locked(), changed) {
            (None, None) => return,
            (None, Some((_, admission))) => return admission.dispatch(&mut self.section),
            (Some(lane), Some((index, _))) => lane.request_dispatch(*index),
            (Some(_), None) => {}
        }
        while let Some(index) = self.lane().next_dispatch() {
            let (admission, section) = self.pipeline(index);
            admission.dispatch(section);
        }
    }

    /// The next closure for this thread to run.
    #[inline(always)]
    pub(super) fn pick_up(&mut self) -> Option<Assignment> {
        loop {
            self.settle();
            let id = self.lane().pop_ready()?;
            let (admission, section) = self.pipeline(id.pipeline.index);
            if let Some(assignment) = admission.assign(section, id) {
                return Some(assignment);
            }
        }
    }

    /// Fails the ready closures that a refused thread has left with no hope.
    pub(super) fn refuse_stranded(&mut self, has_timer: bool) {
        while let Some((id, why)) = self.lane().stranded(has_timer) {
            let (admission, section) = self.pipeline(id.pipeline.index);
            admission.refuse(section, id.key, Cause::NoThread(why));
        }
    }

    /// Whether a producing thread may take a slot or a thread, ahead of nobody.
    pub(super) fn allows_hand_over(&mut self) -> bool {
        !(self.scheduler.is_inline || self.scheduler.drain.has_begun() || self.lane().has_contest())
    }

    /// Has the figures published soon.
    #[inline]
    pub(crate) fn note_change(&mut self) {
        if self.scheduler.publisher.claim() {
            self.section.effects.push(Effect::Publish);
        }
    }

    /// Unlocks, and leaves the effects to the caller.
    pub(crate) fn into_effects(mut self) -> Effects {
        self.unlock();
        std::mem::take(&mut self.section.effects)
    }

    #[inline(always)]
    fn enter(&mut self, index: PipelineIndex, mut admission: MutexGuard<'a, Admission>) {
        admission.begin_section(&mut self.section);
        self.pipeline = Some((index, admission));
    }

    #[inline(always)]
    fn leave(&mut self) {
        let Some((index, mut admission)) = self.pipeline.take() else { return };
        if admission.must_dispatch() {
            self.lane().request_dispatch(index);
        }
        if admission.end_section(&mut self.section) {
            self.note_change();
        }
    }

    #[inline(always)]
    fn unlock(&mut self) {
        self.settle();
        if self.scheduler.checks_invariants() {
            check_or_abort(|| self.check_invariants());
        }
        self.leave();
        self.section.unlock_lane();
    }

    fn check_invariants(&mut self) {
        let Some(lane) = self.section.lane_if_locked() else {
            let Some((_, admission)) = &mut self.pipeline else { return };
            return admission.view().check_invariants(&mut self.section);
        };
        lane.check_invariants();
        for id in self.scheduler.pipelines_of(self.lane) {
            let (admission, section) = self.pipeline(id.index);
            admission.view().check_invariants(section);
        }
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.unlock();
        if !self.section.effects.is_empty() {
            perform(self.scheduler, std::mem::take(&mut self.section.effects));
        }
    }
}

/// The timer and the callback pool contain panics, so a failed check ends the process.
#[cold]
fn check_or_abort(check: impl FnOnce()) {
    if !std::thread::panicking()
        && let Err(message) = contain::catch(check)
    {
        // Past the test harness, which would keep `eprintln` to itself.
        let _ = writeln!(std::io::stderr(), "an invariant is broken: {message}");
        std::process::abort();
    }
}
