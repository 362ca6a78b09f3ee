//! The default algorithm: holds the mean latency a little above the lowest mean seen.

use super::{LimitAlgorithm, Outcome, Sample};

#[derive(Debug, Default)]
pub(super) struct Governor {
    baseline: Option<f64>,
    count: usize,
    total_latency: f64,
    saturated: bool,
    overloaded: bool,
}

impl LimitAlgorithm for Governor {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        if sample.outcome == Outcome::Failure {
            return sample.limit;
        }
        self.count += 1;
        self.total_latency += sample.latency.as_secs_f64();
        self.saturated |= sample.saturated;
        self.overloaded |= sample.outcome == Outcome::Overload;
        if self.count < sample.limit.max(16) {
            return sample.limit;
        }
        let window = std::mem::take(self);
        let mean = window.total_latency / window.count as f64;
        let baseline = window.baseline.map_or(mean, |baseline| baseline.min(mean));
        self.baseline = Some(baseline);
        let target = sample.bounds.target_latency.map_or(f64::MAX, |target| target.as_secs_f64());
        if window.overloaded || mean > target.min(baseline * 1.3) {
            sample.limit - sample.limit.div_ceil(8)
        } else {
            sample.limit.saturating_add(usize::from(window.saturated) * sample.limit.div_ceil(4))
        }
    }
}
