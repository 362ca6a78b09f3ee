//! The lane's side of the inboxes: when one is open, and taking in what has arrived.

use super::{Kind, Payload, Phase, State};
use crate::config::{QueueDiscipline, Target};
use crate::lane::inbox::Arrival;

/// Bounds the time that taking in arrivals holds the lane's lock.
const MAX_ROOM: usize = 256;

impl State {
    /// Brings a pipeline up to date with its inbox and the time.
    pub(super) fn catch_up(&mut self, index: u32) {
        self.collect_inbox(index);
        self.mark_dirty(index);
        self.settle();
    }

    pub(super) fn catch_up_all(&mut self) {
        for index in 0..self.pipelines.len() as u32 {
            self.collect_inbox(index);
        }
        self.settle();
    }

    #[inline]
    fn inbox_may_be_open(&self, index: u32) -> bool {
        let pipeline = &self.pipelines[index as usize];
        pipeline.inbox_is_wanted
            && (!pipeline.has_free_slot() || pipeline.watchers > 0)
            && pipeline.discipline == QueueDiscipline::Fifo
            && pipeline.blocked.is_empty()
            && self.phase == Phase::Open
            && !self.pool.inline
            && self.policies.is_empty()
            && self.events.nobody_listens()
            && !self.handlers_are_behind(index)
    }

    #[inline]
    pub(super) fn tend_inbox(&mut self, index: u32) {
        let pipeline = &self.pipelines[index as usize];
        if pipeline.inbox_is_open {
            if !self.inbox_may_be_open(index) {
                self.close_inbox(index);
            }
        } else if self.inbox_may_be_open(index) && pipeline.queued < pipeline.depth {
            self.exchange(index, MAX_ROOM);
        }
    }

    /// Takes in the arrivals, and says whether there were any.
    #[inline]
    pub(super) fn collect_inbox(&mut self, index: u32) -> bool {
        let pipeline = &self.pipelines[index as usize];
        pipeline.inbox_is_open
            && self.exchange(index, if pipeline.inbox_is_wanted { MAX_ROOM } else { 0 })
    }

    pub(super) fn close_inbox(&mut self, index: u32) {
        if self.pipelines[index as usize].inbox_is_open {
            self.exchange(index, 0);
        }
    }

    pub(super) fn close_inboxes(&mut self) {
        (0..self.pipelines.len() as u32).for_each(|index| self.close_inbox(index));
    }

    fn exchange(&mut self, index: u32, max_room: usize) -> bool {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        let pipeline = &mut self.pipelines[index as usize];
        let mut room = 0;
        pipeline.inbox.exchange(&mut arrivals, |arrived| {
            room = pipeline.depth.saturating_sub(pipeline.queued + arrived).min(max_room);
            room
        });
        pipeline.inbox_is_open = room > 0;
        // Arrival times must not decrease along the line, since only its head is checked.
        let mut latest = pipeline.newest.map_or(0, |newest| self.entries[newest].since);
        if let Some(wait) = pipeline.max_latency.filter(|_| room > 0) {
            self.want_alarm(self.now + wait);
        }

        let any = !arrivals.is_empty();
        for Arrival { job, workload, call, since } in arrivals.drain(..) {
            latest = latest.max(since);
            let target = Target { lane: self.lane, pipeline: index, workload };
            let key = self.insert(target, Kind::Closure, call, latest);
            self.accept(key, Payload::Job(job));
            self.enqueue(key);
        }
        self.now = self.now.max(latest);
        self.arrivals = arrivals;
        any
    }
}
