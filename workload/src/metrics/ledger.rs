//! Counters and gauges as sums over every manager in the process.
//!
//! The recorder is always told the whole sum, so one that is installed late misses nothing.
#![allow(
    clippy::mutable_key_type,
    reason = "what a `Key` caches changes neither hash nor equality"
)]

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use metrics::{Key, Recorder};

use super::METADATA;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

/// Wide enough to add up limits of `usize::MAX`.
pub(super) type Values = HashMap<(Kind, Key), u128>;

static SUMS: LazyLock<Mutex<Values>> = LazyLock::new(Mutex::default);

/// What one manager has added to the sums. When it ends, its gauges leave and its counts stay.
#[derive(Default)]
pub(super) struct Share(Values);

impl Share {
    pub(super) fn update(&mut self, values: Values, recorder: &dyn Recorder) {
        let mut sums = SUMS.lock().unwrap_or_else(PoisonError::into_inner);
        for (series, value) in values {
            let (kind, key) = &series;
            let (sum, share) = (slot(&mut sums, &series), slot(&mut self.0, &series));
            // Two readings that overlap can arrive in either order.
            let value = if *kind == Kind::Counter { value.max(*share) } else { value };
            *sum = *sum - std::mem::replace(share, value) + value;
            match kind {
                Kind::Counter => recorder.register_counter(key, &METADATA).absolute(*sum as u64),
                Kind::Gauge => recorder.register_gauge(key, &METADATA).set(*sum as f64),
            }
        }
    }
}

fn slot<'a>(values: &'a mut Values, series: &(Kind, Key)) -> &'a mut u128 {
    values.entry(series.clone()).or_default()
}

impl Drop for Share {
    fn drop(&mut self) {
        let gauges = self.0.keys().filter(|(kind, _)| *kind == Kind::Gauge);
        let zeros = gauges.map(|series| (series.clone(), 0)).collect();
        metrics::with_recorder(|recorder| self.update(zeros, recorder));
    }
}
