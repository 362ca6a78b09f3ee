//! What most work does, without a `Section` and in as few steps as it can.
//!
//! A workload is *plain* if its work meets only its own slots and its pipeline's, and has no time-out and no
//! fleet. Work is plain if it states no params, in such a workload. Each path here does what the general one
//! would, through the same `Limits` and `Counters`. Where anything else is involved, it declines and changes nothing.

use std::mem;
use std::task::Waker;

use super::backlog::Room;
use super::entry::{Entry, EntryState, Payload};
use super::request::{Kind, Request, Start};
use super::{Admission, Assignment, DispatchState, Phase, Section};
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::index::{EntryKey, PartitionKey, WorkloadIndex};
use crate::lane::LaneThreads;
use crate::limits::Claim;
use crate::report::{Caller, Reason};
use crate::task::{Job, WorkId};

#[inline(always)]
fn caller(request: &Request) -> Caller<'_> {
    let Request { workload, since, .. } = *request;
    Caller { workload, since, tenant: request.call.tenant_key(), partition: None }
}

impl Admission {
    #[inline(always)]
    fn is_plain(&self, workload: WorkloadIndex) -> bool {
        self.workloads[workload].is_plain && self.phase == Phase::Open
    }

    /// Whether it is plain, has lent and borrowed nothing, and leaves nothing else to be undone.
    #[inline(always)]
    fn may_end_plainly(&self, entry: &Entry) -> bool {
        self.is_plain(entry.request.workload)
            && entry.grant.is_common()
            && entry.is_counted
            && entry.extras.is_none()
            && entry.request.partition_name.is_none()
            && !self.stalls.has_streams()
            && self.loans.is_idle()
            && !self.spare_room.has_hosts()
    }

    #[inline(always)]
    fn read_clock(&mut self) {
        self.now = self.now.max(self.clock.now());
    }

    /// A future takes a free slot.
    #[inline(always)]
    pub(crate) fn start_plain(
        &mut self,
        workload: WorkloadIndex,
        call: &CallContext,
    ) -> Option<WorkId> {
        if !(self.is_plain(workload) && self.is_quiet()) || call.consumer().is_some() {
            return None;
        }
        let grant = self.limits.check(Claim::plain(workload), self.now, |_| false).ok()?;
        let deadline = call.deadline().map_or(Nanos::MAX, |it| self.clock.reading_at(it));
        let is_timed = self.counters.wants_time(workload, &self.clock);
        if is_timed || deadline != Nanos::MAX {
            self.read_clock();
            if deadline <= self.now {
                return None;
            }
        }
        self.limits.acquire(Claim::plain(workload), grant, self.now);
        self.last_seq += 1;
        let request = Request {
            seq: self.last_seq,
            since: self.now,
            deadline,
            workload,
            partition: PartitionKey::unnamed(workload),
            priority: call.priority().unwrap_or(self.workloads[workload].priority),
            call: call.clone(),
            ..Request::VACANT
        };
        let (key, entry) = self.entries.insert(request, Payload::None);
        (entry.state, entry.grant, entry.is_timed) = (EntryState::Running, grant, is_timed);
        (entry.granted, entry.started) = (self.now, self.now);
        self.backlog.note_start(&entry.request, self.now);
        self.granted.push(&mut self.entries, key);
        self.counters.entered();
        self.counters.submitted(workload);
        match is_timed {
            true => self.counters.started(workload, 0, self.now),
            false => self.counters.started_untimed(workload),
        }
        Some(WorkId { seq: self.last_seq, key, pipeline: self.id })
    }

    /// A future has returned. If others wait, the clock has been read, and a dispatch is due.
    #[inline(always)]
    pub(crate) fn finish_plain(&mut self, key: EntryKey) -> bool {
        let entry = &self.entries[key];
        if !self.may_end_plainly(entry) || self.needs_lane() {
            return false;
        }
        let (request, is_awaited) = (&entry.request, !self.backlog.is_empty());
        let (workload, is_timed) = (request.workload, entry.is_timed);
        if is_timed
            || is_awaited
            || !self.counters.ran_briefly(workload, entry.started, &self.clock)
        {
            self.now = self.now.max(self.clock.now());
            self.counters.ran(workload, entry.started, self.now, is_timed);
        }
        self.counters.used(caller(request), self.now);
        self.counters.ended(Reason::Completed, caller(request), self.now);
        self.counters.left();
        self.limits.release(Claim::plain(workload), entry.grant, entry.granted, self.now);
        if is_awaited {
            self.backlog.review_lines_of(request);
            self.dispatch_state = DispatchState::Dispatch;
        }
        self.granted.remove(&mut self.entries, key);
        self.entries.remove(key);
        true
    }

    /// Whether only futures wait, and only for slots. Then no other starts while the pipeline has none free.
    #[inline(always)]
    fn has_plain_queue(&self) -> bool {
        self.limits.count_only_slots()
            && !self.needs_lane()
            && !self.stalls.has_streams()
            && self.loans.is_idle()
    }

    /// A future that no slot holder waits for joins the queue. The pipeline must have caught up.
    #[inline(always)]
    pub(crate) fn wait_plain(
        &mut self,
        s: &mut Section,
        workload: WorkloadIndex,
        call: &CallContext,
        waker: &Waker,
    ) -> Option<WorkId> {
        if self.has_free_slot()
            || self.backlog.room() == 0
            || !(self.is_plain(workload) && self.has_plain_queue())
        {
            return None;
        }
        let request = self.request(workload, Kind::Future, call.clone(), s.now);
        if request.deadline.min(self.backlog.expiry(s.now)) <= s.now {
            return None;
        }
        let (key, _) = self.entries.insert(request, Payload::Waker(waker.clone()));
        self.counters.entered();
        self.counters.submitted(workload);
        self.backlog.push(&mut self.entries, key, Room::Free, s);
        self.set_alarm(s);
        Some(WorkId { seq: self.last_seq, key, pipeline: self.id })
    }

    /// Gives the only free slot to the future that is next, in place of a dispatch. That must be woken.
    #[inline(always)]
    pub(crate) fn grant_next_plain(&mut self) -> Option<Waker> {
        let mut s = Section::new();
        s.set_time(self.now);
        let waker = self.grant_next(&mut s);
        let effects = s.into_effects();
        debug_assert!(effects.is_none(), "a future's grant has none but its wake-up");
        waker
    }

    #[inline(always)]
    fn grant_next(&mut self, s: &mut Section) -> Option<Waker> {
        let (in_use, limit) = self.limits.slots(None);
        // What falls due later has its alarm already.
        if in_use + 1 != limit
            || !self.has_plain_queue()
            || self.backlog.len(None).1 > 0
            || self.backlog.next_due(&self.entries) <= s.now
        {
            return None;
        }
        let key = self.next_in_line(s, false)?;
        let Entry { request, payload: Payload::Waker(_), .. } = &self.entries[key] else {
            return None;
        };
        let workload = Some(request.workload).filter(|it| self.is_plain(*it))?;
        if !request.is_plain() {
            return None;
        }
        let grant = self.limits.check(Claim::plain(workload), s.now, |_| false).ok()?;
        self.limits.acquire(Claim::plain(workload), grant, s.now);
        self.backlog.remove(&mut self.entries, key, s);
        self.spare_room.vacate(key);
        self.granted.push(&mut self.entries, key);
        let entry = &mut self.entries[key];
        (entry.state, entry.grant, entry.granted, entry.started) =
            (EntryState::Ready, grant, s.now, s.now);
        self.backlog.note_start(&entry.request, s.now);
        self.dispatch_state = DispatchState::None;
        let Payload::Waker(waker) = entry.take_payload() else {
            unreachable!("it has just been seen")
        };
        Some(waker)
    }

    /// A future that has waited for its slot starts.
    #[inline(always)]
    pub(crate) fn start_granted_plain(&mut self, key: EntryKey) -> bool {
        let Entry { request, state, grant, extras, .. } = &self.entries[key];
        let Request { workload, since, deadline, start, .. } = *request;
        let is_ready = *state == EntryState::Ready && start == Start::Promptly && extras.is_none();
        if !(is_ready && grant.is_common() && self.is_plain(workload)) {
            return false;
        }
        self.read_clock();
        if deadline <= self.now {
            return false;
        }
        let entry = &mut self.entries[key];
        (entry.state, entry.started) = (EntryState::Running, self.now);
        self.counters.was_polled(workload, self.now - entry.granted, self.now);
        self.counters.started(workload, self.now - since, self.now);
        true
    }

    /// A closure has returned, and the next arrival of its workload takes over its entry, its thread and its
    /// `assignment`. Gives the job that has ended, whose result is yet to be published.
    #[inline(always)]
    pub(crate) fn take_next_in_place(
        &mut self,
        lane: &mut LaneThreads,
        assignment: &mut Assignment,
        now: Nanos,
    ) -> Option<Job> {
        let (key, thread) = (assignment.holder.id.key, assignment.holder.closure?);
        let entry = &self.entries[key];
        let only_arrivals_wait =
            self.arrivals.is_open() && self.backlog.is_empty() && self.threadless.is_empty();
        let is_settled = self.dispatch_state == DispatchState::None && !self.has_free_slot();
        let may_be_reused = entry.request.is_plain() && entry.request.start == Start::Promptly;
        if !(only_arrivals_wait
            && is_settled
            && may_be_reused
            && self.may_end_plainly(entry)
            && lane.may_run_next(thread))
        {
            return None;
        }
        let (workload, room) = (entry.request.workload, self.room_for_arrivals());
        let next = self.arrivals.front(room, now.max(self.now))?;
        let now = now.max(self.now).max(next.since);
        if next.workload != workload
            || self.backlog.expiry(next.since) <= now
            || next.call.consumer().is_some()
        {
            return None;
        }
        let claim = Claim::plain(workload);
        self.limits.release(claim, entry.grant, entry.granted, now);
        let is_allowed = self.limits.check(claim, now, |_| false).is_ok();
        self.limits.acquire(claim, entry.grant, now);
        if !is_allowed {
            return None;
        }
        let (next, entry) = (self.arrivals.pop(), &mut self.entries[key]);
        self.counters.ran(workload, entry.started, now, true);
        self.counters.used(caller(&entry.request), now);
        self.counters.ended(Reason::Completed, caller(&entry.request), now);
        self.counters.submitted(workload);
        self.counters.started(workload, now - next.since, now);
        (self.now, self.last_seq) = (now, lane.order_after(self.last_seq) + 1);
        (entry.request.seq, entry.request.since) = (self.last_seq, next.since);
        (entry.granted, entry.started) = (now, now);
        if !(next.call.is_empty() && entry.request.call.is_empty()) {
            entry.request.priority =
                next.call.priority().unwrap_or(self.workloads[workload].priority);
            (entry.request.call, entry.request.deadline) = (next.call.clone(), Nanos::MAX);
        }
        if self.granted.newest() != Some(key) {
            self.granted.remove(&mut self.entries, key);
            self.granted.push(&mut self.entries, key);
        }
        if let Job::Joined(task) = &next.job {
            task.set_key(key);
        }
        lane.run_next(thread, self.last_seq, now);
        (assignment.holder.id.seq, assignment.call) = (self.last_seq, next.call);
        Some(mem::replace(&mut assignment.job, next.job))
    }
}
