//! Gauges as sums over every manager in the process. Counters add up by themselves.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::series::{GAUGE_UNIT, LOAD, Series, Values};

static SUMS: LazyLock<Mutex<HashMap<Series, Sum>>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Sum {
    value: u128,
    managers: usize,
}

/// What one manager has added to the sums.
#[derive(Default)]
pub(super) struct GaugeShare(Values);

impl GaugeShare {
    /// Calls `set` with each new sum, under the lock, so that the last call has the last sum. A recorder cannot be told
    /// to drop a series, so a load that no manager has any more is NaN.
    pub(super) fn update(&mut self, values: &Values, mut set: impl FnMut(&Series, f64)) {
        let mut sums = SUMS.lock().unwrap_or_else(PoisonError::into_inner);
        for series in values.keys() {
            if !self.0.contains_key(series) {
                sums.entry(series.clone()).or_default().managers += 1;
                self.0.insert(series.clone(), 0);
            }
        }
        self.0.retain(|series, own| {
            let (sum, new) = (sums.get_mut(series).expect("it has been added"), values.get(series));
            sum.value = sum.value - std::mem::replace(own, new.copied().unwrap_or(0)) + *own;
            sum.managers -= usize::from(new.is_none());
            let parts = if series.name == LOAD.0 { sum.managers } else { 1 };
            set(series, sum.value as f64 / GAUGE_UNIT as f64 / parts as f64);
            new.is_some()
        });
    }
}
