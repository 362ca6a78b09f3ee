//! The adaptive layer's controller: which routes share a limit, what it is, and when it refuses.
//!
//! `docs/adaptive-limits.md` explains the method. This is plain data that is told the time, in
//! seconds. It counts requests, but holds none: its caller keeps those that wait.
//!
//! | Question | Answered in |
//! |---|---|
//! | How long does a route usually take, and has it slowed? | `route`, `baseline` |
//! | Is there an overload? | `onset`, `growth` |
//! | Which routes share it? | `membership` |
//! | Is load the cause, and what is the capacity? | `drain`, `probe`, `hold`, `capacity` |
//! | Must requests be refused? | `shedding`, and `forecast` under `observe` |

mod baseline;
mod bottleneck;
mod capacity;
mod drain;
mod forecast;
mod growth;
mod hold;
mod measure;
mod members;
mod membership;
mod onset;
mod probe;
mod reason;
mod route;
mod routes;
mod shedding;
#[cfg(test)]
mod tests;

use slab::Slab;

use bottleneck::{Bottleneck, Next};
use membership::{Exclusion, is_proof};
use onset::{Onset, Suspicion};
pub(crate) use reason::{Change, Reason};
use route::Process;
use routes::Routes;

/// Reviews are at least this far apart. At 30 times a capacity of 200 a second, that lets 30 requests in.
const REVIEW_INTERVAL: f64 = 0.005;
/// Bounds the time of a review. A service seldom has more than a few things that fill up.
const MOST_BOTTLENECKS: usize = 16;
/// One start in this many goes to the route with the least share, so that a light route passes a
/// queue. More would make the others wait much longer than they would without a limit.
const LIGHT_TURN: u32 = 4;

/// Keys are small numbers that the caller chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RouteKey(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct BottleneckKey(usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    /// With any status.
    Answered,
    /// Its caller left, or it never ran.
    Abandoned,
}

/// A request that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    /// When it got its slot, and how long it had waited for that.
    pub started: f64,
    pub waited: f64,
    pub fate: Fate,
    /// How long it then waited for its executor, if it computes enough to have given that a turn.
    pub executor_delay: Option<f64>,
}

/// Which of a bottleneck's waiting requests is next, among those of one priority.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Oldest,
    Newest,
    /// The oldest of the route with the least [`share`](Controller::share).
    Lightest,
}

#[derive(Debug)]
struct Limited {
    bottleneck: Bottleneck,
    reported: Option<usize>,
    starts: u32,
    /// Where its routes go that turn out to wait for something else.
    split: Option<BottleneckKey>,
}

#[derive(Debug)]
pub(crate) struct Controller {
    routes: Routes,
    limited: Slab<Limited>,
    onset: Onset,
    process: Process,
    delay_seen_at: f64,
    /// In flight and waiting, in all routes.
    requests: usize,
    is_observed: bool,
    reviewed: f64,
    changes: Vec<Change>,
    /// Routes whose bottlenecks may have room for a waiting request, or too many of those.
    affected: Vec<RouteKey>,
}

impl Controller {
    pub(crate) fn new(is_observed: bool) -> Self {
        Self {
            routes: Routes::default(),
            limited: Slab::new(),
            onset: Onset::default(),
            process: Process { executor_delay: 0.0, spread: baseline::USUAL_SPREAD },
            delay_seen_at: 0.0,
            requests: 0,
            is_observed,
            reviewed: 0.0,
            changes: Vec::new(),
            affected: Vec::new(),
        }
    }

    pub(crate) fn set_observed(&mut self, is_observed: bool, now: f64) {
        if std::mem::replace(&mut self.is_observed, is_observed) != is_observed {
            self.keys().into_iter().for_each(|key| self.remove(key, Reason::Observed, now));
        }
    }

    /// Begins a route. Any that had this key must have no requests.
    pub(crate) fn open(&mut self, route: RouteKey, now: f64) {
        if self.routes.bottleneck(route).is_some() {
            self.assign(route, None, false, now);
        }
        self.routes.open(route);
    }

    // What it says.

    fn limited(&self, route: RouteKey) -> Option<&Limited> {
        self.routes.bottleneck(route).map(|key| &self.limited[key.0])
    }

    fn bottleneck(&self, route: RouteKey) -> Option<&Bottleneck> {
        self.limited(route).map(|it| &it.bottleneck)
    }

    fn bottleneck_mut(&mut self, route: RouteKey) -> Option<&mut Bottleneck> {
        self.routes.bottleneck(route).map(|key| &mut self.limited[key.0].bottleneck)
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

    /// Whether one of the requests that wait with this route's must be refused: the oldest of the route
    /// with the greatest [`share`](Self::share), among those of the lowest priority.
    pub(crate) fn is_crowded(&self, route: RouteKey) -> bool {
        self.bottleneck(route).is_some_and(|it| it.is_crowded(&self.routes))
    }

    pub(crate) fn order(&self, route: RouteKey) -> Order {
        match self.limited(route) {
            Some(it) if it.starts.is_multiple_of(LIGHT_TURN) && it.bottleneck.is_held() => {
                Order::Lightest
            }
            Some(it) if it.bottleneck.serves_newest_first() => Order::Newest,
            _ => Order::Oldest,
        }
    }

    /// The routes with waiting requests that share this one's limit, from itself on in a ring.
    pub(crate) fn waiting_with(&self, route: RouteKey) -> impl Iterator<Item = RouteKey> {
        self.bottleneck(route).into_iter().flat_map(move |it| it.waiting_routes(route))
    }

    /// How much of its bottleneck a route has lately had. Only shares of one bottleneck compare.
    pub(crate) fn share(&self, route: RouteKey, now: f64) -> f64 {
        self.bottleneck(route).map_or(0.0, |it| it.share(route, self.routes.get(route), now))
    }

    /// The routes that have a limit, with their requests in flight.
    pub(crate) fn limited_routes(&self) -> impl Iterator<Item = (RouteKey, usize)> {
        let routes = self.limited.iter().flat_map(|(_, it)| it.bottleneck.members().keys());
        routes.map(|route| (route, self.routes.get(route).in_flight().count()))
    }

    /// When a review is due, while this route's requests wait and nothing else happens.
    pub(crate) fn review_at(&self, route: RouteKey) -> Option<f64> {
        let latency = self.bottleneck(route)?.congestion().latency;
        Some(self.reviewed + (latency / 16.0).max(REVIEW_INTERVAL))
    }

    pub(crate) fn next_change(&mut self) -> Option<Change> {
        (!self.changes.is_empty()).then(|| self.changes.remove(0))
    }

    pub(crate) fn has_affected(&self) -> bool {
        !self.affected.is_empty()
    }

    /// A route whose waiting requests, with those that share its limit, must be looked at again.
    pub(crate) fn next_affected(&mut self) -> Option<RouteKey> {
        self.affected.pop()
    }

    // What happens. Each of these only counts, but for a route that is presumed to share a limit.

    pub(crate) fn arrived(&mut self, route: RouteKey, now: f64) {
        self.routes.get_mut(route).arrived(now);
        if self.routes.bottleneck(route).is_none() && !self.limited.is_empty() {
            self.presume(route, now);
        }
        if let Some(bottleneck) = self.bottleneck_mut(route) {
            bottleneck.arrived(now);
        }
    }

    /// A request has joined the queue, or has left it in any way.
    pub(crate) fn queued(&mut self, route: RouteKey, change: isize) {
        self.requests = self.requests.wrapping_add_signed(change);
        self.routes.get_mut(route).queued(change);
        if let Some(key) = self.routes.bottleneck(route) {
            self.limited[key.0].bottleneck.queued(route, self.routes.get(route), change);
            self.affect(key, route);
        }
    }

    /// The caller of a waiting request has given up.
    pub(crate) fn left_queue(&mut self, route: RouteKey) {
        if let Some(bottleneck) = self.bottleneck_mut(route) {
            bottleneck.left_queue();
        }
    }

    pub(crate) fn refused(&mut self, route: RouteKey, now: f64) {
        if let Some(key) = self.routes.bottleneck(route) {
            self.limited[key.0].bottleneck.refused(route, &self.routes, now);
        }
    }

    pub(crate) fn started(&mut self, route: RouteKey, now: f64) {
        self.requests += 1;
        self.routes.activate(route);
        self.routes.get_mut(route).started(now);
        if let Some(key) = self.routes.bottleneck(route) {
            let limited = &mut self.limited[key.0];
            limited.starts = limited.starts.wrapping_add(1);
            limited.bottleneck.started(route, now);
        }
    }

    pub(crate) fn ended(&mut self, route: RouteKey, end: End, now: f64) {
        self.requests -= 1;
        if let Some(delay) = end.executor_delay {
            self.process.executor_delay = delay.max(0.9 * self.process.executor_delay);
            self.delay_seen_at = now;
        }
        let bottleneck = self.routes.bottleneck(route);
        if bottleneck.is_none() && end.fate == Fate::Answered {
            self.onset.answered(self.routes.get(route), now - end.started);
        }
        self.routes.get_mut(route).ended(&end, &mut self.process, now);
        if let Some(key) = bottleneck {
            self.limited[key.0].bottleneck.ended(route, self.routes.get(route), &end, now);
            self.affect(key, route);
        }
    }

    /// Names the next route after this one that has waiting requests, so that all get a turn.
    fn affect(&mut self, key: BottleneckKey, after: RouteKey) {
        let next = self.limited[key.0].bottleneck.waiting_routes(RouteKey(after.0 + 1)).next();
        let is_named = |it: &RouteKey| self.routes.bottleneck(*it) == Some(key);
        if !self.affected.last().is_some_and(is_named) {
            self.affected.extend(next);
        }
    }

    // Reviews.

    /// Draws conclusions from the counts, if it is time to.
    pub(crate) fn review(&mut self, now: f64) {
        let gap = now - self.reviewed;
        if gap < REVIEW_INTERVAL {
            return;
        }
        self.reviewed = now;
        if now - self.delay_seen_at > 4.0 * self.process.executor_delay + 0.1 {
            self.process.executor_delay = 0.0;
        }
        self.routes.review(|route| route.review(&self.process, now));
        self.keys().into_iter().for_each(|key| self.gather(key, now));
        if let Some(suspicion) = self.onset.review(self.routes.unlimited(), gap, now) {
            self.limit_suspects(&suspicion, now);
        }
        self.keys().into_iter().for_each(|key| self.steer(key, now));
    }

    fn keys(&self) -> Vec<BottleneckKey> {
        self.limited.iter().map(|(key, _)| BottleneckKey(key)).collect()
    }

    fn presume(&mut self, route: RouteKey, now: f64) {
        let outsider = self.routes.outsider(route);
        let is_unknown = outsider.route.baseline().samples() < 8.0;
        let fits = |it: &Bottleneck| {
            (is_unknown || it.is_unsettled()) && outsider.may_be_presumed(it.congestion(), now)
        };
        let fitting = self.limited.iter().filter(|(_, it)| fits(&it.bottleneck));
        let fullest =
            fitting.max_by_key(|(_, it)| it.bottleneck.in_flight() + it.bottleneck.waiting());
        if let Some((key, _)) = fullest {
            self.assign(route, Some(BottleneckKey(key)), false, now);
        }
    }

    /// Brings in the routes that have slowed with a bottleneck.
    fn gather(&mut self, key: BottleneckKey, now: f64) {
        let bottleneck = &mut self.limited[key.0].bottleneck;
        bottleneck.measure(&self.routes, now);
        if !bottleneck.is_unsettled() {
            return;
        }
        let (congestion, before) = (*bottleneck.congestion(), bottleneck.in_flight());
        let has_slowed =
            |it: &RouteKey| self.routes.outsider(*it).has_slowed_with(&congestion, now);
        for route in Vec::from_iter(self.routes.unlimited().map(|it| it.0).filter(has_slowed)) {
            self.assign(route, Some(key), is_proof(self.routes.get(route)), now);
        }
        let bottleneck = &mut self.limited[key.0].bottleneck;
        // What has been measured beside such a backlog is worth nothing.
        if bottleneck.in_flight() > before + before / 2 + 1 {
            bottleneck.cut(now);
        }
    }

    fn limit_suspects(&mut self, suspicion: &Suspicion, now: f64) {
        let Suspicion { latency, usual, is_silent, .. } = *suspicion;
        let is_same = |it: &Bottleneck| {
            let is_alike = (it.congestion().latency / latency).ln().abs() < 2.0;
            is_alike && it.is_unsettled() && it.congestion().is_silent == is_silent
        };
        let known = self.limited.iter().find(|(_, it)| is_same(&it.bottleneck));
        let known = known.map(|(key, _)| BottleneckKey(key));
        let key =
            known.unwrap_or_else(|| self.add(Bottleneck::new(latency, usual, is_silent, now)));
        for suspect in &suspicion.suspects {
            self.assign(suspect.route, Some(key), suspect.is_main && !is_silent, now);
        }
        let congestion = *self.limited[key.0].bottleneck.congestion();
        for route in Vec::from_iter(self.routes.unlimited().map(|it| it.0)) {
            let outsider = self.routes.outsider(route);
            if outsider.route.load() > 1.0 && outsider.is_long(&congestion, now) {
                self.routes.exclude(route, Exclusion::Long { at: now });
            } else if outsider.may_be_presumed(&congestion, now) {
                self.assign(route, Some(key), false, now);
            }
        }
        let bottleneck = &mut self.limited[key.0].bottleneck;
        match self.is_observed && known.is_none() {
            true => bottleneck.observe(&self.routes, now),
            false => bottleneck.cut(now),
        }
        bottleneck.measure(&self.routes, now);
    }

    fn steer(&mut self, key: BottleneckKey, now: f64) {
        for (route, exclusion) in self.limited[key.0].bottleneck.exclusions(&self.routes, now) {
            self.exclude(route, key, exclusion, now);
        }
        let bottleneck = &mut self.limited[key.0].bottleneck;
        match bottleneck.review(&mut self.routes, self.requests, now) {
            Next::Continue => {}
            Next::Excuse { latency } => {
                let members = bottleneck.members().iter(&self.routes);
                let rate: f64 =
                    members.map(|(_, it)| it.usual_rate().max(it.recent_rate(now))).sum();
                self.onset.excuse(rate * latency);
            }
            Next::Remove(reason) => return self.remove(key, reason, now),
        }
        let (limit, reason) = (bottleneck.limit(), bottleneck.reason());
        self.report(key, limit, reason);
        self.affect(key, RouteKey(0));
    }

    /// A route that the limit has been holding back gets a limit of its own, which rises step by step.
    fn exclude(&mut self, route: RouteKey, from: BottleneckKey, exclusion: Exclusion, now: f64) {
        let Limited { bottleneck, split, .. } = &self.limited[from.0];
        let (own, member) = (self.routes.get(route), bottleneck.members().get(route));
        let is_held_back = !matches!(exclusion, Exclusion::Long { .. })
            && member.is_held_back(own, bottleneck.congestion(), now);
        let ((size, usual), known) = (member.guess(own, exclusion), *split);
        let to = is_held_back
            .then(|| known.unwrap_or_else(|| self.add(Bottleneck::new(usual, usual, false, now))));
        if let Some(to) = to {
            self.limited[from.0].split = Some(to);
            self.limited[to.0].bottleneck.make_room_for(size);
        }
        self.routes.exclude(route, exclusion);
        self.assign(route, to, false, now);
    }

    /// Gives one that there is, if there are too many.
    fn add(&mut self, bottleneck: Bottleneck) -> BottleneckKey {
        BottleneckKey(match self.limited.len() {
            MOST_BOTTLENECKS.. => MOST_BOTTLENECKS - 1,
            _ => {
                self.limited.insert(Limited { bottleneck, reported: None, starts: 1, split: None })
            }
        })
    }

    fn remove(&mut self, key: BottleneckKey, reason: Reason, now: f64) {
        self.report(key, None, reason);
        let bottleneck = &self.limited[key.0].bottleneck;
        let was_no_overload = bottleneck.is_unfounded() && !self.is_observed;
        for route in Vec::from_iter(bottleneck.members().keys()) {
            let loaded = self.limited[key.0].bottleneck.members().get(route).loaded();
            if was_no_overload {
                self.routes.get_mut(route).accept_latency(loaded.get(), loaded.count(), now);
            }
            self.assign(route, None, false, now);
        }
        self.limited.remove(key.0);
        self.limited.iter_mut().for_each(|(_, it)| it.split = it.split.filter(|it| *it != key));
    }

    fn assign(&mut self, route: RouteKey, to: Option<BottleneckKey>, is_proven: bool, now: f64) {
        if let Some(from) = self.routes.bottleneck(route) {
            self.limited[from.0].bottleneck.remove(route, self.routes.get(route));
        }
        self.routes.set_bottleneck(route, to);
        self.routes.get_mut(route).set_limited(to.is_some(), now);
        if let Some(to) = to {
            self.limited[to.0].bottleneck.add(route, self.routes.get(route), is_proven, now);
        }
        if self.routes.get(route).waiting() > 0 {
            self.affected.push(route);
        }
    }

    fn report(&mut self, key: BottleneckKey, to: Option<usize>, reason: Reason) {
        let Limited { bottleneck, reported, .. } = &mut self.limited[key.0];
        let from = std::mem::replace(reported, to);
        if from != to {
            self.changes.push(Change {
                routes: bottleneck.members().keys().collect(),
                from,
                to,
                reason,
            });
        }
    }
}
