//! Which routes share a bottleneck's limit. Times are in seconds.
//!
//! A route joins when it slows down with the others. One that cannot show that in time, because it is
//! new or slow, is presumed to belong if its load has risen. A route leaves when its latency does not
//! follow the bottleneck's, or when its requests last far longer and nothing proves that it belongs.

use super::baseline::Source;
use super::measure::{Cohort, Fading, Mean};
use super::route::Route;

/// The evidence, as a `surprise`, that lets a quiet route join. A busier one needs more.
const TO_JOIN: f64 = 3.0;
/// The evidence that settles the matter, for belonging or against it. Chance gives it once in 3,000.
const PROOF: f64 = 8.0;
/// A route with no more than this in flight does little harm if it is presumed wrongly.
const FEW: f64 = 3.0;
/// Requests that are this many times older than the others wait for something else.
const FAR_LONGER: f64 = 3.0;
/// A route whose backlog has ended was in another queue if those left are this many times older than
/// its requests got. Less parts routes that do share a queue, and more keeps healthy ones with long polls.
const OUTLASTED: f64 = 2.5;

/// What a route is compared with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Congestion {
    /// When the backlog began to grow, and when it was limited.
    pub onset: f64,
    pub limited_at: f64,
    /// How long a typical request takes now, and without a queue.
    pub latency: f64,
    pub base: f64,
    /// How long it takes at the limit.
    pub planned: f64,
    /// The ages of the requests in flight, while a backlog drains.
    pub ages: Mean,
    /// None of its routes has ever answered.
    pub is_silent: bool,
}

/// Why a route is out of a bottleneck.
#[derive(Clone, Copy, Debug)]
pub(super) enum Exclusion {
    /// Its latency did not follow the bottleneck's. That is remembered for a while.
    Unaffected { at: f64 },
    /// Its requests lasted far longer. That holds for the bottlenecks of the time.
    Long { at: f64 },
    /// Its backlog ended while far older requests were still in flight. That holds likewise.
    Short { at: f64 },
}

impl Exclusion {
    fn holds(self, route: &Route, congestion: &Congestion, now: f64) -> bool {
        match self {
            Self::Unaffected { at } => now - at < 10.0 * route.memory(),
            Self::Long { at } | Self::Short { at } => at >= congestion.limited_at,
        }
    }
}

/// A route that has no limit.
#[derive(Clone, Copy)]
pub(super) struct Outsider<'a> {
    pub route: &'a Route,
    pub exclusion: Option<Exclusion>,
}

impl Outsider<'_> {
    fn is_excluded(&self, congestion: &Congestion, now: f64) -> bool {
        self.exclusion.is_some_and(|it| it.holds(self.route, congestion, now))
    }

    /// The log of how many of its requests a wrong limit would hold up. Evidence must outweigh that.
    fn stake(&self, congestion: &Congestion) -> f64 {
        (self.route.usual_rate() * congestion.latency.max(self.route.usual())).ln_1p()
    }

    pub fn is_long(&self, congestion: &Congestion, now: f64) -> bool {
        is_long(self.route, congestion, congestion.ages, now)
    }

    /// Whether it has slowed down, by about the bottleneck's wait or by about the same factor.
    pub fn has_slowed_with(&self, congestion: &Congestion, now: f64) -> bool {
        let route = self.route;
        let against = if self.is_excluded(congestion, now) { PROOF - 2.0 } else { 0.0 };
        let own = route.recent().max(route.in_flight().mean_age(now));
        let is_alike = own - route.usual() < 4.0 * congestion.latency
            || own / route.usual() < 2.0 * congestion.latency / congestion.base;
        !congestion.is_silent
            && is_alike
            && route.is_slowed(TO_JOIN + 2.0 * self.stake(congestion) + against)
    }

    pub fn may_be_presumed(&self, congestion: &Congestion, now: f64) -> bool {
        let route = self.route;
        if congestion.is_silent {
            return !route.has_answered() && route.in_flight().mean_age(now) < 1.0;
        }
        if self.is_excluded(congestion, now) || self.is_long(congestion, now) {
            return false;
        }
        let is_quiet = route.load() <= FEW;
        if !route.has_answered() {
            return is_quiet || route.born() > congestion.onset - congestion.latency;
        }
        // A route that is far quicker than the wait shows at once whether it meets it.
        let would_show = route.usual() < (congestion.latency - congestion.base) / 10.0;
        let has_risen = route.surge(now) > 3.0 * self.stake(congestion) - 0.5;
        let is_unknown = route.baseline().samples() < 8.0;
        !would_show
            && if is_quiet { has_risen || is_unknown } else { has_risen && !route.is_young() }
    }
}

/// Whether evidence as strong as this route's makes it a member for good.
pub(super) fn is_proof(route: &Route) -> bool {
    route.slowdown() > PROOF || route.is_growing()
}

fn is_long(route: &Route, congestion: &Congestion, others: Mean, now: f64) -> bool {
    let others = if others.count() >= 1.0 { others.get() } else { 0.0 };
    let common = congestion.latency.max(congestion.planned).max(others);
    route.in_flight().mean_age(now) > FAR_LONGER * common
}

/// What a bottleneck knows of one of its routes.
#[derive(Debug)]
pub(super) struct Member {
    joined: f64,
    /// What it had in flight then.
    first_load: f64,
    is_proven: bool,
    /// The evidence that it does not meet the queue, as the log of a likelihood ratio.
    unaffected: f64,
    /// Its latencies under the load that the next probes are compared with.
    loaded: Mean,
    probes: Cohort,
    starts: Fading,
    refused_at: f64,
}

impl Member {
    pub fn new(route: &Route, is_proven: bool, now: f64) -> Self {
        Self {
            joined: now,
            first_load: route.load(),
            is_proven,
            unaffected: 0.0,
            loaded: Mean::default(),
            probes: Cohort::default(),
            starts: Fading::default(),
            refused_at: f64::NEG_INFINITY,
        }
    }

    pub fn joined(&self) -> f64 {
        self.joined
    }

    pub fn prove(&mut self) {
        self.is_proven = true;
    }

    pub fn loaded(&self) -> Mean {
        self.loaded
    }

    pub fn add_loaded(&mut self, latency: f64) {
        self.loaded.add(latency);
    }

    pub fn forget_loaded(&mut self) {
        self.loaded = Mean::default();
    }

    pub fn probes(&self) -> Cohort {
        self.probes
    }

    pub fn probes_mut(&mut self) -> &mut Cohort {
        &mut self.probes
    }

    pub fn started(&mut self, memory: f64, now: f64) {
        self.starts.add(1.0, now, memory);
    }

    pub fn refused(&mut self, now: f64) {
        self.refused_at = now;
    }

    /// The bottleneck's time that it has lately had or asked for. The route with the most is refused first.
    pub fn share(&self, route: &Route, congestion: &Congestion, memory: f64, now: f64) -> f64 {
        let cost = match route.baseline().source() {
            _ if !route.has_answered() => congestion.base,
            Source::Guess => route.usual().min(route.recent()).min(4.0 * congestion.latency),
            Source::Probes | Source::Calm => route.usual(),
        };
        let requests = self.starts.get(now, memory) + route.waiting() as f64 - 0.5;
        // A route is spared as the evidence for it grows, long before that is proof.
        requests * cost * (0.5 - self.unaffected).min(0.0).exp()
    }

    /// Weighs whether an answer has met the queue. One that has takes longer by the queue's wait, or,
    /// where work shares cores, by its factor.
    pub fn weigh(&mut self, route: &Route, latency: f64, congestion: &Congestion) {
        /// Only this part of the congestion is expected, since it varies.
        const PART: f64 = 0.8;
        let Congestion { latency: typical, base, .. } = *congestion;
        let baseline = route.baseline();
        let by_wait = (PART * (typical - base).max(0.0) / (route.usual() + 0.003)).ln_1p();
        let expected = by_wait.min(PART * (typical / base).ln());
        let baseline_error = 0.04 + 2.0 * (baseline.spread() / baseline.samples()).sqrt();
        if baseline.source() == Source::Guess || expected < baseline_error {
            return;
        }
        let seen = baseline.log_ratio((latency - route.allowance() / 2.0).max(0.0));
        let variance = baseline.spread() + 0.01 + 0.1 * expected * expected;
        // No one answer decides it, and the past counts only so much against it.
        let evidence = (expected * (expected / 2.0 - seen) / variance).clamp(-2.0, 2.0);
        self.unaffected = (self.unaffected + evidence).max(-3.0);
    }

    /// Why it must leave, if it must. `in_flight` is that of the whole bottleneck.
    pub fn exclusion(
        &self,
        route: &Route,
        congestion: &Congestion,
        in_flight: usize,
        now: f64,
    ) -> Option<Exclusion> {
        if self.unaffected > PROOF {
            return Some(Exclusion::Unaffected { at: now });
        }
        let part = route.load() / in_flight as f64;
        let takes_much =
            (route.load() >= 2.0 && part >= 0.2) || (!route.has_answered() && part >= 0.5);
        let mut others = congestion.ages;
        others.add_weighted(route.in_flight().mean_age(now), -route.load());
        let is_doubtful = !self.is_proven && !congestion.is_silent && takes_much;
        (is_doubtful && is_long(route, congestion, others, now))
            .then_some(Exclusion::Long { at: now })
    }

    /// Whether it has drained a backlog of its own, while the others' goes on. In one queue, a busy route
    /// has requests up to the end.
    pub fn has_drained_early(&self, route: &Route, congestion: &Congestion) -> bool {
        self.first_load > FEW
            && route.load() <= self.first_load / 8.0
            && route.waiting() > 2
            && self.loaded.count() > FEW
            && congestion.ages.count() > FEW + route.load()
            && congestion.ages.get() > OUTLASTED * route.recent().max(self.loaded.get())
    }

    /// A first guess of its size and its latency, for a limit of its own. The size is half of what it has
    /// had in flight, so that the limit is about all of that.
    pub fn guess(&self, route: &Route, exclusion: Exclusion) -> (f64, f64) {
        match exclusion {
            Exclusion::Short { .. } => {
                (self.first_load / 2.0, self.loaded.get().max(route.recent()))
            }
            _ => ((route.load() + 1.0) / 2.0, route.usual().max(1e-4)),
        }
    }

    /// Whether the limit holds much of it back, so that it must not be let out all at once.
    pub fn is_held_back(&self, route: &Route, congestion: &Congestion, now: f64) -> bool {
        route.waiting() > 2 || now - self.refused_at < 4.0 * congestion.planned
    }
}
