//! Counts and distributions, as users see them.

use std::time::Duration;

use super::FleetStats;
use crate::error::{Cause, ErrorKind};

/// A snapshot of a pipeline or workload. At rest, `submitted` is the sum of `completed`,
/// `rejected`, `expired`, `cancelled`, `panicked` and `timed_out`.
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
    /// Work that failed as `Rejected`, `RateLimited`, `BreakerOpen`, `ShutDown` or `NoThread`.
    pub rejected: u64,
    /// Work that failed as `Expired`.
    pub expired: u64,
    /// Work that was withdrawn, and futures that were dropped before their end.
    pub cancelled: u64,
    /// Work that panicked.
    pub panicked: u64,
    /// Work that failed as `TimedOut`.
    pub timed_out: u64,
    /// Further attempts that `retry` has allowed. Each is a submission too.
    pub retries: u64,
    /// Those that `retry_budget` has denied.
    pub retries_denied: u64,
    /// The cost of the work that has a slot. Without `max_cost`, calls that state no cost may be left out.
    pub cost: u64,
    /// The time from submission to start, over the last 30 to 60 seconds.
    pub wait_time: Percentiles,
    /// The time from start to end, over the last 30 to 60 seconds.
    pub run_time: Percentiles,
    /// How long futures that had their slot waited for their executor to poll them, over the last
    /// 30 to 60 seconds. It is part of `wait_time`. A future that starts at once adds no sample.
    pub executor_delay: Percentiles,
    /// Under `observe`: work that would have waited, and then started. It is an estimate.
    pub would_wait: u64,
    /// Under `observe`: work that would have been refused or have expired. It is an estimate.
    pub would_refuse: u64,
    /// Under `observe`: work that ran for longer than its `timeout`.
    pub would_time_out: u64,
    /// Demand over capacity, in about the last five seconds. Above 1, more arrives than can be served. It is `None`
    /// while the capacity is not known: under `observe`, in a fleet, and for a limit that has yet to find it.
    pub load: Option<f64>,
    /// For an item with `fleet`, if a store is named.
    pub fleet: Option<FleetStats>,
}

/// What an observed limit would have done.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Forecast {
    Waited,
    Refused,
    TimedOut,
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
    RateLimited,
    BreakerOpen,
    TooCostly,
    RouteOverloaded,
    TimedOut,
}

impl Reason {
    /// In the order of the variants, each with its name and the error that it gives.
    pub(crate) const ALL: [(&str, Option<ErrorKind>); 16] = [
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
        ("rate_limited", Some(ErrorKind::RateLimited)),
        ("breaker_open", Some(ErrorKind::BreakerOpen)),
        ("too_costly", Some(ErrorKind::Rejected)),
        ("route_overloaded", Some(ErrorKind::Rejected)),
        ("timed_out", Some(ErrorKind::TimedOut)),
    ];

    /// Whether work was refused for want of room or time.
    pub(crate) fn is_overload(self) -> bool {
        use ErrorKind::{BreakerOpen, Expired, NoThread, RateLimited, Rejected};
        matches!(
            Self::ALL[self as usize].1,
            Some(Rejected | Expired | RateLimited | BreakerOpen | NoThread)
        )
    }

    pub(crate) fn of(cause: &Cause) -> Self {
        match cause {
            Cause::QueueFull { .. } | Cause::BodiesWaiting { .. } | Cause::UnreadBody => {
                Self::QueueFull
            }
            Cause::Evicted { .. } => Self::Evicted,
            Cause::HandlersBehind { .. } => Self::HandlersBehind,
            Cause::MaxLatency(_) => Self::MaxLatency,
            Cause::Deadline => Self::Deadline,
            Cause::Stale => Self::Stale,
            Cause::Cancelled | Cause::NoPipeline => Self::Cancelled,
            Cause::Panicked(_) => Self::Panicked,
            Cause::ShutDown => Self::ShutDown,
            Cause::NoThread(_) => Self::NoThread,
            Cause::RateLimited { .. } => Self::RateLimited,
            Cause::BreakerOpen => Self::BreakerOpen,
            Cause::TooCostly { .. } | Cause::TooCostlyForRate { .. } | Cause::NestedCost { .. } => {
                Self::TooCostly
            }
            Cause::RouteOverloaded { .. } | Cause::RefusedDownstream => Self::RouteOverloaded,
            Cause::TimedOut(_) => Self::TimedOut,
        }
    }
}

/// A count, and the highest that it has been.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    pub(crate) now: usize,
    pub(crate) peak: usize,
}

impl Gauge {
    #[inline]
    pub(crate) fn raise(&mut self) {
        self.now += 1;
        self.peak = self.peak.max(self.now);
    }
}

impl Stats {
    pub(super) fn add(
        &mut self,
        submitted: u64,
        outcomes: [u64; Reason::ALL.len()],
        forecasts: [u64; 3],
    ) {
        self.submitted += submitted;
        self.would_wait += forecasts[Forecast::Waited as usize];
        self.would_refuse += forecasts[Forecast::Refused as usize];
        self.would_time_out += forecasts[Forecast::TimedOut as usize];
        for ((_, kind), count) in Reason::ALL.into_iter().zip(outcomes) {
            *match kind {
                None => &mut self.completed,
                Some(ErrorKind::Expired) => &mut self.expired,
                Some(ErrorKind::Cancelled) => &mut self.cancelled,
                Some(ErrorKind::Panicked) => &mut self.panicked,
                Some(ErrorKind::TimedOut) => &mut self.timed_out,
                Some(_) => &mut self.rejected,
            } += count;
        }
    }
}
