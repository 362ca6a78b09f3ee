//! Concurrency limits that tune themselves. Plain data structures that are told the time.

mod algorithm;
mod governor;
mod report;
mod route;

use std::fmt;
use std::time::Duration;

pub use algorithm::{Bounds, LimitAlgorithm, Outcome, Sample};
use governor::Governor;
pub use report::Judgement;
pub(crate) use report::Report;
pub(crate) use route::{RequestTimes, RouteLimit};

/// High enough that a cold start seldom fills the queue, and a few halvings from any small backend.
const DEFAULT_INITIAL: usize = 20;

/// The limit of one elastic workload: an algorithm, held within bounds.
pub struct ElasticLimit {
    limit: usize,
    bounds: Bounds,
    algorithm: Box<dyn LimitAlgorithm>,
}

impl ElasticLimit {
    /// `None` chooses the default initial limit, or the default algorithm.
    pub fn new(
        bounds: Bounds,
        initial: Option<usize>,
        algorithm: Option<Box<dyn LimitAlgorithm>>,
    ) -> Self {
        let limit = bounds.clamp(initial.unwrap_or(DEFAULT_INITIAL));
        Self { limit, bounds, algorithm: algorithm.unwrap_or_else(|| default_algorithm(limit)) }
    }

    /// How much work may run at once.
    #[inline]
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Changes the bounds, and moves the limit into them.
    pub fn set_bounds(&mut self, bounds: Bounds) {
        self.bounds = bounds;
        self.limit = bounds.clamp(self.limit);
    }

    /// Tells the algorithm of finished work. The arguments are the fields of [`Sample`].
    pub fn record(
        &mut self,
        now: Duration,
        latency: Duration,
        outcome: Outcome,
        in_flight: usize,
        saturated: bool,
    ) {
        let Self { limit, bounds, .. } = *self;
        let sample = Sample { latency, now, outcome, in_flight, saturated, limit, bounds };
        self.limit = bounds.clamp(self.algorithm.next_limit(&sample));
    }

    /// Returns the old algorithm, so that the caller can drop it with no lock held.
    pub fn replace_with_default(&mut self) -> Box<dyn LimitAlgorithm> {
        std::mem::replace(&mut self.algorithm, default_algorithm(self.limit))
    }
}

impl fmt::Debug for ElasticLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ElasticLimit")
            .field("limit", &self.limit)
            .field("bounds", &self.bounds)
            .finish_non_exhaustive()
    }
}

fn default_algorithm(limit: usize) -> Box<dyn LimitAlgorithm> {
    Box::new(Governor::new(limit))
}
