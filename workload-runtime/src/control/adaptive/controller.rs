//! What the controller is told of requests, and what it says of them.

use std::ops::Range;
use std::sync::Arc;

use super::bottleneck::Bottleneck;
use super::bottlenecks::Bottlenecks;
use super::capacity::Capacities;
use super::onset::Onset;
use super::route::Process;
use super::routes::Routes;
use super::{Change, ChangeReason, End, Fate, InFlight, Order, RouteKey};
use crate::chain::{DownstreamWaits, Rank};

/// Reviews are at least this far apart. At 30 times a capacity of 200 a second, that lets 30 requests in.
const REVIEW_INTERVAL: f64 = 0.005;
/// While requests only wait, there are this many in a latency.
const REVIEWS_IN_LATENCY: f64 = 16.0;

/// From this many starts a second, a process is *busy*, until it has half as many. It may then be told of
/// requests together, at each review.
const BUSY: f64 = 6400.0;
/// Of the ends that it is told together, it looks at about this many.
const SAMPLES: usize = 8;

#[derive(Debug)]
pub(crate) struct Controller {
    routes: Routes,
    bottlenecks: Bottlenecks,
    capacities: Capacities,
    onset: Onset,
    process: Process,
    /// In flight and waiting, in all routes.
    requests: usize,
    is_observed: bool,
    reviewed: f64,
    starts_since_review: usize,
    is_busy: bool,
}

impl Controller {
    pub(crate) fn new(is_observed: bool) -> Self {
        Self {
            routes: Routes::default(),
            bottlenecks: Bottlenecks::default(),
            capacities: Capacities::default(),
            onset: Onset::default(),
            process: Process::new(),
            requests: 0,
            is_observed,
            reviewed: 0.0,
            starts_since_review: 0,
            is_busy: false,
        }
    }

    pub(crate) fn set_observed(&mut self, is_observed: bool, now: f64) {
        if std::mem::replace(&mut self.is_observed, is_observed) != is_observed {
            for key in self.bottlenecks.keys() {
                self.bottlenecks.remove(&mut self.routes, key, ChangeReason::Observed, now);
            }
        }
    }

    /// Begins a route. Any that had this key must have no requests.
    pub(crate) fn open(&mut self, route: RouteKey, now: f64) {
        self.bottlenecks.release(&mut self.routes, route, now);
        self.capacities.forget(route);
        self.routes.open(route);
    }

    // What it says.

    fn bottleneck(&self, route: RouteKey) -> Option<&Bottleneck> {
        self.routes.bottleneck(route).map(|key| self.bottlenecks.get(key))
    }

    pub(crate) fn limit(&self, route: RouteKey) -> Option<usize> {
        self.bottleneck(route)?.limit()
    }

    pub(crate) fn has_room(&self, route: RouteKey) -> bool {
        self.bottleneck(route).is_none_or(Bottleneck::has_room)
    }

    /// Under `observe`: the limit under which a request would be refused now.
    pub(crate) fn would_refuse(&self, route: RouteKey, now: f64) -> Option<usize> {
        self.bottleneck(route)?.would_refuse(now)
    }

    /// Whether one of the requests that wait with this route's must be refused: of the lowest priority,
    /// the oldest of the route with the greatest [`refusal_rank`](Self::refusal_rank).
    pub(crate) fn is_crowded(
        &self,
        route: RouteKey,
        lowest_priority: impl FnOnce() -> Option<i32>,
        now: f64,
    ) -> bool {
        self.bottleneck(route).is_some_and(|it| it.is_crowded(&self.routes, lowest_priority, now))
    }

    pub(crate) fn order(&self, route: RouteKey) -> Order {
        self.bottleneck(route).map_or(Order::Oldest, Bottleneck::order)
    }

    /// Whether the route's newest waiting request starts when it is its turn, and not its oldest.
    pub(crate) fn is_newest_first(&self, route: RouteKey) -> bool {
        self.bottleneck(route).is_some_and(Bottleneck::is_newest_first)
    }

    /// The routes with waiting requests that share this one's limit, from itself on in a ring.
    pub(crate) fn waiting_with(&self, route: RouteKey) -> impl Iterator<Item = RouteKey> {
        self.bottleneck(route).into_iter().flat_map(move |it| it.members().waiting_routes(route))
    }

    /// Only ranks under one limit compare.
    pub(crate) fn start_rank(&self, route: RouteKey) -> f64 {
        self.bottleneck(route)
            .map_or(0.0, |it| it.members().start_rank(route, self.routes.get(route)))
    }

    pub(crate) fn refusal_rank(&self, route: RouteKey) -> f64 {
        let rank = |it: &Bottleneck| it.members().refusal_rank(route, self.routes.get(route));
        self.bottleneck(route).map_or(0.0, rank)
    }

    /// The routes that have a limit, with their requests in flight.
    pub(crate) fn limited_routes(&self) -> impl Iterator<Item = (RouteKey, usize)> {
        self.bottlenecks.routes().map(|route| (route, self.routes.get(route).in_flight().count()))
    }

    /// Demand over capacity, at the fullest of the bottlenecks that it has found.
    pub(crate) fn load(&self, now: f64) -> Option<f64> {
        let present =
            Vec::from_iter(self.bottlenecks.iter().filter_map(|(_, it)| it.capacity(now)));
        self.capacities.load(&present, &self.routes, now)
    }

    /// Whether it needs to hear of no request as it comes, so long as that is of a steady route.
    #[inline]
    pub(crate) fn may_hear_later(&self) -> bool {
        self.is_busy && self.bottlenecks.is_empty()
    }

    pub(crate) fn is_steady(&self, route: RouteKey, now: f64) -> bool {
        self.routes.get(route).is_steady(now) && !self.screens(route, now)
    }

    pub(crate) fn downstream_waits(&self, route: RouteKey) -> &Arc<DownstreamWaits> {
        self.routes.get(route).downstream()
    }

    /// Whether the ranks of its requests may matter.
    pub(crate) fn screens(&self, route: RouteKey, now: f64) -> bool {
        self.routes.bottleneck(route).is_some() || self.routes.cutoff(route).is_learning(now)
    }

    /// Whether a service that the route calls would refuse a request of this rank.
    pub(crate) fn is_cut_off(&self, route: RouteKey, rank: Rank, now: f64) -> bool {
        !self.routes.cutoff(route).admits(rank, now)
    }

    #[inline]
    pub(crate) fn is_review_due(&self, now: f64) -> bool {
        now - self.reviewed >= REVIEW_INTERVAL
    }

    pub(crate) fn next_review(&self) -> f64 {
        self.reviewed + REVIEW_INTERVAL
    }

    /// When a review is due, while this route's requests wait and nothing else happens.
    pub(crate) fn review_at(&self, route: RouteKey) -> Option<f64> {
        let latency = self.bottleneck(route)?.congestion().latency;
        Some(self.reviewed + (latency / REVIEWS_IN_LATENCY).max(REVIEW_INTERVAL))
    }

    #[cfg(test)]
    pub(super) fn usual_latency(&self, route: RouteKey) -> f64 {
        self.routes.get(route).usual()
    }

    pub(crate) fn next_change(&mut self) -> Option<Change> {
        self.bottlenecks.next_change()
    }

    pub(crate) fn has_affected(&self) -> bool {
        self.bottlenecks.has_affected()
    }

    /// A route whose waiting requests, with those that share its limit, must be looked at again.
    pub(crate) fn next_affected(&mut self) -> Option<RouteKey> {
        self.bottlenecks.next_affected()
    }

    // What happens. While there is no limit, each of these only counts.

    pub(crate) fn arrived(&mut self, route: RouteKey, now: f64) {
        self.routes.get_mut(route).arrived(now);
        self.bottlenecks.presume(&mut self.routes, route, now);
        if let Some(key) = self.routes.bottleneck(route) {
            self.bottlenecks.get_mut(key).arrived(route, now);
        }
    }

    /// Whether a request from one of our own services, which has just arrived, may start or wait.
    pub(crate) fn admits(&mut self, route: RouteKey, rank: Rank, now: f64) -> bool {
        let bottleneck = self.routes.bottleneck(route);
        bottleneck
            .is_none_or(|it| self.bottlenecks.get_mut(it).admits(route, rank, &self.routes, now))
    }

    /// A request of a chain has been served, or has failed since a service that it called refused it.
    pub(crate) fn heard(&mut self, route: RouteKey, rank: Rank, was_refused: bool, now: f64) {
        let cutoff = self.routes.cutoff_mut(route);
        if was_refused { cutoff.refused(rank, now) } else { cutoff.served(rank) }
    }

    /// A request has joined the queue, or has left it in any way.
    pub(crate) fn queued(&mut self, route: RouteKey, change: isize) {
        self.requests = self.requests.wrapping_add_signed(change);
        self.routes.get_mut(route).queued(change);
        if let Some(key) = self.routes.bottleneck(route) {
            self.bottlenecks.get_mut(key).queued(route, self.routes.get(route), change);
            self.bottlenecks.affect(&self.routes, key, route);
        }
    }

    /// The caller of a waiting request has given up.
    pub(crate) fn left_queue(&mut self, route: RouteKey, waited: f64, time_allowed: Option<f64>) {
        if let Some(key) = self.routes.bottleneck(route) {
            self.bottlenecks.get_mut(key).left_queue(waited, time_allowed);
        }
    }

    pub(crate) fn refused(&mut self, route: RouteKey, priority: i32, now: f64) {
        if let Some(key) = self.routes.bottleneck(route) {
            self.bottlenecks.get_mut(key).refused(route, priority, &self.routes, now);
        }
    }

    pub(crate) fn started(&mut self, route: RouteKey, now: f64) {
        (self.requests, self.starts_since_review) =
            (self.requests + 1, self.starts_since_review + 1);
        self.is_busy |= self.starts_since_review as f64 >= BUSY * REVIEW_INTERVAL;
        self.routes.activate(route);
        self.routes.get_mut(route).started(now);
        if let Some(key) = self.routes.bottleneck(route) {
            self.bottlenecks.get_mut(key).started(route, now);
        }
    }

    pub(crate) fn ended(&mut self, route: RouteKey, end: End, now: f64) {
        self.requests -= 1;
        if let Some(delay) = end.executor_delay {
            self.process.was_delayed(delay, now);
        }
        let bottleneck = self.routes.bottleneck(route);
        if bottleneck.is_none() && end.fate == Fate::Answered {
            self.onset.answered(self.routes.get(route), now - end.started, 1.0);
        }
        self.routes.get_mut(route).ended(&end, &mut self.process, now);
        if let Some(key) = bottleneck {
            self.bottlenecks.get_mut(key).ended(route, self.routes.get(route), &end, now);
            self.bottlenecks.affect(&self.routes, key, route);
        }
    }

    /// Requests have arrived and started while it `may_hear_later`.
    pub(crate) fn started_together(&mut self, route: RouteKey, all: InFlight, now: f64) {
        self.requests += all.count();
        self.starts_since_review += all.count();
        self.routes.activate(route);
        self.routes.get_mut(route).started_together(all, now);
    }

    /// Such requests have been answered. `times` says when each started and ended.
    pub(crate) fn answered_together<T>(
        &mut self,
        route: RouteKey,
        all: &[T],
        times: impl Fn(&T) -> Range<f64>,
    ) {
        // They may have ended while the review that made a limit was under way.
        let is_limited = self.routes.bottleneck(route).is_some();
        for group in all.chunks(if is_limited { 1 } else { all.len().div_ceil(SAMPLES).max(1) }) {
            let Range { start: started, end: ended } = times(&group[0]);
            let end = End {
                started,
                waited: 0.0,
                fate: Fate::Answered,
                time_allowed: None,
                executor_delay: None,
            };
            self.ended(route, end, if is_limited { ended.max(self.reviewed) } else { ended });
            let mut others = InFlight::default();
            group[1..].iter().for_each(|it| others.add(times(it).start));
            if others.count() > 0 {
                self.requests -= others.count();
                self.onset.answered(self.routes.get(route), ended - started, others.count() as f64);
                self.routes.get_mut(route).answered_together(others, ended - started);
            }
        }
    }

    /// Draws conclusions from the counts, if it is time to.
    pub(crate) fn review(&mut self, now: f64) {
        if !self.is_review_due(now) {
            return;
        }
        let gap = now - std::mem::replace(&mut self.reviewed, now);
        let rate = std::mem::take(&mut self.starts_since_review) as f64 / gap;
        self.is_busy &= rate >= BUSY / 2.0;
        let Self { routes, bottlenecks, capacities, onset, process, .. } = self;
        capacities.review(routes, now);
        process.review(now);
        routes.review(|route| route.review(process, now));
        bottlenecks.keys().into_iter().for_each(|key| bottlenecks.gather(routes, key, now));
        if let Some(suspicion) = onset.review(routes.unlimited(), gap, now) {
            bottlenecks.limit_suspects(routes, &suspicion, self.is_observed, now);
        }
        for key in bottlenecks.keys() {
            if let Some(reason) = bottlenecks.steer(routes, key, self.requests, now) {
                if reason == ChangeReason::Unneeded {
                    let ended = bottlenecks.get(key);
                    onset.excuse(ended.harmless_surplus(routes, now));
                    // That of a backend which had slowed says nothing once it has recovered.
                    let lasting =
                        ended.capacity(now).filter(|_| !ended.limiter().has_found_slowdown());
                    lasting.into_iter().for_each(|it| capacities.keep(it));
                }
                bottlenecks.remove(routes, key, reason, now);
            }
        }
    }
}
