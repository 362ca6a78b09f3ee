//! Distributions of times.

use std::time::Duration;

use histogram::{Bucket, Histogram};

use super::{Percentiles, Stats};
use crate::clock::Nanos;

const PERIOD: Nanos = 30_000_000_000;

/// Every time since start-up. The recent ones are what was added since an earlier copy.
#[derive(Clone, Default)]
pub(crate) struct Times(Option<Box<Recorded>>);

#[derive(Clone)]
struct Recorded {
    all: Histogram,
    period_ends: Nanos,
    /// `all` as the last period and this one began.
    before: [Histogram; 2],
}

/// Times up to 19 hours, at 16 buckets to each doubling, take 5 KB.
const TIME_BITS: u8 = 46;

fn histogram() -> Histogram {
    Histogram::new(4, TIME_BITS).expect("the bounds are valid")
}

impl Times {
    #[inline]
    pub(crate) fn record(&mut self, time: Nanos, now: Nanos) {
        self.record_many(time, 1, now);
    }

    #[inline]
    pub(crate) fn record_many(&mut self, time: Nanos, count: u64, now: Nanos) {
        if count == 0 {
            return;
        }
        let recorded = self.0.get_or_insert_with(Recorded::new);
        if now >= recorded.period_ends {
            recorded.turn_over(now);
        }
        let _in_range = recorded.all.add(time.min((1 << TIME_BITS) - 1), count);
    }

    /// Each distinct time since start-up, ascending, and how often it was seen.
    pub(crate) fn buckets(&self) -> Vec<(Duration, u64)> {
        let Some(Recorded { all, .. }) = self.0.as_deref() else { return Vec::new() };
        let middle = |bucket: &Bucket| Duration::from_nanos(bucket.start().midpoint(bucket.end()));
        all.iter().filter(|it| it.count() > 0).map(|it| (middle(&it), it.count())).collect()
    }
}

impl Recorded {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self { all: histogram(), period_ends: 0, before: [histogram(), histogram()] })
    }

    #[cold]
    fn turn_over(&mut self, now: Nanos) {
        let periods = (now - self.period_ends) / PERIOD + 1;
        for _ in 0..periods.min(2) {
            self.before.swap(0, 1);
            self.before[1].as_mut_slice().copy_from_slice(self.all.as_slice());
        }
        self.period_ends += periods * PERIOD;
    }
}

/// The sum of some workloads' recent waits, runs and executor delays.
pub(crate) struct RecentTimes {
    sums: [Option<Histogram>; 3],
    now: Nanos,
}

impl RecentTimes {
    pub(crate) fn new(now: Nanos) -> Self {
        Self { sums: [None, None, None], now }
    }

    pub(crate) fn add(&mut self, all: &mut [Times; 3]) {
        for (sum, times) in self.sums.iter_mut().zip(all) {
            let Some(recorded) = times.0.as_deref_mut() else { continue };
            if self.now >= recorded.period_ends {
                recorded.turn_over(self.now);
            }
            let since = recorded.all.checked_sub(&recorded.before[0]);
            let sum = sum.get_or_insert_with(histogram);
            let added = since.and_then(|since| sum.checked_add_assign(&since));
            debug_assert!(added.is_ok(), "the bounds are the same, and counts only grow");
        }
    }

    pub(crate) fn complete(&self, counts: Stats) -> Stats {
        let [wait_time, run_time, executor_delay] = self.sums.each_ref().map(|sum| {
            let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|quantile| {
                let bucket = sum.as_ref().and_then(|sum| sum.quantile_bucket(quantile).ok()?);
                Duration::from_nanos(bucket.map_or(0, |bucket| bucket.end()))
            });
            Percentiles { p50, p90, p99, max }
        });
        Stats { wait_time, run_time, executor_delay, ..counts }
    }
}
