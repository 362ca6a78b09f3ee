//! The short cut of a busy pipeline: a closure that ends passes its entry, with the slot and the
//! thread, to the next arrival. It is taken only where releasing and granting would come to the same.

use super::State;
use crate::lane::inbox::Arrival;
use crate::stats::Reason;
use crate::task::{Job, WorkId};

impl State {
    /// Ends a closure that has returned and starts the next in its place, or does nothing.
    /// `id` becomes that of the next.
    #[inline]
    pub(crate) fn succeed(&mut self, id: &mut WorkId) -> Option<Arrival> {
        let entry = &self.entries[id.key];
        let (index, from) = (entry.pipeline, entry.workload);
        let pipeline = &self.pipelines[index as usize];
        let is_uncontested = pipeline.inbox_is_open
            && pipeline.oldest.is_none()
            && pipeline.slots <= pipeline.limit
            && pipeline.workloads[from as usize].elastic.is_none()
            && !entry.has_loans
            && entry.extras.is_none()
            && self.rights.may_be_kept()
            && self.pool.is_staffed();
        if !is_uncontested {
            return None;
        }
        let &Arrival { workload: to, since, .. } = self.next_arrival(index, true)?;
        let now = self.now.max(since);
        let pipeline = &self.pipelines[index as usize];
        let workload = &pipeline.workloads[to as usize];
        if workload.running - usize::from(to == from) >= workload.limit
            || pipeline.max_latency.is_some_and(|wait| since + wait <= now)
        {
            return None;
        }

        (self.now, self.last_seq) = (now, self.last_seq + 1);
        id.seq = self.last_seq;
        let (entry, pipeline) = self.locate(id.key);
        pipeline.record_run(from, now - entry.started, now);
        let ended = &mut pipeline.workloads[from as usize];
        ended.tally.count(Reason::Completed);
        ended.running -= 1;
        ended.threads.now -= 1;

        let next = &mut pipeline.workloads[to as usize];
        next.tally.submitted += 1;
        next.tally.wait_time.record(now - since, now);
        next.running += 1;
        next.threads.raise();
        (entry.seq, entry.since, entry.started, entry.overran) = (id.seq, since, now, false);
        (entry.workload, entry.right_of) = (to, (index, to));
        let Arrival { job, call, .. } = pipeline.tail.front()?;
        entry.call.clone_from(call);
        if let Job::Joined(task) = job {
            task.set_key(id.key);
        }
        self.start_watchdog();
        self.note_change();
        self.pipelines[index as usize].tail.pop_front()
    }
}
