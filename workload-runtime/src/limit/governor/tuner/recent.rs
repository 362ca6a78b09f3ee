//! What latency has been lately, whatever the load.

use super::Reading;

/// The weight of each new reading.
const GAIN: f64 = 0.25;
/// A reading this many times faster ends an incident, whose latencies say nothing of what follows.
const RECOVERY: f64 = 16.0;

/// Geometric moving averages, so that they fall as quickly as they rise.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recent {
    pub mean: f64,
    /// The mean latency over the typical one.
    pub skew: f64,
}

impl Recent {
    pub fn is_outdated_by(&self, reading: &Reading) -> bool {
        reading.mean_latency * RECOVERY < self.mean
    }

    pub fn after(old: Option<Self>, reading: &Reading) -> Self {
        let (mean, skew) = (reading.mean_latency, reading.mean_latency / reading.latency.value);
        let blend = |old: f64, new: f64| old * (new / old).powf(GAIN);
        old.map_or(Self { mean, skew }, |old| Self {
            mean: blend(old.mean, mean),
            skew: blend(old.skew, skew),
        })
    }
}
