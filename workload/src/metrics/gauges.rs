//! Gauges as sums over every manager in the process. Counters add up by themselves.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::series::{GAUGE_UNIT, Series, Values};

static SUMS: LazyLock<Mutex<Values>> = LazyLock::new(Mutex::default);

/// What one manager has added to the sums.
#[derive(Default)]
pub(super) struct GaugeShare(Values);

impl GaugeShare {
    /// Calls `set` with each new sum, under the lock, so that the last call has the last sum.
    pub(super) fn update(&mut self, values: &Values, mut set: impl FnMut(&Series, f64)) {
        let mut sums = SUMS.lock().unwrap_or_else(PoisonError::into_inner);
        for (series, &value) in values {
            let sum = sums.entry(series.clone()).or_default();
            *sum = *sum - self.0.insert(series.clone(), value).unwrap_or(0) + value;
            set(series, *sum as f64 / GAUGE_UNIT as f64);
        }
    }

    pub(super) fn withdraw(&mut self, set: impl FnMut(&Series, f64)) {
        let zeros: HashMap<_, _> = self.0.keys().map(|series| (series.clone(), 0)).collect();
        self.update(&zeros, set);
    }
}
