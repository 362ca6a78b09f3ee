//! Concurrency limits that tune themselves. Plain data structures that are told the time.

mod algorithm;
mod governor;

use std::fmt;
use std::time::Duration;

pub use algorithm::{Bounds, LimitAlgorithm, Sample};
use governor::Governor;
pub(crate) use governor::{ASSUMED_LATENCY, SLOW};

use crate::judgement::Outcome;

/// High enough that a cold start seldom fills the queue, and a few halvings from any small backend.
const DEFAULT_INITIAL: usize = 20;

/// The limit of one elastic workload: an algorithm, held within bounds.
pub struct ElasticLimit {
    limit: usize,
    bounds: Bounds,
    algorithm: Algorithm,
}

enum Algorithm {
    Default(Box<Governor>),
    Custom(Box<dyn LimitAlgorithm>),
}

impl ElasticLimit {
    /// `None` chooses the default initial limit, or the default algorithm.
    pub fn new(
        bounds: Bounds,
        initial: Option<usize>,
        algorithm: Option<Box<dyn LimitAlgorithm>>,
    ) -> Self {
        let limit = bounds.clamp(initial.unwrap_or(DEFAULT_INITIAL));
        Self {
            limit,
            bounds,
            algorithm: algorithm.map_or_else(|| default_algorithm(limit), Algorithm::Custom),
        }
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
        self.limit = bounds.clamp(match &mut self.algorithm {
            Algorithm::Default(governor) => governor.next_limit(&sample),
            Algorithm::Custom(algorithm) => algorithm.next_limit(&sample),
        });
    }

    /// Whether it counts successes, and so must hear of each. A user's algorithm may.
    #[inline]
    pub(crate) fn counts_successes(&self) -> bool {
        !matches!(&self.algorithm, Algorithm::Default(governor) if governor.is_calm())
    }

    /// Whether it only looks for the capacity, with no aim that its user has set.
    pub(crate) fn goes_by_load(&self) -> bool {
        matches!(self.algorithm, Algorithm::Default(_)) && self.bounds.target_latency.is_none()
    }

    pub(crate) fn most(&self) -> usize {
        self.bounds.max
    }

    /// What it would put to a fleet. Only the default algorithm has anything.
    pub(crate) fn found_level(&self) -> Option<f64> {
        let Algorithm::Default(governor) = &self.algorithm else { return None };
        governor.found_level()
    }

    pub(crate) fn follow_fleet(&mut self, level: Option<f64>, clock_offset: f64) {
        if let Algorithm::Default(governor) = &mut self.algorithm {
            governor.follow_fleet(level, clock_offset);
        }
    }

    /// Returns the old algorithm, so that the caller can drop it with no lock held.
    pub fn replace_with_default(&mut self) -> Box<dyn LimitAlgorithm> {
        match std::mem::replace(&mut self.algorithm, default_algorithm(self.limit)) {
            Algorithm::Default(governor) => governor,
            Algorithm::Custom(algorithm) => algorithm,
        }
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

fn default_algorithm(limit: usize) -> Algorithm {
    Algorithm::Default(Box::new(Governor::new(limit)))
}
