//! Turns what cohorts have shown into an estimate of their bottleneck.

use super::cohorts::{Cohorts, Finished, Usual};
use super::posterior::{Observation, Posterior, Prior, Sizes, Slowdowns};

/// The best pace so far loses this part in each round, so that it follows a backend that slows.
const FORGOTTEN: f64 = 0.3;
/// Abandoned work may have distorted anything, which counts like this many rounds of change.
const DISRUPTION: f64 = 8.0;

pub(super) struct Estimate {
    pub sizes: Sizes,
    pub slowdowns: Slowdowns,
    /// The seconds of usual latency that the bottleneck has lately been seen to get done in a second.
    pub pace: f64,
}

#[derive(Debug)]
pub(super) struct Estimator {
    posterior: Posterior,
    pace: f64,
}

/// By Little's law.
fn least_pace(seen: &Observation) -> f64 {
    seen.concurrency / seen.most_stretch
}

impl Estimator {
    pub fn new(prior: Prior) -> Self {
        Self { posterior: Posterior::new(prior), pace: 0.0 }
    }

    /// Finished cohorts are taken in for good, and the others only for this estimate.
    pub fn estimate(&mut self, cohorts: &mut Cohorts, usual: Usual, now: f64) -> Estimate {
        while let Some(Finished { seen, rounds }) = cohorts.take_finished(usual, now) {
            self.posterior.observe(&seen);
            self.posterior.let_rounds_pass(rounds);
            self.pace = least_pace(&seen).max(self.pace * (1.0 - FORGOTTEN * rounds));
        }
        let (mut posterior, mut pace) = (self.posterior.clone(), self.pace);
        for seen in cohorts.so_far(usual, now) {
            posterior.observe(&seen);
            pace = pace.max(least_pace(&seen));
        }
        Estimate { sizes: posterior.sizes(), slowdowns: posterior.slowdowns(), pace }
    }

    /// Takes in the cohorts whose callers have given up. A backlog of those says too little.
    pub fn disrupt(&mut self, cohorts: Cohorts, usual: Usual, now: f64) {
        if !cohorts.has_backlog() {
            cohorts.so_far(usual, now).for_each(|seen| self.posterior.observe(&seen));
        }
        self.posterior.let_rounds_pass(DISRUPTION);
    }

    /// Only this part of the bottleneck's work is left under the limit.
    pub fn keep_part(&mut self, part: f64) {
        self.posterior.keep_part(part);
    }
}
