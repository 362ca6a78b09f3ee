//! Slots that are held before their work is known.
//!
//! A permit's entry stays `Ready` until its work starts. If that is a closure, it then waits for a thread
//! and for nothing else, ahead of the queue.

use std::task::{Poll, Waker};

use super::dispatch::Step;
use super::entry::{EntryState, Payload};
use super::request::Kind;
use super::{Admission, DispatchState, Ending, Phase, Section};
use crate::error::{Cause, Error};
use crate::judgement::RunReport;
use crate::lane::ThreadSource;
use crate::task::{Holder, Job, WorkId};

impl Admission {
    /// Says when a future has its slot, but does not start it.
    pub(crate) fn poll_permit(
        &mut self,
        s: &mut Section,
        id: WorkId,
        waker: &Waker,
    ) -> Poll<Result<(), Error>> {
        if self.entries[id.key].state != EntryState::Ready || !self.has_turn(s, id.key) {
            return self.poll_waiting(s, id, waker);
        }
        s.read_clock(&self.clock);
        if self.entries[id.key].request.deadline <= s.now {
            self.refuse(s, id.key, Cause::Deadline);
            return self.poll_waiting(s, id, waker);
        }
        let entry = &mut self.entries[id.key];
        self.limits.start(entry.request.claim(), entry.grant, s.now);
        if !std::mem::replace(&mut entry.is_counted, true) {
            self.counters.submitted(entry.request.workload);
        }
        Poll::Ready(Ok(()))
    }

    /// Ends a permit whose holder has done the work by itself, since it got the slot.
    pub(crate) fn finish_permit(&mut self, s: &mut Section, id: WorkId, report: RunReport) {
        s.read_clock(&self.clock);
        self.mark_running(s, id.key);
        self.entries[id.key].started = self.entries[id.key].granted;
        self.finish(s, id, Ending::Returned(report));
    }

    /// Makes a permit's entry a closure.
    pub(crate) fn attach(&mut self, id: WorkId, job: Job) {
        if let Job::Joined(task) = &job {
            task.set_key(id.key);
        }
        let entry = &mut self.entries[id.key];
        (entry.request.kind, entry.payload) = (Kind::Closure, Payload::Job(job));
        self.threadless.push_back(id);
        self.dispatch_state = DispatchState::Dispatch;
    }

    #[inline]
    pub(super) fn find_thread_for_permit(&mut self, s: &mut Section) -> Step {
        let Some(&id) = self.threadless.front() else { return Step::Nothing };
        let index = self.id.index;
        match self.entries.find(id).filter(|entry| entry.closure.is_none()) {
            None => {}
            Some(_) if self.phase == Phase::Closed => self.refuse(s, id.key, Cause::ShutDown),
            Some(_) if s.lane().has_thread_for(index) => {
                self.give_thread(s, id.key, ThreadSource::Quota)
            }
            Some(_) => {
                s.lane().wait_for_thread(index);
                let is_deferred = s.lane().defer_if_thread_is_free(index);
                return if is_deferred { Step::Deferred } else { Step::Nothing };
            }
        }
        self.threadless.pop_front();
        Step::Tidied
    }

    /// Lends it the thread of the closure that waits for it, if it has none yet.
    pub(crate) fn lend_thread_to_permit(
        &mut self,
        s: &mut Section,
        id: WorkId,
        waiters: &[Holder],
    ) {
        let entry = &self.entries[id.key];
        if entry.state == EntryState::Ready
            && entry.closure.is_none()
            && let Some(&lender) = waiters
                .iter()
                .find(|it| it.id.pipeline.lane == self.id.lane && s.lane().holds_thread(**it))
            && let Some(thread) = s.lane().ask_for_loan(lender, self.id.index)
        {
            self.give_thread(s, id.key, thread);
            self.note_change();
        }
    }
}
