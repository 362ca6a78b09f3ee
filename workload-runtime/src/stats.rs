//! Counts and distributions, as they are kept and as users see them.

use std::time::Duration;

use histogram::{Bucket, Histogram};

use crate::clock::Nanos;
use crate::error::{Cause, ErrorKind};

/// A snapshot of a pipeline or workload. At rest, `submitted` is the sum of `completed`,
/// `rejected`, `expired`, `cancelled` and `panicked`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Slots in use.
    pub running: usize,
    /// Work in the queue.
    pub queued: usize,
    /// The number of slots. For an elastic workload, its limit at this moment.
    pub limit: usize,
    /// How much more the pipeline's queue takes.
    pub room: usize,
    /// Submissions that wait for room, under `when_full = Block`.
    pub blocked: usize,
    /// Lane threads in use.
    pub threads: usize,
    /// The most lane threads that were in use at once.
    pub peak_threads: usize,
    /// Every submission, accepted or not.
    pub submitted: u64,
    /// Work that ran to its end.
    pub completed: u64,
    /// Work that failed as `Rejected`, `ShutDown` or `NoThread`.
    pub rejected: u64,
    /// Work that failed as `Expired`.
    pub expired: u64,
    /// Work that was withdrawn, and futures that were dropped before their end.
    pub cancelled: u64,
    /// Work that panicked.
    pub panicked: u64,
    /// The time from submission to start, over the last 30 to 60 seconds.
    pub wait_time: Percentiles,
    /// The time from start to end, over the last 30 to 60 seconds.
    pub run_time: Percentiles,
}

/// A distribution of times, each at most 7% above the true one. All are zero with no samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// How a submission ended, in more detail than [`ErrorKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Completed,
    QueueFull,
    Evicted,
    HandlersBehind,
    ShutDown,
    NoThread,
    MaxLatency,
    Deadline,
    Stale,
    Cancelled,
    Panicked,
}

impl Reason {
    /// In the order of the variants, each with its name and the error that it gives.
    pub(crate) const ALL: [(&str, Option<ErrorKind>); 11] = [
        ("completed", None),
        ("queue_full", Some(ErrorKind::Rejected)),
        ("evicted", Some(ErrorKind::Rejected)),
        ("handlers_behind", Some(ErrorKind::Rejected)),
        ("shut_down", Some(ErrorKind::ShutDown)),
        ("no_thread", Some(ErrorKind::NoThread)),
        ("max_latency", Some(ErrorKind::Expired)),
        ("deadline", Some(ErrorKind::Expired)),
        ("stale", Some(ErrorKind::Expired)),
        ("cancelled", Some(ErrorKind::Cancelled)),
        ("panicked", Some(ErrorKind::Panicked)),
    ];

    pub(crate) fn of(cause: &Cause) -> Self {
        match cause {
            Cause::QueueFull { .. } => Self::QueueFull,
            Cause::Evicted { .. } => Self::Evicted,
            Cause::HandlersBehind { .. } => Self::HandlersBehind,
            Cause::MaxLatency(_) => Self::MaxLatency,
            Cause::Deadline => Self::Deadline,
            Cause::Stale => Self::Stale,
            Cause::Cancelled | Cause::NoPipeline => Self::Cancelled,
            Cause::Panicked(_) => Self::Panicked,
            Cause::ShutDown => Self::ShutDown,
            Cause::NoThread(_) => Self::NoThread,
        }
    }
}

/// The history of one workload.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub(crate) submitted: u64,
    pub(crate) outcomes: [u64; Reason::ALL.len()],
    pub(crate) wait_time: Times,
    pub(crate) run_time: Times,
}

impl Tally {
    #[inline]
    pub(crate) fn count(&mut self, reason: Reason) {
        self.outcomes[reason as usize] += 1;
    }
}

impl Stats {
    /// Fills in the history, as the sum of `tallies`.
    pub(crate) fn with_history(mut self, tallies: &mut [Tally], now: Nanos) -> Self {
        for tally in &*tallies {
            self.submitted += tally.submitted;
            for ((_, kind), count) in Reason::ALL.into_iter().zip(tally.outcomes) {
                *match kind {
                    None => &mut self.completed,
                    Some(ErrorKind::Expired) => &mut self.expired,
                    Some(ErrorKind::Cancelled) => &mut self.cancelled,
                    Some(ErrorKind::Panicked) => &mut self.panicked,
                    Some(_) => &mut self.rejected,
                } += count;
            }
        }
        self.wait_time = recent(tallies.iter_mut().map(|tally| &mut tally.wait_time), now);
        self.run_time = recent(tallies.iter_mut().map(|tally| &mut tally.run_time), now);
        self
    }
}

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

fn recent<'a>(times: impl Iterator<Item = &'a mut Times>, now: Nanos) -> Percentiles {
    let mut sum = None;
    for recorded in times.filter_map(|times| times.0.as_deref_mut()) {
        if now >= recorded.period_ends {
            recorded.turn_over(now);
        }
        let since = recorded.all.checked_sub(&recorded.before[0]);
        let sum = sum.get_or_insert_with(histogram);
        let added = since.and_then(|since| sum.checked_add_assign(&since));
        debug_assert!(added.is_ok(), "the bounds are the same, and counts only grow");
    }
    let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|quantile| {
        let bucket = sum.as_ref().and_then(|sum| sum.quantile_bucket(quantile).ok()?);
        Duration::from_nanos(bucket.map_or(0, |bucket| bucket.end()))
    });
    Percentiles { p50, p90, p99, max }
}
