//! Starting tiny jobs without the lane's lock.
//!
//! What a lane would answer cannot change while nobody locks it. A pass is such an answer: "a job
//! of this workload can start on your thread". Whoever locks the lane next recalls the pass before
//! anything else, and enters what was done under it, so nobody sees a state without those jobs.

use std::sync::Arc;

use super::State;
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::config::{QueueDiscipline, Target};
use crate::stats::Reason;
use crate::task::WorkId;

/// A job that ran longer than this can afford the lock and the clock.
const BRIEF: Nanos = 2_000;

/// After this many jobs, one is timed again.
const MAX_JOBS: u32 = 1024;

/// Plain data, which its holder keeps under a lock that it takes for each job anyway.
pub(crate) struct Pass {
    target: Target,
    seat: Option<WorkId>,
    /// The job that runs, or else the next.
    job: WorkId,
    is_running: bool,
    ended: u32,
}

pub(crate) trait PassHolder: Send + Sync {
    /// Called under the lane's lock, as is `surrender`.
    fn receive(&self, pass: Pass);

    fn surrender(&self) -> Pass;
}

/// What the lane keeps of a pass.
pub(super) struct Issued {
    holder: Arc<dyn PassHolder>,
    /// The run time of the last timed job, which stands in for that of the others.
    run_time: Nanos,
}

impl Pass {
    /// Starts a job that has no context, if the pass is good for it.
    #[inline]
    pub(crate) fn begin(&mut self, target: Target, seat: Option<WorkId>) -> Option<WorkId> {
        let covers = target == self.target && seat == self.seat && self.ended < MAX_JOBS;
        (covers && !std::mem::replace(&mut self.is_running, true)).then_some(self.job)
    }

    /// Completes the job, unless it began under an earlier pass. The lane has then entered it as
    /// running, and must be told.
    #[inline]
    pub(crate) fn end(&mut self, job: WorkId) -> bool {
        let is_ours = job.seq == self.job.seq;
        if is_ours {
            (self.job.seq, self.ended, self.is_running) = (job.seq + 1, self.ended + 1, false);
        }
        is_ours
    }
}

impl State {
    /// How long a running job has run, if that is short enough to earn a pass.
    pub(crate) fn brief_run_time(&self, id: WorkId) -> Option<Nanos> {
        Some(self.now - self.entries[id.key].started).filter(|ran| *ran < BRIEF)
    }

    /// It must be the last thing in its critical section.
    pub(crate) fn issue_pass(
        &mut self,
        target: Target,
        seat: Option<WorkId>,
        run_time: Nanos,
        holder: Arc<dyn PassHolder>,
    ) {
        let is_allowed = self.allows_short_cuts();
        let pipeline = &mut self.pipelines[target.pipeline as usize];
        let someone_follows_each_job = pipeline.discipline == QueueDiscipline::Fair
            || pipeline.workloads[target.workload as usize].elastic.is_some();
        if !is_allowed || someone_follows_each_job {
            return;
        }
        // Arrivals in an inbox do not lock the lane, and would be overtaken.
        pipeline.inbox_is_wanted = false;
        self.close_inbox(target.pipeline);
        self.settle();
        // A loose entry, for the job that is running at the recall.
        let Some(key) = self.admit_here(target, &CallContext::new(), seat) else { return };
        self.last_seq += u64::from(MAX_JOBS);
        holder.receive(Pass { target, seat, job: self.id(key), is_running: false, ended: 0 });
        self.pass = Some(Issued { holder, run_time });
    }

    #[cold]
    pub(super) fn recall_pass(&mut self) {
        let Some(Issued { holder, run_time }) = self.pass.take() else { return };
        let Pass { seat, job, is_running, ended, .. } = holder.surrender();
        let (ended, now) = (u64::from(ended), self.now);
        let (entry, pipeline) = self.locate(job.key);
        (entry.seq, entry.since) = (job.seq, now);
        if ended > 0 {
            let tally = &mut pipeline.workloads[entry.workload as usize].tally;
            tally.submitted += ended;
            tally.outcomes[Reason::Completed as usize] += ended;
            tally.wait_time.record_many(0, ended, now);
            tally.run_time.record_many(run_time, ended, now);
            self.note_change();
        }
        if is_running { self.start_here(job.key, seat) } else { self.remove(job.key) }
    }
}
