//! The ends of entries, and the return of what they hold.

use std::sync::Arc;

use super::entry::{EntryState, Payload};
use super::request::Start;
use super::{Admission, Section};
use crate::clock::Nanos;
use crate::contain::Panic;
use crate::effect::Effect;
use crate::error::{Cause, Error};
use crate::fingerprint::Reply;
use crate::index::EntryKey;
use crate::judgement::{Judgement, Outcome, RunReport};
use crate::limits::FinishedRun;
use crate::report::{Forecast, Reason};
use crate::task::{Job, Runnable, WorkId};

/// How work that had started came to its end.
pub(crate) enum Ending {
    Returned(RunReport),
    Panicked(Panic),
    /// A running future was dropped.
    Dropped(RunReport),
    /// A future was dropped because it was still pending at this time, and its destructor may have panicked.
    TimedOut(Nanos, Option<Panic>),
}

/// A failure after this part of the caller's time is taken for that running out. Whoever enforces a
/// deadline may keep a margin.
const MOST_OF_TIME: f64 = 0.8;

impl Admission {
    /// Ends a closure. One that has returned leaves nothing of a user's in a detached `job`.
    #[inline]
    pub(crate) fn finish_closure(&mut self, s: &mut Section, id: WorkId, ending: Ending, job: Job) {
        if self.entries[id.key].due().is_some() {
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
        let Some(kept) = self.entries[id.key].extras().on_failure.take() else {
            if let Ending::Panicked(message) = ending {
                self.report_late_panic(s, id.key, message);
            }
            return self.end(s, id.key);
        };
        match (self.finish(s, id, ending), kept) {
            (Some(error), kept) => self.fail(s, kept, error),
            (None, Job::Joined(task)) => s.effects.push(Effect::Settle(task)),
            (None, handler) => s.effects.push(Effect::Discard(Box::new(handler))),
        }
    }

    /// Its caller has been told of a time-out.
    fn report_late_panic(&self, s: &mut Section, key: EntryKey, message: Panic) {
        let error = self.error(s, &self.entries[key].request, Cause::Panicked(message));
        s.effects.push(Effect::Unobserved(Box::new(error)));
    }

    /// Ends running work. Returns the error if it panicked or timed out.
    #[inline(always)]
    pub(crate) fn finish(&mut self, s: &mut Section, id: WorkId, ending: Ending) -> Option<Error> {
        let mut error = None;
        match ending {
            Ending::Returned(report) => self.conclude(s, id.key, report, Reason::Completed),
            Ending::Dropped(report) => self.conclude(s, id.key, report, Reason::Cancelled),
            Ending::TimedOut(due, panic) => {
                error = Some(self.time_out(s, id.key, due));
                panic.into_iter().for_each(|message| self.report_late_panic(s, id.key, message));
            }
            Ending::Panicked(message) => {
                error =
                    Some(self.error(s, &self.entries[id.key].request, Cause::Panicked(message)));
                let report = RunReport::default().or(Judgement::Is(Outcome::Overload));
                self.conclude(s, id.key, report, Reason::Panicked);
            }
        }
        self.end(s, id.key);
        error
    }

    /// Tells the counters and the limits how running work has gone.
    #[inline(always)]
    pub(super) fn conclude(
        &mut self,
        s: &mut Section,
        key: EntryKey,
        mut report: RunReport,
        reason: Reason,
    ) {
        let entry = &self.entries[key];
        let (request, started) = (&entry.request, entry.started);
        let is_learnt = self.limits.learns_from(request.workload);
        if entry.is_timed
            || is_learnt
            || !self.counters.ran_briefly(request.workload, started, &self.clock)
        {
            s.read_clock(&self.clock);
            self.counters.ran(request.workload, started, s.now, entry.is_timed);
            if self.timeouts.would_have_passed(request.workload, s.now - started) {
                self.counters.forecast(request.workload, Forecast::TimedOut);
            }
        }
        self.counters.used(request.caller(&self.limits), s.now);
        if is_learnt {
            let time = request.deadline.saturating_sub(started) as f64;
            if reason == Reason::Completed
                && matches!(report.judgement(), Judgement::Is(Outcome::Failure | Outcome::Overload))
                && (s.now - started) as f64 >= MOST_OF_TIME * time
            {
                report.judgement = Some(Judgement::CutShort);
            }
            let (granted, took_turn) = (entry.granted, request.start == Start::AfterTurn);
            let run = FinishedRun { granted, started, ended: s.now, took_turn, report };
            self.limits.learn(request.claim(), entry.grant, &run, &mut s.effects);
            self.backlog.review_lines_of(request);
        }
        if report.was_served
            && let Some(call) = request.claim().fingerprint
        {
            self.limits.hear(request.partition, call, Reply::Served, s.now);
        }
        if let Some(micros) = report.busy_micros() {
            self.yields.record(request.partition, micros);
        }
        self.count_outcome(s, key, reason);
    }

    #[inline(always)]
    fn count_outcome(&mut self, s: &Section, key: EntryKey, reason: Reason) {
        let entry = &self.entries[key];
        if entry.is_counted {
            self.counters.ended(reason, entry.request.caller(&self.limits), s.now);
        }
    }

    /// Fails an accepted entry that has not started.
    pub(crate) fn refuse(&mut self, s: &mut Section, key: EntryKey, cause: Cause) {
        if self.entries[key].is_waiting() {
            self.dequeue(s, key);
        }
        let reason = Reason::of(&cause);
        let error = self.error(s, &self.entries[key].request, cause);
        match self.entries[key].take_payload() {
            Payload::Job(job) => self.fail(s, job, error),
            payload => {
                self.entries[key].payload = Payload::Refused(Box::new(error.clone()));
                if let Payload::Waker(waker) = payload {
                    s.effects.push(Effect::Wake(waker));
                }
                if self.entries[key].is_counted {
                    s.effects.push(Effect::Refused(Box::new(error)));
                }
            }
        }
        self.count_outcome(s, key, reason);
        self.end(s, key);
    }

    pub(crate) fn refuse_if_waiting(&mut self, s: &mut Section, id: WorkId, cause: Cause) {
        if self.entries[id.key].is_waiting() {
            s.read_clock(&self.clock);
            self.refuse(s, id.key, cause);
        }
    }

    pub(super) fn fail(&mut self, s: &mut Section, job: Job, error: Error) {
        self.counters.await_delivery();
        s.effects.push(Effect::Fail(Box::new((job, error, self.id))));
    }

    /// Answers an `Effect::Fail`.
    pub(crate) fn delivered(&mut self) {
        self.counters.delivered();
    }

    /// Cancels a closure that has not started, and says whether it did.
    pub(crate) fn withdraw(&mut self, s: &mut Section, id: WorkId) -> bool {
        let entry = self.entries.find(id);
        let is_unstarted = entry.is_some_and(|entry| matches!(entry.payload, Payload::Job(_)));
        if is_unstarted {
            self.refuse(s, id.key, Cause::Cancelled);
        }
        is_unstarted
    }

    /// The entry of a task that has left the inbox and has not started.
    pub(crate) fn find_task(&self, task: &dyn Runnable) -> Option<WorkId> {
        let key = task.key()?;
        let Payload::Job(Job::Joined(found)) = &self.entries.get(key)?.payload else { return None };
        std::ptr::addr_eq(Arc::as_ptr(found), task).then(|| self.work_id(key))
    }

    /// Ends the entry of a future that was dropped before it started.
    pub(crate) fn abandon(&mut self, s: &mut Section, id: WorkId) {
        let entry = &mut self.entries[id.key];
        if let Payload::Waker(waker) = entry.take_payload() {
            s.effects.push(Effect::Discard(Box::new(waker)));
        }
        if entry.state == EntryState::Refused {
            entry.payload = Payload::None;
            return self.entries.remove(id.key);
        }
        if entry.is_waiting() {
            let partition = entry.request.partition;
            self.dequeue(s, id.key);
            s.read_clock(&self.clock);
            if let Some(routes) = self.limits.routes() {
                routes.left_queue(partition);
            }
        }
        self.count_outcome(s, id.key, Reason::Cancelled);
        self.end(s, id.key);
    }

    /// Returns what an entry holds, and removes it unless its future has yet to look.
    #[inline(always)]
    fn end(&mut self, s: &mut Section, key: EntryKey) {
        self.counters.left();
        let entry = &self.entries[key];
        if entry.request.partition_name.is_some() {
            self.limits.count_use(entry.request.partition, -1);
        }
        if matches!(entry.state, EntryState::Ready | EntryState::Running) {
            self.release(s, key);
        }
        if self.entries[key].extras.is_some() {
            self.end_extras(s, key);
        }
        match self.entries[key].payload {
            Payload::None => self.entries.remove(key),
            _ => self.entries[key].state = EntryState::Refused,
        }
        self.note_change();
    }

    #[inline(never)]
    fn end_extras(&mut self, s: &mut Section, key: EntryKey) {
        if self.entries[key].due().is_some() {
            self.stop_watching(s, key);
        }
        let Some(extras) = self.entries[key].extras.take() else { return };
        s.effects.extend(extras.submitter.map(Effect::Unpark));
        for follower in extras.followers {
            if self.entries.find(follower).is_some() {
                self.backlog.file(&mut self.entries, follower.key, s);
                self.relink(s, follower.key);
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, s: &mut Section, key: EntryKey) {
        let id = self.work_id(key);
        self.granted.remove(&mut self.entries, key);
        self.spare_room.host_ended(id.seq);
        self.loans.end(&mut self.entries, id);
        let entry = &self.entries[key];
        let claim = entry.request.claim();
        self.stalls.count(&entry.request, -1);
        self.backlog.note_end(&entry.request, entry.started, s.now);
        if !entry.grant.counts_only_slots() {
            s.read_clock(&self.clock);
        }
        self.backlog.review_lines_of(&entry.request);
        self.limits.release(claim, entry.grant, entry.granted, s.now);
        self.loans.released(&entry.request);
        if let Some(tenant) = claim.tenant {
            self.backlog.set_paused(tenant, false);
        }
        if let Some(closure) = entry.closure {
            s.lane().end(closure);
        }
        self.review_routes(s);
    }
}
