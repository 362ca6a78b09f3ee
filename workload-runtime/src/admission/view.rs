//! Reading a pipeline. Nothing here takes longer for more work, but the check that tests make.

use std::time::Duration;

use super::entry::{Entry, EntryState, List};
use super::request::Kind;
use super::{Admission, DispatchState, Phase, Section};
use crate::error::Obstacle;
use crate::index::WorkloadIndex;
use crate::report::snapshot::{RouteSnapshot, WorkSnapshot};
use crate::report::{Counters, Stats};

/// With more work than this, a check after every step would take too long.
const MOST_CHECKED: usize = 500;

impl Admission {
    /// The figures of a workload, or else of the whole pipeline, without the times.
    pub(crate) fn counts(&self, s: &mut Section, of: Option<WorkloadIndex>) -> Stats {
        let ((running, limit), (queued, blocked)) = (self.limits.slots(of), self.backlog.len(of));
        let threads = s.lane().threads_of(self.id.index, of);
        let (room, peak_threads, threads) = (self.backlog.room(), threads.peak, threads.now);
        Stats {
            running: running + self.limits.skipped(of),
            fleet: self.demands.as_ref().and_then(|it| it.stats(of)),
            queued,
            limit,
            room,
            blocked,
            threads,
            peak_threads,
            cost: self.limits.cost(of),
            ..self.counters.counts(of)
        }
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    /// How many of the workload's breakers are open, and how many named partitions it has.
    pub(crate) fn census(&self, workload: WorkloadIndex) -> (usize, usize) {
        self.limits.census(workload)
    }

    pub(crate) fn limited_routes(&self, most: usize) -> Vec<RouteSnapshot> {
        self.limits.limited_routes(most)
    }

    /// What holds up the work that has waited longest.
    pub(crate) fn binding_limit(&self, s: &mut Section) -> Option<Obstacle> {
        let request = &self.entries[self.backlog.by_age().oldest()?].request;
        self.may_start(s, request, None).err().map(|(_, obstacle)| obstacle)
    }

    /// What has a slot, longest first.
    pub(crate) fn running(&self, s: &Section, most: usize) -> Vec<WorkSnapshot> {
        self.describe(s, &self.granted, most, |entry| entry.started)
    }

    pub(crate) fn waiting(&self, s: &Section, most: usize) -> Vec<WorkSnapshot> {
        self.describe(s, self.backlog.by_age(), most, |entry| entry.request.since)
    }

    fn describe(
        &self,
        s: &Section,
        list: &List,
        most: usize,
        since: fn(&Entry) -> u64,
    ) -> Vec<WorkSnapshot> {
        let describe = |entry: &Entry| {
            let label = entry.request.label(&self.labels);
            WorkSnapshot {
                name: label.name.to_string(),
                consumer: label.consumer.to_string(),
                tenant: entry.request.call.tenant().map(str::to_owned),
                elapsed: Duration::from_nanos(s.now - since(entry)),
            }
        };
        let entries = list.iter(&self.entries).take(most).map(|key| &self.entries[key]);
        let mut all = Vec::from_iter(entries.map(describe));
        all.sort_by_key(|work| std::cmp::Reverse(work.elapsed));
        all
    }

    /// How many closures have come through the inbox.
    pub(crate) fn arrivals(&self) -> u64 {
        self.arrivals.taken()
    }

    /// Panics unless the pipeline is as it must be when its lock is free.
    pub(crate) fn check_invariants(&mut self, s: &mut Section) {
        if self.counters.unfinished() > MOST_CHECKED {
            return;
        }
        self.backlog.check_invariants(&self.entries);
        let granted = || self.granted.iter(&self.entries).map(|key| &self.entries[key]);
        let owners = granted().filter(|entry| entry.grant.owns(crate::limits::LimitKind::Pipeline));
        assert_eq!(owners.count(), self.limits.slots(None).0, "a slot has one owner");
        let (queued, blocked) = self.backlog.len(None);
        let at_work = granted().count() + queued + blocked + self.counters.undelivered();
        assert_eq!(self.counters.unfinished(), at_work, "the counters count what there is");
        assert!(
            !self.arrivals.is_open() || self.inbox_may_be_open(s),
            "nobody will look at the inbox"
        );
        if self.dispatch_state != DispatchState::None || self.phase == Phase::Closed {
            return;
        }
        assert!(
            blocked == 0 || self.backlog.room() == 0,
            "a submitter is blocked beside free room"
        );
        let due = self.next_due();
        assert!(self.alarm.covers(due), "the alarm is set too late");
        if due <= s.now && !self.limits.count_only_slots() {
            return;
        }
        let with_lenders = self.loans.awaited();
        for (key, lenders) in
            self.backlog.by_age().iter(&self.entries).map(|key| (key, None)).chain(with_lenders)
        {
            let entry = &self.entries[key];
            let is_held = matches!(entry.state, EntryState::Held | EntryState::Following)
                || (matches!(entry.state, EntryState::Parked(_))
                    && (!self.has_free_slot() || self.needs_lane()))
                || (self.is_held && entry.request.kind == Kind::Closure);
            let can_start = !is_held && self.may_start(s, &entry.request, lenders).is_ok();
            assert!(!can_start, "work waits that could start");
        }
    }
}
