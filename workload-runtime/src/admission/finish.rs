//! The ends of entries, and the return of what they hold.

use std::sync::Arc;
use std::time::Duration;

use super::entry::{Payload, Stage};
use super::limits::Run;
use super::{Admission, Section};
use crate::contain::Panic;
use crate::effect::Effect;
use crate::error::{Cause, Error};
use crate::index::EntryKey;
use crate::limit::Outcome;
use crate::stats::Reason;
use crate::task::{Job, Runnable, WorkId};

/// How work that had started came to its end.
pub(crate) enum Ending {
    Returned(Outcome),
    Panicked(Panic),
    /// A running future was dropped.
    Dropped(Outcome),
}

impl Admission {
    /// Ends a closure. One that has returned leaves nothing of a user's in a detached `job`.
    #[inline]
    pub(crate) fn finish_closure(&mut self, s: &mut Section, id: WorkId, ending: Ending, job: Job) {
        match (self.finish(s, id, ending), job) {
            (Some(error), job) => self.fail(s, job, error),
            (None, Job::Joined(task)) => s.effects.push(Effect::Settle(task)),
            (None, Job::Detached(_)) => {}
        }
    }

    /// Ends running work. Returns the error if it panicked.
    #[inline(always)]
    pub(crate) fn finish(&mut self, s: &mut Section, id: WorkId, ending: Ending) -> Option<Error> {
        let entry = &self.entries[id.key];
        let request = &entry.request;
        let (reason, outcome, error) = match ending {
            Ending::Returned(outcome) => (Reason::Completed, outcome, None),
            Ending::Dropped(outcome) => (Reason::Cancelled, outcome, None),
            Ending::Panicked(message) => {
                let error = self.error(s, request, Cause::Panicked(message));
                (Reason::Panicked, Outcome::Overload, Some(error))
            }
        };
        let (workload, started) = (request.workload, entry.started);
        if entry.is_timed || !self.books.ran_briefly(workload, started, &self.clock) {
            s.read_clock(&self.clock);
            self.books.ran(workload, started, s.now, entry.is_timed);
        }
        if self.limits.learns_from(workload) {
            let latency = Duration::from_nanos(s.now - started);
            let run = Run { latency, ended: self.clock.since_epoch(s.now), outcome };
            self.limits.learn(request.claim(), entry.grant, &run, &mut s.effects);
        }
        self.end(s, id.key, reason);
        error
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
                s.effects.push(Effect::Refused(Box::new(error)));
            }
        }
        self.end(s, key, reason);
    }

    fn fail(&mut self, s: &mut Section, job: Job, error: Error) {
        self.books.await_delivery();
        s.effects.push(Effect::Fail(Box::new((job, error, self.id))));
    }

    /// Answers an `Effect::Fail`.
    pub(crate) fn delivered(&mut self) {
        self.books.delivered();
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
        if entry.stage == Stage::Refused {
            return self.entries.remove(id.key);
        }
        if entry.is_waiting() {
            self.dequeue(s, id.key);
        }
        self.end(s, id.key, Reason::Cancelled);
    }

    /// Returns what an entry holds, and removes it unless its future has yet to look.
    #[inline(always)]
    fn end(&mut self, s: &mut Section, key: EntryKey, reason: Reason) {
        self.books.ended(self.entries[key].request.workload, reason);
        if matches!(self.entries[key].stage, Stage::Ready | Stage::Running) {
            self.release(s, key);
        }
        if let Some(extras) = self.entries[key].extras.take() {
            s.effects.extend(extras.submitter.map(Effect::Unpark));
            for follower in extras.followers {
                if self.entries.find(follower).is_some() {
                    self.backlog.file(&mut self.entries, follower.key, s);
                    self.relink(s, follower.key);
                }
            }
        }
        match self.entries[key].payload {
            Payload::None => self.entries.remove(key),
            _ => self.entries[key].stage = Stage::Refused,
        }
        self.note_change();
    }

    #[inline(always)]
    fn release(&mut self, s: &mut Section, key: EntryKey) {
        let id = self.work_id(key);
        self.granted.remove(&mut self.entries, key);
        self.spare_room.host_ended(id.seq);
        self.loans.end(&mut self.entries, id);
        let entry = &self.entries[key];
        let claim = entry.request.claim();
        self.backlog.note_end(&entry.request, entry.started, s.now);
        self.limits.release(claim, entry.grant);
        self.loans.released(claim);
        if let Some(tenant) = claim.tenant {
            self.backlog.set_paused(tenant, false);
        }
        if let Some(closure) = entry.closure {
            s.lane().end(closure);
        }
    }
}
