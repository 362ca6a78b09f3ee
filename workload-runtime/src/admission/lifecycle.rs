//! The steps of one entry, from its acceptance to its end. `entry` names the states between them.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::bypass::{Collector, Record};
use super::entry::{EntryState, Payload};
use super::newcomer::Approval;
use super::request::{Kind, Request, Start, Submission};
use super::running::{Lenders, RateTurn, Running};
use super::{Admission, DispatchState, Phase, Section};
use crate::call::{CallContext, CallParams};
use crate::chain::{Retrier, Setback};
use crate::clock::{Nanos, seconds};
use crate::contain::Panic;
use crate::effect::Effect;
use crate::error::{Cause, Error};
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::judgement::{Judgement, Outcome, RunReport};
use crate::lane::ThreadSource;
use crate::limits::{Grant, Limits};
use crate::name::NameHash;
use crate::report::Reason;
use crate::task::{Holder, Job, WorkId};

/// A start that is not timed knows the time to within a tick of the coarse clock, which is far less than this.
const DISTANT: Nanos = 100_000_000;

const OVERLOAD: RunReport = RunReport::of(Judgement::Is(Outcome::Overload));

/// Where work gets all that it needs.
pub(super) struct Permission {
    pub(super) grant: Grant,
    pub(super) lenders: Option<Lenders>,
    /// `None` for a future.
    pub(super) thread: Option<ThreadSource>,
}

/// A future that has got its slot without meeting the queue.
pub(crate) enum AtOnce {
    /// With the time at which it times out.
    Running(WorkId, Option<Nanos>),
    /// It must be polled again to start.
    AfterTurn(WorkId),
}

/// A closure that a thread is to run now.
pub(crate) struct Assignment {
    pub(crate) holder: Holder,
    pub(crate) job: Job,
    pub(crate) call: CallContext,
    pub(crate) since: Nanos,
}

/// How work that had started came to its end.
pub(crate) enum Ending {
    Returned(RunReport),
    Panicked(Panic),
    /// A running future was dropped.
    Dropped(RunReport),
    /// A future was dropped because it was still pending at this time, and its destructor may have panicked.
    TimedOut(Nanos, Option<Panic>),
}

/// The clock must have been read.
fn apply_params(
    request: &mut Request,
    params: &CallParams,
    limits: &mut Limits,
    running: &Running,
    s: &mut Section,
) {
    request.apply_params(params, limits, s);
    if params.is_request && running.must_yield(request.partition) {
        request.start = Start::AfterTurn;
    }
}

// Acceptance.
impl Admission {
    #[inline(always)]
    pub(super) fn deadline_of(&self, call: &CallContext) -> Nanos {
        call.deadline().map_or(Nanos::MAX, |it| self.p.clock.reading_at(it))
    }

    #[inline(always)]
    pub(super) fn request(
        &mut self,
        to: WorkloadIndex,
        kind: Kind,
        call: CallContext,
        times: (Nanos, Nanos),
    ) -> Request {
        self.last_seq += 1;
        let priority = call.priority().unwrap_or(self.workloads[to].priority);
        Request { call, ..Request::new(self.last_seq, to, kind, priority, times) }
    }

    #[inline(always)]
    pub(super) fn request_of(
        &mut self,
        s: &mut Section,
        submission: &Submission,
        kind: Kind,
    ) -> Request {
        let (Submission { call, params, lineage, label, .. }, to) =
            (submission, submission.target.workload);
        if kind == Kind::Closure {
            self.last_seq = s.lane().order_after(self.last_seq);
        }
        let mut request = self.request(to, kind, call.clone(), (s.now, self.deadline_of(call)));
        request.is_in_line = self.p.limits.goes_by_partition(to);
        if !params.is_plain() || params.is_request {
            apply_params(&mut request, params, &mut self.p.limits, &self.running, s);
            self.close_inbox(s);
        }
        if self.p.limits.goes_by_tenant() {
            request.details().tenant_line = call.tenant().map(NameHash::of);
        }
        if self.p.limits.open_breakers(to) > 0 {
            let ancestor = self.p.nearest_ancestor(lineage, |it| it.partition == request.partition);
            request.details().ancestor_since = ancestor.map_or(0, |it| it.since);
        }
        if label.is_some() {
            request.details().label.clone_from(label);
        }
        request
    }

    #[inline(always)]
    pub(super) fn note_arrival(&mut self, partition: PartitionKey, now: Nanos) {
        self.p.limits.tell_route(partition, |it, route| it.arrived(route, seconds(now)));
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, request: Request, payload: Payload) -> EntryKey {
        let (key, entry) = self.p.entries.insert(request, payload);
        if let Payload::Job(Job::Joined(task)) = &entry.payload {
            task.set_key(key);
        }
        self.count_in::<false>(key);
        key
    }

    #[inline(always)]
    pub(super) fn count_in<const IS_PLAIN: bool>(&mut self, key: EntryKey) {
        let request = &self.p.entries[key].request;
        self.p.counters.entered();
        if IS_PLAIN || !request.is_persistent() {
            self.p.counters.submitted(request.workload);
        }
        if !IS_PLAIN && request.partition_name.is_some() {
            self.p.limits.count_use(request.partition, 1);
        }
        if let Some(demands) = self.demands.as_mut().filter(|_| !IS_PLAIN) {
            demands.arrived(&request.claim(), false, &self.p.limits);
        }
    }

    /// The entry of a future that need not wait, unless its deadline has passed. It reads the clock only if it must.
    #[inline(always)]
    pub(super) fn enter_at_once(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        call: &CallContext,
        is_timed: bool,
    ) -> Option<EntryKey> {
        let deadline = self.deadline_of(call);
        if is_timed || (deadline != Nanos::MAX && deadline < s.now + DISTANT) {
            s.read_clock(&self.p.clock);
        }
        if deadline <= s.now {
            return None;
        }
        self.last_seq += 1;
        let priority = call.priority().unwrap_or(self.workloads[workload].priority);
        let (key, entry) = self.p.entries.vacant();
        let request =
            Request::new(self.last_seq, workload, Kind::Future, priority, (s.now, deadline));
        std::mem::forget(std::mem::replace(&mut entry.request, request));
        entry.is_timed = is_timed;
        if call.matters_while_running() {
            entry.request.call = call.clone();
        }
        Some(key)
    }

    /// The short cut of a future that meets nobody. It skips the queue, and perhaps the clock.
    #[inline(always)]
    pub(crate) fn start_at_once(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        call: &CallContext,
        params: &CallParams,
    ) -> Option<AtOnce> {
        let limits = &self.p.limits;
        // An observed limit lets all work pass, and so would not show that it could have borrowed.
        // An open breaker must know whose part it is.
        let may_skip_queue = self.has_short_cuts && self.phase == Phase::Open && self.is_quiet();
        if !(may_skip_queue && limits.has_free_slot())
            || limits.observes_any()
            || limits.open_breakers(workload) > 0
        {
            return None;
        }
        let (timeout, is_special) =
            (self.running.times_out_at(workload, 0), !params.is_plain() || params.is_request);
        if is_special || timeout.is_some() || limits.need_time(workload) {
            s.read_clock(&self.p.clock);
        }
        let is_timed = limits.learns_from(workload)
            || self.waiting.goes_by_run_times()
            || self.running.has_observed_timeout(workload)
            || self.p.counters.wants_time(workload, &self.p.clock);
        let key = self.enter_at_once(s, workload, call, is_timed)?;
        let entry = &mut self.p.entries[key];
        if is_special {
            apply_params(&mut entry.request, params, &mut self.p.limits, &self.running, s);
            entry.is_timed |= entry.request.start == Start::AfterTurn;
        }
        let must_be_screened = params.is_request
            && call.attempt().is_some()
            && self.p.limits.screens(entry.request.partition, s.now);
        let checked = self.p.limits.check(&entry.request.claim(), s.now, |_| false);
        let Some(grant) = checked.ok().filter(|_| !must_be_screened) else {
            self.p.entries.remove(key);
            return None;
        };
        let (id, Request { start, partition, .. }) =
            (WorkId { seq: self.last_seq, key, pipeline: self.p.id }, &entry.request);
        let (start, partition) = (*start, *partition);
        self.note_arrival(partition, s.now);
        self.count_in::<false>(key);
        self.acquire::<false>(s, key, grant);
        self.review_routes(s);
        if start == Start::AfterTurn {
            return Some(AtOnce::AfterTurn(id));
        }
        self.running.start::<false>(&mut self.p, s, key);
        if let Some(route) = params.route()
            && self.may_bypass()
            && let Some(collector) = &mut self.collector
            && Collector::may_open(&self.p, &self.running, partition, s.now)
        {
            collector.open(&mut self.p, &mut self.running, &mut s.now, (route, partition, grant));
            self.p.alarm.want(collector.next_due(s.now), &mut s.effects);
        }
        Some(AtOnce::Running(id, timeout.map(|it| s.now + it)))
    }

    /// The entry of a request that is about to end. One that has come by the bypass gets it now.
    #[inline]
    pub(crate) fn adopt(&mut self, s: &mut Section, id: WorkId) -> WorkId {
        let Some(collector) = &mut self.collector else { return id };
        collector
            .take(&mut self.p, &mut self.running, id, &mut s.now)
            .map_or_else(|id| id, |it| self.enter_late(&it))
    }

    pub(super) fn enter_late(&mut self, record: &Record) -> WorkId {
        let &Record { route, partition, grant, started, ref call, .. } = record;
        let times = (started, self.deadline_of(call));
        let request = self.request(WorkloadIndex::DIRECT, Kind::Future, call.clone(), times);
        let (key, _) = self
            .p
            .entries
            .insert(Request { partition, partition_name: Some(route), ..request }, Payload::None);
        self.running.adopt(&mut self.p, key, grant, started);
        self.p.work_id(key)
    }

    /// Leaves the job for a worker. With none, the closure is running on this thread from now.
    #[inline]
    pub(crate) fn start_approved(
        &mut self,
        s: &mut Section,
        Approval(request, grant): Approval,
        thread: ThreadSource,
        job: Option<Job>,
    ) -> Holder {
        let runs_here = job.is_none();
        let key = self.accept(request, job.map_or(Payload::None, Payload::Job));
        self.grant(s, key, &Permission { grant, lenders: None, thread: Some(thread) });
        let closure = self.p.entries[key].closure;
        if runs_here {
            closure.inspect(|closure| s.lane().make_unready(*closure));
            self.running.start::<false>(&mut self.p, s, key);
        }
        Holder { id: self.p.work_id(key), closure }
    }
}

// The slot, and the start.
impl Admission {
    #[inline(always)]
    pub(super) fn acquire<const IS_PLAIN: bool>(
        &mut self,
        s: &Section,
        key: EntryKey,
        grant: Grant,
    ) {
        self.running.acquire::<IS_PLAIN>(&mut self.p, key, grant, s.now);
        self.waiting.note_start(&self.p.entries[key].request, s.now);
    }

    /// Gives an entry its slot, and sends for whoever will run it.
    #[inline(always)]
    pub(super) fn grant(&mut self, s: &mut Section, key: EntryKey, permission: &Permission) {
        let &Permission { grant, ref lenders, thread } = permission;
        self.acquire::<false>(s, key, grant);
        for kind in grant.borrowed() {
            let lender = lenders.and_then(|it| it.of(kind)).expect("it has offered the loan");
            self.running.loans_mut().lend(kind, lender.key, key);
        }
        // A blocked submitter that lends must not run on beside its borrower.
        if !grant.borrows() && !matches!(thread, Some(ThreadSource::Lender(_))) {
            self.let_submitter_go(s, key);
        }
        if let Some(thread) = thread {
            self.give_thread(s, key, thread);
        } else if let Payload::Waker(waker) = self.p.entries[key].take_payload() {
            s.effects.push(Effect::Wake(waker));
        }
    }

    #[inline(always)]
    pub(super) fn give_thread(&mut self, s: &mut Section, key: EntryKey, thread: ThreadSource) {
        if let Some(helper) = self.closures.give_thread(s.lane(), &mut self.p, key, thread) {
            s.effects.push(Effect::Wake(helper));
        }
    }

    #[inline]
    pub(super) fn let_submitter_go(&mut self, s: &mut Section, key: EntryKey) {
        if let Some(parker) = self.p.entries[key].extras.as_mut().and_then(|it| it.submitter.take())
        {
            s.effects.push(Effect::Unpark(parker));
        }
    }

    /// Refuses a ready entry if this is too late for it to start, and says whether it is not.
    #[inline(always)]
    fn is_in_time(&mut self, s: &mut Section, key: EntryKey, at: Nanos, may_expire: bool) -> bool {
        let cause = self.waiting.too_late(&self.p.entries[key].request, at, may_expire);
        cause.map(|cause| self.refuse(s, key, cause)).is_none()
    }

    /// Moves a ready entry to running, unless its deadline has passed on the way.
    #[inline(always)]
    fn start(&mut self, s: &mut Section, key: EntryKey) -> bool {
        s.read_clock(&self.p.clock);
        let is_in_time =
            self.is_in_time(s, key, s.now, self.p.entries[key].request.start == Start::AfterTurn);
        is_in_time.then(|| self.running.start::<false>(&mut self.p, s, key)).is_some()
    }

    /// Starts a closure that has left the lane's ready ones.
    #[inline(always)]
    pub(crate) fn assign(&mut self, s: &mut Section, id: WorkId) -> Option<Assignment> {
        if !self.start(s, id.key) {
            return None;
        }
        let entry = &mut self.p.entries[id.key];
        let Payload::Job(mut job) = entry.take_payload() else {
            unreachable!("a closure has a job")
        };
        let (holder, request) = (Holder { id, closure: entry.closure }, &entry.request);
        let (mut call, since) = (request.call.clone(), request.since);
        if let Some(due) = self.running.times_out_at(request.workload, s.now) {
            call = call.ending_by(self.p.clock.instant_at(due));
            entry.extras().on_failure = Some(job.split());
            self.running.watch_until(&mut self.p, s, id.key, due);
        }
        Some(Assignment { holder, job, call, since })
    }

    /// Takes an unstarted closure for the thread that waits for it: now, or when it has a slot. A permit's closure
    /// that has no thread yet borrows that of one of the `waiters`.
    pub(crate) fn help(
        &mut self,
        s: &mut Section,
        id: WorkId,
        helper: &Waker,
        waiters: &[Holder],
    ) -> Option<Assignment> {
        let entry = &self.p.entries[id.key];
        if entry.state == EntryState::Ready
            && entry.closure.is_none()
            && let Some(&lender) = waiters
                .iter()
                .find(|it| it.id.pipeline.lane == id.pipeline.lane && s.lane().holds_thread(**it))
            && let Some(thread) = s.lane().ask_for_loan(lender, id.pipeline.index)
        {
            self.give_thread(s, id.key, thread);
            self.note_change();
        }
        let Some(closure) = self.p.entries[id.key].closure else {
            self.p.entries[id.key].extras().helper = Some(helper.clone());
            return None;
        };
        s.lane().make_unready(closure);
        self.assign(s, id)
    }

    /// Starts a future that has its slot, and says when it times out. Or tells it why it never will.
    #[inline]
    pub(crate) fn poll_future(
        &mut self,
        s: &mut Section,
        id: WorkId,
        waker: &Waker,
    ) -> Poll<Result<Option<Nanos>, Error>> {
        let entry = &self.p.entries[id.key];
        let (workload, is_paced) = (
            entry.request.workload,
            !(self.p.limits.count_only_slots() || entry.request.is_permit()),
        );
        if entry.state == EntryState::Ready
            && (!is_paced || self.has_rate_turn(s, id.key))
            && self.start(s, id.key)
        {
            return Poll::Ready(Ok(self.running.times_out_at(workload, s.now)));
        }
        self.poll_waiting(s, id.key, waker).map(Err)
    }

    /// Says when a future has its slot, but does not start it. Its entry stays `Ready` until its work starts.
    pub(crate) fn poll_permit(
        &mut self,
        s: &mut Section,
        id: WorkId,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        let is_ready = self.p.entries[id.key].state == EntryState::Ready;
        if !(is_ready && self.has_rate_turn(s, id.key) && self.is_in_time(s, id.key, s.now, false))
        {
            return self.poll_waiting(s, id.key, waker).map(Err);
        }
        let entry = &mut self.p.entries[id.key];
        self.p.limits.start(&entry.request.claim(), entry.grant, s.now);
        if !std::mem::replace(&mut entry.is_counted, true) {
            self.p.counters.submitted(entry.request.workload);
        }
        Poll::Ready(Ok(()))
    }

    /// Whether a future that has its slot may start. If not, it has been refused, or its waker must be kept.
    fn has_rate_turn(&mut self, s: &mut Section, key: EntryKey) -> bool {
        s.read_clock(&self.p.clock);
        let turn = self.running.rate_turn(&mut self.p, s, key);
        if let RateTurn::At { time, is_new } = turn
            && self.is_in_time(s, key, time, !self.p.entries[key].request.is_persistent())
        {
            if is_new {
                self.p.limits.reserve_start(&self.p.entries[key].request.claim(), s.now);
            }
            self.running.watch_until(&mut self.p, s, key, time);
        }
        matches!(turn, RateTurn::Now)
    }

    fn poll_waiting(&mut self, s: &mut Section, key: EntryKey, waker: &Waker) -> Poll<Error> {
        let entry = &mut self.p.entries[key];
        match entry.take_payload() {
            Payload::Refused(error) => {
                self.p.entries.remove(key);
                return Poll::Ready(*error);
            }
            Payload::Waker(known) if known.will_wake(waker) => {
                entry.payload = Payload::Waker(known)
            }
            outdated => {
                entry.payload = Payload::Waker(waker.clone());
                s.effects.push(Effect::Discard(Box::new(outdated)));
            }
        }
        Poll::Pending
    }

    /// A future that was woken has been polled.
    #[inline]
    pub(crate) fn note_poll(&mut self, s: &mut Section, id: WorkId) {
        let entry = &self.p.entries[id.key];
        // One that has waited for its rate's turn was not kept waiting by its executor.
        if entry.state == EntryState::Ready && entry.due().is_none() {
            s.read_clock(&self.p.clock);
            self.p.counters.was_polled(entry.request.workload, s.now - entry.granted, s.now);
        }
    }

    /// Makes a permit's entry a closure.
    pub(crate) fn attach(&mut self, id: WorkId, job: Job) {
        if let Job::Joined(task) = &job {
            task.set_key(id.key);
        }
        let entry = &mut self.p.entries[id.key];
        (entry.request.kind, entry.payload) = (Kind::Closure, Payload::Job(job));
        self.closures.add_threadless(id);
        self.dispatch_state = DispatchState::Due;
    }

    /// Has a running future woken at `due`.
    pub(crate) fn wake_at(&mut self, s: &mut Section, id: WorkId, due: Nanos, waker: Waker) {
        let outdated =
            std::mem::replace(&mut self.p.entries[id.key].payload, Payload::Waker(waker));
        if let Payload::Waker(outdated) = outdated {
            s.effects.push(Effect::Discard(Box::new(outdated)));
        }
        self.running.watch_until(&mut self.p, s, id.key, due);
    }

    /// The time has come that an entry was watched until. A closure has timed out, and keeps its slot.
    pub(super) fn reach_time(&mut self, s: &mut Section, key: EntryKey, due: Nanos) {
        if let Payload::Waker(waker) = self.p.entries[key].take_payload() {
            return s.effects.push(Effect::Wake(waker));
        }
        let error = self.time_out(s, key, due);
        self.waiting.review_lines_of(&self.p.entries[key].request);
        let job = self.p.entries[key].extras().on_failure.take();
        self.fail(s, job.expect("a closure times out once"), error);
    }
}

// The end.
impl Admission {
    /// Ends a closure. One that has returned leaves nothing of a user's in a detached `job`.
    #[inline]
    pub(crate) fn finish_closure(&mut self, s: &mut Section, id: WorkId, ending: Ending, job: Job) {
        if self.p.entries[id.key].due().is_some() {
            return self.finish_timed_closure(s, id, ending, job);
        }
        match (self.finish(s, id, ending), job) {
            (Some(error), job) => self.fail(s, job, error),
            (None, Job::Joined(task)) => s.effects.push(Effect::Settle(task)),
            (None, Job::Detached(_)) => {}
        }
    }

    /// Its outcome goes to the part of the job that the entry has kept, unless it has timed out.
    #[cold]
    fn finish_timed_closure(&mut self, s: &mut Section, id: WorkId, ending: Ending, job: Job) {
        s.effects.push(Effect::Discard(Box::new(job)));
        let Some(kept) = self.p.entries[id.key].extras().on_failure.take() else {
            if let Ending::Panicked(message) = ending {
                self.report_late_panic(s, id.key, message);
            }
            return self.end::<false>(s, id.key);
        };
        match (self.finish(s, id, ending), kept) {
            (Some(error), kept) => self.fail(s, kept, error),
            (None, Job::Joined(task)) => s.effects.push(Effect::Settle(task)),
            (None, handler) => s.effects.push(Effect::Discard(Box::new(handler))),
        }
    }

    /// Its caller has been told of a time-out.
    fn report_late_panic(&self, s: &mut Section, key: EntryKey, message: Panic) {
        let error = self.error(s, &self.p.entries[key].request, Cause::Panicked(message));
        s.effects.push(Effect::Unobserved(Box::new(error)));
    }

    /// Ends running work. Returns the error if it panicked or timed out.
    #[inline(always)]
    pub(crate) fn finish(&mut self, s: &mut Section, id: WorkId, ending: Ending) -> Option<Error> {
        let error = match ending {
            Ending::Returned(report) => {
                self.running.conclude::<false>(&mut self.p, s, id.key, report, Reason::Completed);
                None
            }
            other => self.conclude(s, id.key, other),
        };
        self.end::<false>(s, id.key);
        error
    }

    #[inline(never)]
    fn conclude(&mut self, s: &mut Section, key: EntryKey, ending: Ending) -> Option<Error> {
        let (report, reason, cause) = match ending {
            Ending::Returned(report) => (report, Reason::Completed, None),
            Ending::Dropped(report) => (report, Reason::Cancelled, None),
            Ending::Panicked(message) => {
                (OVERLOAD, Reason::Panicked, Some(Cause::Panicked(message)))
            }
            Ending::TimedOut(due, panic) => {
                let error = self.time_out(s, key, due);
                panic.into_iter().for_each(|message| self.report_late_panic(s, key, message));
                return Some(error);
            }
        };
        self.running.conclude::<false>(&mut self.p, s, key, report, reason);
        cause.map(|cause| self.error(s, &self.p.entries[key].request, cause))
    }

    /// Gives running work its outcome. It keeps its slot.
    fn time_out(&mut self, s: &mut Section, key: EntryKey, due: Nanos) -> Error {
        self.running.conclude::<false>(&mut self.p, s, key, OVERLOAD, Reason::TimedOut);
        let entry = &self.p.entries[key];
        self.error(s, &entry.request, Cause::TimedOut(Duration::from_nanos(due - entry.started)))
    }

    /// Ends a permit whose holder has done the work by itself, since it got the slot.
    pub(crate) fn finish_permit(&mut self, s: &mut Section, id: WorkId, report: RunReport) {
        s.read_clock(&self.p.clock);
        self.running.start::<false>(&mut self.p, s, id.key);
        self.p.entries[id.key].started = self.p.entries[id.key].granted;
        self.finish(s, id, Ending::Returned(report));
    }

    /// Fails an accepted entry that has not started.
    pub(crate) fn refuse(&mut self, s: &mut Section, key: EntryKey, cause: Cause) {
        if self.p.entries[key].is_waiting() {
            self.dequeue(s, key);
            if let Cause::Deadline = cause {
                self.note_caller_left(key, s.now);
            }
        }
        let (reason, error) =
            (Reason::of(&cause), self.error(s, &self.p.entries[key].request, cause));
        let entry = &mut self.p.entries[key];
        match entry.take_payload() {
            Payload::Job(job) => self.fail(s, job, error),
            payload => {
                entry.payload = Payload::Refused(Box::new(error.clone()));
                if let Payload::Waker(waker) = payload {
                    s.effects.push(Effect::Wake(waker));
                }
                s.effects.extend(entry.is_counted.then(|| Effect::Refused(Box::new(error))));
            }
        }
        self.end_unstarted(s, key, reason);
    }

    pub(crate) fn refuse_if_waiting(&mut self, s: &mut Section, id: WorkId, cause: Cause) {
        if self.p.entries[id.key].is_waiting() {
            s.read_clock(&self.p.clock);
            self.refuse(s, id.key, cause);
        }
    }

    /// Cancels a closure that has not started, and says whether it did.
    pub(crate) fn withdraw(&mut self, s: &mut Section, id: WorkId) -> bool {
        let is_unstarted =
            self.p.entries.find(id).is_some_and(|it| matches!(it.payload, Payload::Job(_)));
        is_unstarted.then(|| self.refuse(s, id.key, Cause::Cancelled)).is_some()
    }

    /// Ends the entry of a future that was dropped before it started.
    pub(crate) fn abandon(&mut self, s: &mut Section, id: WorkId) {
        let entry = &mut self.p.entries[id.key];
        if let Payload::Waker(waker) = entry.take_payload() {
            s.effects.push(Effect::Discard(Box::new(waker)));
        }
        if entry.state == EntryState::Refused {
            return self.p.entries.remove(id.key);
        }
        if entry.is_waiting() {
            self.dequeue(s, id.key);
            s.read_clock(&self.p.clock);
            self.note_caller_left(id.key, s.now);
        }
        self.end_unstarted(s, id.key, Reason::Cancelled);
    }

    fn note_caller_left(&mut self, key: EntryKey, now: Nanos) {
        let request = &self.p.entries[key].request;
        let (waited, time_allowed) =
            (seconds(now - request.since), request.time_allowed().map(seconds));
        self.p
            .limits
            .tell_route(request.partition, |it, route| it.left_queue(route, waited, time_allowed));
    }

    pub(super) fn error(&self, s: &Section, request: &Request, cause: Cause) -> Error {
        let retry_after = self.waiting.retry_after(&self.p, request, &cause, s.now);
        if let Some(attempt) = request.call.attempt().filter(|_| Reason::of(&cause).is_overload()) {
            let retrier = if let Cause::RefusedDownstream = cause {
                Retrier::Nobody
            } else {
                Retrier::Caller
            };
            attempt.note(Setback {
                is_refusal: true,
                retrier,
                wait: retry_after.unwrap_or_default(),
            });
        }
        Error::new(cause, Arc::clone(request.label(&self.p.labels)), retry_after)
    }

    fn fail(&mut self, s: &mut Section, job: Job, error: Error) {
        self.p.counters.await_delivery();
        s.effects.push(Effect::Fail(Box::new((job, error, self.p.id))));
    }

    fn end_unstarted(&mut self, s: &mut Section, key: EntryKey, reason: Reason) {
        let entry = &self.p.entries[key];
        if entry.is_counted {
            self.p.counters.ended::<false>(
                reason,
                entry.request.caller::<false>(&self.p.limits),
                s.now,
            );
        }
        self.end::<false>(s, key);
    }

    /// Returns what an entry holds, and removes it unless its future has yet to look.
    #[inline(always)]
    pub(super) fn end<const IS_PLAIN: bool>(&mut self, s: &mut Section, key: EntryKey) {
        self.p.counters.left();
        let entry = &self.p.entries[key];
        if !IS_PLAIN && entry.request.partition_name.is_some() {
            self.p.limits.count_use(entry.request.partition, -1);
        }
        if IS_PLAIN || matches!(entry.state, EntryState::Ready | EntryState::Running) {
            self.running.release::<IS_PLAIN>(&mut self.p, s, key);
            let entry = &self.p.entries[key];
            self.waiting.note_end::<IS_PLAIN>(&entry.request, entry.started, s.now);
            if !IS_PLAIN {
                self.review_routes(s);
            }
        }
        if !IS_PLAIN && self.p.entries[key].extras.is_some() {
            self.end_extras(s, key);
        }
        match IS_PLAIN || matches!(self.p.entries[key].payload, Payload::None) {
            true => self.p.entries.remove(key),
            false => self.p.entries[key].state = EntryState::Refused,
        }
        if !IS_PLAIN {
            self.note_change();
        }
    }

    #[inline(never)]
    fn end_extras(&mut self, s: &mut Section, key: EntryKey) {
        self.running.stop_watching(&mut self.p, s, key);
        let Some(extras) = self.p.entries[key].extras.take() else { return };
        s.effects.extend(extras.submitter.map(Effect::Unpark));
        for follower in extras.followers {
            if self.p.entries.find(follower).is_some() {
                self.waiting.file(&mut self.p, s, follower.key);
                self.relink(s, follower.key);
            }
        }
    }
}
