//! Whether a route meets the same queue as the others under its limit. Times are in seconds.
//!
//! Each answer is weighed under both hypotheses, in logs of latencies, and the log of the likelihood ratio
//! is summed. A route that meets the queue is slower by its wait, or, where work shares cores, by its factor.

use super::baseline::{Baseline, log_of};

/// The sum stays above this, so that a route which stops using the bottleneck is noticed.
const LEAST: f64 = -3.0;
/// A route that has shown the overload begins with this, and one that gets to the second is proven.
const HEAD_START: f64 = -2.0;
const BELONGS: f64 = -2.5;
/// One answer adds no more than this, since latencies have outliers.
const MOST_PER_ANSWER: f64 = 2.0;
/// The error of the expected latency, as a variance.
const MODEL_VARIANCE: f64 = 0.1;
/// A costly route is expected this far from the queue's factor towards its wait, which is less.
const TOWARDS_WAIT: f64 = 0.7;
/// A route this far under the expected log latency is in another queue, even if it is slowed.
const FAR_QUICKER: f64 = 1.5;
/// The means go by no more than this many answers, so that they follow a slow change.
const MEMORY: f64 = 256.0;

/// What the limit's other requests showed at the time of an answer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Others {
    /// Their latency over their usual one, and the part of that which is not the queue's doing.
    pub stretch: f64,
    pub slowdown: f64,
    pub usual: f64,
    /// Whether that usual latency was measured without a queue.
    pub is_measured: bool,
    /// Whether they are of a backlog, whose queue has not been steady.
    pub is_backlog: bool,
    /// The variance of the log of their latencies.
    pub spread: f64,
}

#[derive(Debug)]
pub(super) struct Evidence {
    /// That it does not meet the queue.
    sum: f64,
    /// The mean log of its latency without a queue, if it meets this one and if it does not.
    if_affected: f64,
    if_unaffected: f64,
    samples: f64,
    /// The variance of that log, if its latency was measured without a queue.
    own_spread: Option<f64>,
}

impl Evidence {
    /// `samples` are those that met no queue.
    pub fn new(baseline: &Baseline, samples: f64, is_proven: bool) -> Self {
        Self {
            sum: if is_proven { HEAD_START } else { 0.0 },
            if_affected: baseline.log_mean(),
            if_unaffected: baseline.log_mean(),
            samples,
            own_spread: (samples > 0.0).then(|| baseline.spread()),
        }
    }

    /// Begins again under another limit, where the log of its usual latency is greater by `shift`.
    pub fn restart(&mut self, shift: f64) {
        let mean = match self.own_spread {
            None if self.sum > 0.0 => self.if_unaffected,
            _ => self.if_affected + shift,
        };
        (self.sum, self.if_affected, self.if_unaffected) = (0.0, mean, mean);
    }

    pub fn against(&self) -> f64 {
        self.sum
    }

    pub fn shows_that_it_belongs(&self) -> bool {
        self.sum <= BELONGS
    }

    /// `usual` is the route's usual latency, on the scale of the others'.
    pub fn weigh(&mut self, latency: f64, usual: f64, others: Others) {
        let (seen, is_measured) = (log_of(latency), self.own_spread.is_some());
        // How much the log of its latency rises at a stretch. The others' guesses are off by the slowdown.
        let scale = if is_measured && !others.is_measured { others.slowdown } else { 1.0 };
        let rise = |stretch: f64| log_of(usual * stretch) - log_of(usual * scale);
        let factor = (others.stretch / others.slowdown).max(1.0);
        let wait_over_factor = (1.0 + (factor - 1.0) * others.usual / usual) / factor;
        let least = rise(others.stretch * wait_over_factor.min(1.0).powf(TOWARDS_WAIT));
        let most = rise(others.stretch * wait_over_factor.max(1.0));
        // Only a measured route can tell that it is slower without a queue too.
        let slowed = if is_measured { rise(others.slowdown).min(least).max(0.0) } else { 0.0 };

        let (affected, unaffected) = (seen - self.if_affected, seen - self.if_unaffected);
        let unaffected_error = unaffected - unaffected.clamp(0.0, slowed);
        if self.samples > 0.0 {
            let spread = self.own_spread.unwrap_or(others.spread) + MODEL_VARIANCE;
            let variance = spread * (1.0 + 1.0 / self.samples);
            // Student's t with four degrees of freedom.
            let misfit = |error: f64| 2.5 * (error * error / variance / 4.0).ln_1p();
            let error = affected - least;
            let if_in_queue = misfit(if is_measured { error.min(0.0) } else { error });
            let if_not = misfit(unaffected_error).min(misfit(error + FAR_QUICKER));
            let step = (if_in_queue - if_not).clamp(-MOST_PER_ANSWER, MOST_PER_ANSWER);
            self.sum = (self.sum + step).max(LEAST);
        }
        self.samples = (self.samples + 1.0).min(MEMORY);
        // What was measured without a queue counts double.
        let (weight, explained) = match is_measured {
            true => (0.5 / self.samples, affected.max(least).min(most)),
            false => (1.0 / self.samples, least),
        };
        self.if_affected += weight * (affected - explained);
        self.if_unaffected += weight * unaffected_error;
    }
}
