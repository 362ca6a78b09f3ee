//! Whether the work of one pipeline starts, waits or is refused. Plain data under that pipeline's
//! lock: it touches no thread and runs no handler. `../scheduler/README.md` has the invariants.
//!
//! [`Admission`] coordinates three parts, which each own their state: `waiting`, `running` and `closures`. This
//! file has its sections and its control, `lifecycle` the steps of one entry, and `dispatch` the choice of the next.

mod bypass;
mod closures;
mod dispatch;
mod entry;
mod fast_paths;
mod lifecycle;
mod load;
mod newcomer;
mod request;
mod running;
mod section;
mod shared;
mod unread;
mod view;
mod waiting;

use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::CachePadded;

use crate::call::CallParams;
use crate::clock::{Clock, Nanos, seconds};
use crate::config::{PipelineId, PipelinePlan, WorkloadPlan};
use crate::effect::{Alarm, AlarmOwner, Effect};
use crate::error::Cause;
use crate::fingerprint::{Refusing, Reply};
use crate::fleet::demands::Demands;
use crate::fleet::lease::{Allowance, Usage};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::limits::{Limits, Subject};
use crate::report::Counters;
use crate::task::WorkId;
pub(crate) use bypass::Bypass;
use bypass::Collector;
use closures::Closures;
pub(crate) use closures::{Inbox, Place};
use entry::Entries;
pub(crate) use entry::Payload;
pub(crate) use fast_paths::FastPath;
pub(crate) use lifecycle::{Assignment, AtOnce, Ending};
pub(crate) use newcomer::{Admitted, Newcomer};
pub(crate) use request::{Kind, Start, Submission, WaitPolicy};
use running::Running;
pub(crate) use section::Section;
use shared::{Shared, Step};
use unread::UnreadBodies;
pub(crate) use view::View;
use waiting::Waiting;

/// How many waiting entries one critical section sheds, takes in or looks at in vain.
const BATCH: usize = 256;
/// How many failed closures, beyond the queue's depth, may wait for their handlers.
const UNDELIVERED_SLACK: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    /// Only nested work is admitted.
    Draining,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
enum DispatchState {
    Settled,
    /// Something has changed, so it must be dispatched before its lock is released.
    Due,
    /// A dispatch has used up its batch. The alarm goes on with it, or else the next newcomer.
    Behind,
}

pub(crate) struct Admission {
    p: Shared,
    waiting: Waiting,
    running: Running,
    closures: Closures,
    unread: UnreadBodies,
    /// Only the adaptive pipeline has one.
    collector: Option<Box<Collector>>,
    demands: Option<Box<Demands>>,
    workloads: Vec<WorkloadTraits>,
    now: Nanos,
    last_seq: u64,
    phase: Phase,
    dispatch_state: DispatchState,
    /// Whether the queue and the inbox's lock may be skipped. Only tests say no.
    has_short_cuts: bool,
}

/// What follows from a workload's configuration.
struct WorkloadTraits {
    priority: i32,
    /// As `fast_paths` defines it.
    is_plain: bool,
    /// It would be plain but for rates and a time-out, which matter only until its work returns.
    ends_plainly: bool,
    is_elastic: bool,
}

impl Admission {
    pub(crate) fn new(
        id: PipelineId,
        plan: &PipelinePlan,
        inbox: Arc<CachePadded<Inbox>>,
        bypass: Option<Arc<Bypass>>,
        clock: Clock,
        has_short_cuts: bool,
    ) -> Self {
        let mut limits = Limits::new(plan, id.lane, clock.clone());
        let mut admission = Self {
            demands: Demands::new(plan, &mut limits),
            p: Shared {
                entries: Entries::default(),
                adopted: Default::default(),
                limits,
                counters: Counters::new(plan.workloads.len(), plan.is_adaptive, clock.now()),
                alarm: Alarm::new(AlarmOwner::Pipeline(id)),
                id,
                clock,
                labels: plan.labels(),
            },
            waiting: Waiting::new(plan),
            running: Running::default(),
            closures: Closures::new(id.index, inbox),
            unread: UnreadBodies::default(),
            collector: bypass.map(|it| Box::new(Collector::new(it))),
            workloads: Vec::new(),
            now: 0,
            last_seq: 0,
            phase: Phase::Open,
            dispatch_state: DispatchState::Settled,
            has_short_cuts,
        };
        admission.running.tune(plan);
        admission.describe_workloads();
        admission
    }

    /// After each change of the plan or the phase.
    fn describe_workloads(&mut self) {
        let plan = self.p.limits.plan();
        let may_be_plain = self.has_short_cuts
            && self.phase == Phase::Open
            && !plan.is_adaptive
            && self.demands.is_none()
            && !self.waiting.goes_by_run_times();
        let describe = |(place, own): (usize, &WorkloadPlan)| {
            let workload = WorkloadIndex::new(place);
            let ends_plainly = may_be_plain
                && self.p.limits.are_common(workload)
                && !self.running.has_observed_timeout(workload);
            let is_plain = ends_plainly
                && !self.p.limits.need_time(workload)
                && self.running.times_out_at(workload, 0).is_none();
            WorkloadTraits {
                priority: own.priority,
                is_plain,
                ends_plainly,
                is_elastic: own.elastic.is_some(),
            }
        };
        self.workloads = plan.workloads.iter().enumerate().map(describe).collect();
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View::of(self)
    }

    // A critical section.

    /// Whether closures wait here, so that any change may need a thread.
    #[inline]
    pub(crate) fn needs_lane(&self) -> bool {
        self.waiting.has_closures() || self.closures.are_pending()
    }

    #[inline(always)]
    pub(crate) fn begin_section(&mut self, s: &mut Section) {
        s.now = s.now.max(self.now);
        // Any thread may be the first to run after the process has been stopped, so each section looks.
        if self.demands.as_mut().is_some_and(|it| it.expire(&mut self.p.limits, &self.p.clock)) {
            s.read_clock(&self.p.clock);
            s.effects.push(Effect::WakeFleet(self.p.id));
            self.note_change();
        }
        self.follow_policies(s);
    }

    /// Says whether its figures have changed.
    #[inline(always)]
    pub(crate) fn end_section(&mut self, s: &mut Section) -> bool {
        self.now = s.now;
        let waiting = |of| self.waiting.amount(of).calls();
        if self.demands.as_mut().is_some_and(|it| it.have_news(&self.p.limits, waiting)) {
            s.effects.push(Effect::WakeFleet(self.p.id));
        }
        self.tell_lane(s);
        self.p.counters.end_section(|| s.effects.push(Effect::Drained))
    }

    #[inline]
    pub(crate) fn must_dispatch(&self) -> bool {
        self.dispatch_state == DispatchState::Due
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.dispatch_state == DispatchState::Behind && !self.is_quiet()
    }

    /// Whether earlier work has gone first and overdue work has made room, as they must before a
    /// newcomer is judged.
    #[inline]
    pub(crate) fn is_caught_up(&self, s: &Section) -> bool {
        let is_settled = self.dispatch_state == DispatchState::Settled;
        self.is_quiet()
            || (is_settled && !self.closures.inbox().is_active() && self.next_due() > s.now)
    }

    #[inline]
    fn tell_lane(&self, s: &mut Section) {
        if let Some(lane) = s.lane_if_locked() {
            lane.note_queue(
                self.p.id.index,
                self.waiting.amount(None).queued,
                self.waiting.queued_closures(),
            );
        }
    }

    /// Whether nothing waits.
    #[inline]
    fn is_quiet(&self) -> bool {
        self.waiting.is_empty() && !self.closures.are_pending()
    }

    #[inline]
    pub(crate) fn note_change(&mut self) {
        if !self.is_quiet() {
            self.dispatch_state = DispatchState::Due;
        }
    }

    #[inline]
    fn handlers_are_behind(&self) -> bool {
        self.p.counters.undelivered() >= self.waiting.depth().saturating_add(UNDELIVERED_SLACK)
    }

    /// When waiting work may next expire or start, though nothing else happens.
    #[inline]
    fn next_due(&self) -> Nanos {
        if self.waiting.is_empty() {
            return Nanos::MAX;
        }
        self.waiting.next_due(&self.p.entries).min(self.running.loans().next_due())
    }

    #[inline]
    fn set_alarm(&mut self, s: &mut Section) {
        let arrivals =
            self.closures.inbox().oldest_since().map_or(Nanos::MAX, |it| self.waiting.expiry(it));
        self.p.alarm.want(self.next_due().min(arrivals), &mut s.effects);
    }

    /// Lets the adaptive layer's controller draw its conclusions. The clock must have been read.
    #[inline(always)]
    fn review_routes(&mut self, s: &mut Section) {
        if self.p.limits.controller().is_some() {
            self.follow_controller(s);
        }
    }

    fn follow_controller(&mut self, s: &mut Section) {
        if self.p.limits.controller().is_some_and(|it| it.is_review_due(seconds(s.now))) {
            self.collect(s);
            self.p.limits.controller().into_iter().for_each(|it| it.review(seconds(s.now)));
            self.collect(s);
        } else if self.collector.as_ref().is_some_and(|it| it.is_open()) && !self.may_bypass() {
            self.collect(s);
        }
        if self.p.limits.controller().is_some_and(|it| it.has_affected()) {
            self.note_change();
        }
        while let Some(change) = self.p.limits.next_route_change() {
            self.p.counters.limit_changed(change.clone(), s.now);
            let label = Arc::clone(&self.p.labels[WorkloadIndex::DIRECT]);
            s.effects.push(Effect::AdaptiveChange(Box::new((label, change))));
        }
    }

    // The bypass.

    #[inline]
    fn may_bypass(&self) -> bool {
        let workload = WorkloadIndex::DIRECT;
        self.p.limits.may_go_unchecked(bypass::SLOTS_NEEDED)
            && self.phase == Phase::Open
            && self.demands.is_none()
            && !self.waiting.goes_by_run_times()
            && self.running.times_out_at(workload, 0).is_none()
            && !self.running.has_observed_timeout(workload)
    }

    /// Counts the requests that have come by it, and closes the routes that may not be open.
    pub(crate) fn collect(&mut self, s: &mut Section) {
        self.collect_and_keep(s, self.may_bypass());
    }

    fn collect_and_keep(&mut self, s: &mut Section, may_be_open: bool) {
        if let Some(collector) = self.collector.as_mut().filter(|it| it.is_open()) {
            collector.collect(&mut self.p, &mut self.running, &mut s.now, may_be_open);
        }
    }

    // The inbox.

    /// Opens the inbox, or renews its room, if it may be open. Says whether it has room.
    #[inline]
    pub(crate) fn open_inbox(&mut self, s: &mut Section) -> bool {
        let has_room =
            self.inbox_may_be_open(s) && self.closures.inbox_mut().open(self.waiting.room(), s.now);
        self.set_alarm(s);
        has_room
    }

    #[inline]
    pub(crate) fn has_open_inbox(&self) -> bool {
        self.closures.inbox().is_open()
    }

    fn close_inbox(&mut self, s: &Section) {
        self.closures.inbox_mut().close(s.now);
    }

    #[inline]
    fn inbox_may_be_open(&self, s: &mut Section) -> bool {
        // A watcher can lose its core for longer than `max_latency`, beside a free slot.
        let is_watched = self.closures.inbox().is_watched() && self.waiting.expiry(0) == Nanos::MAX;
        (is_watched || !self.p.limits.has_free_slot())
            && self.has_short_cuts
            && self.phase == Phase::Open
            && self.waiting.is_plain_fifo()
            && self.p.limits.count_only_slots()
            && self.demands.is_none()
            && !self.running.has_streams()
            && !self.handlers_are_behind()
            && s.lane().allows_inboxes()
    }

    /// A worker that is about to spin will look at the inbox, or one has stopped doing so.
    #[inline]
    pub(crate) fn set_watching(&mut self, is_watching: bool) {
        self.closures.inbox_mut().count_watcher(is_watching);
        if !is_watching && self.p.limits.has_free_slot() {
            self.note_change();
        }
    }

    // What others tell it.

    /// Takes in a host's reply to a call.
    pub(crate) fn hear(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        params: &CallParams,
        reply: Reply,
    ) -> Refusing {
        let partition = self.partition_of(s, workload, params);
        let Some(call) = &params.outbound else { return Refusing::Unknown };
        self.waiting.review_lines(Some(Subject::Paused(partition)));
        self.note_change();
        self.p.limits.hear(partition, call, reply, s.now)
    }

    /// A call that may be repeated begins.
    pub(crate) fn earn_retry(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        params: &CallParams,
    ) {
        let partition = self.partition_of(s, workload, params);
        self.p.limits.earn_retry(partition, s.now);
    }

    pub(crate) fn called_own_service(&mut self) {
        self.p.counters.called_own_service();
    }

    /// Says whether a call may be repeated, with so much time left for that.
    pub(crate) fn spend_retry(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        params: &CallParams,
        time_left: Nanos,
    ) -> bool {
        if time_left <= self.p.counters.time_for(Some(workload), 0, 1) {
            return false;
        }
        let partition = self.partition_of(s, workload, params);
        let is_allowed = self.p.limits.spend_retry(partition, s.now);
        self.p.counters.wanted_retry(workload, is_allowed);
        is_allowed
    }

    /// It reads the clock.
    fn partition_of(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        params: &CallParams,
    ) -> PartitionKey {
        s.read_clock(&self.p.clock);
        let Some(name) = params.partition() else { return PartitionKey::unnamed(workload) };
        self.close_inbox(s);
        self.p.limits.partition(workload, name, s.now, &mut s.effects)
    }

    /// Says whether one more call would fit beside so many items of a `process` stream, and if so counts their
    /// consumer as away.
    pub(crate) fn let_consumer_leave(
        &mut self,
        s: &mut Section,
        item: &Submission,
        items: usize,
        waker: &Waker,
    ) -> bool {
        let (request, consumer) = (self.request_of(s, item, Kind::Future), item.call.consumer());
        let spare_cost = consumer.map_or(0, |it| it.highest_cost()).saturating_sub(request.cost);
        let has_room = items < self.p.limits.enforced_slots(&request.claim(), spare_cost);
        if let Some(consumer) = consumer.filter(|_| has_room) {
            consumer.left(waker);
            self.note_change();
        }
        has_room
    }

    /// The waiting request has a body that nobody can read meanwhile.
    pub(crate) fn watch_for_stall(&mut self, s: &mut Section, id: WorkId, patience: Nanos) {
        s.read_clock(&self.p.clock);
        self.unread.watch(id, patience, s.now);
        self.p.alarm.want(s.now + patience, &mut s.effects);
    }

    /// Renews the lease of an item of a fleet. Says whether its figures have changed.
    pub(crate) fn renew(
        &mut self,
        s: &mut Section,
        item: Option<WorkloadIndex>,
        decide: impl FnOnce(&Usage) -> Allowance,
    ) -> bool {
        s.read_clock(&self.p.clock);
        self.running.loans_mut().retuned();
        self.waiting.review_lines(None);
        self.note_change();
        let (demands, waiting) =
            (self.demands.as_mut().expect("it has a fleet"), self.waiting.amount(item));
        demands.renew(item, &mut self.p.limits, (waiting.calls(), waiting.cost as f64), decide)
    }

    pub(crate) fn retune(&mut self, s: &mut Section, plan: &PipelinePlan) {
        self.close_inbox(s);
        self.collect_and_keep(s, false);
        if let Some(mut collector) = self.collector.take() {
            collector.adopt_all(|id, record| {
                let entry = self.enter_late(record);
                self.p.adopted.insert(id, entry);
            });
            self.collector = Some(collector);
        }
        if self.p.limits.tune(plan, s.now, &mut s.effects) {
            self.running.catch_up(&mut self.p, s.now);
        }
        s.effects.extend(self.demands.as_ref().map(|_| Effect::WakeFleet(self.p.id)));
        self.running.tune(plan);
        self.waiting.tune(plan);
        self.describe_workloads();
        self.note_change();
    }

    /// Its alarm has rung.
    pub(crate) fn ring(&mut self, s: &mut Section) {
        self.p.alarm.has_rung();
        // An open inbox would want the alarm again and again.
        self.close_inbox(s);
        s.read_clock(&self.p.clock);
        self.collect(s);
        for _ in 0..BATCH {
            let Some((due, key)) = self.running.pop_due(s.now) else { break };
            self.reach_time(s, key, due);
        }
        for _ in 0..if self.unread.next_due() <= s.now { BATCH } else { 0 } {
            let bypassing = self.collector.as_ref().and_then(|it| it.last_start(&self.p));
            if let Some(key) = self.unread.review(&self.p, &self.running, bypassing, s.now) {
                self.refuse(s, key, Cause::UnreadBody);
            }
        }
        let due = self.running.next_due().min(self.unread.next_due());
        let due = self.collector.as_ref().map_or(due, |it| due.min(it.next_due(s.now)));
        self.p.alarm.want(due.max(s.now), &mut s.effects);
        self.note_change();
    }

    pub(crate) fn alarm_failed(&mut self) {
        self.p.alarm.has_failed();
    }

    /// Answers an `Effect::Fail`.
    pub(crate) fn delivered(&mut self) {
        self.p.counters.delivered();
    }

    /// From now on it admits only nested work, and counts in `busy` while it has any work.
    /// It must have caught up.
    pub(crate) fn begin_draining(&mut self, s: &mut Section, busy: &Arc<crate::sync::AtomicUsize>) {
        if self.phase == Phase::Open {
            self.phase = Phase::Draining;
            self.describe_workloads();
            self.collect(s);
            self.p.counters.count_in(busy);
        }
    }

    /// Admits and starts nothing more. What waits fails once it is dispatched, and is counted here.
    pub(crate) fn close(&mut self) -> usize {
        (self.phase, self.dispatch_state) = (Phase::Closed, DispatchState::Behind);
        self.describe_workloads();
        self.waiting.amount(None).calls() + self.closures.count_threadless(&self.p.entries)
    }
}
