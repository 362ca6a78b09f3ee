//! How much work has lately been asked of each workload.

use std::collections::VecDeque;

use crate::clock::{Nanos, seconds};
use crate::index::WorkloadIndex;

/// Demand goes by about this long. After so long with no work, there is none.
pub(super) const WINDOW: Nanos = 5_000_000_000;
const MARKS: usize = 5;
const BETWEEN_MARKS: Nanos = WINDOW / MARKS as Nanos;

/// A workload's sums since start-up.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) submitted: u64,
    pub(super) runs: u64,
    /// It wraps around.
    pub(super) slot_time: Nanos,
}

/// What arrives, whether it is accepted or not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    pub(crate) per_second: f64,
    /// How many slots that would keep busy. It is not known until something has run.
    pub(crate) slots: Option<f64>,
}

pub(super) struct Marks {
    /// Earlier totals, the oldest first.
    all: VecDeque<(Nanos, Vec<Totals>)>,
    next_at: Nanos,
}

impl Marks {
    pub(super) fn new(workloads: usize, now: Nanos) -> Self {
        Self {
            all: [(now, vec![Totals::default(); workloads])].into(),
            next_at: now + BETWEEN_MARKS,
        }
    }

    #[inline(always)]
    pub(super) fn is_due(&self, now: Nanos) -> bool {
        now >= self.next_at
    }

    /// Slow work gets a longer window, of a few runs.
    pub(super) fn mark(
        &mut self,
        totals: impl Iterator<Item = Totals>,
        mean_run: Nanos,
        now: Nanos,
    ) {
        self.next_at = now + BETWEEN_MARKS.max(mean_run);
        self.all.push_back((now, totals.collect()));
        if self.all.len() > MARKS {
            self.all.pop_front();
        }
    }

    /// Work that `is_running` while none ends counts as taking all of that time.
    pub(super) fn demand(
        &self,
        of: WorkloadIndex,
        totals: Totals,
        mean_run: Nanos,
        is_running: bool,
        now: Nanos,
    ) -> Demand {
        let mut old_enough = self.all.iter().filter(|(at, _)| now >= at + BETWEEN_MARKS);
        let recent = old_enough
            .clone()
            .find(|(at, _)| now <= at + WINDOW.max(mean_run.saturating_mul(MARKS as Nanos)));
        let (at, earlier) = recent.or(old_enough.next_back()).unwrap_or(&self.all[0]);
        let Totals { submitted, runs, slot_time } = earlier[of.get()];
        let length = now.saturating_sub(*at).max(1);
        let per_second = (totals.submitted - submitted) as f64 / seconds(length);
        let measured = totals.slot_time.wrapping_sub(slot_time).checked_div(totals.runs - runs);
        let run = measured.unwrap_or(if is_running { mean_run.max(length) } else { mean_run });
        Demand { per_second, slots: (totals.runs > 0).then(|| per_second * seconds(run)) }
    }
}
