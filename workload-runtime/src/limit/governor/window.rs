//! The samples taken at one limit.

use super::tally::{Estimate, Spread, Tally};
use crate::limit::Sample;

const MIN_SAMPLES: f64 = 16.0;
/// Ends a window of latencies so wild that their mean never firms up.
const MAX_SAMPLES: f64 = 4096.0;

#[derive(Debug, Default)]
pub(super) struct Window {
    /// Samples still to pass over, because they reflect the previous limit.
    to_skip: f64,
    pub latencies: Tally,
    saturated: f64,
    total_in_flight: f64,
}

/// What a window has shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub latency: Estimate,
    pub mean_latency: f64,
    /// The fraction of samples at which the limit held work back.
    pub saturation: f64,
    /// The mean amount of running work.
    pub in_flight: f64,
    samples: f64,
}

impl Reading {
    /// Whether the limit, rather than demand, decided how much ran.
    pub fn is_pressed(&self) -> bool {
        self.saturation > 0.5
    }

    /// By Little's law, but in typical latencies. Times a baseline, it is a cautious capacity.
    pub fn throughput(&self) -> f64 {
        self.in_flight / self.latency.value
    }

    /// How long the window lasted, in mean latencies.
    pub fn length(&self) -> f64 {
        self.samples / self.in_flight.max(1.0)
    }

    /// Whether there are samples enough to trust the standard error. Calls that share a queue have
    /// similar latencies, so the more run at once, the less each one tells.
    pub fn is_ample(&self) -> bool {
        self.samples >= (40.0 + 3.0 * self.in_flight).min(112.0)
    }

    pub fn is_within(&self, error: f64) -> bool {
        self.is_ample() && (self.latency.error <= error || self.samples >= MAX_SAMPLES)
    }
}

impl Window {
    /// Passes over the work that is running, and the time that slow calls take to fill new slots.
    pub fn skip_transition(&mut self, from: usize, to: usize, in_flight: usize, spread: &Spread) {
        let (from, to, in_flight) = (from as f64, to as f64, in_flight as f64);
        let slots = to.min(in_flight * 2.0);
        let upheaval = (2.0 * (from - to).abs() / from.max(to)).min(1.0);
        self.to_skip = (in_flight.max(slots) + slots * spread.value) * upheaval;
    }

    /// The first calls to end are the quick ones, and met an empty backend.
    pub fn skip_start(&mut self, limit: usize) {
        self.to_skip = (6.0 * limit as f64).min(limit as f64 + 128.0);
    }

    /// Leaves a sample out.
    pub fn pass_over(&mut self) {
        self.to_skip -= 1.0;
    }

    pub fn add(&mut self, sample: &Sample, latency: f64) {
        if self.to_skip >= 1.0 {
            return self.pass_over();
        }
        self.latencies.add(latency);
        self.saturated += f64::from(sample.saturated);
        self.total_in_flight += sample.in_flight as f64;
    }

    /// `None` until slow calls have had as much chance to end as fast ones.
    pub fn reading(&self, spread: &Spread) -> Option<Reading> {
        let samples = self.latencies.count;
        let in_flight = self.total_in_flight / samples.max(1.0);
        (samples >= MIN_SAMPLES.max(in_flight * spread.turnover())).then(|| Reading {
            latency: spread.estimate(&self.latencies),
            mean_latency: self.latencies.mean(),
            saturation: self.saturated / samples,
            in_flight,
            samples,
        })
    }
}
