//! Which routes share a bottleneck's limit. Times are in seconds.
//!
//! A route joins when it slows down with the others. One that cannot show that in time, because it is
//! new or slow, is presumed to belong if its load has risen. A route leaves when its latency does not
//! follow the bottleneck's, or when its requests last far longer and nothing proves that it belongs.

use super::measure::Mean;
use super::route::Route;

/// The evidence, as a `surprise`, that lets a quiet route join. A busier one needs more.
const TO_JOIN: f64 = 3.0;
/// The evidence that settles the matter, for belonging or against it. Chance gives it once in 3,000.
const PROOF: f64 = 8.0;
/// A route with no more than this in flight does little harm if it is presumed wrongly.
const FEW: f64 = 3.0;
/// Requests that are this many times older than the others wait for something else.
const FAR_LONGER: f64 = 3.0;
/// A route that has left comes back only if it is this many times slower than it was then.
const SLOWER: f64 = 2.0;
/// A route that began under this many latencies before the backlog began with it.
const WITH_BACKLOG: f64 = 3.0;
/// A route that has run for this many latencies has a usual rate to rise from.
const ESTABLISHED: f64 = 8.0;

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
    /// The ages of the requests in flight.
    pub ages: Mean,
    /// Most of those from before the limit are still in flight.
    pub has_backlog: bool,
    /// Its routes are new, and none has answered under the limit.
    pub is_silent: bool,
}

/// Why a route is out of a bottleneck.
#[derive(Clone, Copy, Debug)]
pub(super) enum Exclusion {
    /// Its latency, which was this, did not follow the bottleneck's. That is remembered for a while.
    Unaffected { at: f64, latency: f64 },
    /// Its requests lasted far longer. That holds for the bottlenecks of the time.
    Long { at: f64 },
}

impl Exclusion {
    fn holds(self, route: &Route, congestion: &Congestion, now: f64) -> bool {
        match self {
            Self::Unaffected { at, .. } => now - at < 10.0 * route.memory(),
            Self::Long { at } => at >= congestion.limited_at,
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
        let is_new = match self.exclusion {
            Some(Exclusion::Unaffected { latency, .. }) if against > 0.0 => own > SLOWER * latency,
            _ => true,
        };
        !congestion.is_silent
            && is_new
            && is_alike
            && route.is_slowed(TO_JOIN + 2.0 * self.stake(congestion) + against)
    }

    pub fn may_be_presumed(&self, congestion: &Congestion, now: f64) -> bool {
        let route = self.route;
        if congestion.is_silent {
            return route.is_silent() && route.in_flight().mean_age(now) < 1.0;
        }
        if self.is_excluded(congestion, now) || self.is_long(congestion, now) {
            return false;
        }
        let is_quiet = route.load() <= FEW;
        if !route.has_answered() {
            return is_quiet || route.born() > congestion.onset - congestion.latency;
        }
        let began_with_it = route.born() > congestion.onset - WITH_BACKLOG * congestion.latency;
        if began_with_it && route.is_behind() {
            return true;
        }
        // A route that is far quicker than the wait shows at once whether it meets it.
        let would_show = route.usual() < (congestion.latency - congestion.base) / 10.0;
        let has_risen = route.surge(now) > 3.0 * self.stake(congestion) - 0.5;
        let is_established = !route.is_young()
            || now - route.born() > ESTABLISHED * route.usual().max(congestion.latency);
        let is_unknown = !route.baseline().is_known();
        !would_show && if is_quiet { has_risen || is_unknown } else { has_risen && is_established }
    }
}

/// Whether evidence as strong as this route's keeps it a member, however long its requests last.
pub(super) fn is_proof(route: &Route) -> bool {
    route.slowdown() > PROOF || route.is_growing()
}

pub(super) fn is_long(route: &Route, congestion: &Congestion, others: Mean, now: f64) -> bool {
    let others = if others.count() >= 1.0 { others.get() } else { 0.0 };
    let common = congestion.latency.max(congestion.planned).max(others);
    route.in_flight().mean_age(now) > FAR_LONGER * common
}
