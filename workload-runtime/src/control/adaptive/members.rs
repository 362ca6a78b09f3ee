//! The routes under one limit, and their requests. Times are in seconds.

use std::collections::{BTreeMap, BTreeSet};

use super::RouteKey;
use super::measure::Mean;
use super::member::Member;
use super::route::Route;
use super::routes::Routes;
use super::share::{Elapsed, Totals};

/// A route with under this part of a refused route's claim is not refused for the length of the queue.
const LIGHT: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct Members {
    all: BTreeMap<RouteKey, Member>,
    totals: Totals,
    in_flight: usize,
    waiting: usize,
    waiting_routes: BTreeSet<RouteKey>,
    heaviest_refused: Option<RouteKey>,
}

impl Members {
    // What they say.

    pub fn iter(&self) -> impl Iterator<Item = (RouteKey, &Member)> {
        self.all.iter().map(|(key, member)| (*key, member))
    }

    pub fn routes(&self) -> impl Iterator<Item = RouteKey> {
        self.all.keys().copied()
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, key: RouteKey) -> &Member {
        &self.all[&key]
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// In a ring that begins here.
    pub fn waiting_routes(&self, from: RouteKey) -> impl Iterator<Item = RouteKey> {
        self.waiting_routes.range(from..).chain(self.waiting_routes.range(..from)).copied()
    }

    pub fn part_of_work(&self, key: RouteKey) -> f64 {
        let member = self.get(key);
        (member.share().work(member.usual()) / self.totals.work().max(1e-9)).min(1.0)
    }

    pub fn start_rank(&self, key: RouteKey, route: &Route) -> f64 {
        let member = self.get(key);
        member.share().start_rank(route, member.usual(), &self.totals)
    }

    pub fn refusal_rank(&self, key: RouteKey, route: &Route) -> f64 {
        let member = self.get(key);
        member.share().refusal_rank(route, member.usual(), &self.totals)
    }

    /// Whether it is steady or light, and so is refused only after the others.
    pub fn is_spared(&self, key: RouteKey) -> bool {
        let member = self.get(key);
        member.share().is_spared(member.usual(), &self.totals)
    }

    fn claim(&self, key: RouteKey, routes: &Routes) -> f64 {
        let member = self.get(key);
        member.share().claim(routes.get(key), member.usual(), &self.totals)
    }

    /// Light routes' requests gather while heavy ones are refused, and are soon served.
    pub fn has_only_light_waiting(&self, routes: &Routes) -> bool {
        let light = self.heaviest_refused.map_or(0.0, |key| LIGHT * self.claim(key, routes));
        self.waiting_routes.iter().all(|key| self.claim(*key, routes) < light)
    }

    // What happens.

    pub fn get_mut(&mut self, key: RouteKey) -> &mut Member {
        self.all.get_mut(&key).expect("the route is a member")
    }

    pub fn add(&mut self, key: RouteKey, route: &Route, member: Member) {
        self.all.insert(key, member);
        self.in_flight += route.in_flight().count();
        self.queued(key, route, route.waiting() as isize);
    }

    pub fn remove(&mut self, key: RouteKey, route: &Route) -> Member {
        self.heaviest_refused.take_if(|it| *it == key);
        self.in_flight -= route.in_flight().count();
        self.waiting -= route.waiting();
        self.waiting_routes.remove(&key);
        self.all.remove(&key).expect("the route is a member")
    }

    /// The route has counted the change.
    pub fn queued(&mut self, key: RouteKey, route: &Route, change: isize) {
        self.waiting = self.waiting.wrapping_add_signed(change);
        match route.waiting() {
            0 => self.waiting_routes.remove(&key),
            _ => self.waiting_routes.insert(key),
        };
    }

    pub fn refused(&mut self, key: RouteKey, routes: &Routes, now: f64) {
        if self.heaviest_refused.is_none_or(|it| self.claim(it, routes) < self.claim(key, routes)) {
            self.heaviest_refused = Some(key);
        }
        self.get_mut(key).refused(now);
    }

    pub fn started(&mut self, key: RouteKey) {
        self.in_flight += 1;
        self.get_mut(key).share_mut().started();
    }

    pub fn ended(&mut self) {
        self.in_flight -= 1;
    }

    /// Gives the ages of the requests in flight.
    pub fn review(
        &mut self,
        routes: &Routes,
        elapsed: Elapsed,
        has_backlog: bool,
        now: f64,
    ) -> Mean {
        let mut ages = Mean::default();
        self.totals = Totals::default();
        for (key, member) in &mut self.all {
            let route = routes.get(*key);
            member.review(route, elapsed, has_backlog);
            self.totals.add(member.share(), member.usual());
            ages.add_weighted(route.in_flight().mean_age(now), route.load());
        }
        ages
    }
}
