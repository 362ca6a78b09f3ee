//! Starting waiting work: first in the queue's order with what is free, then by age with loans.

use std::ops::ControlFlow;
use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;

use super::admit::nested_refusal;
use super::entry::{EntryState, Payload};
use super::loans::{Lenders, Need};
use super::request::{Kind, Request, Start};
use super::{Admission, BATCH, DispatchState, Phase, Section};
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::effect::Effect;
use crate::error::{Cause, Error, Obstacle};
use crate::index::EntryKey;
use crate::lane::{Granted, ThreadSource, Veto};
use crate::limits::{Blocked, Grant, LimitKind, LimitScope};
use crate::task::{Holder, Job, Lineage, LinkId, WorkId};

/// Where work gets all that it needs.
pub(super) struct Permission {
    pub(super) grant: Grant,
    pub(super) lenders: Option<Lenders>,
    /// `None` for a future.
    pub(super) thread: Option<ThreadSource>,
}

/// A closure that a thread is to run now.
pub(crate) struct Assignment {
    pub(crate) holder: Holder,
    pub(crate) job: Job,
    pub(crate) call: CallContext,
    pub(crate) since: Nanos,
}

/// What one step of a dispatch has done.
#[derive(PartialEq)]
pub(super) enum Step {
    Started,
    /// It has shed, taken in or set aside one entry.
    Tidied,
    /// It has found a pipeline's or a workload's work blocked.
    Blocked,
    /// A closure is next, and must wait its turn at the lane's free threads.
    Deferred,
    Nothing,
}

impl Admission {
    /// Starts everything that can start.
    #[inline]
    pub(crate) fn dispatch(&mut self, s: &mut Section) {
        while let Some(lender) =
            s.lane_if_locked().and_then(|it| it.next_repaid_lender(self.id.index))
        {
            self.loans.repaid(Need::Thread, lender);
        }
        self.dispatch_state = DispatchState::None;
        if self.is_quiet() {
            return;
        }
        s.read_clock(&self.clock);
        self.blocks.clear();
        self.loans.blocks_cleared();
        let (mut left, mut borrower_is_first) = (BATCH, self.is_borrowers_turn(s));
        while left > 0 {
            self.follow_policies(s);
            let mut step = self.shed(s);
            if step == Step::Nothing {
                step = self.find_thread_for_permit(s);
            }
            if step == Step::Nothing && borrower_is_first {
                step = self.lend(s, true);
                self.borrower_went_last = step == Step::Started;
                borrower_is_first = step == Step::Tidied;
            }
            if step == Step::Nothing {
                step = self.start_next(s);
            }
            if step == Step::Nothing {
                step = self.lend(s, false);
            }
            if step == Step::Nothing && self.stalls.has_streams() {
                step = self.pass_absent_consumers(s);
            }
            match step {
                Step::Started | Step::Blocked => {}
                Step::Tidied => left -= 1,
                Step::Deferred | Step::Nothing => break,
            }
        }
        self.unblock(s);
        if self.arrivals.is_open() && !self.inbox_may_be_open(s) {
            // Something may have arrived since the last look.
            self.close_inbox(s);
            s.lane().request_dispatch(self.id.index);
        }
        self.tell_lane(s);
        if left == 0 {
            // No earlier, so that other pipelines' alarms ring between its batches.
            self.alarm.want(s.now, &mut s.effects);
            self.dispatch_state = DispatchState::CatchUp;
        } else {
            self.set_alarm(s);
            self.dispatch_state = DispatchState::None;
        }
    }

    /// Where work would get all that it needs, or the first thing in its way.
    #[inline(always)]
    pub(super) fn may_start(
        &self,
        s: &mut Section,
        request: &Request,
        lenders: Option<Lenders>,
    ) -> Result<Permission, (Need, Obstacle)> {
        let can_borrow =
            |kind| lenders.is_some_and(|it| self.loans.can_borrow(&self.entries, &it, kind));
        let checked = self.limits.check(request.claim(), s.now, can_borrow);
        let grant = checked.map_err(|it| (Need::Limit(it.kind), it.obstacle))?;
        // Nested work does not stay behind blocked work, which may be waiting for its ancestor.
        if let Some(obstacle) = self.block_of(request)
            && lenders.is_none_or(|it| it.of(LimitKind::Pipeline).is_none())
        {
            return Err((Need::Turn, obstacle));
        }
        self.with_thread(s, request, grant, lenders)
    }

    #[inline(always)]
    pub(super) fn with_thread(
        &self,
        s: &mut Section,
        request: &Request,
        grant: Grant,
        lenders: Option<Lenders>,
    ) -> Result<Permission, (Need, Obstacle)> {
        if request.kind == Kind::Future {
            return Ok(Permission { grant, lenders, thread: None });
        }
        let (lane, index) = (s.lane(), self.id.index);
        let own = lane.has_thread_for(index).then_some(ThreadSource::Quota);
        match own.or_else(|| lane.ask_for_loan(lenders?.of_thread?, index)) {
            None => Err((Need::Thread, Obstacle::Lane(lane.max_running()))),
            thread => Ok(Permission { grant, lenders, thread }),
        }
    }

    /// What holds up earlier work that this must not overtake.
    #[inline]
    pub(super) fn block_of(&self, request: &Request) -> Option<Obstacle> {
        if self.limits.count_only_slots() || self.backlog.is_empty() {
            None
        } else {
            self.blocks.of(request.workload)
        }
    }

    /// What the qualifiers say. A child qualifier that has said no is not asked again.
    #[inline]
    pub(super) fn veto(&mut self, s: &mut Section, request: &Request) -> Option<Veto> {
        let veto = self.ask_qualifiers(s, request);
        self.is_held |= veto == Some(Veto::ChildQualifier);
        veto
    }

    #[inline]
    fn ask_qualifiers(&self, s: &mut Section, request: &Request) -> Option<Veto> {
        if request.kind == Kind::Future || !s.lane().has_qualifier() {
            return None;
        }
        if self.is_held {
            return Some(Veto::ChildQualifier);
        }
        self.tell_lane(s);
        s.lane().ask_qualifiers(self.id.index, &request.work(&self.labels))
    }

    #[inline]
    fn shed(&mut self, s: &mut Section) -> Step {
        let overdue = match self.phase {
            Phase::Closed => self.backlog.by_age().oldest().map(|key| (key, Cause::ShutDown)),
            _ => self.backlog.overdue(&self.entries, s.now),
        };
        if let Some((key, cause)) = overdue {
            self.refuse(s, key, cause);
            return Step::Tidied;
        }
        if !self.limits.count_only_slots()
            && (self.loans.notify_due(s.now) || self.review_line(s) == Step::Tidied)
        {
            return Step::Tidied;
        }
        if self.arrivals.oldest_since().is_none_or(|since| self.backlog.expiry(since) > s.now) {
            return Step::Nothing;
        }
        if self.enter_arrival(s) { Step::Tidied } else { Step::Nothing }
    }

    #[inline]
    fn start_next(&mut self, s: &mut Section) -> Step {
        if !self.has_free_slot() || self.blocks.of_pipeline().is_some() {
            return Step::Nothing;
        }
        let wants_thread = self.needs_lane() && !self.is_held;
        let has_thread = wants_thread && s.lane().has_thread_for(self.id.index);
        if wants_thread && !has_thread {
            let Some(first) = self.next_in_line(s, true) else { return self.start_arrival(s) };
            // Or it would ask for a thread, decline it and ask again, without end.
            if !self.limits.count_only_slots()
                && let Err(by) =
                    self.limits.check(self.entries[first].request.claim(), s.now, |_| false)
            {
                return self.step_past(s, first, by);
            }
            s.lane().wait_for_thread(self.id.index);
            let is_closure = self.entries[first].request.kind == Kind::Closure;
            if is_closure && s.lane().defer_if_thread_is_free(self.id.index) {
                return Step::Deferred;
            }
        }
        let Some(key) = self.next_in_line(s, has_thread) else {
            return if has_thread { self.start_arrival(s) } else { Step::Nothing };
        };
        match self.may_start(s, &self.entries[key].request, None) {
            Ok(permission) => self.start_waiting(s, key, &permission),
            Err((Need::Limit(kind), obstacle)) => {
                self.step_past(s, key, Blocked { kind, obstacle })
            }
            Err(_) => {
                unreachable!("the queue offers no closure without a thread, and no blocked work")
            }
        }
    }

    #[inline]
    pub(super) fn next_in_line(&mut self, s: &mut Section, closures_too: bool) -> Option<EntryKey> {
        let has_room = |workload| {
            self.limits.may_have_slot_for(workload) && self.blocks.of(workload).is_none()
        };
        self.backlog.next(&self.entries, closures_too, has_room, s)
    }

    /// Unless a qualifier holds it back.
    #[inline]
    pub(super) fn start_waiting(
        &mut self,
        s: &mut Section,
        key: EntryKey,
        permission: &Permission,
    ) -> Step {
        match self.ask_qualifiers(s, &self.entries[key].request) {
            None => {
                self.dequeue(s, key);
                self.grant(s, key, permission);
                return Step::Started;
            }
            Some(Veto::ChildQualifier) => self.is_held = true,
            Some(Veto::Qualifier) => {
                self.backlog.unfile(&mut self.entries, key, s);
                self.entries[key].state = EntryState::Held;
                self.relink(s, key);
            }
        }
        Step::Tidied
    }

    #[inline]
    pub(super) fn dequeue(&mut self, s: &mut Section, key: EntryKey) {
        self.backlog.remove(&mut self.entries, key, s);
        if let Some(routes) = self.limits.routes() {
            routes.queued(self.entries[key].request.partition, -1);
        }
        self.spare_room.vacate(key);
        self.loans.remove(key, self.entries[key].request.seq);
    }

    /// Gives free room to blocked submissions, oldest first.
    #[inline]
    fn unblock(&mut self, s: &mut Section) {
        while let Some(key) = self.backlog.unblock_one(&self.entries, s) {
            if self.entries[key].request.kind == Kind::Closure {
                self.loans.remove(key, self.entries[key].request.seq);
                self.let_submitter_go(s, key);
            }
        }
    }

    #[inline]
    pub(super) fn let_submitter_go(&mut self, s: &mut Section, key: EntryKey) {
        if let Some(parker) = self.entries[key].extras.as_mut().and_then(|it| it.submitter.take()) {
            s.effects.push(Effect::Unpark(parker));
        }
    }

    #[inline(always)]
    pub(super) fn follow_policies(&mut self, s: &mut Section) {
        if let Some(lane) = s.lane_if_locked()
            && lane.policy_version() != self.policy_version
        {
            self.refile(s);
        }
    }

    #[cold]
    fn refile(&mut self, s: &mut Section) {
        (self.policy_version, self.is_held) = (s.lane().policy_version(), false);
        self.backlog.refile(&mut self.entries, s);
        let awaited = Vec::from_iter(self.loans.awaited());
        awaited.into_iter().for_each(|(key, _)| self.relink(s, key));
        self.note_change();
    }

    // Granting and starting.

    /// Gives an entry its slot, and sends for whoever will run it.
    #[inline(always)]
    pub(super) fn grant(&mut self, s: &mut Section, key: EntryKey, permission: &Permission) {
        let &Permission { grant, ref lenders, thread } = permission;
        self.acquire(s, key, grant);
        if let Some(lenders) = lenders {
            for kind in LimitKind::ALL.into_iter().filter(|kind| grant.has_borrowed(*kind)) {
                let lender = lenders.of(kind).expect("it has offered the loan");
                self.loans.lend(kind, lender.key, key);
            }
        }
        // A blocked submitter that lends must not run on beside its borrower.
        if !grant.borrows() && !matches!(thread, Some(ThreadSource::Lender(_))) {
            self.let_submitter_go(s, key);
        }
        match thread {
            Some(thread) => self.give_thread(s, key, thread),
            None => {
                if let Payload::Waker(waker) = self.entries[key].take_payload() {
                    s.effects.push(Effect::Wake(waker));
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn give_thread(&mut self, s: &mut Section, key: EntryKey, thread: ThreadSource) {
        let id = self.work_id(key);
        let entry = &mut self.entries[key];
        let (workload, label) = (entry.request.workload, entry.request.own_label().cloned());
        let closure =
            *entry.closure.insert(s.lane().grant(Granted { id, workload, label }, thread));
        match entry.extras.as_ref().and_then(|extras| extras.helper.clone()) {
            Some(helper) => s.effects.push(Effect::Wake(helper)),
            None => s.lane().make_ready(closure),
        }
    }

    #[inline(always)]
    pub(super) fn acquire(&mut self, s: &Section, key: EntryKey, mut grant: Grant) {
        if self.limits.observes_any() {
            self.forecast(s, key, &mut grant);
        }
        let entry = &mut self.entries[key];
        (entry.grant, entry.state, entry.granted, entry.started) =
            (grant, EntryState::Ready, s.now, s.now);
        self.limits.acquire(entry.request.claim(), grant, s.now);
        self.backlog.note_start(&entry.request, s.now);
        self.stalls.count(&entry.request, 1);
        self.granted.push(&mut self.entries, key);
    }

    #[cold]
    fn forecast(&mut self, s: &Section, key: EntryKey, grant: &mut Grant) {
        let request = &self.entries[key].request;
        // While nothing ends, the stall is all there is to go by.
        let stall = self.granted.oldest().map_or(0, |oldest| {
            s.now.saturating_sub(self.entries[oldest].granted.max(self.counters.last_end()))
        });
        let run = self.counters.time_for(Some(request.workload), 0, 1).max(stall);
        if let Some(forecast) =
            self.limits.forecast(request.claim(), grant, [s.now, request.deadline, run])
        {
            self.counters.forecast(request.workload, forecast);
        }
    }

    /// Moves a ready entry to running, unless its deadline has passed on the way.
    #[inline(always)]
    fn start(&mut self, s: &mut Section, key: EntryKey) -> bool {
        s.read_clock(&self.clock);
        let request = &self.entries[key].request;
        let expiry = self.backlog.expiry(request.since);
        let cause = match request.start {
            _ if request.deadline <= s.now => Cause::Deadline,
            Start::AfterTurn if expiry <= s.now => {
                Cause::MaxLatency(Duration::from_nanos(expiry - request.since))
            }
            _ => {
                self.mark_running(s, key);
                return true;
            }
        };
        self.refuse(s, key, cause);
        false
    }

    #[inline(always)]
    pub(super) fn mark_running(&mut self, s: &mut Section, key: EntryKey) {
        let entry = &mut self.entries[key];
        (entry.state, entry.started) = (EntryState::Running, s.now);
        let is_permit = entry.request.is_permit();
        if !is_permit {
            self.limits.start(entry.request.claim(), entry.grant, s.now);
        }
        let waited = if is_permit { entry.granted } else { s.now } - entry.request.since;
        self.counters.started(entry.request.workload, waited, s.now);
        if let Some(closure) = entry.closure {
            s.lane().start(closure);
        }
    }

    /// Starts a closure that has left the lane's ready ones.
    #[inline(always)]
    pub(crate) fn assign(&mut self, s: &mut Section, id: WorkId) -> Option<Assignment> {
        if !self.start(s, id.key) {
            return None;
        }
        let entry = &mut self.entries[id.key];
        let Payload::Job(mut job) = entry.take_payload() else {
            unreachable!("a closure has a job")
        };
        let (holder, request) = (Holder { id, closure: entry.closure }, &entry.request);
        let (mut call, since) = (request.call.clone(), request.since);
        if let Some(due) = self.timeouts.due(request.workload, s.now) {
            call = call.ending_by(self.clock.instant_at(due));
            self.fail_at(s, id.key, due, &mut job);
        }
        Some(Assignment { holder, job, call, since })
    }

    /// Takes an unstarted closure for the thread that waits for it: now, or when it has a slot.
    pub(crate) fn help(
        &mut self,
        s: &mut Section,
        id: WorkId,
        helper: &Waker,
    ) -> Option<Assignment> {
        let Some(closure) = self.entries[id.key].closure else {
            self.entries[id.key].extras().helper = Some(helper.clone());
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
        let entry = &self.entries[id.key];
        if entry.state == EntryState::Ready
            && (self.limits.count_only_slots()
                || entry.request.is_permit()
                || self.has_turn(s, id.key))
            && self.start(s, id.key)
        {
            return Poll::Ready(Ok(self
                .timeouts
                .due(self.entries[id.key].request.workload, s.now)));
        }
        self.poll_waiting(s, id, waker).map_ok(|()| None)
    }

    /// A future that was woken has been polled.
    #[inline]
    pub(crate) fn note_poll(&mut self, s: &mut Section, id: WorkId) {
        let entry = &self.entries[id.key];
        // One that has waited for its rate's turn was not kept waiting by its executor.
        if entry.state == EntryState::Ready && entry.due().is_none() {
            s.read_clock(&self.clock);
            self.counters.was_polled(entry.request.workload, s.now - entry.granted, s.now);
        }
    }

    /// It is never `Ready(Ok)`.
    pub(super) fn poll_waiting(
        &mut self,
        s: &mut Section,
        id: WorkId,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        match self.entries[id.key].take_payload() {
            Payload::Refused(error) => {
                self.entries.remove(id.key);
                return Poll::Ready(Err(*error));
            }
            Payload::Waker(known) if known.will_wake(waker) => {
                self.entries[id.key].payload = Payload::Waker(known);
            }
            outdated => {
                self.entries[id.key].payload = Payload::Waker(waker.clone());
                s.effects.push(Effect::Discard(Box::new(outdated)));
            }
        }
        Poll::Pending
    }

    // Loans.

    /// Borrowers and the queue take a pipeline's threads in turn, so that neither starves.
    #[inline]
    fn is_borrowers_turn(&mut self, s: &mut Section) -> bool {
        if !self.loans.needs_thread() || !s.lane().has_thread_for(self.id.index) {
            return false;
        }
        let queue_may_start = self.has_free_slot() && !self.is_held;
        !(std::mem::take(&mut self.borrower_went_last)
            && queue_may_start
            && self.next_in_line(s, true).is_some())
    }

    /// Looks at the oldest entry that a loan may let start. Ahead of the queue, only one that must
    /// borrow and takes a free thread may.
    #[inline]
    fn lend(&mut self, s: &mut Section, is_ahead_of_queue: bool) -> Step {
        let would_take_thread = |(key, lenders)| {
            let request: &Request = &self.entries[key].request;
            request.kind == Kind::Closure
                && (self.limits.count_only_slots()
                    || matches!(
                        self.may_start(s, request, Some(lenders)),
                        Ok(_) | Err((Need::Thread, _))
                    ))
        };
        if self.loans.needs_thread() || self.loans.candidate().is_some_and(would_take_thread) {
            if s.lane().has_thread_for(self.id.index) {
                self.loans.thread_is_free();
            } else {
                s.lane().wait_for_thread(self.id.index);
                if s.lane().defer_if_thread_is_free(self.id.index) {
                    return Step::Deferred;
                }
            }
        }
        let Some((key, lenders)) = self.loans.candidate() else { return Step::Nothing };
        let request = &self.entries[key].request;
        let need = match self.may_start(s, request, Some(lenders)) {
            _ if request.kind == Kind::Closure && self.is_held => Need::Consent,
            Err((need, obstacle)) => match nested_refusal(need, obstacle, Some(&lenders)) {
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
            Need::Limit(kind) => self.room_at(s, request, kind.scope()),
            _ => Nanos::MAX,
        };
        self.loans.park_candidate(need, request.claim(), until);
        Step::Tidied
    }

    /// Records who waits for an entry, if it is still waiting itself.
    #[inline]
    pub(crate) fn set_waiters(&mut self, s: &mut Section, id: WorkId, waiters: Lineage) {
        let Some(entry) = self.entries.find(id).filter(|entry| entry.is_waiting()) else { return };
        let was_awaited = self.loans.remove(id.key, id.seq).is_some();
        if !waiters.holders.is_empty() {
            let found = match entry.state {
                EntryState::Held | EntryState::Following => Default::default(),
                _ => self.find_lenders(s, &entry.request, &waiters),
            };
            self.loans.add((id.key, &entry.request), waiters, found);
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
            self.relink(s, *after.insert(self.loans.next_behind(link, after)?));
        }
        after
    }

    pub(super) fn relink(&mut self, s: &mut Section, key: EntryKey) {
        let id = self.work_id(key);
        if let Some(waiters) = self.loans.remove(key, id.seq) {
            self.set_waiters(s, id, waiters);
        }
    }

    pub(super) fn find_lenders(
        &self,
        s: &mut Section,
        request: &Request,
        waiters: &Lineage,
    ) -> (Lenders, SmallVec<[LinkId; 1]>) {
        let (mut lenders, is_closure) = (Lenders::default(), request.kind == Kind::Closure);
        let links = waiters.visit_waiting(self.id, |holder| {
            let id = holder.id;
            if let Some(entry) = self.entries.find(id).filter(|_| id.pipeline == self.id) {
                let shares = |it: &LimitScope| {
                    it.subject(entry.request.claim()) == it.subject(request.claim())
                };
                for scope in LimitScope::ALL.into_iter().filter(shares) {
                    lenders.of_scope[scope as usize].get_or_insert(id);
                }
            }
            if is_closure && id.pipeline.lane == self.id.lane && s.lane().holds_thread(holder) {
                lenders.of_thread.get_or_insert(holder);
            }
            match lenders.of_scope.contains(&None) || (is_closure && lenders.of_thread.is_none()) {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        });
        (lenders, links)
    }
}
