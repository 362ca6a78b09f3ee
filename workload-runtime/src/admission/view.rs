//! Reading a pipeline. Nothing here takes longer for more entries, but the check that tests make, and the search
//! for the oldest of the requests that have come by the bypass.

use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entry, EntryState, List, Payload};
use super::load::load;
use super::request::{Kind, Start};
use super::{Admission, DispatchState, Phase, Section};
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::error::{Label, Limit};
use crate::index::WorkloadIndex;
use crate::lane::LaneThreads;
use crate::limits::{LimitKind, Limits};
use crate::report::snapshot::WorkSnapshot;
use crate::report::{Counters, Stats};
use crate::task::{Job, Runnable, WorkId};

/// With more work than this, a check after every step would take too long.
const MOST_CHECKED: usize = 500;

#[derive(Clone, Copy)]
pub(crate) struct View<'a>(&'a Admission);

impl<'a> View<'a> {
    #[inline]
    pub(super) fn of(admission: &'a Admission) -> Self {
        Self(admission)
    }

    pub(crate) fn counters(self) -> &'a Counters {
        &self.0.p.counters
    }

    pub(crate) fn limits(self) -> &'a Limits {
        &self.0.p.limits
    }

    /// The figures of a workload, or else of the whole pipeline, without the times.
    pub(crate) fn counts(self, lane: &LaneThreads, of: Option<WorkloadIndex>, now: Nanos) -> Stats {
        let Admission { p, waiting, demands, .. } = self.0;
        let threads = lane.threads_of(p.id.index, of);
        Stats {
            running: p.limits.running(of),
            fleet: demands.as_ref().and_then(|it| it.stats(of)),
            queued: waiting.amount(of).queued,
            limit: p.limits.slots(of).limit,
            room: waiting.room(),
            blocked: waiting.amount(of).blocked,
            threads: threads.now,
            peak_threads: threads.peak,
            cost: p.limits.cost(of),
            load: load(
                p,
                of,
                self.is_mostly_closures(lane).then(|| lane.most_threads_of(p.id.index)),
                now,
            ),
            ..p.counters.counts(of)
        }
    }

    /// By the time for which slots have been held. Only then do its lane's threads bound what it can do.
    pub(crate) fn is_mostly_closures(self, lane: &LaneThreads) -> bool {
        let (index, slot_time) = (self.0.p.id.index, self.counters().slot_time());
        lane.threads_of(index, None).peak > 0
            && 2 * lane.thread_time_of(index).as_nanos() >= slot_time
    }

    /// What holds up the work that has waited longest, and whether that is a rate of a fleet.
    pub(crate) fn binding_limit(self, s: &mut Section) -> Option<(Limit, bool)> {
        let request = &self.0.p.entries[self.0.waiting.by_age().oldest()?].request;
        let (_, limit) = self.0.may_start(s, request, None).err()?;
        Some((limit, self.limits().is_shared(limit, request.workload)))
    }

    /// What has a slot, longest first.
    pub(crate) fn running(self, most: usize, now: Nanos) -> Vec<WorkSnapshot> {
        let mut all = self.describe(self.0.running.by_age(), most, |entry| now - entry.started);
        let label = &self.0.p.labels[WorkloadIndex::DIRECT];
        let unadopted = self.0.collector.iter().flat_map(|it| it.oldest(most));
        all.extend(unadopted.map(|it| snapshot(label, &it.call, now.saturating_sub(it.started))));
        all.sort_by_key(|work| std::cmp::Reverse(work.elapsed));
        all.truncate(most);
        all
    }

    pub(crate) fn waiting(self, most: usize, now: Nanos) -> Vec<WorkSnapshot> {
        self.describe(self.0.waiting.by_age(), most, |entry| now - entry.request.since)
    }

    fn describe(
        self,
        list: &List,
        most: usize,
        elapsed: impl Fn(&Entry) -> Nanos,
    ) -> Vec<WorkSnapshot> {
        let p = &self.0.p;
        let describe =
            |it: &Entry| snapshot(it.request.label(&p.labels), &it.request.call, elapsed(it));
        list.iter(&p.entries).take(most).map(|key| describe(&p.entries[key])).collect()
    }

    /// Whether a future that has just got its slot must give its executor a turn.
    pub(crate) fn starts_after_turn(self, id: WorkId) -> bool {
        let entry = &self.0.p.entries[id.key];
        entry.request.start == Start::AfterTurn && entry.state == EntryState::Ready
    }

    /// The entry of a task that has left the inbox and has not started.
    pub(crate) fn find_task(self, task: &dyn Runnable) -> Option<WorkId> {
        let key = task.key()?;
        let Payload::Job(Job::Joined(found)) = &self.0.p.entries.get(key)?.payload else {
            return None;
        };
        std::ptr::addr_eq(Arc::as_ptr(found), task).then(|| self.0.p.work_id(key))
    }

    /// How many closures have come through the inbox.
    #[cfg(feature = "test-hooks")]
    pub(crate) fn arrivals(self) -> u64 {
        self.0.closures.inbox().taken()
    }

    /// How many requests run that have come by the bypass, and have no entry.
    pub(crate) fn unadopted(self) -> usize {
        self.0.collector.as_ref().map_or(0, |it| it.unadopted())
    }

    /// Panics unless the pipeline is as it must be when its lock is free.
    pub(crate) fn check_invariants(self, s: &mut Section) {
        let it @ Admission { p, waiting, running, closures, .. } = self.0;
        if p.counters.unfinished() > MOST_CHECKED {
            return;
        }
        waiting.check_invariants(&p.entries);
        let granted = || running.by_age().iter(&p.entries).map(|key| &p.entries[key]);
        let owners = granted().filter(|entry| entry.grant.owns(LimitKind::PipelineSlots));
        let unadopted = self.unadopted();
        assert_eq!(owners.count() + unadopted, p.limits.slots(None).in_use, "a slot has one owner");
        let at_work =
            granted().count() + unadopted + waiting.amount(None).calls() + p.counters.undelivered();
        assert_eq!(p.counters.unfinished(), at_work, "the counters count what there is");
        assert!(!it.has_open_inbox() || it.inbox_may_be_open(s), "nobody will look at the inbox");
        if it.dispatch_state != DispatchState::Settled || it.phase == Phase::Closed {
            return;
        }
        assert!(
            waiting.amount(None).blocked == 0 || waiting.room() == 0,
            "a submitter is blocked beside free room"
        );
        assert!(p.alarm.covers(it.next_due()), "the alarm is set too late");
        if it.next_due() <= s.now && !p.limits.count_only_slots() {
            return;
        }
        for (key, lenders) in waiting
            .by_age()
            .iter(&p.entries)
            .map(|key| (key, None))
            .chain(running.loans().awaited())
        {
            let entry = &p.entries[key];
            let is_held = matches!(entry.state, EntryState::Held | EntryState::Following)
                || (matches!(entry.state, EntryState::Parked(_))
                    && (!p.limits.has_free_slot() || it.needs_lane()))
                || (closures.are_held() && entry.request.kind == Kind::Closure);
            assert!(
                is_held || it.may_start(s, &entry.request, lenders).is_err(),
                "work waits that could start"
            );
        }
    }
}

fn snapshot(label: &Label, call: &CallContext, elapsed: Nanos) -> WorkSnapshot {
    WorkSnapshot {
        name: label.name.to_string(),
        consumer: label.consumer.to_string(),
        tenant: call.tenant().map(str::to_owned),
        elapsed: Duration::from_nanos(elapsed),
    }
}
