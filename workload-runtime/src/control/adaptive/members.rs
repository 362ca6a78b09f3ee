//! The routes of one bottleneck, taken together. Times are in seconds.

use std::collections::BTreeMap;

use super::RouteKey;
use super::baseline::Source;
use super::measure::{Cohort, Mean};
use super::membership::Member;
use super::probe::Probes;
use super::route::Route;
use super::routes::Routes;

#[derive(Debug, Default)]
pub(super) struct Members(BTreeMap<RouteKey, Member>);

impl Members {
    pub fn insert(&mut self, key: RouteKey, member: Member) {
        self.0.insert(key, member);
    }

    pub fn remove(&mut self, key: RouteKey) {
        self.0.remove(&key);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = RouteKey> {
        self.0.keys().copied()
    }

    pub fn get(&self, key: RouteKey) -> &Member {
        &self.0[&key]
    }

    pub fn get_mut(&mut self, key: RouteKey) -> &mut Member {
        self.0.get_mut(&key).expect("the route is a member")
    }

    pub fn iter<'a>(&'a self, routes: &'a Routes) -> impl Iterator<Item = (&'a Member, &'a Route)> {
        self.0.iter().map(|(key, member)| (member, routes.get(*key)))
    }

    pub fn forget_loaded(&mut self) {
        self.0.values_mut().for_each(Member::forget_loaded);
    }

    pub fn forget_probes(&mut self) {
        self.0.values_mut().for_each(|member| *member.probes_mut() = Cohort::default());
    }

    /// The mean latency under load, over all routes.
    pub fn loaded(&self) -> f64 {
        let mut all = Mean::default();
        self.0.values().map(Member::loaded).for_each(|it| all.add_weighted(it.get(), it.count()));
        all.get()
    }

    /// The usual latencies of the routes that have seen calm times, each weighted by its rate then.
    pub fn calm_traffic(&self, routes: &Routes) -> Mean {
        let mut all = Mean::default();
        for (_, route) in self.iter(routes).filter(|it| it.1.baseline().source() == Source::Calm) {
            all.add_weighted(route.usual(), route.usual_rate());
        }
        all
    }

    /// Each probe is compared with its own route, so that the mix of routes makes no difference. A route
    /// with few answers under load is taken to have waited for `loaded` less `base`, like the others.
    pub fn probes(&self, routes: &Routes, (loaded, base): (f64, f64), is_silent: bool) -> Probes {
        let mut cohort = Cohort::default();
        let [mut all_loaded, mut usual, mut calm, mut spread] = [Mean::default(); 4];
        // One that has never answered may be a long poll.
        for (member, route) in self.iter(routes).filter(|(_, it)| it.has_answered() || is_silent) {
            let (count, baseline) = (member.probes().started(), route.baseline());
            let mut own = member.loaded();
            let waited = (route.usual() + (loaded - base).max(0.0)).max(route.recent().min(loaded));
            own.add_weighted(if baseline.source() == Source::Guess { loaded } else { waited }, 0.5);
            cohort += member.probes();
            all_loaded.add_weighted(own.get(), count);
            usual.add_weighted(route.usual(), count);
            calm.add_weighted((baseline.source() == Source::Calm).into(), count);
            spread.add_weighted(baseline.spread(), count);
        }
        Probes {
            cohort,
            loaded: if cohort.started() > 0.0 { all_loaded.get() } else { loaded },
            calm: (calm.get() >= 0.7).then(|| usual.get()),
            spread: spread.get(),
        }
    }

    /// Gives the routes what their probes have shown. `typical` is their mean.
    pub fn teach(&self, routes: &mut Routes, typical: f64, now: f64) {
        for (key, member) in &self.0 {
            let route = routes.get_mut(*key);
            if route.has_answered() {
                route.learn_from(member.probes(), typical, now);
            }
        }
    }
}
