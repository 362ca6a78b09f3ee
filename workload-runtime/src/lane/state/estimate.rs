//! How long a refused caller should stay away.

use std::time::Duration;

use super::{Key, State};
use crate::clock::Nanos;

/// The recent mean of run times. It is zero until a run has ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace(Nanos);

impl Pace {
    #[inline]
    pub(super) fn record(&mut self, ran: Nanos) {
        self.0 = if self.0 == 0 { ran } else { self.0 - self.0 / 16 + ran / 16 };
    }

    /// Whether a run ends sooner than its waiter could sleep and wake.
    pub(super) fn is_brisk(self) -> bool {
        (1..5_000).contains(&self.0)
    }

    /// The time for `ahead` runs and one more, `at_once` at a time.
    fn time_for(self, ahead: usize, at_once: usize) -> Nanos {
        self.0.saturating_mul(ahead as u64 + 1) / at_once.max(1) as u64
    }
}

impl State {
    /// About how long the work ahead of this entry needs to get through the tightest of its limits.
    pub(super) fn time_to_clear(&self, key: Key) -> Duration {
        let entry = &self.entries[key];
        let pipeline = &self.pipelines[entry.pipeline as usize];
        let workload = &pipeline.workloads[entry.workload as usize];
        let item = entry.item(key, workload.weight);
        let ranked: usize = pipeline.workloads.iter().map(|workload| workload.ranking.len()).sum();
        let ahead = pipeline.queue.ahead_of(&item) + ranked;

        let by_pipeline = pipeline.pace.time_for(ahead, pipeline.slots);
        let by_workload = workload.pace.time_for(ahead.min(workload.queued), workload.limit);
        let by_tenant = (pipeline.max_per_tenant.filter(|_| item.tenant.is_some()))
            .map_or(0, |cap| workload.pace.time_for(pipeline.queue.waiting_beside(&item), cap));
        // While nothing ends, the pace is out of date, and the stall is all there is to go by.
        let stall = pipeline.oldest.map_or(0, |oldest| {
            self.now.saturating_sub(self.entries[oldest].since.max(pipeline.last_end))
        });
        Duration::from_nanos(by_pipeline.max(by_workload).max(by_tenant).max(stall))
    }
}
