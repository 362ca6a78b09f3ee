//! The last few answers under one limit, over all its routes. Times are in seconds.

use super::cohorts::Usual;
use super::measure::blend;

/// Even requests that all take the same time are taken to vary this much, for the noise of a real queue.
const LEAST_VARIATION: f64 = 0.4;
/// A variation from a few dozen requests is mostly too low, since it lacks the tail.
const TAIL: f64 = 1.2;
/// One request counts as no more than five deviations.
const MOST_VARIATION: f64 = 25.0;
/// The mean of latencies is about this many times the mean of their logs.
const MEAN_OVER_TYPICAL: f64 = 1.3;
/// The pace goes by this many answers, and by at least two latencies.
const PACE_MEMORY: f64 = 64.0;

#[derive(Debug)]
pub(super) struct Answers {
    count: f64,
    since_review: f64,
    latency: f64,
    /// Also of callers that gave up.
    log_latency: f64,
    usual: f64,
    variation: f64,
    spread: f64,
    /// Answers and time while the bottleneck was full.
    full_answers: f64,
    full_time: f64,
}

/// Of a new sample, in a mean whose first guess counts as `guess` samples, and which goes by `memory`.
fn weight(count: f64, guess: f64, memory: f64) -> f64 {
    1.0 / (count + guess).min(memory)
}

impl Answers {
    /// They are taken to vary like exponential latencies, until that is measured.
    pub fn new(latency: f64, usual: f64) -> Self {
        Self {
            count: 0.0,
            since_review: 0.0,
            latency,
            log_latency: latency.ln(),
            usual,
            variation: 1.0,
            spread: 0.8,
            full_answers: 0.0,
            full_time: 0.0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    pub fn latency(&self) -> f64 {
        self.latency
    }

    /// The same, but so that a few slow requests do not decide it.
    pub fn typical_latency(&self) -> f64 {
        MEAN_OVER_TYPICAL * self.log_latency.exp()
    }

    pub fn usual(&self) -> Usual {
        Usual { latency: self.usual, variation: TAIL * self.variation.max(LEAST_VARIATION) }
    }

    /// The variance of the log of a route's latencies.
    pub fn spread(&self) -> f64 {
        self.spread
    }

    /// Answers a second while the bottleneck was full. Zero if it has not been.
    pub fn pace(&self) -> f64 {
        self.full_answers / self.full_time.max(1e-3)
    }

    /// `usual` is that of its route.
    pub fn add(&mut self, latency: f64, usual: f64) {
        (self.count, self.since_review) = (self.count + 1.0, self.since_review + 1.0);
        blend(&mut self.latency, latency.max(1e-4), weight(self.count, 2.0, 12.0));
        blend(&mut self.usual, usual, weight(self.count, 4.0, 64.0));
    }

    /// A request would have taken `unqueued` without the queue, and its route usually takes `usual`.
    pub fn add_deviation(&mut self, unqueued: f64, usual: f64) {
        let (deviation, weight) =
            ((unqueued - usual) / usual.max(self.usual), weight(self.count, 32.0, 128.0));
        blend(&mut self.variation, deviation.powi(2).min(MOST_VARIATION), weight);
        blend(&mut self.spread, (unqueued / usual).max(0.01).ln().powi(2), weight);
    }

    /// A request was answered or given up after this long.
    pub fn add_end(&mut self, latency: f64) {
        blend(&mut self.log_latency, latency.max(1e-4).ln(), weight(self.count, 4.0, 16.0));
    }

    /// Says how many there have been in the `gap` since the last review.
    pub fn review(&mut self, gap: f64, was_full: bool) -> f64 {
        let answers = std::mem::take(&mut self.since_review);
        if was_full {
            let kept = (-(answers / PACE_MEMORY).min(gap / (2.0 * self.latency))).exp();
            self.full_answers = kept * self.full_answers + answers;
            self.full_time = kept * self.full_time + gap;
        }
        answers
    }
}
