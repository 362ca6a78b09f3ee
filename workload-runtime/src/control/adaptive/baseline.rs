//! How long a route's requests take when they meet no queue. Times are in seconds.

use super::measure::{Cohort, blend};

/// Timers and executors delay a request by about this much for no reason of its own.
pub(super) const JITTER: f64 = 0.012;
/// Added before a log is taken, so that differences between tiny latencies count for little.
const TINY: f64 = 0.003;
/// The variance of the log of a latency, until one is measured: between an even and an exponential one.
pub(super) const USUAL_SPREAD: f64 = 0.5;

pub(super) fn log_of(latency: f64) -> f64 {
    (latency + TINY).ln()
}

/// Where a baseline is from.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) enum Source {
    /// Requests that may have met a queue, as in a flood from start-up.
    #[default]
    Guess,
    /// Requests that ran under a lowered limit.
    Probes,
    /// Ordinary traffic, long before any backlog.
    Calm,
}

#[derive(Debug, Default)]
pub(super) struct Baseline {
    mean: f64,
    log_mean: f64,
    /// The variance of the log.
    spread: f64,
    samples: f64,
    source: Source,
}

impl Baseline {
    pub fn mean(&self) -> f64 {
        self.mean
    }

    pub fn spread(&self) -> f64 {
        self.spread
    }

    pub fn samples(&self) -> f64 {
        self.samples
    }

    pub fn source(&self) -> Source {
        self.source
    }

    /// The log of a latency over the typical one.
    pub fn log_ratio(&self, latency: f64) -> f64 {
        log_of(latency) - self.log_mean
    }

    /// Over half of a route's requests are this quick, whatever the shape of its latencies.
    pub fn prompt(&self) -> f64 {
        1.25 * self.log_mean.exp().min(self.mean + TINY) + JITTER / 2.0
    }

    pub fn set_mean(&mut self, mean: f64) {
        self.log_mean += log_of(mean) - log_of(self.mean);
        self.mean = mean;
    }

    pub fn begin(&mut self, latency: f64, spread: f64) {
        *self = Self { mean: latency, log_mean: log_of(latency), spread, samples: 1.0, ..*self };
    }

    /// Takes in a request that met no queue, with at least this weight. `common` is the spread of all
    /// routes, which stands in for its own at first.
    pub fn learn(&mut self, latency: f64, weight: f64, common: &mut f64) {
        /// A spread from fewer samples is mostly chance.
        const FEW: f64 = 4.0;
        self.samples += 1.0;
        let square = self.log_ratio(latency).powi(2);
        if self.samples < FEW {
            self.spread = *common;
        } else {
            blend(common, square, 1.0 / 32.0);
            blend(&mut self.spread, square, (1.0 / (self.samples + 2.0)).max(1.0 / 256.0));
        }
        self.drift(latency, weight.max(1.0 / self.samples));
    }

    /// Moves towards a latency, which does not count as a sample.
    pub fn drift(&mut self, latency: f64, weight: f64) {
        blend(&mut self.log_mean, log_of(latency), weight);
        blend(&mut self.mean, latency, weight);
    }

    /// Takes a latency that rests on so many samples in place of what it knew.
    pub fn replace(&mut self, mean: f64, samples: f64) {
        self.set_mean(mean);
        (self.samples, self.source) = (samples, Source::Guess);
    }

    pub fn mark_calm(&mut self) {
        self.source = Source::Calm;
    }

    /// Takes in the route's probes, of which some have ended.
    pub fn learn_from(&mut self, probes: Cohort, now: f64) {
        /// Fewer probes say too little to judge a route by.
        const ENOUGH: f64 = 3.0;
        /// Old samples count as no more than this many, so that probes can still move it.
        const MOST_KEPT: f64 = 32.0;
        let (latency, count) = (probes.latency(now), probes.started());
        let error = (self.spread / count).sqrt();
        let has_changed = self.log_ratio(latency).abs() > 0.3 + self.spread / 2.0 + 2.5 * error;
        let kept = if has_changed { 1.0 } else { self.samples.min(MOST_KEPT) };
        self.set_mean(self.mean + (latency - self.mean) * count / (kept + count));
        self.samples = kept + probes.ended();
        if has_changed || self.source == Source::Guess {
            self.source = if self.samples > ENOUGH { Source::Probes } else { Source::Guess };
        }
    }
}
