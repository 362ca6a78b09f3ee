//! Tells a run of overload outcomes from the odd cancelled call.

use std::time::Duration;

use crate::limit::Sample;

/// Overload outcomes are tolerated at up to this many for each other outcome.
const TOLERATED: f64 = 0.1;
const LEAST_BURST: f64 = 3.0;

/// A leaky bucket of overload outcomes.
#[derive(Debug, Default)]
pub(super) struct Distress {
    level: f64,
    cut_at: Duration,
    /// How much work from before the last cut may still be running.
    stragglers: usize,
}

impl Distress {
    /// Returns whether to cut the limit. Work that began before a cut cannot cause the next one.
    pub fn record(&mut self, sample: &Sample, overloaded: bool) -> bool {
        if self.stragglers > 0 && sample.now.saturating_sub(sample.latency) < self.cut_at {
            self.stragglers -= 1;
            return false;
        }
        self.level = (self.level + if overloaded { 1.0 } else { -TOLERATED }).max(0.0);
        let cut = overloaded && self.level >= LEAST_BURST.max(sample.in_flight as f64 * TOLERATED);
        if cut {
            let stragglers = sample.in_flight.saturating_sub(1);
            *self = Self { level: 0.0, cut_at: sample.now, stragglers };
        }
        cut
    }
}
