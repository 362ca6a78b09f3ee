//! The second half of an experiment: a few requests run with no queue ahead of them. Times are in seconds.
//!
//! If these *probes* are quicker than the same routes' requests were under load, load was the cause.
//! They are chosen by their start, not their end, so that the quick ones are not the only ones seen.

use super::measure::{Cohort, Mean};

/// So many probes tell a backlog from none.
const FEWEST: f64 = 8.0;
/// A check takes more where latencies vary, for an error of a fifth, but costs throughput meanwhile.
const MOST: f64 = 24.0;
/// Probes that take over this part of the latency under load show no relief, and need not be waited for.
const NO_RELIEF: f64 = 0.75;
/// While the latency is unknown, requests start at this part of the capacity. More would slow the probes.
const PACE: f64 = 0.6;
/// The slowest probes are waited for this many latencies.
const TAIL: f64 = 2.5;

/// The probes of all routes, and what they are compared with.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Probes {
    pub cohort: Cohort,
    /// The mean latency of the same routes under load.
    pub loaded: f64,
    /// The same in calm times, if most of them have seen any.
    pub calm: Option<f64>,
    /// The variance of the log of their latencies.
    pub spread: f64,
}

/// What the probes have shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probed {
    pub latency: f64,
    /// As a part of the latency under load.
    pub ratio: f64,
    /// The standard error of either, as a part of it.
    pub error: f64,
    /// They showed no relief before they had ended.
    pub is_cut_short: bool,
    pub pace: f64,
}

pub(super) enum Progress {
    Pending,
    Done(Probed),
    /// Their callers gave up, so there is still a backlog.
    Abandoned,
    /// Too few requests come to learn anything.
    Idle,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub floor: f64,
    pub stragglers: f64,
    /// The capacity, if the limit must rise with the probes' age because nothing else is known.
    pub pace: Option<f64>,
    /// What to multiply the latency under load by.
    pub bias: f64,
    /// Whether to stop as soon as there can be no relief.
    pub is_doubtful: bool,
}

/// The state of the bottleneck.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub in_flight: f64,
    /// For how long the limit has held nothing back.
    pub idle_for: f64,
    /// For how many times the longest likely gap nothing has ended.
    pub silence: f64,
}

#[derive(Debug)]
pub(super) struct Probe {
    plan: Plan,
    began: f64,
    /// From then on, requests that start are no probes.
    closed: Option<f64>,
    limit: f64,
    abandoned: f64,
    /// Of each probe's latency as a part of its route's under load, and of the squares.
    ratios: Mean,
    squares: Mean,
}

impl Probe {
    pub fn new(plan: Plan, now: f64) -> Self {
        let (limit, none) = (plan.floor + plan.stragglers, Mean::default());
        Self { plan, began: now, closed: None, limit, abandoned: 0.0, ratios: none, squares: none }
    }

    pub fn floor(&self) -> f64 {
        self.plan.floor
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        (in_flight as f64) < self.limit.round()
    }

    /// Whether a request that has started at this time is a probe.
    pub fn includes(&self, started: f64) -> bool {
        started >= self.began && self.closed.is_none_or(|closed| started < closed)
    }

    /// `ratio` is its latency as a part of its route's under load.
    pub fn ended(&mut self, ratio: f64, is_abandoned: bool) {
        self.abandoned += f64::from(is_abandoned);
        self.ratios.add(ratio);
        self.squares.add(ratio * ratio);
    }

    /// The square of the coefficient of variation. A few probes seldom include the slow ones.
    fn variation(&self, probes: &Probes) -> f64 {
        let seen = self.squares.get() / self.ratios.get().powi(2) - 1.0;
        (1.5 * probes.spread.min(1.0)).max(if self.ratios.count() >= 3.0 { seen } else { 0.0 })
    }

    pub fn review(&mut self, probes: &Probes, demand: Demand, now: f64) -> Progress {
        let (cohort, elapsed) = (probes.cohort, now - self.began);
        let (started, ended, least) = (cohort.started(), cohort.ended(), cohort.least_latency(now));
        let are_gone = self.closed.is_some() && started < 3.0;
        if are_gone || (self.abandoned >= 2.0 && self.abandoned > ended / 2.0) {
            return Progress::Abandoned;
        }
        let loaded = (self.plan.bias * probes.loaded.max(1e-4)).max(0.005);
        let plan = &mut self.plan;
        plan.stragglers = plan.stragglers.min(demand.in_flight - cohort.in_flight()).max(0.0);
        // One slow probe is chance. A few more must start soon enough to tell.
        let is_slow = ended == 0.0 && elapsed > 0.3 * loaded;
        let risen = |pace| f64::max(PACE * pace * least, if is_slow { FEWEST / 2.0 } else { 0.0 });
        self.limit =
            plan.floor.max(plan.pace.map_or(0.0, risen)) + plan.stragglers + demand.silence.floor();

        let (is_first, variation) = (self.plan.pace.is_some(), self.variation(probes));
        let wanted = if is_first { FEWEST } else { (25.0 * variation).clamp(FEWEST, MOST) };
        if self.closed.is_none() && started >= wanted && (is_first || elapsed > 1.2 * least) {
            self.closed = Some(now);
        }
        let has_ended =
            |at| ended == started || (ended >= 0.7 * started && now - at > TAIL * least);
        let is_idle = demand.idle_for > (2.0 * least).max(0.02);
        let is_cut_short = self.plan.is_doubtful
            && least >= NO_RELIEF * loaded
            && started >= if is_first { FEWEST / 2.0 } else { FEWEST };
        if is_idle && ended < 3.0 {
            return Progress::Idle;
        }
        if !(self.closed.is_some_and(has_ended) || is_idle || is_cut_short) {
            return Progress::Pending;
        }
        let latency = if is_cut_short { least.max(loaded) } else { cohort.latency(now).max(1e-5) };
        Progress::Done(Probed {
            latency,
            ratio: (latency / loaded).clamp(0.01, 1.2),
            error: (variation / started).sqrt(),
            is_cut_short,
            pace: ended / elapsed.max(1e-3),
        })
    }
}
