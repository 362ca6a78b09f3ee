//! When routes with no limit look overloaded enough for an experiment.
//!
//! There are two signs. A backlog may keep growing while throughput does not (see `growth`). That takes
//! a few latencies to show, and a sudden flood may let nothing end for seconds. So the other sign is a
//! surplus: requests that have arrived beyond the usual rate, and are overdue.

use super::RouteKey;
use super::growth::Growth;
use super::measure::{Mean, blend};
use super::route::Route;

/// A burst on a small pool gives a smaller surplus than this all the time.
const LEAST_SURPLUS: f64 = 12.0;
/// A young route has no more than this many requests in the common backlog. With more, its own
/// backlog tells, and long polls that gather would hide the others.
const MOST_POOLED: f64 = 12.0;
/// The usual surplus rises over this many latencies, so that an overload outruns it, and falls over these.
const RISE: f64 = 100.0;
const FALL: f64 = 20.0;

/// The routes that show an overload, and what they have in common.
pub(super) struct Suspicion {
    pub suspects: Vec<Suspect>,
    /// How long their requests take now, and usually.
    pub latency: f64,
    pub usual: f64,
    /// They are new, and have hardly answered.
    pub is_silent: bool,
}

pub(super) struct Suspect {
    pub route: RouteKey,
    /// It has a large part in the evidence.
    pub is_main: bool,
}

#[derive(Debug, Default)]
pub(super) struct Onset {
    /// Of the routes that are each too quiet to show an overload.
    growth: Growth,
    usual_surplus: f64,
}

/// How many of a route's requests are in the common backlog. Those of a healthy one would dilute it.
fn pooled(route: &Route) -> f64 {
    match route.is_young() {
        true if !route.has_answered() && route.load() > MOST_POOLED / 3.0 => 0.0,
        true => route.load().min(MOST_POOLED),
        false if route.may_lag() => route.load(),
        false => 0.0,
    }
}

impl Onset {
    /// So many requests of a route with no limit are about to end.
    pub fn answered(&mut self, route: &Route, latency: f64, count: f64) {
        if pooled(route) == route.load() && !route.waits_downstream() {
            self.growth.answered(latency, count);
        }
    }

    /// An experiment has shown that a surplus of this size was no overload.
    pub fn excuse(&mut self, surplus: f64) {
        self.usual_surplus += surplus;
    }

    /// `routes` have no limit, and have requests in flight. `gap` is the time since the last review.
    pub fn review<'a>(
        &mut self,
        routes: impl Iterator<Item = (RouteKey, &'a Route)> + Clone,
        gap: f64,
        now: f64,
    ) -> Option<Suspicion> {
        let (mut backlog, mut surplus, mut silent, mut age) = (0.0, 0.0, 0.0, 0.3_f64);
        let mut is_one_growing = false;
        for (_, route) in routes.clone() {
            let own = route.surplus(now);
            (backlog, surplus) = (backlog + pooled(route), surplus + own);
            silent += if route.is_silent() { own } else { 0.0 };
            is_one_growing |= route.is_growing();
            if route.slowdown() > 0.0 {
                age = age.max(route.in_flight().mean_age(now));
            }
        }
        let is_growing = self.growth.review(backlog, now);
        let has_surplus = surplus > LEAST_SURPLUS + 2.0 * self.usual_surplus;
        let memory = age * if surplus < self.usual_surplus { FALL } else { RISE };
        blend(&mut self.usual_surplus, surplus, (gap / memory).min(0.01));
        if !(is_growing || is_one_growing || has_surplus) {
            return None;
        }
        self.growth.restart(0.0, now);

        let is_silent = has_surplus && silent > surplus / 2.0;
        let is_candidate = if is_silent { Route::is_silent } else { Route::has_answered };
        let evidence = |route: &Route| match () {
            () if !is_candidate(route) => 0.0,
            () if route.is_growing() => route.load(),
            () if has_surplus => route.surplus(now),
            () if is_growing && pooled(route) > 0.0 => route.slowdown() + 0.5,
            () => 0.0,
        };
        let weighed = routes.map(|(key, route)| (key, route, evidence(route)));
        suspect(&Vec::from_iter(weighed.filter(|it| it.2 > 0.0)), is_silent, now)
    }
}

fn suspect(weighed: &[(RouteKey, &Route, f64)], is_silent: bool, now: f64) -> Option<Suspicion> {
    let (mut latency, mut usual) = (Mean::default(), Mean::default());
    for &(_, route, evidence) in weighed {
        let current = route.recent().max(2.0 * route.in_flight().mean_age(now));
        // Means of logs, so that one slow route does not decide them.
        latency.add_weighted(current.max(1e-4).ln(), evidence);
        usual.add_weighted(route.usual().max(1e-4).ln(), evidence);
    }
    let (all, latency) = (latency.count(), latency.get().exp());
    let suspects = weighed.iter().filter_map(|&(key, route, evidence)| {
        let is_main = evidence > all / 4.0;
        // The busier a route is, the more harm it does to suspect it wrongly.
        let is_slowed = route.slowdown() > (route.usual_rate() * latency).ln_1p();
        let is_alike = route.in_flight().mean_age(now) < 3.0 * latency;
        let is_suspect = is_main || (is_alike && (is_slowed || route.is_young()));
        is_suspect.then_some(Suspect { route: key, is_main })
    });
    let suspects = Vec::from_iter(suspects);
    (!suspects.is_empty()).then(|| Suspicion {
        suspects,
        latency,
        usual: usual.get().exp(),
        is_silent,
    })
}
