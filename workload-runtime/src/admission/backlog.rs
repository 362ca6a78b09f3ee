//! A pipeline's waiting work: its room, its order and its deadlines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Section;
use super::entry::{Entries, EntryState, List};
use super::lines::{Line, Lines, Place};
use super::ranking::Ranking;
use super::request::{Kind, Request};
use crate::clock::{Nanos, nanos};
use crate::config::{PipelinePlan, QueueDiscipline, WhenFull};
use crate::error::{Cause, Label, Obstacle};
use crate::index::{EntryKey, WorkloadIndex};
use crate::limits::{Ahead, LimitScope, Subject};
use crate::policy::EventKind;
use crate::queue::{Item, Queue};

/// Where a newcomer can wait.
#[derive(Clone, Copy)]
pub(super) enum Room {
    Free,
    /// The spare room of the holder with this `seq`.
    Spare(u64),
    /// The discipline prefers the newcomer to this entry.
    Displace(EntryKey),
    DropOldest(EntryKey),
    /// It waits for room, and does not count as queued.
    Block,
}

/// How much waits beside a piece of work.
struct LineLengths {
    tenant: usize,
    partition: usize,
}

pub(super) struct Backlog {
    /// Then it refuses nothing.
    is_observed: bool,
    depth: usize,
    when_full: WhenFull,
    max_latency: Option<Nanos>,
    by_age: List,
    queued: usize,
    queued_closures: usize,
    /// Blocked ones too.
    closures: usize,
    ranked: usize,
    discipline: QueueDiscipline,
    queue: Queue,
    workloads: Vec<WorkloadBacklog>,
    blocked: BTreeMap<u64, EntryKey>,
    deadlines: BTreeSet<(Nanos, EntryKey)>,
    lines: Lines,
    cost: u128,
    labels: Vec<Arc<Label>>,
}

#[derive(Default)]
struct WorkloadBacklog {
    weight: u32,
    queued: usize,
    blocked: usize,
    cost: u128,
    ranking: Ranking,
}

impl Backlog {
    pub(super) fn new(plan: &PipelinePlan) -> Self {
        let mut backlog = Self {
            is_observed: false,
            depth: 0,
            when_full: plan.when_full,
            max_latency: None,
            by_age: List::default(),
            queued: 0,
            queued_closures: 0,
            closures: 0,
            ranked: 0,
            discipline: plan.queue,
            queue: Queue::new(plan.queue),
            workloads: plan.workloads.iter().map(|_| WorkloadBacklog::default()).collect(),
            blocked: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            lines: Lines::default(),
            cost: 0,
            labels: plan.labels(),
        };
        backlog.tune(plan);
        backlog
    }

    pub(super) fn tune(&mut self, plan: &PipelinePlan) {
        (self.is_observed, self.when_full) = (plan.is_observed, plan.when_full);
        self.depth = if plan.is_observed { usize::MAX } else { plan.max_queue_depth };
        self.max_latency = plan.max_latency.map(nanos).filter(|_| !plan.is_observed);
        self.queue.set_max_latency(self.max_latency);
        self.queue.resume_all_tenants();
        self.lines.note_all_changed();
        for (workload, plan) in self.workloads.iter_mut().zip(&plan.workloads) {
            workload.weight = plan.weight;
        }
    }

    // Room.

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.by_age.oldest().is_none()
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub(super) fn room(&self) -> usize {
        self.depth.saturating_sub(self.queued)
    }

    /// How much is queued and how much is blocked, of a workload or else of the whole pipeline.
    #[inline]
    pub(super) fn len(&self, of: Option<WorkloadIndex>) -> (usize, usize) {
        let of_workload =
            |it: WorkloadIndex| (self.workloads[it].queued, self.workloads[it].blocked);
        of.map_or((self.queued, self.blocked.len()), of_workload)
    }

    pub(super) fn cost(&self, of: Option<WorkloadIndex>) -> u128 {
        of.map_or(self.cost, |workload| self.workloads[workload].cost)
    }

    #[inline]
    pub(super) fn queued_closures(&self) -> usize {
        self.queued_closures
    }

    #[inline]
    pub(super) fn has_closures(&self) -> bool {
        self.closures > 0
    }

    /// Whether arrival order is all that matters to a newcomer.
    #[inline]
    pub(super) fn is_plain_fifo(&self) -> bool {
        self.discipline == QueueDiscipline::Fifo && self.blocked.is_empty()
    }

    /// Where a newcomer can wait although the queue is full.
    pub(super) fn make_room(
        &self,
        entries: &Entries,
        (new, by): (&Request, Obstacle),
        may_block: bool,
    ) -> Option<Room> {
        let item = item(&self.workloads, None, new);
        // An entry from when the pipeline was set to `Block` may have no room to give.
        let has_room = |key: &EntryKey| !self.blocked.contains_key(&entries[*key].request.seq);
        // `Fair` does not see parked work, and may take the longest line for the shortest.
        let is_fair = |victim: &EntryKey| {
            let (own, its) = (self.line_lengths(new), self.line_lengths(&entries[*victim].request));
            let is_unseen =
                |scope: LimitScope| self.lines.parked(&scope.subject(new.claim())).is_some();
            self.discipline != QueueDiscipline::Fair
                || !((is_unseen(LimitScope::Tenant) && own.tenant > its.tenant)
                    || (is_unseen(LimitScope::Partition) && own.partition > its.partition))
        };
        let of_queue = || self.queue.victim(&item, new.since).map(key).filter(is_fair);
        let displace = || self.victim_in_lines(new, by).or_else(of_queue).filter(has_room);
        match self.when_full {
            WhenFull::Block => may_block.then_some(Room::Block),
            _ if self.depth == 0 => None,
            WhenFull::Reject => displace().map(Room::Displace),
            WhenFull::DropOldest => displace().map(Room::Displace).or_else(|| {
                let oldest = self.queue.oldest_peer(&item, self.by_age.oldest()?.get() as u32);
                oldest.map(key).filter(has_room).map(Room::DropOldest)
            }),
        }
    }

    /// The newest of the longest tenant or partition, for a shorter one, or else one that the newcomer
    /// outranks. Or the newest that is paused, for work of the same partition that is not.
    fn victim_in_lines(&self, new: &Request, by: Obstacle) -> Option<EntryKey> {
        let ((rank, ..), own) = (self.place(EntryKey::new(0), new), self.line_lengths(new));
        let paused = self.lines.parked(&Subject::Paused(new.partition));
        let rivals = [
            (self.lines.tenants().longest(), own.tenant),
            (self.lines.partitions().longest(), own.partition),
            (paused.filter(|_| !matches!(by, Obstacle::RetryAfter)), 0),
        ];
        rivals.into_iter().find_map(|(longest, own)| {
            let (its_rank, _, key) = longest?.last()?;
            (its_rank > rank || (its_rank == rank && longest?.len() > own + 1)).then_some(key)
        })
    }

    fn line_lengths(&self, request: &Request) -> LineLengths {
        let tenants = self.lines.tenants();
        let tenant = match request.tenant_line() {
            Some(tenant) => tenants.of(tenant).map_or(0, Line::len),
            None => self.queued.saturating_sub(tenants.total()),
        };
        let partition = match request.is_in_line {
            true => self.lines.waiting(request.partition).map_or(0, Line::len),
            false => self.workloads[request.workload].queued,
        };
        LineLengths { tenant, partition }
    }

    // Coming and going.

    #[inline]
    pub(super) fn push(
        &mut self,
        entries: &mut Entries,
        key: EntryKey,
        room: Room,
        s: &mut Section,
    ) {
        self.by_age.push(entries, key);
        let request = &entries[key].request;
        self.closures += usize::from(request.kind == Kind::Closure);
        self.cost += u128::from(request.cost);
        self.workloads[request.workload].cost += u128::from(request.cost);
        self.lines.add(request, self.place(key, request));
        if request.deadline != Nanos::MAX {
            self.deadlines.insert((request.deadline, key));
        }
        if let Room::Block = room {
            self.workloads[request.workload].blocked += 1;
            self.blocked.insert(request.seq, key);
        } else {
            self.count_as_queued(request, s);
        }
        self.file(entries, key, s);
    }

    #[inline]
    pub(super) fn remove(&mut self, entries: &mut Entries, key: EntryKey, s: &mut Section) {
        self.unfile(entries, key, s);
        self.by_age.remove(entries, key);
        let request = &entries[key].request;
        self.closures -= usize::from(request.kind == Kind::Closure);
        self.cost -= u128::from(request.cost);
        self.workloads[request.workload].cost -= u128::from(request.cost);
        self.lines.remove(request, self.place(key, request));
        self.review_lines_of(request);
        if request.deadline != Nanos::MAX {
            self.deadlines.remove(&(request.deadline, key));
        }
        if !self.blocked.is_empty() && self.blocked.remove(&request.seq).is_some() {
            self.workloads[request.workload].blocked -= 1;
            return;
        }
        self.queued -= 1;
        self.workloads[request.workload].queued -= 1;
        if request.kind == Kind::Closure {
            self.queued_closures -= 1;
            s.lane().announce(EventKind::Dequeued, request.label(&self.labels));
        }
    }

    /// Gives free room to the oldest blocked submission.
    #[inline]
    pub(super) fn unblock_one(&mut self, entries: &Entries, s: &mut Section) -> Option<EntryKey> {
        if self.blocked.is_empty() || self.room() == 0 {
            return None;
        }
        let (_, key) = self.blocked.pop_first()?;
        self.workloads[entries[key].request.workload].blocked -= 1;
        self.count_as_queued(&entries[key].request, s);
        Some(key)
    }

    #[inline]
    fn count_as_queued(&mut self, request: &Request, s: &mut Section) {
        self.queued += 1;
        self.workloads[request.workload].queued += 1;
        if request.kind == Kind::Closure {
            self.queued_closures += 1;
            s.lane().announce(EventKind::Queued, request.label(&self.labels));
        }
    }

    // Order.

    /// Puts a waiting entry where the next to start is looked for.
    #[inline]
    pub(super) fn file(&mut self, entries: &mut Entries, key: EntryKey, s: &mut Section) {
        let entry = &mut entries[key];
        if self.is_for_comparator(&entry.request, s) {
            self.ranked += 1;
            let ranking = &mut self.workloads[entry.request.workload].ranking;
            return ranking.push(entries, key, &mut precedes(&self.labels, s));
        }
        entry.state = EntryState::Queued;
        self.queue.push(&item(&self.workloads, Some(key), &entry.request), s.now);
    }

    /// Leaves it waiting, but out of the order.
    #[inline]
    pub(super) fn unfile(&mut self, entries: &mut Entries, key: EntryKey, s: &mut Section) {
        let entry = &mut entries[key];
        match std::mem::replace(&mut entry.state, EntryState::Loose) {
            EntryState::Queued => {
                self.queue.remove(&item(&self.workloads, Some(key), &entry.request))
            }
            EntryState::Ranked(place) => {
                self.ranked -= 1;
                let ranking = &mut self.workloads[entry.request.workload].ranking;
                ranking.remove(entries, place as usize, &mut precedes(&self.labels, s));
            }
            EntryState::Parked(scope) => {
                let place = self.place(key, &entry.request);
                self.lines.unpark(&scope.subject(entry.request.claim()), place);
            }
            _ => {}
        }
    }

    /// Takes it out of the order until its partition or its tenant has room.
    pub(super) fn park(
        &mut self,
        entries: &mut Entries,
        key: EntryKey,
        under: LimitScope,
        s: &mut Section,
    ) {
        self.unfile(entries, key, s);
        let entry = &mut entries[key];
        entry.state = EntryState::Parked(under);
        self.lines.park(under.subject(entry.request.claim()), self.place(key, &entry.request));
        self.review_lines_of(&entry.request);
    }

    /// Has the next dispatch look at the lines of this work's partition and tenant.
    #[inline(always)]
    pub(super) fn review_lines_of(&mut self, request: &Request) {
        if !self.lines.is_empty() {
            self.lines.note_changes_beside(request);
        }
    }

    #[inline]
    pub(super) fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }

    fn place(&self, key: EntryKey, request: &Request) -> Place {
        let is_ranked = self.discipline == QueueDiscipline::Priority;
        (Reverse(if is_ranked { request.priority } else { 0 }), request.seq, key)
    }

    /// Files everything anew, after a change of policy.
    pub(super) fn refile(&mut self, entries: &mut Entries, s: &mut Section) {
        // The heaps are emptied without asking the comparator, which may be another now.
        self.workloads.iter_mut().for_each(|workload| workload.ranking = Ranking::default());
        self.ranked = 0;
        for key in Vec::from_iter(self.by_age.iter(entries)) {
            match entries[key].state {
                EntryState::Queued if !self.is_for_comparator(&entries[key].request, s) => continue,
                EntryState::Following | EntryState::Parked(_) => continue,
                EntryState::Queued => self.unfile(entries, key, s),
                _ => {}
            }
            self.file(entries, key, s);
        }
    }

    /// The first in order among the workloads that have room.
    #[inline]
    pub(super) fn next(
        &mut self,
        entries: &Entries,
        closures_too: bool,
        has_room: impl Fn(WorkloadIndex) -> bool,
        s: &mut Section,
    ) -> Option<EntryKey> {
        self.by_age.oldest()?;
        let can_start = |class: u32| {
            (closures_too || class % 2 == 1) && has_room(WorkloadIndex::new(class as usize / 2))
        };
        let queued = self.queue.peek(s.now, can_start).map(key);
        if !closures_too || self.ranked == 0 {
            return queued;
        }
        let (mut precedes, request) = (precedes(&self.labels, s), |key| &entries[key].request);
        let best = (self.workloads.iter().filter_map(|workload| workload.ranking.first()))
            .filter(|first| has_room(request(*first).workload))
            .reduce(|best, it| if precedes(request(it), request(best)) { it } else { best });
        queued.into_iter().chain(best).min_by_key(|key| request(*key).seq)
    }

    #[inline]
    fn is_for_comparator(&self, request: &Request, s: &mut Section) -> bool {
        request.kind == Kind::Closure
            && matches!(self.discipline, QueueDiscipline::Fifo | QueueDiscipline::Unqueued)
            && s.lane().has_comparator()
    }

    /// Passes over a tenant's work, which a limit holds up, or stops doing so.
    #[inline]
    pub(super) fn set_paused(&mut self, tenant: &Arc<str>, is_paused: bool) {
        self.queue.set_paused(tenant, is_paused);
    }

    /// The disciplines go by the work that starts and ends, whether it has waited or not.
    #[inline(always)]
    pub(super) fn note_start(&mut self, request: &Request, now: Nanos) {
        if self.discipline != QueueDiscipline::Fifo {
            self.queue.started(&item(&self.workloads, None, request), now);
        }
    }

    #[inline(always)]
    pub(super) fn note_end(&mut self, request: &Request, started: Nanos, now: Nanos) {
        if self.goes_by_run_times() {
            self.queue.finished(&item(&self.workloads, None, request), started, now);
        }
    }

    #[inline]
    pub(super) fn goes_by_run_times(&self) -> bool {
        matches!(self.discipline, QueueDiscipline::Fair | QueueDiscipline::AdaptiveLifo)
    }

    /// About how many starts would precede this work's, and how many of its own tenant's wait.
    pub(super) fn ahead_of(&self, request: &Request) -> (usize, usize) {
        let item = item(&self.workloads, None, request);
        (self.queue.ahead_of(&item) + self.ranked, self.queue.waiting_beside(&item))
    }

    /// About how much waits ahead of a newcomer, in each scope.
    pub(super) fn ahead_by_scope(&self, new: &Request) -> [Ahead; LimitScope::ALL.len()] {
        let (place, own) = (self.place(EntryKey::new(0), new), &self.workloads[new.workload]);
        let part_of = |calls: usize, of: usize, cost: u128| {
            let cost = (cost as f64 * calls.min(of) as f64 / of.max(1) as f64) as u64;
            Ahead { calls: calls.min(of) as u64, cost }
        };
        let in_line = |line: Option<&Line>| Ahead {
            calls: line.map_or(0, |line| line.ahead_of(place) as u64),
            cost: 0,
        };
        let in_order = self.ahead_of(new).0;
        let of_workload = part_of(in_order, own.queued + own.blocked, own.cost);
        [
            part_of(in_order, self.queued + self.blocked.len(), self.cost),
            of_workload,
            if new.is_in_line { in_line(self.lines.waiting(new.partition)) } else { of_workload },
            in_line(new.tenant_line().and_then(|tenant| self.lines.tenants().of(tenant))),
            Ahead::default(),
        ]
    }

    #[inline]
    pub(super) fn by_age(&self) -> &List {
        &self.by_age
    }

    // Time.

    /// When work that arrived at `since` has waited too long.
    #[inline]
    pub(super) fn expiry(&self, since: Nanos) -> Nanos {
        self.max_latency.map_or(Nanos::MAX, |wait| since + wait)
    }

    /// An entry that must fail now. The caller removes it and asks again.
    #[inline]
    pub(super) fn overdue(&mut self, entries: &Entries, now: Nanos) -> Option<(EntryKey, Cause)> {
        let oldest = self.by_age.oldest()?;
        if let Some(wait) = self.max_latency.filter(|it| entries[oldest].request.since + it <= now)
        {
            return Some((oldest, Cause::MaxLatency(Duration::from_nanos(wait))));
        }
        if !self.is_observed
            && let Some(stale) = self.queue.stale(now)
        {
            return Some((key(stale), Cause::Stale));
        }
        self.deadlines.first().filter(|(at, _)| *at <= now).map(|(_, key)| (*key, Cause::Deadline))
    }

    /// When `overdue` may next have an answer.
    #[inline]
    pub(super) fn next_due(&self, entries: &Entries) -> Nanos {
        let Some(oldest) = self.by_age.oldest() else { return Nanos::MAX };
        let others = self.deadlines.first().map(|(at, _)| *at).into_iter();
        let expiry = self.max_latency.map_or(Nanos::MAX, |it| entries[oldest].request.since + it);
        others
            .chain(self.queue.next_review().filter(|_| !self.is_observed))
            .fold(expiry.min(self.lines.next_due()), Nanos::min)
    }

    pub(super) fn check_invariants(&self, entries: &Entries) {
        let waiting = Vec::from_iter(self.by_age.iter(entries).map(|key| &entries[key]));
        let closures = waiting.iter().filter(|entry| entry.request.kind == Kind::Closure);
        assert!(waiting.iter().all(|entry| entry.is_waiting()));
        assert!(waiting.is_sorted_by_key(|entry| entry.request.since), "only the oldest is timed");
        assert_eq!(
            (waiting.len(), closures.count()),
            (self.queued + self.blocked.len(), self.closures)
        );
    }
}

#[inline]
fn key(place: u32) -> EntryKey {
    EntryKey::new(place as usize)
}

#[inline]
fn item<'a>(
    workloads: &[WorkloadBacklog],
    key: Option<EntryKey>,
    request: &'a Request,
) -> Item<'a> {
    let workload = request.workload.get();
    Item {
        key: key.map_or(u32::MAX, |key| key.get() as u32),
        seq: request.seq,
        class: workload as u32 * 2 + u32::from(request.kind == Kind::Future),
        workload: workload as u32,
        weight: workloads[workload].weight,
        priority: request.priority,
        tenant: request.call.tenant_key(),
        since: request.since,
    }
}

fn precedes(labels: &[Arc<Label>], s: &mut Section) -> impl FnMut(&Request, &Request) -> bool {
    |a, b| s.lane().compare(&a.work(labels), &b.work(labels)).then(a.seq.cmp(&b.seq)).is_lt()
}
