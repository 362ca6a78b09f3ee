//! When to dip.
//!
//! One replica's dip does not unload a backend that others share. So dips begin at whole multiples
//! of a power of two of seconds on the wall clock: replicas that never talk dip together, and those
//! that choose different periods still share every dip of the longer one.

const MIN_PERIOD: f64 = 2.0;
const PERIOD_IN_LATENCIES: f64 = 100.0;
const PERIOD_IN_TURNOVERS: f64 = 32.0;
/// The fraction of each period that is spent in the dip.
const DUTY: f64 = 0.08;
/// In seconds. It leaves time to measure between the margins.
const MIN_LENGTH: f64 = 0.125;
/// Seconds at each end of a dip in which a replica with another clock may not be dipping.
const CLOCK_MARGIN: f64 = 0.04;

/// The most by which two clocks are expected to differ, in seconds.
const SKEW: f64 = 0.06;

/// The times of one dip, in seconds since the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub start: f64,
    pub end: f64,
}

impl Slot {
    /// The first dip that ends after `now`. Replicas see the same `latency`, so they agree on it.
    pub fn next(now: f64, latency: f64, turnover: f64) -> Self {
        let wanted = latency * PERIOD_IN_LATENCIES.max(PERIOD_IN_TURNOVERS * turnover);
        let wanted = wanted.log2().ceil().exp2();
        let (period, length) = (wanted.max(MIN_PERIOD), (wanted * DUTY).max(MIN_LENGTH));
        let start = (((now - SKEW - length) / period).floor() + 1.0) * period;
        Self { start, end: start + length }
    }

    pub fn contains(&self, now: f64) -> bool {
        (self.start..self.end).contains(&now)
    }

    /// Whether a replica with another clock may be dipping.
    pub fn is_near(&self, now: f64) -> bool {
        (self.start - SKEW..self.end + SKEW).contains(&now)
    }

    /// Whether every replica should be dipping.
    pub fn is_quiet(&self, now: f64) -> bool {
        (self.start + CLOCK_MARGIN..self.end - CLOCK_MARGIN).contains(&now)
    }
}
