//! The ends of entries, and the return of what they hold.

use std::sync::Arc;
use std::time::Duration;

use super::entry::Resource;
use super::{Effect, Hold, Key, Kind, Payload, Phase, Stage, State};
use crate::contain::{self, Panic};
use crate::error::{Cause, Error};
use crate::lane::policy::EventKind;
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

impl State {
    /// Ends a closure. One that has returned leaves nothing of a user's in a detached `job`.
    #[inline]
    pub(crate) fn finish_closure(&mut self, id: WorkId, ending: Ending, job: Job) {
        let pipeline = self.entries[id.key].pipeline;
        match (self.finish(id, ending), job) {
            (Some(error), job) => self.fail(job, error, pipeline),
            (None, Job::Joined(task)) => self.outbox.push(Effect::Settle(task)),
            (None, Job::Detached(_)) => {}
        }
    }

    /// Ends running work. Returns the error if it panicked.
    #[inline]
    pub(crate) fn finish(&mut self, id: WorkId, ending: Ending) -> Option<Error> {
        let (key, now) = (id.key, self.now);
        let (reason, outcome, error) = match ending {
            Ending::Returned(outcome) => (Reason::Completed, outcome, None),
            Ending::Dropped(outcome) => (Reason::Cancelled, outcome, None),
            Ending::Panicked(message) => (
                Reason::Panicked,
                Outcome::Overload,
                Some(self.error(key, Cause::Panicked(message))),
            ),
        };
        let (entry, pipeline) = self.locate(key);
        let ran = now - entry.started;
        pipeline.record_run(entry.workload, ran, now);
        let workload = &pipeline.workloads[entry.workload as usize];
        if workload.elastic.is_some() && entry.holds[Resource::Workload as usize] == Hold::Own {
            self.adapt_limit(key, Duration::from_nanos(ran), outcome);
        }
        self.announce(EventKind::Stopped, key);
        self.release_sequels(key);
        self.end(key, reason);
        error
    }

    fn adapt_limit(&mut self, key: Key, ran: Duration, outcome: Outcome) {
        let now = self.clock.since_epoch(self.now);
        let (entry, pipeline) = self.locate(key);
        let workload = &mut pipeline.workloads[entry.workload as usize];
        let saturated = std::mem::take(&mut workload.saturated) || !workload.has_room();
        let Some(elastic) = &mut workload.elastic else { return };
        let recorded =
            contain::pure(|| elastic.record(now, ran, outcome, workload.running, saturated));
        let failure = recorded.err().map(|fault| (fault, elastic.replace_with_default()));
        let (before, after) = (workload.limit, elastic.limit());
        if before == after && failure.is_none() {
            return;
        }
        workload.limit = after;
        let label = Arc::clone(&workload.label);
        if let Some((fault, algorithm)) = failure {
            self.dismiss(&format!("limit algorithm of {label}"), &fault, algorithm);
        }
        if before != after {
            self.outbox.push(Effect::LimitChanged(Box::new((label, before, after))));
        }
    }

    /// Fails an accepted entry that has not started.
    pub(super) fn refuse(&mut self, key: Key, cause: Cause) {
        if self.entries[key].is_waiting() {
            self.dequeue(key);
        } else if self.entries[key].kind == Kind::Closure {
            self.unready(key);
        }
        let reason = Reason::of(&cause);
        let error = self.error(key, cause);
        let entry = &mut self.entries[key];
        let pipeline = entry.pipeline;
        match entry.take_payload() {
            Payload::Job(job) => self.fail(job, error, pipeline),
            payload => {
                entry.payload = Payload::Refused(Box::new(error.clone()));
                if let Payload::Waker(waker) = payload {
                    self.outbox.push(Effect::Wake(waker));
                }
                self.outbox.push(Effect::Refused(Box::new(error)));
            }
        }
        self.end(key, reason);
    }

    fn fail(&mut self, job: Job, error: Error, pipeline: u32) {
        self.pipelines[pipeline as usize].undelivered += 1;
        self.unfinished += 1;
        self.outbox.push(Effect::Fail(Box::new((job, error, pipeline))));
    }

    /// Answers an `Effect::Fail`.
    pub(crate) fn delivered(&mut self, pipeline: u32) {
        self.pipelines[pipeline as usize].undelivered -= 1;
        self.one_less_unfinished();
    }

    /// Cancels a closure that has not started, and says whether it did.
    pub(crate) fn withdraw(&mut self, id: WorkId) -> bool {
        let unstarted =
            self.entries.find(id).is_some_and(|it| matches!(it.payload, Payload::Job(_)));
        if unstarted {
            self.refuse(id.key, Cause::Cancelled);
        }
        unstarted
    }

    /// The entry of a task that has not started.
    pub(crate) fn find_task(&mut self, pipeline: u32, task: &dyn Runnable) -> Option<WorkId> {
        if task.key() == Key::MAX {
            self.catch_up(pipeline);
        }
        match &self.entries.0.get(task.key() as usize)?.payload {
            Payload::Job(Job::Joined(found)) if std::ptr::addr_eq(Arc::as_ptr(found), task) => {
                Some(self.id(task.key()))
            }
            _ => None,
        }
    }

    /// Ends the entry of a future that was dropped before it started.
    pub(crate) fn abandon(&mut self, id: WorkId) {
        let entry = &mut self.entries[id.key];
        if let Payload::Waker(waker) = entry.take_payload() {
            self.outbox.push(Effect::Discard(Box::new(waker)));
        }
        if entry.stage == Stage::Ended {
            return self.remove(id.key);
        }
        if entry.is_waiting() {
            self.dequeue(id.key);
        }
        self.end(id.key, Reason::Cancelled);
    }

    #[inline]
    fn end(&mut self, key: Key, reason: Reason) {
        let now = self.now;
        let (entry, pipeline) = self.locate(key);
        let workload = &mut pipeline.workloads[entry.workload as usize];
        workload.tally.count(reason);
        if matches!(entry.stage, Stage::Ready | Stage::Running) {
            pipeline.queue.finished(&entry.item(key, workload.weight), entry.started, now);
        }
        pipeline.orphans += usize::from(entry.has_guest);
        entry.stage = Stage::Ended;
        self.let_submitter_go(key);
        self.release(key);
        self.note_change();
        self.one_less_unfinished();
    }

    #[inline]
    fn one_less_unfinished(&mut self) {
        self.unfinished -= 1;
        if self.unfinished == 0 && self.phase == Phase::Draining {
            self.outbox.push(Effect::Drained);
        }
    }

    /// Returns what an ended entry holds, and removes it unless its future has yet to look.
    #[inline]
    fn release(&mut self, key: Key) {
        if self.entries[key].has_loans {
            self.end_loans(key);
        }
        let (entry, pipeline) = self.locate(key);
        let holds = std::mem::replace(&mut entry.holds, [Hold::None; 4]);
        let owned = |resource: Resource| holds[resource as usize] == Hold::Own;
        let workload = &mut pipeline.workloads[entry.workload as usize];
        pipeline.slots -= usize::from(owned(Resource::Slot));
        workload.running -= usize::from(owned(Resource::Workload));
        if owned(Resource::Tenant) {
            pipeline.queue.release_tenant_slot(&entry.item(key, workload.weight));
        }
        let (index, is_spent) = (entry.pipeline, matches!(entry.payload, Payload::None));
        if pipeline.oldest.is_some() || pipeline.inbox_is_open || pipeline.watchers > 0 {
            self.mark_dirty(index);
        }
        if owned(Resource::Thread) {
            self.return_right(key);
        }
        self.loans.note_change();
        if is_spent {
            self.remove(key);
        }
    }
}
