//! Rights to a lane's threads: reserved ones, and shared ones that pipelines get in turn.

use std::collections::VecDeque;

use super::entry::{Holds, Resource};
use super::{Hold, Key, State};
use crate::config::LanePlan;
use crate::lane::policy::EventKind;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Right {
    Core,
    Shared,
}

pub(super) struct Rights {
    /// `max_running`.
    pub(super) cap: usize,
    /// The total of `core_threads`.
    reserved: usize,
    /// The cap was lowered to `reserved` or below, so every thread is shared.
    throttled: bool,
    pub(super) in_use: usize,
    /// Rights that pipelines use beyond their `core_threads`.
    above_core: usize,
    /// Pipelines that may have a closure which lacks only a thread, in turn.
    pub(super) hungry: VecDeque<u32>,
}

impl Rights {
    pub(super) fn new(plan: &LanePlan) -> Self {
        let core_threads = plan.pipelines.iter().map(|pipeline| pipeline.core_threads);
        Self {
            cap: plan.max_running,
            reserved: core_threads.fold(0, usize::saturating_add),
            throttled: false,
            in_use: 0,
            above_core: 0,
            hungry: VecDeque::new(),
        }
    }

    pub(super) fn set_cap(&mut self, cap: usize) {
        (self.cap, self.throttled) = (cap, cap <= self.reserved);
    }

    #[inline]
    fn shared_part(&self) -> usize {
        self.cap.saturating_sub(self.reserved)
    }

    /// With no shared part, any unused thread counts, for those who `may_share`.
    #[inline]
    fn shared_is_free(&self) -> bool {
        self.in_use < self.cap && (self.above_core < self.shared_part() || self.shared_part() == 0)
    }

    /// The lane's own queue has no core threads, and would never run without this exception.
    #[inline]
    fn may_share(&self, pipeline: u32) -> bool {
        self.shared_part() > 0 || self.throttled || pipeline == 0
    }

    /// Whether a right that was returned now would be free for the same pipeline to take again.
    #[inline]
    pub(super) fn may_be_kept(&self) -> bool {
        self.hungry.is_empty()
            && self.in_use <= self.cap
            && (self.above_core <= self.shared_part() || self.throttled)
    }

    #[inline]
    pub(super) fn is_wanted_and_free(&self) -> bool {
        !self.hungry.is_empty() && self.shared_is_free()
    }
}

impl State {
    #[inline]
    fn is_below_core(&self, index: u32) -> bool {
        let pipeline = &self.pipelines[index as usize];
        pipeline.threads.now < pipeline.core_threads && !self.rights.throttled
    }

    /// The right that the pipeline could take now.
    #[inline]
    pub(super) fn right_for(&self, index: u32) -> Option<Right> {
        if self.rights.in_use < self.rights.cap && self.is_below_core(index) {
            return Some(Right::Core);
        }
        (self.rights.shared_is_free() && self.rights.may_share(index)).then_some(Right::Shared)
    }

    #[inline]
    pub(super) fn take_right(&mut self, key: Key) {
        let now = self.now;
        let (entry, pipeline) = self.locate(key);
        (pipeline.thread_time, pipeline.thread_time_at) = (pipeline.thread_time_until(now), now);
        pipeline.threads.raise();
        pipeline.workloads[entry.workload as usize].threads.raise();
        let above_core = pipeline.threads.now > pipeline.core_threads;
        self.rights.above_core += usize::from(above_core);
        self.rights.in_use += 1;
        self.announce(EventKind::RightGiven, key);
    }

    #[inline]
    pub(super) fn return_right(&mut self, key: Key) {
        // While the shared part is overdrawn, pipelines can be waiting for their own core threads.
        if self.rights.above_core > self.rights.shared_part() && !self.rights.throttled {
            for turn in 0..self.rights.hungry.len() {
                self.mark_dirty(self.rights.hungry[turn]);
            }
        }
        let (now, (index, workload)) = (self.now, self.entries[key].right_of);
        if index != self.entries[key].pipeline {
            self.mark_dirty(index);
        }
        let pipeline = &mut self.pipelines[index as usize];
        (pipeline.thread_time, pipeline.thread_time_at) = (pipeline.thread_time_until(now), now);
        let above_core = pipeline.threads.now > pipeline.core_threads;
        pipeline.threads.now -= 1;
        pipeline.workloads[workload as usize].threads.now -= 1;
        self.rights.above_core -= usize::from(above_core);
        self.rights.in_use -= 1;
        self.announce(EventKind::RightReturned, key);
    }

    pub(super) fn mark_hungry(&mut self, index: u32) {
        if (self.rights.may_share(index) || self.is_below_core(index))
            && !std::mem::replace(&mut self.pipelines[index as usize].hungry, true)
        {
            self.rights.hungry.push_back(index);
        }
    }

    /// Whether a free shared thread could go to more than one pipeline, or needs the selector.
    #[inline]
    pub(super) fn is_contested(&self) -> bool {
        !self.rights.hungry.is_empty() || self.dirty.len() > 1 || self.policies.selector.is_some()
    }

    /// Hands out the free shared threads, one at a time.
    pub(super) fn share_out(&mut self) {
        for place in 0..self.dirty.len() {
            let index = self.dirty[place];
            let pipeline = &self.pipelines[index as usize];
            if pipeline.oldest.is_some() && pipeline.has_free_slot() {
                self.mark_hungry(index);
            }
        }
        while self.rights.is_wanted_and_free() {
            let turn = self.ask_selector(None);
            let Some(index) = self.rights.hungry.remove(turn) else { return };
            self.pipelines[index as usize].hungry = false;
            self.pump(index, 1);
        }
    }

    /// A selector also hears of the shared threads that nobody else wanted.
    #[inline]
    pub(super) fn tell_selector(&mut self, key: Key, holds: &Holds) {
        let index = self.entries[key].pipeline;
        if self.policies.selector.is_some()
            && holds[Resource::Thread as usize] == Hold::Own
            && !self.is_below_core(index)
        {
            self.ask_selector(Some(index));
        }
    }
}
