//! One critical section.

use crate::clock::{Clock, Nanos};
use crate::effect::Effects;
use crate::lane::LaneThreads;
use crate::sync::MutexGuard;

/// What a pipeline is given for each step: the time, a place for effects, and perhaps its lane.
pub(crate) struct Section<'a> {
    /// Until the clock is read, the last time that the pipeline knew.
    pub(crate) now: Nanos,
    pub(crate) effects: Effects,
    has_read_clock: bool,
    lane: Option<MutexGuard<'a, LaneThreads>>,
}

impl<'a> Section<'a> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { now: 0, effects: Effects::new(), has_read_clock: false, lane: None }
    }

    /// With the last time that a pipeline knew.
    #[inline]
    pub(crate) fn at(now: Nanos) -> Self {
        Self { now, ..Self::new() }
    }

    /// For a reading that has just been made.
    #[inline]
    pub(crate) fn set_time(&mut self, now: Nanos) {
        (self.now, self.has_read_clock) = (self.now.max(now), true);
    }

    /// It reads the clock at most once.
    #[inline]
    pub(crate) fn read_clock(&mut self, clock: &Clock) {
        if !std::mem::replace(&mut self.has_read_clock, true) {
            self.now = self.now.max(clock.now());
        }
    }

    #[inline]
    pub(crate) fn add_lane(&mut self, mut lane: MutexGuard<'a, LaneThreads>) {
        lane.begin_section(self.now);
        self.lane = Some(lane);
    }

    #[inline]
    pub(crate) fn unlock_lane(&mut self) {
        if let Some(mut lane) = self.lane.take() {
            lane.end_section(&mut self.effects);
        }
    }

    /// For a section that has no lane.
    #[inline(always)]
    pub(crate) fn into_effects(self) -> Option<Effects> {
        debug_assert!(self.lane.is_none());
        if self.effects.is_empty() && !self.effects.spilled() {
            // It holds nothing, so the code to drop it can be spared.
            std::mem::forget(self);
            return None;
        }
        Some(self.effects)
    }

    #[inline]
    pub(crate) fn lane_if_locked(&mut self) -> Option<&mut LaneThreads> {
        self.lane.as_deref_mut()
    }

    #[inline]
    pub(crate) fn lane(&mut self) -> &mut LaneThreads {
        self.lane_if_locked().expect("a closure is handled under its lane's lock")
    }
}
