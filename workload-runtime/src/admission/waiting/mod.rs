//! A pipeline's waiting work: its order and its deadlines. `room` says who may join it, and `blocked` sets aside
//! what a limit holds up.

mod blocked;
mod lines;
mod ranking;
mod room;
mod spare_room;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entries, EntryState, List};
use super::request::{Kind, Request};
use super::{Section, Shared};
use crate::chain::Progress;
use crate::clock::{Nanos, nanos};
use crate::config::{PipelinePlan, QueueDiscipline, WhenFull};
use crate::error::{Cause, Label};
use crate::index::{EntryKey, WorkloadIndex};
use crate::limits::Subject;
use crate::policy::EventKind;
use crate::queue::{Item, Queue};
use blocked::Blocks;
use lines::{LinePlace, Lines};
use ranking::Ranking;
pub(super) use room::Room;
use spare_room::SpareRoom;

/// The waiting work of a workload, or of the whole pipeline.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub(super) queued: usize,
    /// It waits for room in the queue.
    pub(super) blocked: usize,
    pub(super) cost: u128,
}

impl Amount {
    #[inline]
    pub(super) fn calls(self) -> usize {
        self.queued + self.blocked
    }
}

pub(super) struct Waiting {
    /// Then it refuses nothing.
    is_observed: bool,
    is_adaptive: bool,
    depth: usize,
    when_full: WhenFull,
    max_latency: Option<Nanos>,
    by_age: List,
    amount: Amount,
    queued_closures: usize,
    /// Blocked ones too.
    closures: usize,
    ranked: usize,
    discipline: QueueDiscipline,
    queue: Queue,
    workloads: Vec<OfWorkload>,
    blocked: BTreeMap<u64, EntryKey>,
    deadlines: BTreeSet<(Nanos, EntryKey)>,
    lines: Lines,
    blocks: Blocks,
    spare_room: SpareRoom,
}

#[derive(Default)]
struct OfWorkload {
    weight: u32,
    amount: Amount,
    ranking: Ranking,
}

impl Waiting {
    pub(super) fn new(plan: &PipelinePlan) -> Self {
        let mut waiting = Self {
            is_observed: false,
            is_adaptive: plan.is_adaptive,
            depth: 0,
            when_full: plan.when_full,
            max_latency: None,
            by_age: List::default(),
            amount: Amount::default(),
            queued_closures: 0,
            closures: 0,
            ranked: 0,
            discipline: plan.queue,
            queue: Queue::new(plan.queue),
            workloads: plan.workloads.iter().map(|_| OfWorkload::default()).collect(),
            blocked: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            lines: Lines::default(),
            blocks: Blocks::new(plan.workloads.len()),
            spare_room: SpareRoom::default(),
        };
        waiting.tune(plan);
        waiting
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

    // How much there is.

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.by_age.oldest().is_none()
    }

    #[inline]
    pub(super) fn by_age(&self) -> &List {
        &self.by_age
    }

    #[inline]
    pub(super) fn amount(&self, of: Option<WorkloadIndex>) -> Amount {
        of.map_or(self.amount, |it| self.workloads[it].amount)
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

    #[inline(always)]
    fn count(&mut self, request: &Request, change: impl Fn(&mut Amount)) {
        change(&mut self.amount);
        change(&mut self.workloads[request.workload].amount);
    }

    // Coming and going.

    /// Whoever it displaces must have left.
    #[inline]
    pub(super) fn push(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey, room: Room) {
        self.by_age.push(&mut p.entries, key);
        let request = &p.entries[key].request;
        self.closures += usize::from(request.kind == Kind::Closure);
        self.count(request, |it| it.cost += u128::from(request.cost));
        self.lines.add(request, self.place(key, request));
        self.review_lines_of(request);
        if request.deadline != Nanos::MAX {
            self.deadlines.insert((request.deadline, key));
        }
        if let Room::Block = room {
            self.count(request, |it| it.blocked += 1);
            self.blocked.insert(request.seq, key);
        } else {
            self.count_as_queued(request, &p.labels, s);
        }
        p.limits.tell_route(request.partition, |it, route| it.queued(route, 1));
        self.file(p, s, key);
    }

    #[inline]
    pub(super) fn remove(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey) {
        self.unfile(p, s, key);
        self.by_age.remove(&mut p.entries, key);
        self.spare_room.vacate(key);
        let request = &p.entries[key].request;
        self.closures -= usize::from(request.kind == Kind::Closure);
        self.lines.remove(request, self.place(key, request));
        self.review_lines_of(request);
        if request.deadline != Nanos::MAX {
            self.deadlines.remove(&(request.deadline, key));
        }
        p.limits.tell_route(request.partition, |it, route| it.queued(route, -1));
        let was_blocked = !self.blocked.is_empty() && self.blocked.remove(&request.seq).is_some();
        self.count(request, |it| {
            it.cost -= u128::from(request.cost);
            *if was_blocked { &mut it.blocked } else { &mut it.queued } -= 1;
        });
        if request.kind == Kind::Closure && !was_blocked {
            self.queued_closures -= 1;
            s.lane().announce(EventKind::Dequeued, request.label(&p.labels));
        }
    }

    /// Gives free room to the oldest blocked submission.
    #[inline]
    pub(super) fn unblock_one(&mut self, p: &Shared, s: &mut Section) -> Option<EntryKey> {
        if self.blocked.is_empty() || self.room() == 0 {
            return None;
        }
        let (_, key) = self.blocked.pop_first()?;
        self.count(&p.entries[key].request, |it| it.blocked -= 1);
        self.count_as_queued(&p.entries[key].request, &p.labels, s);
        Some(key)
    }

    #[inline]
    fn count_as_queued(&mut self, request: &Request, labels: &[Arc<Label>], s: &mut Section) {
        self.count(request, |it| it.queued += 1);
        if request.kind == Kind::Closure {
            self.queued_closures += 1;
            s.lane().announce(EventKind::Queued, request.label(labels));
        }
    }

    /// The disciplines go by the work that starts and ends, whether it has waited or not.
    #[inline(always)]
    pub(super) fn note_start(&mut self, request: &Request, now: Nanos) {
        if self.discipline != QueueDiscipline::Fifo {
            self.queue.started(&item(&self.workloads, None, request), now);
        }
    }

    /// Work has given its slot back. If it `IS_PLAIN`, it has been no host.
    #[inline(always)]
    pub(super) fn note_end<const IS_PLAIN: bool>(
        &mut self,
        request: &Request,
        started: Nanos,
        now: Nanos,
    ) {
        self.review_lines_of(request);
        if IS_PLAIN {
            return;
        }
        self.spare_room.host_ended(request.seq);
        if self.goes_by_run_times() {
            self.queue.finished(&item(&self.workloads, None, request), started, now);
        }
        if let Some(tenant) = request.call.tenant_key() {
            self.queue.set_paused(tenant, false);
        }
    }

    #[inline]
    pub(super) fn goes_by_run_times(&self) -> bool {
        matches!(self.discipline, QueueDiscipline::Fair | QueueDiscipline::AdaptiveLifo)
    }

    // Order.

    /// Puts a waiting entry where the next to start is looked for.
    #[inline]
    pub(super) fn file(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey) {
        let entry = &mut p.entries[key];
        if self.is_for_comparator(&entry.request, s) {
            self.ranked += 1;
            let ranking = &mut self.workloads[entry.request.workload].ranking;
            return ranking.push(&mut p.entries, key, &mut precedes(&p.labels, s));
        }
        entry.state = EntryState::Queued;
        self.queue.push(&item(&self.workloads, Some(key), &entry.request), s.now);
    }

    #[inline]
    fn unfile(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey) {
        let entry = &mut p.entries[key];
        match std::mem::replace(&mut entry.state, EntryState::Loose) {
            EntryState::Queued => {
                self.queue.remove(&item(&self.workloads, Some(key), &entry.request))
            }
            EntryState::Ranked(place) => {
                self.ranked -= 1;
                let ranking = &mut self.workloads[entry.request.workload].ranking;
                ranking.remove(&mut p.entries, place as usize, &mut precedes(&p.labels, s));
            }
            EntryState::Parked(scope) => {
                let place = self.place(key, &entry.request);
                self.lines.unpark(&scope.subject(&entry.request.claim()), place);
            }
            _ => {}
        }
    }

    /// Leaves it waiting, but out of the order, in this state.
    pub(super) fn set_aside(
        &mut self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
        state: EntryState,
    ) {
        self.unfile(p, s, key);
        p.entries[key].state = state;
    }

    /// Has the next dispatch look at the lines of this work's partition and tenant.
    #[inline(always)]
    pub(super) fn review_lines_of(&mut self, request: &Request) {
        if !self.lines.is_empty() {
            self.lines.note_changes_beside(request);
        }
    }

    /// The same for one line, or else for all.
    pub(super) fn review_lines(&mut self, of: Option<Subject>) {
        match of {
            Some(subject) => self.lines.note_change(subject),
            None => self.lines.note_all_changed(),
        }
    }

    fn place(&self, key: EntryKey, request: &Request) -> LinePlace {
        let is_ranked = self.discipline == QueueDiscipline::Priority;
        let priority = if is_ranked { request.priority } else { 0 };
        let attempt = request.call.attempt().filter(|_| is_ranked && self.is_adaptive);
        let progress = attempt.map_or(Progress::New, |it| it.progress());
        ((Reverse(priority), progress), request.seq, key)
    }

    /// Files everything anew, after a change of policy.
    pub(super) fn refile(&mut self, p: &mut Shared, s: &mut Section) {
        // The heaps are emptied without asking the comparator, which may be another now.
        self.workloads.iter_mut().for_each(|workload| workload.ranking = Ranking::default());
        self.ranked = 0;
        for key in Vec::from_iter(self.by_age.iter(&p.entries)) {
            match p.entries[key].state {
                EntryState::Queued if !self.is_for_comparator(&p.entries[key].request, s) => {
                    continue;
                }
                EntryState::Following | EntryState::Parked(_) => continue,
                EntryState::Queued => self.unfile(p, s, key),
                _ => {}
            }
            self.file(p, s, key);
        }
    }

    /// The first in order among the workloads that have room.
    #[inline]
    pub(super) fn next(
        &mut self,
        p: &Shared,
        s: &mut Section,
        closures_too: bool,
    ) -> Option<EntryKey> {
        self.by_age.oldest()?;
        let has_room =
            |workload| p.limits.may_have_slot_for(workload) && self.blocks.of(workload).is_none();
        let can_start = |class: u32| {
            (closures_too || class % 2 == 1) && has_room(WorkloadIndex::new(class as usize / 2))
        };
        let queued = self.queue.peek(s.now, can_start).map(key);
        if !closures_too || self.ranked == 0 {
            return queued;
        }
        let (mut precedes, request) = (precedes(&p.labels, s), |key| &p.entries[key].request);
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

    // Time.

    /// When work that arrived at `since` has waited too long.
    #[inline]
    pub(super) fn expiry(&self, since: Nanos) -> Nanos {
        self.max_latency.map_or(Nanos::MAX, |wait| since + wait)
    }

    /// Why work cannot start at this time, if that is too late for it.
    #[inline]
    pub(super) fn too_late(&self, request: &Request, at: Nanos, may_expire: bool) -> Option<Cause> {
        if request.deadline <= at {
            return Some(Cause::Deadline);
        }
        let wait = self.max_latency.filter(|wait| may_expire && request.since + wait <= at)?;
        Some(Cause::MaxLatency(Duration::from_nanos(wait)))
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

    /// When work may next be overdue, or be no longer held up.
    #[inline]
    pub(super) fn next_due(&self, entries: &Entries) -> Nanos {
        let Some(oldest) = self.by_age.oldest() else { return Nanos::MAX };
        let expiry = self.max_latency.map_or(Nanos::MAX, |it| entries[oldest].request.since + it);
        let others = self.deadlines.first().map(|(at, _)| *at).into_iter();
        others
            .chain(self.queue.next_review().filter(|_| !self.is_observed))
            .fold(expiry.min(self.lines.next_due()).min(self.blocks.due()), Nanos::min)
    }

    pub(super) fn check_invariants(&self, entries: &Entries) {
        let waiting = Vec::from_iter(self.by_age.iter(entries).map(|key| &entries[key]));
        let closures = waiting.iter().filter(|entry| entry.request.kind == Kind::Closure);
        assert!(waiting.iter().all(|entry| entry.is_waiting()));
        assert!(waiting.is_sorted_by_key(|entry| entry.request.since), "only the oldest is timed");
        assert_eq!(
            (waiting.len(), closures.count(), self.blocked.len()),
            (self.amount.calls(), self.closures, self.amount.blocked)
        );
    }
}

#[inline]
fn key(place: u32) -> EntryKey {
    EntryKey::new(place as usize)
}

#[inline]
fn item<'a>(workloads: &[OfWorkload], key: Option<EntryKey>, request: &'a Request) -> Item<'a> {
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
