//! How long a route's requests take when they meet no queue. Times are in seconds.

use super::measure::blend;

/// Timers and executors delay a request by about this much for no reason of its own.
pub(super) const JITTER: f64 = 0.012;
/// Added before a log is taken, so that differences between tiny latencies count for little.
const TINY: f64 = 0.003;
/// The variance of the log of a latency, until one is measured: between an even and an exponential one.
pub(super) const USUAL_SPREAD: f64 = 0.5;
/// So many samples give a mean to within about a third.
const KNOWN: f64 = 8.0;

pub(super) fn log_of(latency: f64) -> f64 {
    (latency + TINY).ln()
}

#[derive(Debug, Default)]
pub(super) struct Baseline {
    mean: f64,
    log_mean: f64,
    /// The variance of the log.
    spread: f64,
    samples: f64,
    /// Else its requests may have met a queue, as in a flood from start-up.
    is_measured: bool,
}

impl Baseline {
    pub fn mean(&self) -> f64 {
        self.mean
    }

    pub fn log_mean(&self) -> f64 {
        self.log_mean
    }

    pub fn spread(&self) -> f64 {
        self.spread
    }

    pub fn samples(&self) -> f64 {
        self.samples
    }

    pub fn is_known(&self) -> bool {
        self.samples >= KNOWN
    }

    pub fn is_measured(&self) -> bool {
        self.is_measured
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
        let log = log_of(latency);
        let square = (log - self.log_mean).powi(2);
        if self.samples < FEW {
            self.spread = *common;
        } else {
            blend(common, square, 1.0 / 32.0);
            blend(&mut self.spread, square, (1.0 / (self.samples + 2.0)).max(1.0 / 256.0));
        }
        self.approach(latency, log, weight.max(1.0 / self.samples));
    }

    /// Moves towards a latency, which does not count as a sample.
    pub fn drift(&mut self, latency: f64, weight: f64) {
        self.approach(latency, log_of(latency), weight);
    }

    fn approach(&mut self, latency: f64, log: f64, weight: f64) {
        blend(&mut self.log_mean, log, weight);
        blend(&mut self.mean, latency, weight);
    }

    /// Takes a latency that rests on so many samples in place of what it knew.
    pub fn replace(&mut self, mean: f64, samples: f64) {
        self.set_mean(mean);
        (self.samples, self.is_measured) = (samples, false);
    }

    pub fn mark_measured(&mut self) {
        self.is_measured = true;
    }

    /// Takes a latency that has been measured under a limit.
    pub fn set_measured(&mut self, mean: f64) {
        self.replace(mean, KNOWN);
        self.mark_measured();
    }
}
