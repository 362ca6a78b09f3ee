//! The lane's side of the inboxes: when one is open, and taking in what has arrived.

use super::{Kind, Payload, State};
use crate::clock::Nanos;
use crate::config::{QueueDiscipline, Target};
use crate::lane::inbox::Arrival;

/// Workers that took each arrival as it came would fight the submitters for the inbox's memory.
const GATHERING: Nanos = 4_000;

impl State {
    /// Brings a pipeline up to date with its inbox and the time.
    pub(super) fn catch_up(&mut self, index: u32) {
        self.enter_arrivals(index);
        self.mark_dirty(index);
        self.settle();
    }

    pub(super) fn catch_up_all(&mut self) {
        (0..self.pipelines.len() as u32).for_each(|index| self.enter_arrivals(index));
        self.settle();
    }

    #[inline]
    fn inbox_may_be_open(&self, index: u32) -> bool {
        let pipeline = &self.pipelines[index as usize];
        // A watcher can lose its core for longer than `max_latency`, beside a free slot.
        let is_watched = pipeline.watchers > 0 && pipeline.max_latency.is_none();
        pipeline.inbox_is_wanted
            && (!pipeline.has_free_slot() || is_watched)
            && pipeline.discipline == QueueDiscipline::Fifo
            && pipeline.blocked.is_empty()
            && !self.pool.inline
            && self.allows_short_cuts()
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
            self.pipelines[index as usize].inbox_is_open = true;
            if let Some(wait) = self.pipelines[index as usize].max_latency {
                self.want_alarm(self.now + wait);
            }
            self.renew_inbox(index);
        }
    }

    /// Moves an open inbox's arrivals to the tail, and gives it the room that has come free.
    pub(crate) fn renew_inbox(&mut self, index: u32) -> bool {
        let may_renew = !self.handlers_are_behind(index);
        let pipeline = &mut self.pipelines[index as usize];
        let room = if may_renew { pipeline.depth.saturating_sub(pipeline.queued) } else { 0 };
        let is_brisk = pipeline.pace.is_brisk();
        pipeline.inbox_is_open && pipeline.inbox.empty_into(&mut pipeline.tail, room, is_brisk) > 0
    }

    pub(super) fn close_inbox(&mut self, index: u32) {
        let pipeline = &mut self.pipelines[index as usize];
        if std::mem::take(&mut pipeline.inbox_is_open) {
            pipeline.inbox.empty_into(&mut pipeline.tail, 0, false);
            while self.enter_from_tail(index) {}
        }
    }

    pub(super) fn close_inboxes(&mut self) {
        (0..self.pipelines.len() as u32).for_each(|index| self.close_inbox(index));
    }

    fn enter_arrivals(&mut self, index: u32) {
        if self.pipelines[index as usize].inbox_is_wanted {
            self.renew_inbox(index);
            while self.enter_from_tail(index) {}
        } else {
            self.close_inbox(index);
        }
    }

    /// The oldest arrival, which is left at the front of the tail. `may_gather` says that
    /// someone will look again.
    #[inline]
    pub(super) fn next_arrival(&mut self, index: u32, may_gather: bool) -> Option<&Arrival> {
        let pipeline = &self.pipelines[index as usize];
        if pipeline.tail.is_empty()
            && pipeline.inbox_is_open
            && !(may_gather && self.now < pipeline.gathers_until)
        {
            self.renew_inbox(index);
            let pipeline = &mut self.pipelines[index as usize];
            if pipeline.tail.len() > 1 {
                pipeline.gathers_until = self.now + GATHERING;
            }
        }
        self.pipelines[index as usize].tail.front()
    }

    /// Makes an entry of the oldest arrival, and says whether there was one.
    #[inline]
    pub(super) fn enter_next_arrival(&mut self, index: u32) -> bool {
        let is_watched = self.pipelines[index as usize].watchers > 0;
        self.next_arrival(index, is_watched).is_some() && self.enter_from_tail(index)
    }

    fn enter_from_tail(&mut self, index: u32) -> bool {
        let pipeline = &mut self.pipelines[index as usize];
        let Some(Arrival { job, workload, call, since }) = pipeline.tail.pop_front() else {
            return false;
        };
        // Arrival times must not decrease along the line, since only its head is checked.
        let since = since.max(pipeline.newest.map_or(0, |newest| self.entries[newest].since));
        self.now = self.now.max(since);
        let target = Target { lane: self.lane, pipeline: index, workload };
        let key = self.insert(target, Kind::Closure, call, since);
        self.accept(key, Payload::Job(job));
        self.enqueue(key);
        true
    }
}
