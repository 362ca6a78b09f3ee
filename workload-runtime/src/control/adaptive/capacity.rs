//! The capacities of the bottlenecks that have been found, for the gauge of demand over capacity. No limit goes by them.
//!
//! Work is in seconds of usual latency, so the mix of routes may change. A capacity outlasts its limit, since a service
//! that has been scaled out must also learn when to scale in.

use super::RouteKey;
use super::routes::Routes;

/// Bounds the time to work out the load.
const MOST_KEPT: usize = 16;
/// A capacity is forgotten once this many times it has been served without a limit, for so many seconds.
const EXCEEDED: f64 = 1.25;
const EXCEEDED_FOR: f64 = 5.0;

#[derive(Debug)]
pub(super) struct Capacity {
    /// Each with the work of one request.
    routes: Vec<(RouteKey, f64)>,
    work_per_second: f64,
    within_at: f64,
}

impl Capacity {
    pub fn new(routes: Vec<(RouteKey, f64)>, work_per_second: f64, now: f64) -> Self {
        Self { routes, work_per_second, within_at: now }
    }

    pub fn load(&self, routes: &Routes, now: f64) -> f64 {
        let work = |&(key, work): &(RouteKey, f64)| routes.get(key).recent_rate(now) * work;
        self.routes.iter().map(work).sum::<f64>() / self.work_per_second
    }

    fn shares_a_route(&self, other: &Self) -> bool {
        self.routes.iter().any(|own| other.routes.iter().any(|it| it.0 == own.0))
    }

    fn is_limited(&self, routes: &Routes) -> bool {
        self.routes.iter().any(|it| routes.bottleneck(it.0).is_some())
    }
}

/// Those whose limits have gone, the latest first.
#[derive(Debug, Default)]
pub(super) struct Capacities {
    all: Vec<Capacity>,
    reviewed: f64,
}

impl Capacities {
    pub fn keep(&mut self, new: Capacity) {
        self.all.retain(|old| !old.shares_a_route(&new));
        self.all.truncate(MOST_KEPT - 1);
        self.all.insert(0, new);
    }

    /// Its key is about to be another route's.
    pub fn forget(&mut self, route: RouteKey) {
        self.all.iter_mut().for_each(|it| it.routes.retain(|it| it.0 != route));
        self.all.retain(|it| !it.routes.is_empty());
    }

    pub fn review(&mut self, routes: &Routes, now: f64) {
        if self.all.is_empty() || now < self.reviewed + 1.0 {
            return;
        }
        self.reviewed = now;
        self.all.retain_mut(|it| {
            if it.is_limited(routes) || it.load(routes, now) < EXCEEDED {
                it.within_at = now;
            }
            now - it.within_at < EXCEEDED_FOR
        });
    }

    /// `present` are those that limits are measuring, which outrank what is remembered of their routes.
    pub fn load(&self, present: &[Capacity], routes: &Routes, now: f64) -> Option<f64> {
        let is_outranked = |old: &&Capacity| present.iter().any(|new| old.shares_a_route(new));
        let all = present.iter().chain(self.all.iter().filter(|it| !is_outranked(it)));
        all.map(|it| it.load(routes, now)).reduce(f64::max)
    }
}
