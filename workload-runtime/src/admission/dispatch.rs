//! Starting waiting work: first in the queue's order with what is free, then by age with loans.

use super::closures::Arrival;
use super::entry::{EntryState, Payload};
use super::lifecycle::Permission;
use super::request::{Kind, Request};
use super::running::{Lenders, Need};
use super::waiting::Room;
use super::{Admission, Assignment, BATCH, DispatchState, Ending, Phase, Section, Step};
use crate::clock::Nanos;
use crate::error::{Cause, Limit};
use crate::index::EntryKey;
use crate::lane::{Granted, ThreadSource, Veto};
use crate::limits::{Blocked, Grant, LimitKind, Subject};
use crate::task::{Holder, Job, Lineage, LinkId, WorkId};

/// Bounds the time to find a call that may pass the items of a stream.
const MOST_LOOKED_AT: usize = 64;

impl Admission {
    /// Starts everything that can start.
    #[inline]
    pub(crate) fn dispatch(&mut self, s: &mut Section) {
        while let Some(lender) =
            s.lane_if_locked().and_then(|it| it.next_repaid_lender(self.p.id.index))
        {
            self.running.loans_mut().repaid(Need::Thread, lender);
        }
        self.dispatch_state = DispatchState::Settled;
        if self.is_quiet() {
            return;
        }
        s.read_clock(&self.p.clock);
        self.waiting.clear_blocks();
        self.running.loans_mut().blocks_cleared();
        let (mut left, mut borrower_is_first) = (BATCH, self.is_borrowers_turn(s));
        while left > 0 {
            self.follow_policies(s);
            let mut step = self.shed(s);
            if step == Step::Nothing {
                step = self.find_thread_for_permit(s);
            }
            if step == Step::Nothing && borrower_is_first {
                step = self.lend(s, true);
                self.closures.note_borrowers_turn(step == Step::Started);
                borrower_is_first = step == Step::Tidied;
            }
            if step == Step::Nothing {
                step = self.start_next(s);
            }
            if step == Step::Nothing {
                step = self.lend(s, false);
            }
            if step == Step::Nothing && self.running.has_streams() {
                step = self.pass_streams(s);
            }
            match step {
                Step::Started | Step::Blocked => {}
                Step::Tidied => left -= 1,
                Step::Deferred | Step::Nothing => break,
            }
        }
        while let Some(key) = self.waiting.unblock_one(&self.p, s) {
            if self.p.entries[key].request.kind == Kind::Closure {
                self.running.loans_mut().remove(key, self.p.entries[key].request.seq);
                self.let_submitter_go(s, key);
            }
        }
        if self.has_open_inbox() && !self.inbox_may_be_open(s) {
            // Something may have arrived since the last look.
            self.close_inbox(s);
            s.lane().request_dispatch(self.p.id.index);
        }
        self.tell_lane(s);
        if left == 0 {
            // No earlier, so that other pipelines' alarms ring between its batches.
            self.p.alarm.want(s.now, &mut s.effects);
            self.dispatch_state = DispatchState::Behind;
        } else {
            self.set_alarm(s);
            self.dispatch_state = DispatchState::Settled;
        }
    }

    /// Where work would get all that it needs, or the first thing in its way.
    #[inline(always)]
    pub(super) fn may_start(
        &self,
        s: &mut Section,
        request: &Request,
        lenders: Option<Lenders>,
    ) -> Result<Permission, (Need, Limit)> {
        let can_borrow = |kind| {
            lenders.is_some_and(|it| self.running.loans().can_borrow(&self.p.entries, &it, kind))
        };
        let checked = self.p.limits.check(&request.claim(), s.now, can_borrow);
        let grant = checked.map_err(|it| (Need::Limit(it.kind), it.limit))?;
        // Nested work does not stay behind blocked work, which may be waiting for its ancestor.
        if let Some(limit) = self.waiting.block_of(&self.p, request.workload)
            && lenders.is_none_or(|it| it.of(LimitKind::PipelineSlots).is_none())
        {
            return Err((Need::Turn, limit));
        }
        self.with_thread(s, request, grant, lenders).map_err(|limit| (Need::Thread, limit))
    }

    #[inline(always)]
    fn with_thread(
        &self,
        s: &mut Section,
        request: &Request,
        grant: Grant,
        lenders: Option<Lenders>,
    ) -> Result<Permission, Limit> {
        let thread = match request.kind {
            Kind::Closure => {
                Some(self.closures.find_thread(s.lane(), lenders.and_then(|it| it.of_thread))?)
            }
            Kind::Future => None,
        };
        Ok(Permission { grant, lenders, thread })
    }

    /// What the qualifiers say of a newcomer.
    #[inline]
    pub(super) fn veto(
        &mut self,
        s: &mut Section,
        request: &Request,
        is_submitted: bool,
    ) -> Option<Veto> {
        self.meets_qualifier(s, request.kind).then(|| {
            self.closures.ask_qualifiers(s.lane(), &request.work(&self.p.labels), is_submitted)
        })?
    }

    #[inline]
    fn meets_qualifier(&self, s: &mut Section, kind: Kind) -> bool {
        (kind == Kind::Closure && s.lane().has_qualifier()).then(|| self.tell_lane(s)).is_some()
    }

    #[inline]
    fn shed(&mut self, s: &mut Section) -> Step {
        let overdue = match self.phase {
            Phase::Closed => self.waiting.by_age().oldest().map(|key| (key, Cause::ShutDown)),
            _ => self.waiting.overdue(&self.p.entries, s.now),
        };
        if let Some((key, cause)) = overdue {
            self.refuse(s, key, cause);
            return Step::Tidied;
        }
        let has_tidied = !self.p.limits.count_only_slots()
            && (self.running.loans_mut().notify_due(s.now) || self.review_line(s));
        let is_stale = || {
            self.closures.inbox().oldest_since().is_some_and(|it| self.waiting.expiry(it) <= s.now)
        };
        if has_tidied || (is_stale() && self.enter_arrival(s)) {
            Step::Tidied
        } else {
            Step::Nothing
        }
    }

    /// Looks at one partition or tenant whose limits or work have changed, and says whether there was one.
    #[inline]
    fn review_line(&mut self, s: &mut Section) -> bool {
        let Some(subject) = self.waiting.next_changed(&mut self.p, s.now) else { return false };
        if let Subject::Partition(partition) = subject {
            self.review_routes(s);
            if let Some((key, cause)) = self.waiting.surplus_in(&mut self.p, partition, s.now) {
                self.refuse(s, key, cause);
                return true;
            }
        }
        self.waiting.unpark_first(&mut self.p, s, subject);
        true
    }

    #[inline]
    fn find_thread_for_permit(&mut self, s: &mut Section) -> Step {
        let Some(id) = self.closures.first_threadless() else { return Step::Nothing };
        match self.p.entries.find(id).filter(|entry| entry.closure.is_none()) {
            None => {}
            Some(_) if self.phase == Phase::Closed => self.refuse(s, id.key, Cause::ShutDown),
            Some(_) if self.closures.has_thread(s.lane()) => {
                self.give_thread(s, id.key, ThreadSource::Quota)
            }
            Some(_) => return self.closures.wait_for_thread(s.lane(), true),
        }
        self.closures.pop_threadless();
        Step::Tidied
    }

    #[inline]
    fn start_next(&mut self, s: &mut Section) -> Step {
        if !self.p.limits.has_free_slot() || self.waiting.is_all_blocked() {
            return Step::Nothing;
        }
        let wants_thread = self.needs_lane() && !self.closures.are_held();
        let has_thread = wants_thread && self.closures.has_thread(s.lane());
        if wants_thread && !has_thread {
            let Some(first) = self.waiting.next(&self.p, s, true) else {
                return self.start_arrival(s);
            };
            let request = &self.p.entries[first].request;
            // Or it would ask for a thread, decline it and ask again, without end.
            if !self.p.limits.count_only_slots()
                && let Err(by) = self.p.limits.check(&request.claim(), s.now, |_| false)
            {
                return self.step_past(s, first, by);
            }
            if self.closures.wait_for_thread(s.lane(), request.kind == Kind::Closure)
                == Step::Deferred
            {
                return Step::Deferred;
            }
        }
        let Some(key) = self.waiting.next(&self.p, s, has_thread) else {
            return if has_thread { self.start_arrival(s) } else { Step::Nothing };
        };
        match self.may_start(s, &self.p.entries[key].request, None) {
            Ok(permission) => self.start_waiting(s, key, &permission),
            Err((Need::Limit(kind), limit)) => self.step_past(s, key, Blocked { kind, limit }),
            Err(_) => {
                unreachable!("the queue offers no closure without a thread, and no blocked work")
            }
        }
    }

    /// The work that is next cannot start.
    fn step_past(&mut self, s: &mut Section, key: EntryKey, by: Blocked) -> Step {
        let Some(cause) = self.p.limits.refusal(&self.p.entries[key].request.claim(), s.now) else {
            return self.waiting.step_past(&mut self.p, s, key, by);
        };
        self.refuse(s, key, cause);
        Step::Tidied
    }

    /// Unless a qualifier holds it back.
    #[inline]
    fn start_waiting(&mut self, s: &mut Section, key: EntryKey, permission: &Permission) -> Step {
        let request = &self.p.entries[key].request;
        if self.meets_qualifier(s, request.kind)
            && let Some(veto) =
                self.closures.ask_qualifiers(s.lane(), &request.work(&self.p.labels), true)
        {
            if veto == Veto::Qualifier {
                self.waiting.set_aside(&mut self.p, s, key, EntryState::Held);
                self.relink(s, key);
            }
            return Step::Tidied;
        }
        self.dequeue(s, key);
        self.grant(s, key, permission);
        Step::Started
    }

    #[inline]
    pub(super) fn dequeue(&mut self, s: &mut Section, key: EntryKey) {
        self.waiting.remove(&mut self.p, s, key);
        self.running.loans_mut().remove(key, self.p.entries[key].request.seq);
    }

    #[inline(always)]
    pub(super) fn follow_policies(&mut self, s: &mut Section) {
        if s.lane_if_locked().is_some_and(|lane| self.closures.follow_policies(lane)) {
            self.refile(s);
        }
    }

    #[cold]
    fn refile(&mut self, s: &mut Section) {
        self.waiting.refile(&mut self.p, s);
        Vec::from_iter(self.running.loans().awaited())
            .into_iter()
            .for_each(|(key, _)| self.relink(s, key));
        self.note_change();
    }

    /// Starts the oldest waiting call that only the items of absent consumers hold up.
    fn pass_streams(&mut self, s: &mut Section) -> Step {
        let mut is_stalled = false;
        for key in Vec::from_iter(self.waiting.by_age().iter(&self.p.entries).take(MOST_LOOKED_AT))
        {
            let entry = &self.p.entries[key];
            if entry.request.kind == Kind::Closure && self.closures.are_held() {
                continue;
            }
            let Some(grant) =
                self.running.grant_past_streams(&self.p, entry, &mut is_stalled, s.now)
            else {
                continue;
            };
            if let Ok(permission) = self.with_thread(s, &entry.request, grant, None) {
                return self.start_waiting(s, key, &permission);
            }
            if self.closures.wait_for_thread(s.lane(), true) == Step::Deferred {
                return Step::Deferred;
            }
        }
        Step::Nothing
    }
}

// Closures that have come through the inbox.
impl Admission {
    /// Takes a batch of them in, and asks for a dispatch. Says whether that was all.
    pub(crate) fn take_in_arrivals(&mut self, s: &mut Section) -> bool {
        self.close_inbox(s);
        let is_all = (0..BATCH).any(|_| !self.enter_arrival(s));
        self.note_change();
        is_all
    }

    /// Nothing in the queue can start, so an arrival that can skips it.
    #[inline]
    fn start_arrival(&mut self, s: &mut Section) -> Step {
        if self.first_arrival(s.now).is_none() {
            return Step::Nothing;
        }
        let started = self.accept_arrival(s, |this, s, it| this.may_start(s, it, None).ok());
        started
            .map(|(key, permission)| self.grant(s, key, &permission))
            .map_or(Step::Tidied, |()| Step::Started)
    }

    /// Ends a closure, and starts the next arrival on its thread if nobody else has a claim to that.
    /// This short cut skips the lane's quota and its ready closures.
    #[inline(always)]
    pub(crate) fn finish_and_take_next(
        &mut self,
        s: &mut Section,
        Holder { id, closure }: Holder,
        ending: Ending,
        job: Job,
    ) -> Option<Assignment> {
        let is_unrivalled = self.closures.are_only_arrivals() && self.waiting.is_empty();
        let thread = closure.filter(|it| is_unrivalled && s.lane().may_pass_on_thread(*it));
        self.p.entries[id.key].closure.take_if(|_| thread.is_some());
        self.finish_closure(s, id, ending, job);
        let thread = thread?;
        let check = |this: &Self, s: &mut Section, it: &Request| {
            this.p.limits.check(&it.claim(), s.now, |_| false).ok()
        };
        let Some((key, grant)) =
            self.first_arrival(s.now).map(drop).and_then(|()| self.accept_arrival(s, check))
        else {
            s.lane().end(thread);
            return None;
        };
        self.acquire::<false>(s, key, grant);
        let (id, workload) = (self.p.work_id(key), self.p.entries[key].request.workload);
        s.lane().pass_on_thread(thread, Granted { id, workload, label: None });
        self.p.entries[key].closure = Some(thread);
        if !self.p.limits.has_free_slot() {
            self.dispatch_state = DispatchState::Settled;
        }
        self.assign(s, id)
    }

    /// Queues the oldest arrival, and says whether there was one.
    fn enter_arrival(&mut self, s: &mut Section) -> bool {
        self.first_arrival(s.now).is_some()
            && self.accept_arrival(s, |_, _, _| None::<()>).is_none()
    }

    #[inline]
    pub(super) fn first_arrival(&mut self, now: Nanos) -> Option<&Arrival> {
        let room = if self.handlers_are_behind() { 0 } else { self.waiting.room() };
        self.closures.inbox_mut().front(room, now)
    }

    /// Makes an entry of the first arrival, and queues it unless it `may_start`.
    #[inline(always)]
    fn accept_arrival<T>(
        &mut self,
        s: &mut Section,
        may_start: impl FnOnce(&Self, &mut Section, &Request) -> Option<T>,
    ) -> Option<(EntryKey, T)> {
        let Arrival { job, workload, call, since } = self.closures.inbox_mut().pop();
        // Arrival times must not decrease along the line, since only its head is timed.
        let newest = self.waiting.by_age().newest();
        let since = newest.map_or(since, |newest| since.max(self.p.entries[newest].request.since));
        s.now = s.now.max(since);
        self.last_seq = s.lane().order_after(self.last_seq);
        let mut request = self.request(workload, Kind::Closure, call, (since, Nanos::MAX));
        request.is_in_line = self.p.limits.goes_by_partition(workload);
        let leave = may_start(self, s, &request).filter(|_| self.waiting.expiry(since) > s.now);
        let key = self.accept(request, Payload::Job(job));
        if leave.is_none() {
            self.waiting.push(&mut self.p, s, key, Room::Free);
        }
        Some((key, leave?))
    }
}

// Loans.
impl Admission {
    #[inline]
    fn is_borrowers_turn(&mut self, s: &mut Section) -> bool {
        self.running.loans().needs_thread()
            && self.closures.has_thread(s.lane())
            && !(self.closures.take_queues_turn()
                && self.p.limits.has_free_slot()
                && self.waiting.next(&self.p, s, true).is_some())
    }

    /// Looks at the oldest entry that a loan may let start. Ahead of the queue, only one that must
    /// borrow and takes a free thread may.
    #[inline]
    fn lend(&mut self, s: &mut Section, is_ahead_of_queue: bool) -> Step {
        let would_take_thread = |(key, lenders)| {
            let request: &Request = &self.p.entries[key].request;
            request.kind == Kind::Closure
                && (self.p.limits.count_only_slots()
                    || matches!(
                        self.may_start(s, request, Some(lenders)),
                        Ok(_) | Err((Need::Thread, _))
                    ))
        };
        let loans = self.running.loans();
        if loans.needs_thread() || loans.candidate().is_some_and(would_take_thread) {
            if self.closures.has_thread(s.lane()) {
                self.running.loans_mut().thread_is_free();
            } else if self.closures.wait_for_thread(s.lane(), true) == Step::Deferred {
                return Step::Deferred;
            }
        }
        let Some((key, lenders)) = self.running.loans().candidate() else { return Step::Nothing };
        let request = &self.p.entries[key].request;
        let need = match self.may_start(s, request, Some(lenders)) {
            _ if request.kind == Kind::Closure && self.closures.are_held() => Need::Consent,
            Err((need, limit)) => match lenders.refusal(need, limit) {
                Some(cause) => {
                    self.refuse(s, key, cause);
                    return Step::Tidied;
                }
                None => need,
            },
            Ok(it)
                if is_ahead_of_queue
                    && !(it.grant.borrows() && it.thread == Some(ThreadSource::Quota)) =>
            {
                return Step::Nothing;
            }
            Ok(permission) => return self.start_waiting(s, key, &permission),
        };
        let until = match need {
            Need::Limit(kind) => self.p.limits.room_at(&request.claim(), kind.scope(), s.now),
            _ => Nanos::MAX,
        };
        self.running.loans_mut().park_candidate(need, &request.claim(), until);
        Step::Tidied
    }

    /// Records who waits for an entry, if it is still waiting itself.
    #[inline]
    pub(crate) fn set_waiters(&mut self, s: &mut Section, id: WorkId, waiters: Lineage) {
        let Some(entry) = self.p.entries.find(id).filter(|entry| entry.is_waiting()) else {
            return;
        };
        let was_awaited = self.running.loans_mut().remove(id.key, id.seq).is_some();
        if !waiters.holders.is_empty() {
            let found = match entry.state {
                EntryState::Held | EntryState::Following => Default::default(),
                _ => self.running.find_lenders(&self.p, s, &entry.request, &waiters),
            };
            self.running.loans_mut().add((id.key, &entry.request), waiters, found);
        } else if !was_awaited {
            return;
        }
        self.note_change();
    }

    /// Finds lenders anew for a batch of the entries behind a link that has changed. Returns where
    /// to go on.
    pub(crate) fn relink_behind(
        &mut self,
        s: &mut Section,
        link: LinkId,
        mut after: Option<EntryKey>,
    ) -> Option<EntryKey> {
        for _ in 0..BATCH {
            self.relink(s, *after.insert(self.running.loans().next_behind(link, after)?));
        }
        after
    }

    pub(super) fn relink(&mut self, s: &mut Section, key: EntryKey) {
        let id = self.p.work_id(key);
        if let Some(waiters) = self.running.loans_mut().remove(key, id.seq) {
            self.set_waiters(s, id, waiters);
        }
    }
}
