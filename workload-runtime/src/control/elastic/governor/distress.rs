//! A ceiling on the limit, for as long as outcomes say that the backend is overloaded.

use std::time::Duration;

use super::window::Window;
use crate::control::elastic::Sample;
use crate::judgement::Outcome;

/// Overload outcomes are tolerated at up to this many for each other outcome.
const TOLERATED: f64 = 0.1;
const LEAST_BURST: f64 = 3.0;
const CUT: f64 = 0.8;
/// An error that takes this many times the usual latency looks like a time-out.
pub(crate) const SLOW: f64 = 2.5;
/// The usual latency while nothing has succeeded, in seconds.
pub(crate) const ASSUMED_LATENCY: f64 = 0.1;

/// Cuts the ceiling when a leaky bucket of bad outcomes overflows, and raises it ever faster after
/// each round of successes.
#[derive(Debug)]
pub(super) struct Distress {
    ceiling: f64,
    overloads: f64,
    timeouts: f64,
    cut_at: Duration,
    /// How much work from before the last cut may still be running.
    stragglers: usize,
    successes: f64,
    step: f64,
}

impl Default for Distress {
    fn default() -> Self {
        Self {
            ceiling: f64::INFINITY,
            overloads: 0.0,
            timeouts: 0.0,
            cut_at: Duration::ZERO,
            stragglers: 0,
            successes: 0.0,
            step: 1.0,
        }
    }
}

impl Distress {
    pub fn ceiling(&self) -> f64 {
        self.ceiling
    }

    /// Whether no bad outcome is left for a success to make up for.
    #[inline]
    pub fn is_calm(&self) -> bool {
        self.overloads + self.timeouts == 0.0
    }

    /// Returns whether it has cut the ceiling.
    #[inline]
    pub fn record(&mut self, sample: &Sample, usual: Option<&Window>) -> bool {
        // Work that began before a cut cannot cause the next one.
        if self.stragglers > 0 && sample.now.saturating_sub(sample.latency) < self.cut_at {
            self.stragglers -= 1;
            return false;
        }
        let in_flight = sample.in_flight as f64;
        let slow = || SLOW * usual.map_or(ASSUMED_LATENCY, Window::typical_latency);
        // A slower backend times some calls out at any load, so those count only as a majority.
        let (overloads, timeouts) = match sample.outcome {
            Outcome::Overload => (1.0, 0.0),
            Outcome::Failure => (-TOLERATED, f64::from(sample.latency.as_secs_f64() > slow())),
            Outcome::Success => (-TOLERATED, -1.0),
        };
        self.overloads = (self.overloads + overloads).max(0.0);
        self.timeouts = (self.timeouts + timeouts).max(0.0);
        if self.overloads >= LEAST_BURST.max(in_flight * TOLERATED)
            || self.timeouts >= LEAST_BURST.max(in_flight / 2.0)
        {
            *self = Self {
                ceiling: (CUT * sample.in_flight.min(sample.limit) as f64).floor().max(1.0),
                cut_at: sample.now,
                stragglers: sample.in_flight.saturating_sub(1),
                ..Self::default()
            };
            return true;
        }
        self.successes += f64::from(sample.outcome == Outcome::Success);
        if self.successes >= in_flight.min(self.ceiling) && self.overloads < 1.0 {
            self.ceiling += self.step.min(self.ceiling);
            (self.successes, self.step) = (0.0, 2.0 * self.step);
        }
        false
    }
}
