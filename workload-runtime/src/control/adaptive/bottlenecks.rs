//! All limits: when one is made or removed, and when a route moves. Times are in seconds.

use std::collections::VecDeque;

use slab::Slab;

use super::bottleneck::Bottleneck;
use super::membership::{Exclusion, is_proof};
use super::onset::Suspicion;
use super::routes::Routes;
use super::{BottleneckKey, Change, ChangeReason, RouteKey};

/// Bounds the time of a review. A service seldom has more than a few things that fill up.
const MOST_BOTTLENECKS: usize = 16;
/// A new overload joins an unsettled one whose latency is within this factor. Two bottlenecks under one
/// limit do less harm than one under two.
const ALIKE: f64 = 7.4;
/// What has been measured is worth nothing if routes join that raise the backlog by this factor.
const MISSED: f64 = 1.5;

#[derive(Debug)]
struct Entry {
    bottleneck: Bottleneck,
    reported: Option<usize>,
    /// Where its routes go that turn out to wait for something else.
    overflow: Option<BottleneckKey>,
}

#[derive(Debug, Default)]
pub(super) struct Bottlenecks {
    all: Slab<Entry>,
    changes: VecDeque<Change>,
    /// Routes whose bottlenecks may have room for a waiting request, or too many of those.
    affected: Vec<RouteKey>,
}

impl Bottlenecks {
    pub fn keys(&self) -> Vec<BottleneckKey> {
        self.iter().map(|(key, _)| key).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (BottleneckKey, &Bottleneck)> {
        self.all.iter().map(|(key, it)| (BottleneckKey(key), &it.bottleneck))
    }

    pub fn get(&self, key: BottleneckKey) -> &Bottleneck {
        &self.all[key.0].bottleneck
    }

    pub fn get_mut(&mut self, key: BottleneckKey) -> &mut Bottleneck {
        &mut self.all[key.0].bottleneck
    }

    pub fn routes(&self) -> impl Iterator<Item = RouteKey> {
        self.iter().flat_map(|(_, it)| it.members().routes())
    }

    pub fn next_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    pub fn has_affected(&self) -> bool {
        !self.affected.is_empty()
    }

    pub fn next_affected(&mut self) -> Option<RouteKey> {
        self.affected.pop()
    }

    /// Names the next route after this one that has waiting requests, so that all get a turn.
    pub fn affect(&mut self, routes: &Routes, key: BottleneckKey, after: RouteKey) {
        let next = self.get(key).members().waiting_routes(RouteKey(after.0 + 1)).next();
        if !self.affected.last().is_some_and(|it| routes.bottleneck(*it) == Some(key)) {
            self.affected.extend(next);
        }
    }

    // Routes that join.

    /// Brings in a route that has a new request, if it cannot show in time whether it belongs.
    pub fn presume(&mut self, routes: &mut Routes, route: RouteKey, now: f64) {
        if self.all.is_empty()
            || routes.bottleneck(route).is_some()
            || routes.get(route).waits_downstream()
        {
            return;
        }
        let outsider = routes.outsider(route);
        let is_known = outsider.route.baseline().is_known();
        let fitting = self.iter().filter(|(_, it)| {
            (!is_known || it.is_unsettled()) && outsider.may_be_presumed(it.congestion(), now)
        });
        let fullest =
            fitting.max_by_key(|(_, it)| it.members().in_flight() + it.members().waiting());
        if let Some((key, _)) = fullest {
            self.join(routes, route, key, false, now);
        }
    }

    /// Brings in the routes that have slowed with a bottleneck.
    pub fn gather(&mut self, routes: &mut Routes, key: BottleneckKey, now: f64) {
        let bottleneck = self.get_mut(key);
        bottleneck.measure(routes, now);
        if !bottleneck.is_unsettled() {
            return;
        }
        let (congestion, before) = (*bottleneck.congestion(), bottleneck.members().in_flight());
        let has_slowed = |it: &RouteKey| routes.outsider(*it).has_slowed_with(&congestion, now);
        for route in Vec::from_iter(routes.unlimited().map(|it| it.0).filter(has_slowed)) {
            let is_proven = is_proof(routes.get(route));
            self.join(routes, route, key, is_proven, now);
        }
        if self.get(key).members().in_flight() as f64 > MISSED * before as f64 + 1.0 {
            self.get_mut(key).restart(routes, now);
        }
    }

    pub fn limit_suspects(
        &mut self,
        routes: &mut Routes,
        suspicion: &Suspicion,
        is_observed: bool,
        now: f64,
    ) {
        let Suspicion { latency, usual, is_silent, .. } = *suspicion;
        let distance = |it: &Bottleneck| (it.congestion().latency / latency).ln().abs();
        let is_near = |it: &Bottleneck| it.is_unsettled() && distance(it) < ALIKE.ln();
        let fits = |it: &Bottleneck| {
            it.congestion().is_silent == is_silent && (is_near(it) || self.is_full())
        };
        let fitting = self.iter().filter(|(_, it)| fits(it));
        let key = match fitting.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))) {
            Some((key, _)) => key,
            None if self.is_full() => return,
            None => self.add(Bottleneck::new(latency, usual, is_silent, now)),
        };
        for suspect in &suspicion.suspects {
            self.join(routes, suspect.route, key, suspect.is_main && !is_silent, now);
        }
        let congestion = *self.get(key).congestion();
        for route in Vec::from_iter(routes.unlimited().map(|it| it.0)) {
            let outsider = routes.outsider(route);
            if outsider.route.load() > 1.0 && outsider.is_long(&congestion, now) {
                routes.exclude(route, Exclusion::Long { at: now });
            } else if outsider.may_be_presumed(&congestion, now) {
                self.join(routes, route, key, false, now);
            }
        }
        let bottleneck = self.get_mut(key);
        match is_observed {
            true => bottleneck.observe(routes, now),
            false => bottleneck.restart(routes, now),
        }
        bottleneck.measure(routes, now);
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn is_full(&self) -> bool {
        self.all.len() >= MOST_BOTTLENECKS
    }

    fn add(&mut self, bottleneck: Bottleneck) -> BottleneckKey {
        BottleneckKey(self.all.insert(Entry { bottleneck, reported: None, overflow: None }))
    }

    fn join(
        &mut self,
        routes: &mut Routes,
        route: RouteKey,
        to: BottleneckKey,
        is_proven: bool,
        now: f64,
    ) {
        routes.set_bottleneck(route, Some(to), now);
        self.get_mut(to).add(route, routes.get(route), is_proven, now);
        self.affected.extend((routes.get(route).waiting() > 0).then_some(route));
    }

    // Routes that leave.

    /// Sends away the routes that do not belong, and reviews the limit. Says why that must go, if it must.
    pub fn steer(
        &mut self,
        routes: &mut Routes,
        key: BottleneckKey,
        total: usize,
        now: f64,
    ) -> Option<ChangeReason> {
        let bottleneck = self.get(key);
        let exclusions = bottleneck.members().iter().filter_map(|(route, member)| {
            Some((route, member.exclusion(routes.get(route), bottleneck.congestion(), now)?))
        });
        for (route, exclusion) in Vec::from_iter(exclusions) {
            self.exclude(routes, route, key, exclusion, now);
        }
        let bottleneck = self.get_mut(key);
        let end = bottleneck.review(total, now);
        if end.is_none() {
            let (limit, reason) = (bottleneck.limit(), bottleneck.limiter().reason());
            self.report(key, limit, reason);
            self.affect(routes, key, RouteKey(0));
        }
        end
    }

    /// A route that has been held back may be flooding something else, so it goes under another limit.
    /// A long poll does not, since its answers are too rare for a limit to rise on.
    fn exclude(
        &mut self,
        routes: &mut Routes,
        route: RouteKey,
        from: BottleneckKey,
        why: Exclusion,
        now: f64,
    ) {
        routes.exclude(route, why);
        if matches!(why, Exclusion::Long { .. }) && routes.get(route).may_be_long_poll(now) {
            return self.release(routes, route, now);
        }
        let bottleneck = self.get(from);
        let (member, own) = (bottleneck.members().get(route), routes.get_mut(route));
        let latency = member.latency_apart(own, bottleneck.limiter().slowdown());
        // A route that lasts far longer may be in a queue of its own, so its latency is still a guess.
        if !member.is_measured() && matches!(why, Exclusion::Unaffected { .. }) {
            own.set_measured(latency);
        }
        let has_no_place = self.is_full() && self.all[from.0].overflow.is_none();
        let is_calm =
            member.is_measured() && !bottleneck.limiter().may_refuse() && !own.has_risen(now);
        if has_no_place || is_calm || !member.is_held_back(own, bottleneck.congestion(), now) {
            return self.release(routes, route, now);
        }
        let to = self.all[from.0].overflow.unwrap_or_else(|| {
            let mut new = Bottleneck::new(latency, latency, false, now);
            if self.get(from).is_refusing() {
                new.go_on_refusing();
            }
            self.add(new)
        });
        self.all[from.0].overflow = Some(to);
        routes.set_bottleneck(route, Some(to), now);
        let member = self.get_mut(from).remove(route, routes.get(route));
        self.get_mut(to).take_over(route, routes.get(route), member, latency, now);
        self.affect(routes, to, route);
    }

    /// Takes the route from under its limit, if it has one.
    pub fn release(&mut self, routes: &mut Routes, route: RouteKey, now: f64) {
        let Some(from) = routes.bottleneck(route) else { return };
        self.get_mut(from).remove(route, routes.get(route));
        self.set_free(routes, route, now);
    }

    fn set_free(&mut self, routes: &mut Routes, route: RouteKey, now: f64) {
        routes.set_bottleneck(route, None, now);
        self.affected.extend((routes.get(route).waiting() > 0).then_some(route));
    }

    pub fn remove(
        &mut self,
        routes: &mut Routes,
        key: BottleneckKey,
        reason: ChangeReason,
        now: f64,
    ) {
        self.report(key, None, reason);
        let Entry { bottleneck, .. } = self.all.remove(key.0);
        bottleneck.correct_baselines(routes, now);
        bottleneck.members().routes().for_each(|route| self.set_free(routes, route, now));
        for (_, other) in &mut self.all {
            other.overflow.take_if(|it| *it == key);
        }
    }

    fn report(&mut self, key: BottleneckKey, to: Option<usize>, reason: ChangeReason) {
        let Entry { bottleneck, reported, .. } = &mut self.all[key.0];
        let from = std::mem::replace(reported, to);
        if from != to {
            let routes = bottleneck.members().routes().collect();
            self.changes.push_back(Change { routes, from, to, reason });
        }
    }
}
