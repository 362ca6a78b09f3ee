//! Whether a newcomer starts, waits or is refused.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::backlog::Room;
use super::dispatch::Permission;
use super::entry::{EntryState, Payload};
use super::loans::{Lenders, Need};
use super::request::{Kind, Request, Start, Submission, WaitPolicy};
use super::yields::Yields;
use super::{Admission, BATCH, DispatchState, Phase, Section};
use crate::call::{CallContext, CallParams};
use crate::clock::Nanos;
use crate::error::{Cause, Error, ErrorKind, Obstacle};
use crate::index::{EntryKey, WorkloadIndex};
use crate::lane::ThreadSource;
use crate::limits::{Grant, Limits};
use crate::name::NameHash;
use crate::report::Reason;
use crate::task::{Holder, Job, Lineage, Parker, WorkId};

/// How many failed closures, beyond the queue's depth, may wait for their handlers.
const UNDELIVERED_SLACK: usize = 16_384;

pub(crate) enum Admitted {
    Granted(WorkId),
    Waiting(WorkId),
    Blocked(WorkId, Arc<Parker>),
}

impl Admitted {
    pub(crate) fn id(&self) -> WorkId {
        let (Self::Granted(id) | Self::Waiting(id) | Self::Blocked(id, _)) = self;
        *id
    }
}

/// A future that has got its slot without meeting the queue.
pub(crate) enum AtOnce {
    /// With the time at which it times out.
    Running(WorkId, Option<Nanos>),
    /// It must be polled again to start.
    AfterTurn(WorkId),
}

/// A closure that can start if it gets a thread. It is good until its pipeline next changes.
pub(crate) struct Approval(Request, Grant);

enum Verdict {
    Start(Permission),
    Wait(Room),
    Refuse(Cause),
}

impl Admission {
    /// Whether earlier work has gone first and overdue work has made room, as they must before a
    /// newcomer is judged.
    #[inline]
    pub(crate) fn is_caught_up(&self, s: &Section) -> bool {
        self.is_quiet()
            || (self.dispatch_state == DispatchState::None
                && !self.arrivals.is_active()
                && self.next_due() > s.now)
    }

    /// Takes a batch of arrivals in, and asks for a dispatch. Says whether that was all of them.
    pub(crate) fn take_in_arrivals(&mut self, s: &mut Section) -> bool {
        self.close_inbox(s);
        let is_all = (0..BATCH).any(|_| !self.enter_arrival(s));
        self.note_change();
        is_all
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.dispatch_state == DispatchState::CatchUp && !self.is_quiet()
    }

    /// The short cut of a future that meets nobody. It skips the queue, and perhaps the clock.
    #[inline(always)]
    pub(crate) fn start_at_once(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        (call, params): (&CallContext, &CallParams),
    ) -> Option<AtOnce> {
        // An observed limit lets all work pass, and so would not show that it could have borrowed.
        // An open breaker must know whose part it is.
        if !(self.has_short_cuts
            && self.phase == Phase::Open
            && self.is_quiet()
            && self.has_free_slot())
            || self.limits.observes_any()
            || self.limits.has_open_breaker(workload)
        {
            return None;
        }
        let timeout = self.timeouts.due(workload, 0);
        let is_special = !params.is_plain() || params.is_request;
        let is_timed = is_special
            || self.limits.need_time(workload)
            || timeout.is_some()
            || self.backlog.goes_by_run_times()
            || self.counters.wants_time(workload, &self.clock);
        if is_timed || call.deadline().is_some() {
            s.read_clock(&self.clock);
        }
        let request = self.request(workload, Kind::Future, call.clone(), s.now);
        let (seq, (key, entry)) = (request.seq, self.entries.insert(request, Payload::None));
        entry.is_timed = is_timed;
        if is_special {
            complete(&mut entry.request, params, &mut self.limits, &self.yields, s);
        }
        let (start, is_in_time) = (entry.request.start, entry.request.deadline > s.now);
        let (Ok(grant), true) =
            (self.limits.check(entry.request.claim(), s.now, |_| false), is_in_time)
        else {
            self.entries.remove(key);
            return None;
        };
        if let Some(routes) = self.limits.routes() {
            routes.arrived(entry.request.partition, s.now);
        }
        self.count_in(key);
        self.acquire(s, key, grant);
        self.review_routes(s);
        let id = WorkId { seq, key, pipeline: self.id };
        if start == Start::AfterTurn {
            return Some(AtOnce::AfterTurn(id));
        }
        self.mark_running(s, key);
        Some(AtOnce::Running(id, timeout.map(|it| s.now + it)))
    }

    /// Whether a future that has just got its slot must give its executor a turn.
    pub(crate) fn starts_after_turn(&self, id: WorkId) -> bool {
        let entry = &self.entries[id.key];
        entry.request.start == Start::AfterTurn && entry.state == EntryState::Ready
    }

    /// `payload` is called only if the submission is accepted, and for a future only if it waits.
    pub(crate) fn admit(
        &mut self,
        s: &mut Section,
        submission: &Submission,
        (kind, start): (Kind, Start),
        payload: &mut dyn FnMut() -> Payload,
    ) -> Result<Admitted, Error> {
        let mut request = self.request_of(s, submission, kind);
        if start != Start::Promptly {
            request.start = start;
        }
        if let Some(routes) = self.limits.routes() {
            routes.arrived(request.partition, s.now);
        }
        Ok(match self.judge(s, &request, submission) {
            Verdict::Refuse(cause) => return Err(self.turn_away(s, &request, cause, submission)),
            Verdict::Start(permission) => {
                let payload = if kind == Kind::Closure { payload() } else { Payload::None };
                let key = self.accept(request, payload);
                self.grant(s, key, &permission);
                if !self.limits.count_only_slots() {
                    // It may be a breaker's last trial.
                    self.backlog.review_lines_of(&self.entries[key].request);
                    self.note_change();
                    self.review_routes(s);
                }
                Admitted::Granted(self.work_id(key))
            }
            Verdict::Wait(room) => {
                let key = self.accept(request, payload());
                self.enqueue(s, key, room, submission)
            }
        })
    }

    /// Whether a closure would find no room.
    pub(crate) fn is_overloaded(&mut self, s: &mut Section, submission: &Submission) -> bool {
        let (_, verdict) = self.probe(s, submission, Kind::Closure);
        matches!(verdict, Verdict::Refuse(_) | Verdict::Wait(Room::DropOldest(_) | Room::Block))
    }

    /// Refuses, and counts, a submission that would be refused. Any other leaves no trace.
    pub(crate) fn refuse_early(
        &mut self,
        s: &mut Section,
        submission: &Submission,
        kind: Kind,
    ) -> Option<Error> {
        let (request, Verdict::Refuse(cause)) = self.probe(s, submission, kind) else {
            return None;
        };
        Some(self.turn_away(s, &request, cause, submission))
    }

    /// For a closure whose thread its submitter sees to.
    pub(crate) fn approve(&mut self, s: &mut Section, submission: &Submission) -> Option<Approval> {
        let request = self.request_of(s, submission, Kind::Closure);
        let grant = self.limits.check(request.claim(), s.now, |_| false).ok()?;
        // Only a job that the pipeline holds can be failed while it runs.
        let may_start = self.phase == Phase::Open
            && request.deadline > s.now
            && self.block_of(&request).is_none()
            && self.timeouts.due(request.workload, 0).is_none();
        (may_start && self.veto(s, &request).is_none()).then_some(Approval(request, grant))
    }

    /// Leaves the job for a worker. With none, the closure is running on this thread from now.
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
        let closure = self.entries[key].closure;
        if runs_here {
            closure.inspect(|closure| s.lane().make_unready(*closure));
            self.mark_running(s, key);
        }
        Holder { id: self.work_id(key), closure }
    }

    #[inline(always)]
    pub(super) fn request_of(
        &mut self,
        s: &mut Section,
        submission: &Submission,
        kind: Kind,
    ) -> Request {
        if kind == Kind::Closure {
            self.last_seq = s.lane().order_after(self.last_seq);
        }
        let mut request =
            self.request(submission.target.workload, kind, submission.call.clone(), s.now);
        if !submission.params.is_plain() || submission.params.is_request {
            complete(&mut request, &submission.params, &mut self.limits, &self.yields, s);
            self.close_inbox(s);
        }
        if self.limits.goes_by_tenant() {
            request.details().tenant_line = request.call.tenant().map(NameHash::of);
        }
        if self.limits.has_open_breaker(request.workload) {
            let is_beside = |it: &Request| it.partition == request.partition;
            let ancestor = self.nearest_ancestor(&submission.lineage, is_beside);
            request.details().ancestor_since = ancestor.map_or(0, |it| it.since);
        }
        if submission.label.is_some() {
            request.details().label.clone_from(&submission.label);
        }
        request
    }

    /// Of those in this pipeline, whether they wait yet or not.
    fn nearest_ancestor(
        &self,
        lineage: &Lineage,
        is_wanted: impl Fn(&Request) -> bool,
    ) -> Option<&Request> {
        let mut found = None;
        lineage.visit_all(|Holder { id, .. }| {
            let entry = self.entries.find(id).filter(|_| id.pipeline == self.id);
            found = entry.map(|it| &it.request).filter(|it| is_wanted(it));
            found.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
        });
        found
    }

    /// Judges work that will not be submitted, so a child qualifier's "no" must not stick.
    fn probe(
        &mut self,
        s: &mut Section,
        submission: &Submission,
        kind: Kind,
    ) -> (Request, Verdict) {
        let (request, was_held) = (self.request_of(s, submission, kind), self.is_held);
        let verdict = self.judge(s, &request, submission);
        self.is_held &= was_held;
        (request, verdict)
    }

    #[inline]
    fn judge(&mut self, s: &mut Section, request: &Request, submission: &Submission) -> Verdict {
        let Submission { lineage, wait_policy, .. } = submission;
        let is_nested = !lineage.holders.is_empty();
        if self.phase == Phase::Closed || (self.phase == Phase::Draining && !is_nested) {
            return Verdict::Refuse(Cause::ShutDown);
        }
        if request.deadline <= s.now {
            return Verdict::Refuse(Cause::Deadline);
        }
        if request.kind == Kind::Closure && self.handlers_are_behind() {
            return Verdict::Refuse(Cause::HandlersBehind {
                undelivered: self.counters.undelivered(),
            });
        }
        if submission.follows.is_some_and(|earlier| self.entries.find(earlier).is_some()) {
            return Verdict::Wait(Room::Free);
        }
        // A future is submitted by being awaited. A closure's submitter does not wait yet.
        let may_borrow = request.kind == Kind::Future
            && !matches!(wait_policy, WaitPolicy::NowOrNever | WaitPolicy::TryOnce);
        let lenders: Option<Lenders> =
            (may_borrow && is_nested).then(|| self.find_lenders(s, request, lineage).0);
        let limit = match self.may_start(s, request, lenders) {
            Ok(permission) if self.veto(s, request).is_none() => return Verdict::Start(permission),
            Ok(_) => Obstacle::Qualifier,
            Err((need, obstacle)) if !self.limits.count_only_slots() => {
                let nested = || nested_refusal(need, obstacle, lenders.as_ref());
                match self.reason_not_to_wait(s, request).or_else(nested) {
                    Some(cause) => return Verdict::Refuse(cause),
                    None => obstacle,
                }
            }
            Err((_, obstacle)) => obstacle,
        };
        let full = match limit.is_rate() {
            true => Cause::RateLimited(limit),
            false => Cause::QueueFull { depth: self.backlog.depth(), limit },
        };
        self.find_room(request, submission, limit).map_or(Verdict::Refuse(full), Verdict::Wait)
    }

    pub(super) fn handlers_are_behind(&self) -> bool {
        self.counters.undelivered() >= self.backlog.depth().saturating_add(UNDELIVERED_SLACK)
    }

    #[inline]
    fn find_room(&self, request: &Request, submission: &Submission, by: Obstacle) -> Option<Room> {
        if matches!(submission.wait_policy, WaitPolicy::NowOrNever | WaitPolicy::TryOnce) {
            return None;
        }
        if self.backlog.room() > 0 {
            return Some(Room::Free);
        }
        if submission.wait_policy == WaitPolicy::Persistent {
            return Some(Room::Block);
        }
        let host = self.nearest_ancestor(&submission.lineage, |_| true).map(|it| it.seq);
        let spare = host.filter(|host| self.spare_room.is_free(*host, self.limits.slots(None).1));
        let may_block = submission.wait_policy == WaitPolicy::AsConfigured;
        spare
            .map(Room::Spare)
            .or_else(|| self.backlog.make_room(&self.entries, (request, by), may_block))
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, request: Request, payload: Payload) -> EntryKey {
        let (key, entry) = self.entries.insert(request, payload);
        if let Payload::Job(Job::Joined(task)) = &entry.payload {
            task.set_key(key);
        }
        self.count_in(key);
        key
    }

    #[inline(always)]
    pub(super) fn count_in(&mut self, key: EntryKey) {
        let request = &self.entries[key].request;
        self.counters.entered();
        if !request.is_persistent() {
            self.counters.submitted(request.workload);
        }
        if request.partition_name.is_some() {
            self.limits.count_use(request.partition, 1);
        }
        if let Some(demands) = &mut self.demands {
            demands.arrived(request, false, &self.limits);
        }
    }

    #[inline]
    fn enqueue(&mut self, s: &mut Section, key: EntryKey, room: Room, of: &Submission) -> Admitted {
        let (id, kind) = (self.work_id(key), self.entries[key].request.kind);
        let mut admitted = Admitted::Waiting(id);
        match room {
            Room::Spare(host) => self.spare_room.occupy(key, host),
            Room::Displace(victim) | Room::DropOldest(victim) => {
                self.spare_room.transfer(victim, key);
                self.refuse(s, victim, Cause::Evicted { depth: self.backlog.depth() });
            }
            Room::Block if kind == Kind::Closure => {
                let parker = Parker::for_this_thread();
                self.entries[key].extras().submitter = Some(Arc::clone(&parker));
                admitted = Admitted::Blocked(id, parker);
            }
            Room::Free | Room::Block => {}
        }
        self.backlog.push(&mut self.entries, key, room, s);
        self.backlog.review_lines_of(&self.entries[key].request);
        if let Some(routes) = self.limits.routes() {
            routes.queued(self.entries[key].request.partition, 1);
        }
        if let Some(earlier) = of.follows.filter(|it| self.entries.find(*it).is_some()) {
            // That closure submits this one while it still has its thread. Holding this one back
            // lets the same thread take it, and keeps one job from counting twice.
            self.backlog.unfile(&mut self.entries, key, s);
            self.entries[key].state = EntryState::Following;
            let mut followers = std::mem::take(&mut self.entries[earlier.key].extras().followers);
            followers.retain(|other| self.entries.find(*other).is_some());
            followers.push(id);
            self.entries[earlier.key].extras().followers = followers;
        }
        if kind == Kind::Future || matches!(room, Room::Block) {
            self.set_waiters(s, id, Lineage::clone(&of.lineage));
        }
        self.note_change();
        admitted
    }

    fn turn_away(
        &mut self,
        s: &Section,
        request: &Request,
        cause: Cause,
        of: &Submission,
    ) -> Error {
        if !matches!(of.wait_policy, WaitPolicy::NowOrNever | WaitPolicy::Persistent) {
            self.counters.submitted(request.workload);
            self.counters.ended(Reason::of(&cause), request.caller(&self.limits), s.now);
        }
        if let Some(demands) = &mut self.demands {
            demands.arrived(request, true, &self.limits);
            if matches!(of.wait_policy, WaitPolicy::NowOrNever | WaitPolicy::TryOnce) {
                demands.tried(request);
            }
        }
        self.error(s, request, cause)
    }

    pub(super) fn error(&self, s: &Section, request: &Request, cause: Cause) -> Error {
        let retry_after = match cause.kind() {
            _ if matches!(cause, Cause::TooCostly { .. } | Cause::TooCostlyForRate { .. }) => None,
            ErrorKind::Rejected | ErrorKind::Expired => Some(self.time_to_clear(s, request)),
            ErrorKind::RateLimited | ErrorKind::BreakerOpen => {
                let ahead = self.backlog.ahead_by_scope(request);
                let room =
                    self.limits.soonest_room(request.claim(), s.now, |it| ahead[it as usize]);
                Some(Duration::from_nanos(room.map_or(0, |(at, _)| at - s.now)))
            }
            _ => None,
        };
        Error::new(cause, Arc::clone(request.label(&self.labels)), retry_after)
    }

    /// About how long the work ahead of this needs to get through the tightest of its limits.
    fn time_to_clear(&self, s: &Section, request: &Request) -> Duration {
        let (workload, (ahead, of_tenant)) = (request.workload, self.backlog.ahead_of(request));
        let time_for = |of, ahead, at_once| self.counters.time_for(of, ahead, at_once);
        let by_pipeline = time_for(None, ahead, self.limits.slots(None).0);
        let of_workload = ahead.min(self.backlog.len(Some(workload)).0);
        let by_workload =
            time_for(Some(workload), of_workload, self.limits.partition_limit(request.partition));
        let cap = self.limits.max_per_tenant().filter(|_| request.call.tenant().is_some());
        let by_tenant = cap.map_or(0, |cap| time_for(Some(workload), of_tenant, cap));
        // While nothing ends, the pace is out of date, and the stall is all there is to go by.
        let stall = self.backlog.by_age().oldest().map_or(0, |oldest| {
            s.now.saturating_sub(self.entries[oldest].request.since.max(self.counters.last_end()))
        });
        Duration::from_nanos(by_pipeline.max(by_workload).max(by_tenant).max(stall))
    }
}

/// The clock must have been read.
fn complete(
    request: &mut Request,
    params: &CallParams,
    limits: &mut Limits,
    yields: &Yields,
    s: &mut Section,
) {
    request.apply_params(params, limits, s);
    if params.is_request && yields.is_due(request.partition) {
        request.start = Start::AfterTurn;
    }
}

/// Work must not wait for cost that its waiting ancestor holds, since that is never lent.
pub(super) fn nested_refusal(need: Need, by: Obstacle, lenders: Option<&Lenders>) -> Option<Cause> {
    let (Need::Limit(kind), Obstacle::Cost(max_cost)) = (need, by) else { return None };
    lenders?.of(kind).filter(|_| kind.refuses_nested()).map(|_| Cause::NestedCost { max_cost })
}
