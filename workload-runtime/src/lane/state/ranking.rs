//! Waiting closures in the comparator's order.
//!
//! A binary heap whose entries know their place. Whatever the comparator answers, each operation
//! ends after O(log n) questions with every entry still in the heap, which no library sort or tree
//! promises for an inconsistent order.

use super::policies::work;
use super::{Key, Kind, Stage, State};
use crate::config::QueueDiscipline;
use crate::contain;

impl State {
    #[inline]
    pub(super) fn is_for_comparator(&self, key: Key) -> bool {
        let entry = &self.entries[key];
        self.policies.comparator.is_some()
            && entry.kind == Kind::Closure
            && matches!(
                self.pipelines[entry.pipeline as usize].discipline,
                QueueDiscipline::Fifo | QueueDiscipline::Unqueued
            )
    }

    pub(super) fn rank(&mut self, key: Key) {
        self.entries[key].stage = Stage::Ranked;
        self.with_heap(key, |state, heap| {
            let last = heap.len();
            heap.push(key);
            state.sift(heap, last);
        });
    }

    pub(super) fn unrank(&mut self, key: Key) {
        let place = self.entries[key].rank as usize;
        self.with_heap(key, |state, heap| {
            heap.swap_remove(place);
            if place < heap.len() {
                state.sift(heap, place);
            }
        });
    }

    /// The first in the comparator's order among the workloads that have room.
    pub(super) fn best_ranked(&mut self, index: u32) -> Option<Key> {
        let mut best = None;
        for workload in 0..self.pipelines[index as usize].workloads.len() {
            let workload = &self.pipelines[index as usize].workloads[workload];
            if let Some(&top) = workload.ranking.first().filter(|_| workload.has_room())
                && best.is_none_or(|best| self.precedes(top, best))
            {
                best = Some(top);
            }
        }
        best
    }

    fn with_heap(&mut self, key: Key, change: impl FnOnce(&mut Self, &mut Vec<Key>)) {
        let (entry, pipeline) = self.locate(key);
        let mut heap = std::mem::take(&mut pipeline.workloads[entry.workload as usize].ranking);
        change(self, &mut heap);
        let (entry, pipeline) = self.locate(key);
        pipeline.workloads[entry.workload as usize].ranking = heap;
    }

    /// Moves the entry at `place` up or down to where it belongs.
    fn sift(&mut self, heap: &mut [Key], mut place: usize) {
        let key = heap[place];
        while place > 0 && self.precedes(key, heap[(place - 1) / 2]) {
            place = self.pull(heap, (place - 1) / 2, place);
        }
        while let Some(&left) = heap.get(2 * place + 1) {
            let right_first = heap.get(2 * place + 2).is_some_and(|it| self.precedes(*it, left));
            let child = 2 * place + 1 + usize::from(right_first);
            if !self.precedes(heap[child], key) {
                break;
            }
            place = self.pull(heap, child, place);
        }
        heap[place] = key;
        self.entries[key].rank = place as u32;
    }

    /// Fills the gap at `to`, and returns the new gap.
    fn pull(&mut self, heap: &mut [Key], from: usize, to: usize) -> usize {
        heap[to] = heap[from];
        self.entries[heap[to]].rank = to as u32;
        from
    }

    fn precedes(&mut self, a: Key, b: Key) -> bool {
        let (a, b) = (&self.entries[a], &self.entries[b]);
        let by_arrival = a.seq.cmp(&b.seq);
        let (Some(compare), None) = (&self.policies.comparator, &self.policies.comparator_fault)
        else {
            return by_arrival.is_lt();
        };
        match contain::pure(|| compare(&work(&self.pipelines, a), &work(&self.pipelines, b))) {
            Ok(order) => order.then(by_arrival).is_lt(),
            Err(fault) => {
                self.policies.comparator_fault = Some(fault);
                by_arrival.is_lt()
            }
        }
    }
}
