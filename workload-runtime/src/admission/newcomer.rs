//! Whether a submission starts, waits or is refused.

use std::sync::Arc;

use super::entry::{EntryState, Payload};
use super::lifecycle::Permission;
use super::request::{Kind, Request, Start, Submission, WaitPolicy};
use super::waiting::Room;
use super::{Admission, Phase, Section};
use crate::error::{Cause, Error, Limit};
use crate::index::EntryKey;
use crate::limits::Grant;
use crate::report::Reason;
use crate::task::{Parker, WorkId};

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

/// A closure that can start if it gets a thread. It is good until its pipeline next changes.
pub(crate) struct Approval(pub(super) Request, pub(super) Grant);

enum Verdict {
    Start(Permission),
    /// With the limit in its way, unless it only follows other work.
    Wait(Room, Option<Limit>),
    Refuse(Cause),
}

/// A submission that a pipeline has yet to judge. That must have caught up.
pub(crate) struct Newcomer<'a> {
    at: &'a mut Admission,
    submission: &'a Submission,
    request: Request,
}

impl<'a> Newcomer<'a> {
    #[inline(always)]
    pub(crate) fn new(
        at: &'a mut Admission,
        s: &mut Section,
        submission: &'a Submission,
        kind: Kind,
    ) -> Self {
        Self { request: at.request_of(s, submission, kind), at, submission }
    }

    /// `payload` is called only if the submission is accepted, and for a future only if it waits.
    #[inline]
    pub(crate) fn admit(
        mut self,
        s: &mut Section,
        start: Start,
        payload: &mut dyn FnMut() -> Payload,
    ) -> Result<Admitted, Error> {
        if start != Start::Promptly {
            self.request.start = start;
        }
        self.at.note_arrival(self.request.partition, s.now);
        let verdict = self.judge(s, true);
        if !matches!(verdict, Verdict::Refuse(_))
            && let Some(cause) = self.screen(s)
        {
            let error = self.refuse(s, cause);
            self.at.review_routes(s);
            return Err(error);
        }
        match verdict {
            Verdict::Refuse(cause) => Err(self.refuse(s, cause)),
            Verdict::Start(permission) => {
                let Self { at, request, .. } = self;
                let payload = if request.kind == Kind::Closure { payload() } else { Payload::None };
                let key = at.accept(request, payload);
                at.grant(s, key, &permission);
                if !at.p.limits.count_only_slots() {
                    // It may be a breaker's last trial.
                    at.waiting.review_lines_of(&at.p.entries[key].request);
                    at.note_change();
                    at.review_routes(s);
                }
                Ok(Admitted::Granted(at.p.work_id(key)))
            }
            Verdict::Wait(room, by) => Ok(self.enqueue(s, room, by, payload())),
        }
    }

    /// Why a request of a chain is refused for its rank.
    #[inline]
    fn screen(&mut self, s: &Section) -> Option<Cause> {
        let Request { call, partition, priority, .. } = &self.request;
        let attempt = call.attempt().filter(|_| self.submission.params.is_request)?;
        self.at.p.limits.screen(*partition, attempt, *priority, s.now)
    }

    /// Whether it would find no room. It leaves no trace.
    pub(crate) fn finds_no_room(mut self, s: &mut Section) -> bool {
        matches!(
            self.judge(s, false),
            Verdict::Refuse(_) | Verdict::Wait(Room::DropOldest(_) | Room::Block, _)
        )
    }

    /// Refuses and counts it, if it would be refused. Else it leaves no trace.
    pub(crate) fn refuse_early(mut self, s: &mut Section) -> Option<Error> {
        let Verdict::Refuse(cause) = self.judge(s, false) else { return None };
        Some(self.refuse(s, cause))
    }

    /// For a closure whose thread its submitter sees to.
    #[inline]
    pub(crate) fn approve(self, s: &mut Section) -> Option<Approval> {
        let Self { at, request, .. } = self;
        let grant = at.p.limits.check(&request.claim(), s.now, |_| false).ok()?;
        // Only a job that the pipeline holds can be failed while it runs.
        let may_start = at.phase == Phase::Open
            && request.deadline > s.now
            && at.waiting.block_of(&at.p, request.workload).is_none()
            && at.running.times_out_at(request.workload, 0).is_none();
        (may_start && at.veto(s, &request, true).is_none()).then_some(Approval(request, grant))
    }

    #[inline(always)]
    fn judge(&mut self, s: &mut Section, is_submitted: bool) -> Verdict {
        let Self { at, submission: Submission { lineage, wait_policy, follows, .. }, request } =
            self;
        let is_nested = !lineage.holders.is_empty();
        if at.phase == Phase::Closed || (at.phase == Phase::Draining && !is_nested) {
            return Verdict::Refuse(Cause::ShutDown);
        }
        if request.deadline <= s.now {
            return Verdict::Refuse(Cause::Deadline);
        }
        if request.kind == Kind::Closure && at.handlers_are_behind() {
            return Verdict::Refuse(Cause::HandlersBehind {
                undelivered: at.p.counters.undelivered(),
            });
        }
        if follows.is_some_and(|earlier| at.p.entries.find(earlier).is_some()) {
            return Verdict::Wait(Room::Free, None);
        }
        // A future is submitted by being awaited. A closure's submitter does not wait yet.
        let may_borrow = is_nested && request.kind == Kind::Future && wait_policy.may_wait();
        let lenders = may_borrow.then(|| at.running.find_lenders(&at.p, s, request, lineage).0);
        let limit = match at.may_start(s, request, lenders) {
            Ok(permission) if at.veto(s, request, is_submitted).is_none() => {
                return Verdict::Start(permission);
            }
            Ok(_) => Limit::Qualifier,
            Err((need, limit)) if !at.p.limits.count_only_slots() => {
                let cause = at.waiting.reason_not_to_wait(&at.p, request, s.now);
                match cause.or_else(|| lenders?.refusal(need, limit)) {
                    Some(cause) => return Verdict::Refuse(cause),
                    None => limit,
                }
            }
            Err((_, limit)) => limit,
        };
        match self.find_room(limit) {
            Some(room) => Verdict::Wait(room, Some(limit)),
            None if limit.is_rate() => {
                Verdict::Refuse(self.at.p.rate_limited(&self.request, limit))
            }
            None => {
                let depth = self.submission.wait_policy.may_wait().then(|| self.at.waiting.depth());
                Verdict::Refuse(Cause::QueueFull { depth, limit })
            }
        }
    }

    #[inline]
    fn find_room(&self, by: Limit) -> Option<Room> {
        let Admission { p, waiting, .. } = &*self.at;
        match self.submission.wait_policy {
            policy if !policy.may_wait() => None,
            _ if waiting.room() > 0 => Some(Room::Free),
            WaitPolicy::Persistent => Some(Room::Block),
            policy => {
                let host = p.nearest_ancestor(&self.submission.lineage, |_| true);
                waiting.make_room(p, &self.request, by, host, policy == WaitPolicy::AsConfigured)
            }
        }
    }

    #[inline]
    fn enqueue(self, s: &mut Section, room: Room, by: Option<Limit>, payload: Payload) -> Admitted {
        let Self { at, submission, request } = self;
        let (kind, key) = (request.kind, at.accept(request, payload));
        let id = at.p.work_id(key);
        if let Some(victim) = at.waiting.take_room(key, room) {
            at.refuse(s, victim, Cause::Evicted { depth: at.waiting.depth() });
        }
        at.waiting.push(&mut at.p, s, key, room);
        if let Some(limit) = by.filter(|_| at.p.limits.plan().is_observed) {
            at.running.forecast_wait(&mut at.p, key, limit, s.now);
        }
        if let Some(earlier) = submission.follows.filter(|it| at.p.entries.find(*it).is_some()) {
            // That closure submits this one while it still has its thread. Holding this one back
            // lets the same thread take it, and keeps one job from counting twice.
            at.waiting.set_aside(&mut at.p, s, key, EntryState::Following);
            add_follower(&mut at.p.entries, earlier.key, id);
        }
        let is_blocked = matches!(room, Room::Block);
        if kind == Kind::Future || is_blocked {
            at.set_waiters(s, id, submission.lineage.clone());
        }
        at.note_change();
        if kind == Kind::Future || !is_blocked {
            return Admitted::Waiting(id);
        }
        let parker = at.p.entries[key].extras().submitter.insert(Parker::for_this_thread());
        Admitted::Blocked(id, Arc::clone(parker))
    }

    fn refuse(&mut self, s: &Section, cause: Cause) -> Error {
        let Self { at, submission: Submission { wait_policy, .. }, request } = self;
        if !matches!(wait_policy, WaitPolicy::NowOrNever | WaitPolicy::Persistent) {
            at.p.counters.submitted(request.workload);
            at.p.counters.ended::<false>(
                Reason::of(&cause),
                request.caller::<false>(&at.p.limits),
                s.now,
            );
        }
        if let Some(demands) = &mut at.demands {
            demands.arrived(&request.claim(), true, &at.p.limits);
            if !wait_policy.may_wait() {
                demands.tried(&request.claim());
            }
        }
        at.error(s, request, cause)
    }
}

fn add_follower(entries: &mut super::Entries, to: EntryKey, follower: WorkId) {
    let mut followers = std::mem::take(&mut entries[to].extras().followers);
    followers.retain(|other| entries.find(*other).is_some());
    followers.push(follower);
    entries[to].extras().followers = followers;
}
