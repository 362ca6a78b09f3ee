//! Whether the work of one pipeline starts, waits or is refused. Plain data under that pipeline's
//! lock: it touches no thread and runs no handler. `../scheduler/README.md` has the invariants.
//!
//! [`Admission`] joins parts that each own their state. `admit` judges newcomers, `dispatch` starts
//! waiting work, and `finish` ends it.

mod admit;
mod arrivals;
mod backlog;
mod blocks;
mod bottlenecks;
mod demands;
mod dispatch;
mod entry;
mod fast_paths;
mod finish;
mod inbox;
mod lines;
mod loans;
mod pacing;
mod permits;
mod ranking;
mod request;
mod section;
mod spare_room;
mod stalls;
mod timeouts;
mod view;
mod yields;

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::call::{CallContext, CallParams};
use crate::clock::{Clock, Nanos};
use crate::config::{PipelineId, PipelinePlan, WorkloadPlan};
use crate::effect::{Alarm, AlarmOwner, Effect};
use crate::error::Label;
use crate::fingerprint::{Refusing, Reply};
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::limits::{Limits, Subject, Surroundings};
use crate::report::Counters;
use crate::task::WorkId;
pub(crate) use admit::{Admitted, AtOnce};
use backlog::Backlog;
use blocks::Blocks;
use demands::Demands;
pub(crate) use dispatch::Assignment;
pub(crate) use entry::Payload;
use entry::{Entries, List};
pub(crate) use finish::Ending;
use inbox::InboxReader;
pub(crate) use inbox::{Inbox, Place};
use loans::Loans;
use request::Request;
pub(crate) use request::{Kind, Start, Submission, WaitPolicy};
pub(crate) use section::Section;
use spare_room::SpareRoom;
use stalls::Stalls;
use timeouts::Timeouts;
use yields::Yields;

/// How many waiting entries one critical section sheds, takes in or looks at in vain.
const BATCH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    /// Only nested work is admitted.
    Draining,
    Closed,
}

/// What a pipeline owes to its waiting work.
#[derive(Clone, Copy, PartialEq)]
enum DispatchState {
    None,
    /// Something has changed, so it must be dispatched before its lock is released.
    Dispatch,
    /// A dispatch has used up its batch. The alarm goes on with it, or else the next newcomer.
    CatchUp,
}

pub(crate) struct Admission {
    now: Nanos,
    last_seq: u64,
    phase: Phase,
    dispatch_state: DispatchState,
    /// Whether the queue and the inbox's lock may be skipped. Only tests say no.
    has_short_cuts: bool,
    limits: Limits,
    demands: Option<Box<Demands>>,
    counters: Counters,
    entries: Entries,
    /// The entries that have a slot.
    granted: List,
    backlog: Backlog,
    blocks: Blocks,
    /// Closures that have a permit's slot, and perhaps some that are gone or have found a thread.
    threadless: VecDeque<WorkId>,
    timeouts: Timeouts,
    stalls: Stalls,
    yields: Yields,
    arrivals: InboxReader,
    spare_room: SpareRoom,
    loans: Loans,
    /// A borrower had the last thread that it and the queue both wanted.
    borrower_went_last: bool,
    /// The child qualifier said no, under this version of the lane's policies.
    is_held: bool,
    policy_version: u64,
    alarm: Alarm,
    id: PipelineId,
    clock: Clock,
    labels: Vec<Arc<Label>>,
    workloads: Vec<Workload>,
}

/// What follows from a workload's configuration.
struct Workload {
    priority: i32,
    /// As `fast_paths` defines it.
    is_plain: bool,
}

impl Admission {
    pub(crate) fn new(
        id: PipelineId,
        plan: &PipelinePlan,
        inbox: Arc<CachePadded<Inbox>>,
        clock: Clock,
        has_short_cuts: bool,
    ) -> Self {
        let mut timeouts = Timeouts::default();
        timeouts.tune(plan);
        let mut limits = Limits::new(&Surroundings { lane: id.lane, clock: clock.clone() }, plan);
        let mut admission = Self {
            now: 0,
            last_seq: 0,
            phase: Phase::Open,
            dispatch_state: DispatchState::None,
            has_short_cuts,
            demands: Demands::new(plan, &mut limits),
            limits,
            counters: Counters::new(plan.workloads.len()),
            entries: Entries::default(),
            granted: List::default(),
            backlog: Backlog::new(plan),
            blocks: Blocks::new(plan.workloads.len()),
            threadless: VecDeque::new(),
            timeouts,
            stalls: Stalls::default(),
            yields: Yields::default(),
            arrivals: InboxReader::new(inbox),
            spare_room: SpareRoom::default(),
            loans: Loans::default(),
            borrower_went_last: false,
            is_held: false,
            policy_version: 0,
            alarm: Alarm::new(AlarmOwner::Pipeline(id)),
            id,
            clock,
            labels: plan.labels(),
            workloads: Vec::new(),
        };
        admission.describe_workloads(plan);
        admission
    }

    /// The other parts must have taken over the plan.
    fn describe_workloads(&mut self, plan: &PipelinePlan) {
        let may_be_plain =
            self.has_short_cuts && self.demands.is_none() && !self.backlog.goes_by_run_times();
        let describe = |(place, own): (usize, &WorkloadPlan)| {
            let workload = WorkloadIndex::new(place);
            let is_plain = may_be_plain
                && self.limits.are_common(workload)
                && !self.timeouts.apply_to(workload);
            Workload { priority: own.priority, is_plain }
        };
        self.workloads = plan.workloads.iter().enumerate().map(describe).collect();
    }

    // A critical section.

    /// Whether closures wait here, so that any change may need a thread.
    #[inline]
    pub(crate) fn needs_lane(&self) -> bool {
        self.backlog.has_closures() || self.arrivals.is_active() || !self.threadless.is_empty()
    }

    #[inline(always)]
    pub(crate) fn begin_section(&mut self, s: &mut Section) {
        s.now = s.now.max(self.now);
        self.check_leases(s);
        self.follow_policies(s);
    }

    /// Says whether its figures have changed.
    #[inline(always)]
    pub(crate) fn end_section(&mut self, s: &mut Section) -> bool {
        self.now = s.now;
        if self.demands.as_mut().is_some_and(|it| it.have_news(&self.limits, &self.backlog)) {
            s.effects.push(Effect::WakeFleet(self.id));
        }
        self.tell_lane(s);
        self.counters.end_section(&mut s.effects)
    }

    #[inline]
    pub(crate) fn must_dispatch(&self) -> bool {
        self.dispatch_state == DispatchState::Dispatch
    }

    #[inline]
    fn tell_lane(&self, s: &mut Section) {
        if let Some(lane) = s.lane_if_locked() {
            lane.note_queue(
                self.id.index,
                self.backlog.len(None).0,
                self.backlog.queued_closures(),
            );
        }
    }

    /// Whether nothing waits.
    #[inline]
    fn is_quiet(&self) -> bool {
        self.backlog.is_empty() && !self.arrivals.is_active() && self.threadless.is_empty()
    }

    #[inline]
    fn note_change(&mut self) {
        if !self.is_quiet() {
            self.dispatch_state = DispatchState::Dispatch;
        }
    }

    #[inline]
    fn has_free_slot(&self) -> bool {
        self.limits.has_free_slot()
    }

    #[inline(always)]
    fn work_id(&self, key: EntryKey) -> WorkId {
        WorkId { seq: self.entries[key].request.seq, key, pipeline: self.id }
    }

    #[inline(always)]
    fn request(
        &mut self,
        to: WorkloadIndex,
        kind: Kind,
        call: CallContext,
        since: Nanos,
    ) -> Request {
        self.last_seq += 1;
        Request {
            seq: self.last_seq,
            since,
            deadline: call.deadline().map_or(Nanos::MAX, |it| self.clock.reading_at(it)),
            workload: to,
            partition: PartitionKey::unnamed(to),
            is_in_line: self.limits.goes_by_partition(to),
            priority: call.priority().unwrap_or(self.workloads[to].priority),
            kind,
            call,
            ..Request::VACANT
        }
    }

    /// Takes in a host's reply to a call on these params.
    pub(crate) fn hear(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        params: &CallParams,
        reply: Reply,
    ) -> Refusing {
        s.read_clock(&self.clock);
        let mut request = self.request(workload, Kind::Future, CallContext::new(), s.now);
        request.apply_params(params, &mut self.limits, s);
        self.close_inbox(s);
        let Some(call) = &params.fingerprint else { return Refusing::Unknown };
        self.backlog.lines().note_change(Subject::Paused(request.partition));
        self.note_change();
        self.limits.hear(request.partition, call, reply, s.now)
    }

    /// Lets the adaptive layer's controller draw its conclusions. The clock must have been read.
    #[inline(always)]
    fn review_routes(&mut self, s: &mut Section) {
        if let Some(routes) = self.limits.routes() {
            routes.review(s.now);
            self.follow_routes(s);
        }
    }

    fn follow_routes(&mut self, s: &mut Section) {
        let Some(routes) = self.limits.routes() else { return };
        while let Some(change) = routes.next_change() {
            self.counters.limit_changed(change.clone(), s.now);
            let label = Arc::clone(&self.labels[WorkloadIndex::DIRECT]);
            s.effects.push(Effect::AdaptiveChange(Box::new((label, change))));
        }
        if routes.has_affected() {
            self.note_change();
        }
    }

    /// When waiting work may next expire or start, though nothing else happens.
    #[inline]
    fn next_due(&self) -> Nanos {
        if self.backlog.is_empty() {
            return Nanos::MAX;
        }
        self.backlog.next_due(&self.entries).min(self.blocks.due()).min(self.loans.next_due())
    }

    // The inbox.

    /// Opens the inbox, or renews its room, if it may be open. Says whether it has room.
    #[inline]
    pub(crate) fn open_inbox(&mut self, s: &mut Section) -> bool {
        let has_room = self.inbox_may_be_open(s) && self.arrivals.open(self.backlog.room(), s.now);
        self.set_alarm(s);
        has_room
    }

    #[inline]
    pub(crate) fn has_open_inbox(&self) -> bool {
        self.arrivals.is_open()
    }

    pub(crate) fn close_inbox(&mut self, s: &mut Section) {
        self.arrivals.close(s.now);
    }

    #[inline]
    fn inbox_may_be_open(&self, s: &mut Section) -> bool {
        // A watcher can lose its core for longer than `max_latency`, beside a free slot.
        let is_watched = self.arrivals.is_watched() && self.backlog.expiry(0) == Nanos::MAX;
        (is_watched || !self.has_free_slot())
            && self.has_short_cuts
            && self.phase == Phase::Open
            && self.backlog.is_plain_fifo()
            && self.limits.count_only_slots()
            && self.demands.is_none()
            && !self.stalls.has_streams()
            && !self.handlers_are_behind()
            && s.lane().allows_inboxes()
    }

    /// A worker that is about to spin will look at the inbox.
    #[inline]
    pub(crate) fn watch(&mut self) {
        self.arrivals.watch();
    }

    #[inline]
    pub(crate) fn unwatch(&mut self) {
        self.arrivals.unwatch();
        if self.has_free_slot() {
            self.note_change();
        }
    }

    /// A watcher has seen something in the inbox.
    #[inline]
    pub(crate) fn look_again(&mut self) {
        self.note_change();
    }

    // Control.

    pub(crate) fn retune(&mut self, s: &mut Section, plan: &PipelinePlan) {
        let limit = |limits: &Limits, place| limits.slots(Some(WorkloadIndex::new(place))).1;
        let before = Vec::from_iter((0..self.labels.len()).map(|it| limit(&self.limits, it)));
        self.close_inbox(s);
        let has_other_limits = self.limits.tune(plan, s.now);
        for key in Vec::from_iter(self.granted.iter(&self.entries).take_while(|_| has_other_limits))
        {
            let entry = &mut self.entries[key];
            self.limits.catch_up(entry.request.claim(), &mut entry.grant, s.now);
        }
        s.effects.extend(self.demands.as_ref().map(|_| Effect::WakeFleet(self.id)));
        self.timeouts.tune(plan);
        self.backlog.tune(plan);
        self.loans.retuned();
        self.describe_workloads(plan);
        for (place, (label, before)) in self.labels.iter().zip(before).enumerate() {
            s.effects.extend(Effect::limit_changed(label, before, limit(&self.limits, place)));
        }
        self.note_change();
    }

    /// Its alarm has rung.
    pub(crate) fn ring(&mut self, s: &mut Section) {
        self.alarm.has_rung();
        // An open inbox would want the alarm again and again.
        self.close_inbox(s);
        s.read_clock(&self.clock);
        self.time_out_runs(s);
        self.refuse_stalling(s);
        let due = self.timeouts.next_due().min(self.stalls.next_due());
        self.alarm.want(due.max(s.now), &mut s.effects);
        self.note_change();
    }

    pub(crate) fn alarm_failed(&mut self) {
        self.alarm.has_failed();
    }

    #[inline]
    fn set_alarm(&mut self, s: &mut Section) {
        let arrivals =
            self.arrivals.oldest_since().map_or(Nanos::MAX, |it| self.backlog.expiry(it));
        self.alarm.want(self.next_due().min(arrivals), &mut s.effects);
    }

    /// From now on it admits only nested work, and counts in `busy` while it has any work.
    /// It must have caught up.
    pub(crate) fn begin_draining(&mut self, busy: &Arc<crate::sync::AtomicUsize>) {
        if self.phase == Phase::Open {
            self.phase = Phase::Draining;
            self.counters.count_in(busy);
        }
    }

    /// Admits and starts nothing more. What waits fails once it is dispatched, and is counted here.
    pub(crate) fn close(&mut self) -> usize {
        (self.phase, self.dispatch_state) = (Phase::Closed, DispatchState::CatchUp);
        let (queued, blocked) = self.backlog.len(None);
        let is_waiting =
            |id: &&WorkId| self.entries.find(**id).is_some_and(|it| it.closure.is_none());
        queued + blocked + self.threadless.iter().filter(is_waiting).count()
    }
}
