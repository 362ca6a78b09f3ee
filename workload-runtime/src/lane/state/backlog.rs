//! Putting entries into the waiting line and taking them out.

use super::{Effect, Key, Kind, Stage, State};
use crate::lane::policy::EventKind;
use crate::task::Lineage;

impl State {
    #[inline]
    pub(super) fn enqueue(&mut self, key: Key) {
        let (entry, pipeline) = self.locate(key);
        entry.older = pipeline.newest.replace(key);
        pipeline.oldest.get_or_insert(key);
        let (index, older, since) = (entry.pipeline, entry.older, entry.since);
        let expires = pipeline.max_latency.map(|wait| since + wait);
        let workload = &mut pipeline.workloads[entry.workload as usize];
        workload.saturated |= !workload.has_room();
        if entry.blocked {
            workload.blocked += 1;
            pipeline.blocked.insert(entry.seq, key);
        } else {
            self.count_as_queued(key);
        }
        if let Some(older) = older {
            self.entries[older].newer = Some(key);
        }
        if let Some(expires) = expires {
            self.want_alarm(expires);
        }
        self.watch_deadline(key);
        self.file(key);
        self.mark_dirty(index);
    }

    #[inline]
    fn count_as_queued(&mut self, key: Key) {
        let (entry, pipeline) = self.locate(key);
        pipeline.queued += 1;
        pipeline.workloads[entry.workload as usize].queued += 1;
        self.pending += usize::from(self.entries[key].kind == Kind::Closure);
        self.announce(EventKind::Queued, key);
    }

    #[inline]
    pub(super) fn dequeue(&mut self, key: Key) {
        self.unfile(key);
        let (entry, pipeline) = self.locate(key);
        let (older, newer) = (entry.older.take(), entry.newer.take());
        if older.is_none() {
            pipeline.oldest = newer;
        }
        if newer.is_none() {
            pipeline.newest = older;
        }
        let host = entry.extras.as_mut().and_then(|extras| extras.guest_of.take());
        let workload = &mut pipeline.workloads[entry.workload as usize];
        if std::mem::take(&mut entry.blocked) {
            workload.blocked -= 1;
            pipeline.blocked.remove(&entry.seq);
        } else {
            workload.queued -= 1;
            pipeline.queued -= 1;
            self.pending -= usize::from(self.entries[key].kind == Kind::Closure);
            self.announce(EventKind::Dequeued, key);
        }
        if let Some(older) = older {
            self.entries[older].newer = newer;
        }
        if let Some(newer) = newer {
            self.entries[newer].older = older;
        }
        match host {
            Some(host) if self.entries.find(host).is_some() => {
                self.entries[host.key].has_guest = false
            }
            Some(_) => self.locate(key).1.orphans -= 1,
            None => {}
        }
        self.forget_deadline(key);
        self.forget_waiters(key);
    }

    /// Puts a waiting entry where the next to start is looked for.
    #[inline]
    pub(super) fn file(&mut self, key: Key) {
        if self.is_for_comparator(key) {
            return self.rank(key);
        }
        let now = self.now;
        let (entry, pipeline) = self.locate(key);
        entry.stage = Stage::Queued;
        let weight = pipeline.workloads[entry.workload as usize].weight;
        pipeline.queue.push(&entry.item(key, weight), now);
    }

    #[inline]
    pub(super) fn unfile(&mut self, key: Key) {
        let (entry, pipeline) = self.locate(key);
        match std::mem::replace(&mut entry.stage, Stage::Loose) {
            Stage::Queued => {
                let weight = pipeline.workloads[entry.workload as usize].weight;
                pipeline.queue.remove(&entry.item(key, weight));
            }
            Stage::Ranked => self.unrank(key),
            _ => {}
        }
    }

    /// The first waiting entry whose workload has room.
    #[inline]
    pub(super) fn next_in_line(&mut self, index: u32, closures_too: bool) -> Option<Key> {
        let pipeline = &mut self.pipelines[index as usize];
        pipeline.oldest?;
        let workloads = &pipeline.workloads;
        let can_start = |class: u32| {
            (closures_too || class % 2 == 1) && workloads[class as usize / 2].has_room()
        };
        let queued = pipeline.queue.peek(self.now, can_start);
        if !closures_too || self.policies.comparator.is_none() {
            return queued;
        }
        queued.into_iter().chain(self.best_ranked(index)).min_by_key(|key| self.entries[*key].seq)
    }

    /// Gives free room to blocked submissions, oldest first.
    #[inline]
    pub(super) fn unblock(&mut self, index: u32) {
        loop {
            let pipeline = &mut self.pipelines[index as usize];
            if pipeline.blocked.is_empty() || pipeline.queued >= pipeline.depth {
                return;
            }
            let Some((_, key)) = pipeline.blocked.pop_first() else { return };
            let entry = &mut self.entries[key];
            entry.blocked = false;
            pipeline.workloads[entry.workload as usize].blocked -= 1;
            if entry.kind == Kind::Closure {
                self.set_waiters(key, Lineage::default());
            }
            self.count_as_queued(key);
            self.let_submitter_go(key);
        }
    }

    #[inline]
    pub(super) fn let_submitter_go(&mut self, key: Key) {
        let extras = self.entries[key].extras.as_mut();
        if let Some(bell) = extras.and_then(|extras| extras.submitter.take()) {
            self.outbox.push(Effect::Ring(bell));
        }
    }

    /// A pipeline's waiting entries, oldest first.
    pub(super) fn waiting(&self, index: usize) -> impl Iterator<Item = Key> {
        std::iter::successors(self.pipelines[index].oldest, |key| self.entries[*key].newer)
    }

    pub(super) fn all_waiting(&self) -> Vec<Key> {
        (0..self.pipelines.len()).flat_map(|index| self.waiting(index)).collect()
    }
}
