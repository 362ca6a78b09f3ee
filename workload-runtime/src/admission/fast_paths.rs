//! What most work does, with no lane, no effects and no dispatch.
//!
//! A workload is *plain* if its work meets only its own slots and its pipeline's, and has no time-out and no
//! fleet. Work is plain if it states no cost or partition, in such a workload. Each path here takes the general
//! steps, compiled for plain work. Where anything else is involved, it declines and changes nothing.

use std::mem::{self, ManuallyDrop};
use std::task::Waker;

use super::entry::{Entry, EntryState, Payload};
use super::request::{Kind, Request, Start};
use super::waiting::Room;
use super::{Admission, Assignment, AtOnce, DispatchState, Section, WorkloadTraits};
use crate::call::{CallContext, CallParams};
use crate::clock::Nanos;
use crate::index::{ClosureKey, EntryKey, WorkloadIndex};
use crate::judgement::RunReport;
use crate::lane::{Granted, LaneThreads};
use crate::limits::{Claim, SlotUse};
use crate::report::Reason;
use crate::task::{Holder, Job, WorkId};

/// A locked pipeline, outside a section.
pub(crate) struct FastPath<'a>(pub(crate) &'a mut Admission);

impl FastPath<'_> {
    #[inline(always)]
    fn is_plain(&self, workload: WorkloadIndex) -> bool {
        self.0.workloads[workload].is_plain
    }

    /// Whether it is plain, has lent and borrowed nothing, and leaves nothing to be learnt or undone.
    #[inline(always)]
    fn may_end_plainly(&self, entry: &Entry, report: RunReport) -> bool {
        let WorkloadTraits { ends_plainly, is_elastic, .. } =
            self.0.workloads[entry.request.workload];
        ends_plainly
            && (!is_elastic || (!entry.is_timed && report.is_success()))
            && entry.grant.holds_only_common()
            && entry.is_counted
            && entry.extras.is_none()
            && entry.request.partition_name.is_none()
            && self.0.running.is_plain()
            && !self.0.waiting.has_spare_room_in_use()
    }

    /// Whether only futures wait, and only for slots. Then no other starts while the pipeline has none free.
    #[inline(always)]
    fn has_plain_queue(&self) -> bool {
        self.0.p.limits.count_only_slots() && !self.0.needs_lane() && self.0.running.is_plain()
    }

    /// Takes steps that have no effects, so that of their section only the time is left.
    #[inline(always)]
    fn take<R>(self, steps: impl FnOnce(&mut Admission, &mut Section) -> R) -> R {
        let mut section = ManuallyDrop::new(Section::at(self.0.now));
        let result = steps(self.0, &mut section);
        debug_assert!(section.effects.is_empty());
        self.0.now = section.now;
        result
    }

    /// A future takes a free slot.
    #[inline(always)]
    pub(crate) fn start(self, workload: WorkloadIndex, call: &CallContext) -> Option<WorkId> {
        if !(self.is_plain(workload) && self.0.is_quiet()) || call.consumer().is_some() {
            return None;
        }
        let grant = self.0.p.limits.check_common(workload)?;
        self.take(
            #[inline(always)]
            |it, s| {
                let is_timed = it.p.counters.wants_time(workload, &it.p.clock)
                    || (it.workloads[workload].is_elastic
                        && !it.p.limits.may_miss_success(workload));
                let key = it.enter_at_once(s, workload, call, is_timed)?;
                it.count_in::<true>(key);
                it.acquire::<true>(s, key, grant);
                it.running.start::<true>(&mut it.p, s, key);
                Some(WorkId { seq: it.last_seq, key, pipeline: it.p.id })
            },
        )
    }

    /// The same under rates or a time-out. It also says when the future times out.
    #[inline(always)]
    pub(crate) fn start_paced(
        self,
        workload: WorkloadIndex,
        call: &CallContext,
    ) -> Option<(WorkId, Option<Nanos>)> {
        #[inline(never)]
        fn start(
            path: FastPath<'_>,
            workload: WorkloadIndex,
            call: &CallContext,
        ) -> Option<AtOnce> {
            path.take(|it, s| it.start_at_once(s, workload, call, const { &CallParams::NONE }))
        }
        let WorkloadTraits { is_plain, ends_plainly, .. } = self.0.workloads[workload];
        match (ends_plainly && !is_plain).then(|| start(self, workload, call))?? {
            AtOnce::Running(id, due) => Some((id, due)),
            AtOnce::AfterTurn(_) => unreachable!("only a request takes a turn"),
        }
    }

    /// A future has returned. If others wait, the clock has been read, and a dispatch is due.
    #[inline(always)]
    pub(crate) fn finish(self, key: EntryKey, report: RunReport) -> bool {
        if !self.may_end_plainly(&self.0.p.entries[key], report) || self.0.needs_lane() {
            return false;
        }
        self.take(
            #[inline(always)]
            |it, s| {
                it.running.conclude::<true>(
                    &mut it.p,
                    s,
                    key,
                    RunReport::default(),
                    Reason::Completed,
                );
                it.end::<true>(s, key);
                if !it.waiting.is_empty() {
                    s.read_clock(&it.p.clock);
                    it.dispatch_state = DispatchState::Due;
                }
            },
        );
        true
    }

    /// A producing thread takes a free slot for its job, and the right to the thread goes with that. Says whether the
    /// run is among those that are timed.
    #[inline(always)]
    pub(crate) fn start_here(
        self,
        lane: &mut LaneThreads,
        producer: ClosureKey,
        workload: WorkloadIndex,
        call: &CallContext,
    ) -> Option<(Holder, bool)> {
        let Self(it) = self;
        let id = FastPath(it).start(workload, call)?;
        let entry = &mut it.p.entries[id.key];
        entry.closure =
            Some(lane.move_thread_to_job(producer, Granted { id, workload, label: None }, it.now));
        Some((Holder { id, closure: entry.closure }, entry.is_timed))
    }

    /// Such a job has returned, and nothing waits for its slot. Its thread is left to the caller.
    #[inline(always)]
    pub(crate) fn finish_here(self, key: EntryKey, report: RunReport) -> Option<Nanos> {
        let Self(it) = self;
        (it.is_quiet() && FastPath(it).finish(key, report)).then_some(it.now)
    }

    /// A future that no slot holder waits for joins the queue. The pipeline must have caught up. It needs a section,
    /// since it may set the alarm.
    #[inline(always)]
    pub(crate) fn wait(
        self,
        s: &mut Section,
        workload: WorkloadIndex,
        call: &CallContext,
        waker: &Waker,
    ) -> Option<WorkId> {
        let is_full = !self.0.p.limits.has_free_slot() && self.0.waiting.room() > 0;
        if !(is_full && self.is_plain(workload) && self.has_plain_queue()) {
            return None;
        }
        let Self(it) = self;
        let deadline = it.deadline_of(call);
        if deadline.min(it.waiting.expiry(s.now)) <= s.now {
            return None;
        }
        let request = it.request(workload, Kind::Future, call.clone(), (s.now, deadline));
        let (key, _) = it.p.entries.insert(request, Payload::Waker(waker.clone()));
        it.count_in::<true>(key);
        it.waiting.push(&mut it.p, s, key, Room::Free);
        it.set_alarm(s);
        Some(WorkId { seq: it.last_seq, key, pipeline: it.p.id })
    }

    /// Gives the only free slot to the future that is next, in place of a dispatch. That must be woken.
    #[inline(always)]
    pub(crate) fn grant_next(self) -> Option<Waker> {
        let (Admission { p, waiting, now, .. }, slots) = (&*self.0, self.0.p.limits.slots(None));
        // What falls due later has its alarm already.
        let is_all = slots.in_use + 1 == slots.limit && waiting.amount(None).blocked == 0;
        if !(is_all && self.has_plain_queue() && waiting.next_due(&p.entries) > *now) {
            return None;
        }
        self.take(
            #[inline(always)]
            |it, s| {
                let key = it.waiting.next(&it.p, s, false)?;
                let Entry { request, payload: Payload::Waker(_), .. } = &it.p.entries[key] else {
                    return None;
                };
                let is_plain = request.is_plain() && it.workloads[request.workload].is_plain;
                let grant = is_plain.then(|| it.p.limits.check_common(request.workload))??;
                it.waiting.remove(&mut it.p, s, key);
                it.acquire::<true>(s, key, grant);
                it.dispatch_state = DispatchState::Settled;
                let Payload::Waker(waker) = it.p.entries[key].take_payload() else {
                    unreachable!("it has just been seen")
                };
                Some(waker)
            },
        )
    }

    /// A future that has waited for its slot starts.
    #[inline(always)]
    pub(crate) fn start_granted(self, key: EntryKey) -> bool {
        let Entry { request, state, grant, extras, granted, .. } = &self.0.p.entries[key];
        let (&Request { workload, deadline, start, .. }, granted) = (request, *granted);
        let is_ready = *state == EntryState::Ready && start == Start::Promptly && extras.is_none();
        (is_ready && grant.is_common() && self.is_plain(workload))
            && self.take(
                #[inline(always)]
                |it, s| {
                    s.read_clock(&it.p.clock);
                    if deadline > s.now {
                        it.p.counters.was_polled(workload, s.now - granted, s.now);
                        it.running.start::<true>(&mut it.p, s, key);
                    }
                    deadline > s.now
                },
            )
    }

    /// A closure has returned, and the next arrival of its workload takes over its entry, its thread and its
    /// `assignment`. Gives the job that has ended, whose result is yet to be published.
    #[inline(always)]
    pub(crate) fn take_next_in_place(
        self,
        lane: &mut LaneThreads,
        assignment: &mut Assignment,
        now: Nanos,
    ) -> Option<Job> {
        let (key, thread) = (assignment.holder.id.key, assignment.holder.closure?);
        let (Admission { p, closures, waiting, .. }, entry) = (&*self.0, &self.0.p.entries[key]);
        let only_arrivals_wait = closures.are_only_arrivals() && waiting.is_empty();
        let is_settled =
            self.0.dispatch_state == DispatchState::Settled && !p.limits.has_free_slot();
        let may_be_reused = self.0.workloads[entry.request.workload].is_plain
            && entry.request.is_plain()
            && entry.request.start == Start::Promptly;
        if !(only_arrivals_wait
            && is_settled
            && may_be_reused
            && self.may_end_plainly(entry, RunReport::default())
            && lane.may_run_next(thread))
        {
            return None;
        }
        let (workload, grant, Self(it)) =
            (entry.request.workload, entry.grant.known_as::<true>(), self);
        let now = now.max(it.now);
        let next = it
            .first_arrival(now)
            .filter(|it| it.workload == workload && it.call.consumer().is_none())?;
        let (since, now) = (next.since, now.max(next.since));
        let claim = &Claim::plain(workload);
        it.p.limits.release(claim, grant, SlotUse::default(), now);
        let is_allowed = it.p.limits.check_common(workload).is_some();
        it.p.limits.acquire(claim, grant, now);
        if !is_allowed || it.waiting.expiry(since) <= now {
            return None;
        }
        let (next, s) = (it.closures.inbox_mut().pop(), &mut *ManuallyDrop::new(Section::new()));
        s.set_time(now);
        it.running.conclude::<true>(&mut it.p, s, key, RunReport::default(), Reason::Completed);
        (it.now, it.last_seq) = (now, lane.order_after(it.last_seq) + 1);
        let Entry { request, granted, .. } = &mut it.p.entries[key];
        (request.seq, request.since, *granted) = (it.last_seq, since, now);
        if !(next.call.is_empty() && request.call.is_empty()) {
            request.priority = next.call.priority().unwrap_or(it.workloads[workload].priority);
            (request.call, request.deadline) = (next.call.clone(), Nanos::MAX);
        }
        it.p.counters.submitted(workload);
        it.running.start::<true>(&mut it.p, s, key);
        it.running.renew(&mut it.p, key);
        if let Job::Joined(task) = &next.job {
            task.set_key(key);
        }
        lane.run_next(thread, it.last_seq, now);
        (assignment.holder.id.seq, assignment.call) = (it.last_seq, next.call);
        Some(mem::replace(&mut assignment.job, next.job))
    }
}
