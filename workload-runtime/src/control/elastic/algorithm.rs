//! What a limit algorithm is told, and what it answers.

use std::time::Duration;

use crate::judgement::Outcome;

/// Chooses the concurrency limit of an elastic workload.
pub trait LimitAlgorithm: Send + 'static {
    /// Returns the limit from now on, which is then clamped to the bounds.
    ///
    /// It is called each time work ends, under the scheduler's lock: it must be quick, and must
    /// not call the manager. If it does, or panics, that is reported and the default algorithm
    /// takes its place.
    fn next_limit(&mut self, sample: &Sample) -> usize;
}

/// What the configuration allows a limit to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// The lowest limit.
    pub min: usize,
    /// The highest limit.
    pub max: usize,
    /// The mean latency to stay under, even at a cost in throughput.
    pub target_latency: Option<Duration>,
}

impl Bounds {
    /// Bounds from `min` to `max`. Where the two conflict, `max` wins.
    #[doc(hidden)]
    pub fn new(min: usize, max: usize, target_latency: Option<Duration>) -> Self {
        Self { min: min.min(max), max, target_latency }
    }

    /// A limit of 0 would yield no more samples, and so could never rise. Only `max` can ask for it.
    pub(super) fn clamp(&self, limit: usize) -> usize {
        limit.max(self.min).max(1).min(self.max)
    }
}

/// One finished piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// How long it ran, without its wait in the queue.
    pub latency: Duration,
    /// When it ended. Monotonic, but counted from the Unix epoch as the wall clock stood at
    /// start-up, so replicas roughly agree.
    pub now: Duration,
    /// How it ended.
    pub outcome: Outcome,
    /// How much work was running, this included.
    pub in_flight: usize,
    /// Whether work has waited or been refused because of this limit since the last sample.
    pub saturated: bool,
    /// The current limit.
    pub limit: usize,
    /// The range that the answer is clamped to.
    pub bounds: Bounds,
}

impl Sample {
    /// A success with every slot in use and no bounds, to test an algorithm with.
    /// Assign to the fields for any other case.
    ///
    /// ```
    /// # extern crate workload_runtime as workload;
    /// use std::time::Duration;
    /// use workload::{LimitAlgorithm, Outcome, Sample};
    ///
    /// struct Aimd;
    ///
    /// impl LimitAlgorithm for Aimd {
    ///     fn next_limit(&mut self, sample: &Sample) -> usize {
    ///         match sample.outcome {
    ///             Outcome::Success if sample.saturated => sample.limit + 1,
    ///             Outcome::Overload => (sample.limit / 2).max(sample.bounds.min),
    ///             _ => sample.limit,
    ///         }
    ///     }
    /// }
    ///
    /// let mut sample = Sample::new(Duration::ZERO, Duration::from_millis(20), 10);
    /// assert_eq!(Aimd.next_limit(&sample), 11);
    /// sample.outcome = Outcome::Overload;
    /// assert_eq!(Aimd.next_limit(&sample), 5);
    /// sample.bounds.min = 8;
    /// assert_eq!(Aimd.next_limit(&sample), 8);
    /// ```
    pub fn new(now: Duration, latency: Duration, limit: usize) -> Self {
        Self {
            latency,
            now,
            outcome: Outcome::Success,
            in_flight: limit,
            saturated: true,
            limit,
            bounds: Bounds::new(1, usize::MAX, None),
        }
    }
}
