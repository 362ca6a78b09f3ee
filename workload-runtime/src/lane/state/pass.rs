//! Starting tiny jobs without the lane's lock.
//!
//! What a lane would answer cannot change while nobody locks it. A pass is such an answer: "a job
//! of this workload can start on your thread". Whoever locks the lane next recalls the pass before
//! anything else, and enters what was done under it, so nobody sees a state without those jobs.

use std::sync::Arc;

use super::{Key, State};
use crate::call::CallContext;
use crate::clock::Nanos;
use crate::config::{QueueDiscipline, Target};
use crate::stats::Reason;
use crate::sync::{AtomicU32, Ordering, Padded};
use crate::task::WorkId;

/// A job that ran longer than this can afford the lock and the clock.
const BRIEF: Nanos = 2_000;

/// After this many jobs, one is timed again.
const MAX_JOBS: u32 = 1024;

/// The shared word is two flags, and above them the number of jobs that have ended.
const BUSY: u32 = 1;
const RECALLED: u32 = 2;
const ONE_JOB: u32 = 4;

/// The holder's half.
pub(crate) struct Pass {
    word: Arc<Padded<AtomicU32>>,
    target: Target,
    first: WorkId,
    ended: u32,
}

/// The lane's half.
pub(super) struct Issued {
    word: Arc<Padded<AtomicU32>>,
    /// A loose entry, for the job that is running at the recall.
    key: Key,
    seat: Option<WorkId>,
    /// The run time of the last timed job, which stands in for that of the others.
    run_time: Nanos,
}

impl Pass {
    /// Whether a job with this context is admitted just as one with none is.
    #[inline]
    pub(crate) fn covers(call: &CallContext) -> bool {
        call.tenant_key().is_none() && call.deadline().is_none()
    }

    /// Starts a job, unless the pass is used up or recalled.
    #[inline]
    pub(crate) fn begin(&self, target: Target) -> Option<WorkId> {
        let idle = self.ended * ONE_JOB;
        (target == self.target && self.ended < MAX_JOBS && self.step(idle, idle | BUSY))
            .then(|| WorkId { seq: self.first.seq + u64::from(self.ended), ..self.first })
    }

    /// Completes the job. If not, the lane has entered it as running, and must be told.
    #[inline]
    pub(crate) fn end(&mut self) -> bool {
        let idle = self.ended * ONE_JOB;
        self.ended += 1;
        self.step(idle | BUSY, idle + ONE_JOB)
    }

    #[inline]
    fn step(&self, from: u32, to: u32) -> bool {
        self.word.compare_exchange(from, to, Ordering::AcqRel, Ordering::Relaxed).is_ok()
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
    ) -> Option<Pass> {
        let pipeline = &mut self.pipelines[target.pipeline as usize];
        let someone_follows_each_job = pipeline.discipline == QueueDiscipline::Fair
            || pipeline.workloads[target.workload as usize].elastic.is_some()
            || !self.policies.is_empty()
            || !self.events.nobody_listens();
        if someone_follows_each_job {
            return None;
        }
        // Arrivals in an inbox do not lock the lane, and would be overtaken.
        pipeline.inbox_is_wanted = false;
        self.close_inbox(target.pipeline);
        self.settle();
        let key = self.admit_here(target, &CallContext::new(), seat)?;
        let (word, first) = (Arc::new(Padded(AtomicU32::new(0))), self.id(key));
        self.last_seq += u64::from(MAX_JOBS);
        self.pass = Some(Issued { word: Arc::clone(&word), key, seat, run_time });
        Some(Pass { word, target, first, ended: 0 })
    }

    #[cold]
    pub(super) fn recall_pass(&mut self) {
        let Some(Issued { word, key, seat, run_time }) = self.pass.take() else { return };
        let word = word.fetch_or(RECALLED, Ordering::AcqRel);
        let (ended, now) = (u64::from(word / ONE_JOB), self.now);
        let (entry, pipeline) = self.locate(key);
        (entry.seq, entry.since) = (entry.seq + ended, now);
        if ended > 0 {
            let tally = &mut pipeline.workloads[entry.workload as usize].tally;
            tally.submitted += ended;
            tally.outcomes[Reason::Completed as usize] += ended;
            tally.wait_time.record_many(0, ended, now);
            tally.run_time.record_many(run_time, ended, now);
            self.note_change();
        }
        if word & BUSY == 0 { self.remove(key) } else { self.start_here(key, seat) }
    }
}
