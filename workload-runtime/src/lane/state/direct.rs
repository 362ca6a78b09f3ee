//! The short cut of a future that meets nobody: it takes and returns its slot without a verdict.
//! It is taken only where admitting, granting and releasing would come to the same.

use super::{Hold, Kind, Stage, State};
use crate::call::CallContext;
use crate::config::{QueueDiscipline, Target};
use crate::stats::Reason;
use crate::task::WorkId;

impl State {
    /// Whether nothing waits in the pipeline, and nothing but its counts follows its work.
    #[inline]
    fn is_quiet(&self, index: u32) -> bool {
        let pipeline = &self.pipelines[index as usize];
        pipeline.oldest.is_none()
            && !pipeline.inbox_is_open
            && pipeline.watchers == 0
            && matches!(pipeline.discipline, QueueDiscipline::Fifo | QueueDiscipline::Unqueued)
            && self.allows_short_cuts()
    }

    /// Starts a future, or does nothing.
    #[inline]
    pub(crate) fn start_directly(&mut self, target: Target, call: &CallContext) -> Option<WorkId> {
        let (is_quiet, now) = (self.is_quiet(target.pipeline), self.now);
        let pipeline = &mut self.pipelines[target.pipeline as usize];
        let workload = &mut pipeline.workloads[target.workload as usize];
        let has_room = pipeline.slots < pipeline.limit && workload.has_room();
        if !is_quiet || !has_room || call.deadline().is_some() {
            return None;
        }
        pipeline.inbox_is_wanted = false;
        pipeline.slots += 1;
        workload.running += 1;
        workload.tally.submitted += 1;
        workload.tally.wait_time.record(0, now);
        self.unfinished += 1;
        self.note_change();
        let key = self.insert(target, Kind::Future, call.clone(), now);
        let entry = &mut self.entries[key];
        entry.holds = [Hold::Own, Hold::Own, Hold::Own, Hold::None];
        (entry.stage, entry.started) = (Stage::Running, now);
        Some(self.id(key))
    }

    /// Ends a future that has returned, and says whether it did.
    #[inline]
    pub(crate) fn finish_directly(&mut self, id: WorkId) -> bool {
        let (entry, now) = (&self.entries[id.key], self.now);
        let is_plain = !entry.has_loans && self.is_quiet(entry.pipeline);
        let pipeline = &mut self.pipelines[entry.pipeline as usize];
        let workload = &mut pipeline.workloads[entry.workload as usize];
        if !is_plain || workload.elastic.is_some() {
            return false;
        }
        workload.tally.count(Reason::Completed);
        workload.running -= 1;
        pipeline.slots -= 1;
        pipeline.record_run(entry.workload, now - entry.started, now);
        self.unfinished -= 1;
        self.note_change();
        self.remove(id.key);
        true
    }
}
