//! The experiment: lower the limit for a moment, and see whether calls get cheaper.
//!
//! One replica's dip hardly unloads a shared backend. So dips begin and end at multiples of a
//! power of two seconds on the wall clock, and replicas that see the same latency dip together.
//! In a fleet, that clock is the store's.

use super::window::{FULL_WEIGHT, Window};
use crate::control::elastic::Sample;

/// The part of the work in flight that a dip keeps.
const DEPTH: f64 = 0.53;
/// A search that starts far above the usual cost cuts deeper in proportion, but keeps this part.
const LEAST_KEPT: f64 = 0.08;
/// A check lasts at least this many latencies.
const CHECK_LATENCIES: f64 = 4.0;
pub(super) const CHECK_PERIOD: f64 = 8.0;
/// A fall in cost by this factor shows that load was the cause.
pub(super) const EVIDENCE: f64 = 1.3;
/// A check whose cost falls by this factor, beyond doubt, has not reached the capacity.
const STILL_FULL: f64 = 1.5;
const STANDARD_ERRORS: f64 = 2.0;
/// The latencies for which a search waits for the next fall, so that other replicas can join it.
const PATIENCE: f64 = 5.0;
/// A step that was timed for much slower calls ends after this many of the present latencies.
const MOST_LATENCIES: f64 = 24.0;
/// A step of a search needs a full window's weight, or this much for each of its slots.
const WEIGHT_PER_SLOT: f64 = 8.0;
/// The last step of a search counts as at most this much dearer than the one before. Any more is
/// put down to replicas that have ended theirs.
const MOST_REBOUND: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Has a fixed length, and is due once in [`CHECK_PERIOD`] such lengths.
    Check,
    /// Goes lower for as long as the cost keeps falling. `usual` is a cost that it may reach.
    Search { usual: Option<f64> },
}

/// A dip that is due.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub kind: Kind,
    pub begins: f64,
    /// What the fleet's clock is ahead of the samples'.
    clock_offset: f64,
}

impl Plan {
    pub fn new(kind: Kind, now: f64, clock_offset: f64, recent: &Window) -> Self {
        let period = if kind == Kind::Check { CHECK_PERIOD } else { 1.0 };
        Self {
            kind,
            begins: next_multiple(now, clock_offset, period * check_length(recent)),
            clock_offset,
        }
    }
}

/// What a dip has shown.
pub(super) struct Finding {
    /// The cost with the limit lowered.
    pub cost: f64,
    /// How much that can be trusted, if it was only a check.
    pub weight: Option<f64>,
}

/// One step of a dip.
#[derive(Debug)]
pub(super) struct Dip {
    kind: Kind,
    clock_offset: f64,
    /// The time before the dip, and the cost before this step.
    before: Window,
    cost: f64,
    limit: f64,
    began: f64,
    ends: f64,
    /// How much work from before this step is still running.
    stragglers: usize,
    window: Window,
}

impl Dip {
    pub fn begin(plan: Plan, before: &Window, sample: &Sample) -> Self {
        let first = Self::step(plan.kind, plan.clock_offset, before, before.cost(), sample);
        match plan.kind {
            Kind::Check => Self { ends: plan.begins + check_length(before), ..first },
            Kind::Search { .. } => first,
        }
    }

    fn step(kind: Kind, clock_offset: f64, before: &Window, cost: f64, sample: &Sample) -> Self {
        let now = sample.now.as_secs_f64();
        let depth = match kind {
            Kind::Search { usual: Some(usual) } => DEPTH * usual / cost,
            _ => DEPTH,
        };
        let latency = cost * (before.typical_latency() / before.cost()).max(1.0);
        let kept = depth.clamp(LEAST_KEPT, DEPTH) * cost / before.cost();
        Self {
            kind,
            clock_offset,
            before: *before,
            cost,
            limit: (kept * before.in_flight()).round(),
            began: now,
            ends: next_multiple(now + PATIENCE * latency, clock_offset, grid(latency) / 2.0),
            stragglers: sample.in_flight.saturating_sub(1),
            window: before.next(kept),
        }
    }

    /// It always lets one new call run, since only a sample can end the dip, and the calls that
    /// are running may never end.
    pub fn limit(&self) -> f64 {
        self.limit.max(self.stragglers as f64 + 1.0)
    }

    /// Returns the finding when the dip is over.
    pub fn record(&mut self, sample: &Sample, previous: &Sample) -> Option<Finding> {
        let now = sample.now.as_secs_f64();
        if now - sample.latency.as_secs_f64() < self.began {
            self.stragglers = self.stragglers.saturating_sub(1);
        }
        self.window.add(sample, previous);
        let (cost, weight) = (self.window.cost_with_mix_of(&self.before), self.window.weight());
        // Less load cannot lower the cost more than in proportion. Calls that a stall has bunched seem to.
        let cost = if self.kind == Kind::Check { cost.max(DEPTH * self.cost) } else { cost };
        let is_over = now >= self.ends || self.window.covers(FULL_WEIGHT, MOST_LATENCIES);
        let (is_ready, fall, usual) = match self.kind {
            Kind::Check => (is_over, STILL_FULL * (STANDARD_ERRORS / weight.sqrt()).exp(), None),
            Kind::Search { usual } => {
                let weight = FULL_WEIGHT.min(WEIGHT_PER_SLOT * self.limit.max(1.0));
                (self.window.covers(weight, 1.0), EVIDENCE, usual)
            }
        };
        if is_ready && cost * fall < self.cost {
            *self =
                Self::step(Kind::Search { usual }, self.clock_offset, &self.before, cost, sample);
        } else if is_ready && is_over {
            return Some(match self.kind {
                Kind::Check => Finding { cost, weight: Some(weight) },
                Kind::Search { .. } => {
                    Finding { cost: cost.min(MOST_REBOUND * self.cost), weight: None }
                }
            });
        } else if sample.in_flight > sample.bounds.clamp(self.limit as usize)
            && now < (self.began + 2.0 * self.ends) / 3.0
        {
            // Measure only once the excess has drained, unless that takes most of the time.
            self.window.clear();
        }
        None
    }
}

pub(super) fn check_length(recent: &Window) -> f64 {
    grid(recent.typical_latency())
}

fn grid(latency: f64) -> f64 {
    (CHECK_LATENCIES * latency).log2().ceil().exp2()
}

fn next_multiple(time: f64, clock_offset: f64, of: f64) -> f64 {
    (((time + clock_offset) / of).floor() + 1.0) * of - clock_offset
}
