//! One limit, and the routes that share it. Times are in seconds.
//!
//! ```text
//! backlog ──► Drain ──► Probe ──► Hold ──► no limit
//!               ▲         │        │
//!               └─deeper──┘        │
//!               └───────check──────┘
//! ```

use std::collections::BTreeSet;

use super::capacity::Capacity;
use super::drain::{Backlog, Drain, Drained};
use super::forecast::Forecast;
use super::hold::{Hold, Round, Verdict};
use super::measure::{Mean, blend};
use super::members::Members;
use super::membership::{Congestion, Exclusion, Member, is_proof};
use super::probe::{Demand, Plan, Probe, Probed, Probes, Progress};
use super::route::Route;
use super::routes::Routes;
use super::shedding::{Load, Shedding};
use super::{End, Fate, Reason, RouteKey};

/// While it refuses, it queues this part of its size, or these seconds of work, or this many requests.
/// Less would leave it idle between arrivals.
const QUEUED_PART: f64 = 0.75;
const QUEUED_TIME: f64 = 0.04;
const LEAST_QUEUED: f64 = 3.0;
/// A route with under this part of a refused route's share is not refused for the length of the queue.
const LIGHT: f64 = 0.1;
/// Latency this many times the planned means that routes outside the limit are filling the bottleneck.
const DISTURBED: f64 = 1.6;
/// Routes that have never answered are held for no longer than this. They may just be slow.
const LONGEST_SILENCE: f64 = 1.0;
/// No more probes than this start at once on the word of past traffic.
const MOST_FIRST_PROBES: f64 = 8.0;
/// A limit follows small changes of the estimate only once they add up to this part of it.
const LEAST_CHANGE: f64 = 0.1;

#[derive(Debug)]
enum Phase {
    Drain(Drain, Experiment),
    Probe(Probe, Experiment, Drained),
    Hold(Hold),
    Observe(Forecast),
}

#[derive(Clone, Copy, Debug)]
struct Experiment {
    began: f64,
    /// The rounds at the limit that it checks. With none, it is on a backlog that no limit held.
    held: Option<Round>,
}

/// What the controller must do after a review.
pub(super) enum Next {
    Continue,
    /// Load was not the cause of this latency.
    Excuse {
        latency: f64,
    },
    Remove(Reason),
}

#[derive(Debug)]
pub(super) struct Bottleneck {
    phase: Phase,
    members: Members,
    capacity: Capacity,
    shedding: Shedding,
    congestion: Congestion,
    /// That of the phase, without the single requests that an experiment lets through beside it.
    limit: f64,
    reason: Reason,
    in_flight: usize,
    waiting: usize,
    waiting_routes: BTreeSet<RouteKey>,
    heaviest_refused: Option<RouteKey>,
    /// Of the last few ends, and how many there have been.
    log_latency: f64,
    ends: f64,
    last_end: f64,
    needed_at: f64,
    reviewed: f64,
    waiting_after_probes: usize,
}

impl Bottleneck {
    /// It holds requests to a first guess, until it is `cut`.
    pub fn new(latency: f64, usual: f64, is_silent: bool, now: f64) -> Self {
        Self {
            phase: Phase::Hold(Hold::default()),
            members: Members::default(),
            capacity: Capacity::new(usual),
            shedding: Shedding::default(),
            congestion: Congestion {
                onset: now - latency,
                limited_at: now,
                latency,
                base: usual,
                planned: 0.0,
                ages: Mean::default(),
                is_silent,
            },
            limit: 1.0,
            reason: Reason::Split,
            in_flight: 0,
            waiting: 0,
            waiting_routes: BTreeSet::new(),
            heaviest_refused: None,
            log_latency: latency.ln(),
            ends: 0.0,
            last_end: now,
            needed_at: now,
            reviewed: now,
            waiting_after_probes: 0,
        }
    }

    // What it says.

    /// `None` while it only observes.
    pub fn limit(&self) -> Option<usize> {
        (!matches!(self.phase, Phase::Observe(_))).then(|| self.limit.round() as usize)
    }

    /// Why the limit is what it is.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn has_room(&self) -> bool {
        match &self.phase {
            Phase::Drain(drain, _) => drain.has_room(self.in_flight),
            Phase::Probe(probe, ..) => probe.has_room(self.in_flight),
            Phase::Hold(_) => (self.in_flight as f64) < self.limit.round(),
            Phase::Observe(_) => true,
        }
    }

    /// The limit under which it would refuse a request now, if it only observes.
    pub fn would_refuse(&self, now: f64) -> Option<usize> {
        let Phase::Observe(forecast) = &self.phase else { return None };
        let limit = (2.0 * forecast.capacity() * self.capacity.base()).ceil() as usize;
        forecast.would_refuse(now).then_some(limit.max(1))
    }

    pub fn is_refusing(&self) -> bool {
        self.shedding.is_needed() && self.capacity.is_proven()
    }

    /// Whether a waiting request must be refused.
    pub fn is_crowded(&self, routes: &Routes) -> bool {
        let most = (QUEUED_PART * self.capacity.size()).max(QUEUED_TIME * self.capacity.pace());
        self.is_refusing()
            && !self.shedding.is_paused()
            && self.waiting as f64 > most.max(LEAST_QUEUED).ceil()
            && !self.has_only_light_waiting(routes)
    }

    /// Light routes' requests gather while heavy ones are refused, and are soon served.
    fn has_only_light_waiting(&self, routes: &Routes) -> bool {
        let share = |key| self.share(key, routes.get(key), self.reviewed);
        let light = self.heaviest_refused.map_or(0.0, |key| LIGHT * share(key));
        self.waiting_routes.iter().all(|key| share(*key) < light)
    }

    /// Once callers give up in the queue, the oldest that are left would only do so while they run.
    pub fn serves_newest_first(&self) -> bool {
        self.shedding.is_impatient() && !self.is_refusing()
    }

    pub fn congestion(&self) -> &Congestion {
        &self.congestion
    }

    pub fn members(&self) -> &Members {
        &self.members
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

    /// Whether no experiment is under way, whose probes must be a fair sample of the requests.
    pub fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Hold(_))
    }

    /// Whether it may have more routes than it knows of.
    pub fn is_unsettled(&self) -> bool {
        let latency = self.congestion.latency.max(self.congestion.ages.get());
        match &self.phase {
            Phase::Observe(_) => true,
            Phase::Drain(_, it) | Phase::Probe(_, it, _) if it.held.is_none() => true,
            _ if !self.capacity.is_sure() && self.waiting > 0 => true,
            _ => latency > DISTURBED * self.congestion.planned,
        }
    }

    fn is_draining_backlog(&self) -> bool {
        matches!(self.phase, Phase::Drain(_, Experiment { held: None, .. }))
    }

    /// Whether no experiment has pointed to load.
    pub fn is_unfounded(&self) -> bool {
        !self.capacity.is_likely()
    }

    /// Shares go by the last hundred answers, and by at least twenty service times.
    fn share_memory(&self) -> f64 {
        let by_answers = 100.0 / self.capacity.pace().max(1.0 / self.congestion.latency);
        by_answers.max(20.0 * self.capacity.base()).max(1.0)
    }

    pub fn share(&self, key: RouteKey, route: &Route, now: f64) -> f64 {
        self.members.get(key).share(route, &self.congestion, self.share_memory(), now)
    }

    /// The routes that must leave.
    pub fn exclusions(&self, routes: &Routes, now: f64) -> Vec<(RouteKey, Exclusion)> {
        let exclusion = |key| {
            let (member, route) = (self.members.get(key), routes.get(key));
            let is_short =
                self.is_draining_backlog() && member.has_drained_early(route, &self.congestion);
            let other = || member.exclusion(route, &self.congestion, self.in_flight, now);
            Some((key, is_short.then_some(Exclusion::Short { at: now }).or_else(other)?))
        };
        self.members.keys().filter_map(exclusion).collect()
    }

    // Routes.

    pub fn add(&mut self, key: RouteKey, route: &Route, is_proven: bool, now: f64) {
        self.members.insert(key, Member::new(route, is_proven, now));
        self.in_flight += route.in_flight().count();
        self.queued(key, route, route.waiting() as isize);
    }

    /// Makes room for a route that comes from another bottleneck.
    pub fn make_room_for(&mut self, size: f64) {
        self.capacity.make_room_for(size);
        if let Phase::Hold(_) = self.phase {
            self.set_limit(self.capacity.limit(), Reason::Split);
        }
    }

    pub fn remove(&mut self, key: RouteKey, route: &Route) {
        let was_large = route.load() > self.in_flight as f64 / 5.0;
        if let (Phase::Hold(hold), true) = (&mut self.phase, was_large) {
            *hold = Hold::default();
            self.capacity.want_check();
        }
        self.members.remove(key);
        self.heaviest_refused.take_if(|it| *it == key);
        self.in_flight -= route.in_flight().count();
        self.waiting -= route.waiting();
        self.waiting_routes.remove(&key);
    }

    // Requests.

    pub fn arrived(&mut self, now: f64) {
        self.shedding.arrived(now);
    }

    /// The route has counted the change.
    pub fn queued(&mut self, key: RouteKey, route: &Route, change: isize) {
        self.waiting = self.waiting.wrapping_add_signed(change);
        match route.waiting() {
            0 => self.waiting_routes.remove(&key),
            _ => self.waiting_routes.insert(key),
        };
    }

    pub fn left_queue(&mut self) {
        self.shedding.abandoned(None);
    }

    pub fn refused(&mut self, key: RouteKey, routes: &Routes, now: f64) {
        let share = |key| self.share(key, routes.get(key), now);
        if self.heaviest_refused.is_none_or(|it| share(it) < share(key)) {
            self.heaviest_refused = Some(key);
        }
        self.members.get_mut(key).refused(now);
    }

    pub fn started(&mut self, key: RouteKey, now: f64) {
        self.in_flight += 1;
        let memory = self.share_memory();
        let member = self.members.get_mut(key);
        member.started(memory, now);
        match &mut self.phase {
            Phase::Drain(drain, _) => drain.started(now),
            Phase::Probe(probe, ..) if probe.includes(now) => member.probes_mut().start(now),
            Phase::Observe(forecast) => forecast.started(now),
            Phase::Probe(..) | Phase::Hold(_) => {}
        }
    }

    pub fn ended(&mut self, key: RouteKey, route: &Route, end: &End, now: f64) {
        let (latency, is_answered) = (now - end.started, end.fate == Fate::Answered);
        // A caller that spent most of its patience in the queue says nothing of the bottleneck.
        let is_abandoned = !is_answered && latency > route.service_time().max(end.waited);
        (self.in_flight, self.last_end) = (self.in_flight - 1, now);
        if is_answered || is_abandoned {
            self.ends += 1.0;
            blend(&mut self.log_latency, latency.max(1e-4).ln(), 1.0 / (self.ends + 4.0).min(16.0));
        }
        if is_answered {
            self.shedding.answered();
        } else if end.waited + latency > route.service_time() {
            self.shedding.abandoned(Some(end.waited + latency));
        }
        let can_compare = self.members.len() > 1 && self.ends >= 8.0;
        let member = self.members.get_mut(key);
        let (mut is_loaded, mut is_telling) = (false, false);
        match &mut self.phase {
            Phase::Drain(drain, _) if end.started >= drain.began().max(member.joined()) => {
                drain.scout_ended(is_answered.then_some(latency), now);
            }
            Phase::Drain(drain, experiment) => {
                drain.ended(end.started, is_answered.then(|| route.usual()), now);
                (is_loaded, is_telling) = (experiment.held.is_none(), true);
            }
            Phase::Probe(probe, experiment, drained) => {
                let is_probe = probe.includes(end.started)
                    && end.started >= member.joined()
                    && member.probes().in_flight() > 0.0;
                if is_probe && !is_answered && !is_abandoned {
                    member.probes_mut().cancel(end.started);
                } else if is_probe {
                    member.probes_mut().end(now - end.executor_delay.unwrap_or(0.0));
                    let mut loaded = member.loaded();
                    loaded.add(experiment.loaded_latency(drained).max(1e-4));
                    probe.ended(latency / loaded.get(), is_abandoned);
                }
            }
            Phase::Hold(hold) => {
                if is_answered {
                    hold.answered(latency, route.usual());
                } else if is_abandoned {
                    hold.abandoned();
                }
                (is_loaded, is_telling) = (true, self.capacity.is_likely());
            }
            Phase::Observe(forecast) if is_answered => forecast.answered(),
            Phase::Observe(_) => {}
        }
        if is_answered && is_loaded {
            member.add_loaded(latency);
        }
        if is_answered && is_telling && can_compare {
            member.weigh(route, latency, &self.congestion);
        }
    }

    // Experiments.

    /// Begins an experiment on a backlog that no limit has held, unless one is draining it.
    pub fn cut(&mut self, now: f64) {
        if !matches!(self.phase, Phase::Drain(_, Experiment { held: None, .. }) | Phase::Observe(_))
        {
            self.drain_backlog(Drain::new(1.0, now), Reason::Backlog);
        }
    }

    /// Makes no experiment, and limits nothing.
    pub fn observe(&mut self, routes: &Routes, now: f64) {
        let usual_rate = self.members.iter(routes).map(|(_, route)| route.usual_rate()).sum();
        self.phase = Phase::Observe(Forecast::new(usual_rate, now));
    }

    fn drain_backlog(&mut self, drain: Drain, reason: Reason) {
        let experiment = Experiment { began: drain.began(), held: None };
        self.members.forget_loaded();
        self.drain(drain, experiment, reason);
    }

    fn drain(&mut self, drain: Drain, experiment: Experiment, reason: Reason) {
        self.members.forget_probes();
        self.set_limit(drain.floor(), reason);
        self.phase = Phase::Drain(drain, experiment);
    }

    fn set_limit(&mut self, limit: f64, reason: Reason) {
        (self.limit, self.reason) = (limit, reason);
    }

    /// Brings up to date what routes are compared with.
    pub fn measure(&mut self, routes: &Routes, now: f64) {
        let is_draining = self.is_draining_backlog();
        let mut ages = Mean::default();
        for key in Vec::from_iter(self.members.keys().filter(|key| routes.get(*key).load() > 0.0)) {
            let route = routes.get(key);
            ages.add_weighted(route.in_flight().mean_age(now), route.load());
            if is_draining && is_proof(route) {
                self.members.get_mut(key).prove();
            }
        }
        let settled =
            if let Phase::Hold(it) = &self.phase { it.settled_latency(self.limit) } else { 0.0 };
        let congestion = &mut self.congestion;
        // The mean of latencies is about this much above the mean of their logs.
        congestion.latency = 1.3 * self.log_latency.exp();
        if is_draining {
            congestion.latency = congestion.latency.max(ages.get().min(now - congestion.onset));
        }
        congestion.base = self.capacity.base();
        congestion.planned = self.capacity.planned_latency().max(settled);
        congestion.ages = ages;
        congestion.is_silent &= self.ends == 0.0;
    }

    /// `total` is what the whole service has in flight and waiting.
    pub fn review(&mut self, routes: &mut Routes, total: usize, now: f64) -> Next {
        let gap = now - std::mem::replace(&mut self.reviewed, now);
        let is_saturated = self.waiting > 0 || !self.has_room();
        if is_saturated {
            self.needed_at = now;
        }
        self.review_shedding(total, now);
        match &mut self.phase {
            Phase::Drain(..) => self.review_drain(routes, now),
            Phase::Probe(..) => self.review_probe(routes, now),
            Phase::Hold(hold) => {
                hold.advance(gap, self.in_flight, is_saturated);
                self.review_hold(now)
            }
            Phase::Observe(forecast) => match forecast.is_over(self.capacity.base(), now) {
                true => Next::Remove(Reason::Unneeded),
                false => Next::Continue,
            },
        }
    }

    fn review_shedding(&mut self, total: usize, now: f64) {
        let pace = match &self.phase {
            _ if self.capacity.is_sure() => self.capacity.pace(),
            Phase::Drain(drain, Experiment { held: None, .. }) => drain.pace(now),
            Phase::Probe(_, Experiment { held: None, .. }, drained) => drained.pace,
            _ => self.capacity.pace(),
        };
        let load = Load {
            backlog: (self.in_flight + self.waiting) as f64,
            total: total as f64,
            pace,
            base: self.capacity.base(),
            is_throttled: !matches!(&self.phase, Phase::Hold(hold) if !hold.is_unproven()),
            may_refuse: self.capacity.is_proven(),
        };
        self.shedding.review(load, now);
        if self.shedding.is_impatient() {
            self.capacity.note_impatience(self.shedding.patience());
        }
    }

    fn review_drain(&mut self, routes: &Routes, now: f64) -> Next {
        let Phase::Drain(drain, experiment) = &mut self.phase else { return Next::Continue };
        let Congestion { ages, latency, is_silent, .. } = self.congestion;
        if is_silent && !drain.has_halved() && now - drain.began() > LONGEST_SILENCE {
            return Next::Remove(Reason::NoAnswers);
        }
        if let Some(usual) = drain.usual() {
            self.capacity.guess_base(usual);
        }
        let backlog = Backlog { ages, latency, last_end: self.last_end };
        if let Some(mut drained) = drain.review(backlog, now) {
            let mut floor = drain.floor();
            if drained.hides_work() && self.reason == Reason::Backlog {
                // The pace of abandoned work was not seen, but the calm traffic was served.
                let calm = self.members.calm_traffic(routes);
                drained.likely_pace = drained.likely_pace.max(calm.count());
                drained.usual = if drained.usual > 0.0 { drained.usual } else { calm.get() };
                floor = floor.max((calm.sum() / 2.0).min(MOST_FIRST_PROBES));
            }
            let plan = Plan {
                floor,
                stragglers: drained.stragglers,
                pace: experiment.held.is_none().then_some(drained.pace),
                bias: experiment
                    .held
                    .map_or(drained.bias, |it| it.latency() / self.members.loaded().max(1e-9)),
                is_doubtful: !self.capacity.is_sure(),
            };
            self.phase = Phase::Probe(Probe::new(plan, now), *experiment, drained);
        }
        Next::Continue
    }

    fn review_probe(&mut self, routes: &mut Routes, now: f64) -> Next {
        let is_saturated = self.needed_at == now;
        let Phase::Probe(probe, experiment, drained) = &mut self.phase else {
            return Next::Continue;
        };
        let (experiment, drained, floor) = (*experiment, *drained, probe.floor());
        let latencies = (experiment.loaded_latency(&drained), self.capacity.base());
        let probes = self.members.probes(routes, latencies, self.ends == 0.0);
        let demand = Demand {
            in_flight: self.in_flight as f64,
            idle_for: if is_saturated { 0.0 } else { now - self.needed_at - self.capacity.base() },
            silence: (now - self.last_end) / (4.0 * self.congestion.latency).max(1.0),
        };
        let probed = match probe.review(&probes, demand, now) {
            Progress::Pending => return Next::Continue,
            Progress::Idle => return Next::Remove(Reason::Unneeded),
            Progress::Abandoned => {
                self.drain_backlog(Drain::of_abandoned_work(now), Reason::Abandoned);
                return Next::Continue;
            }
            Progress::Done(probed) => probed,
        };
        let deeper = experiment.held.and_then(|held| Capacity::deeper_floor(&held, &probed, floor));
        if let Some(floor) = deeper {
            self.drain(Drain::new(floor, now), experiment, Reason::StillFull);
            return Next::Continue;
        }
        self.conclude(experiment, (&drained, &probed), &probes, now);
        let is_relieved = probed.ratio < 0.7;
        if is_relieved {
            self.members.teach(routes, self.capacity.base(), now);
        }
        self.members.forget_loaded();
        self.members.forget_probes();
        let reason = if is_relieved { Reason::Measured } else { Reason::NoRelief };
        self.set_limit(self.capacity.limit(), reason);
        if is_relieved { Next::Continue } else { Next::Excuse { latency: self.capacity.base() } }
    }

    fn conclude(
        &mut self,
        experiment: Experiment,
        found: (&Drained, &Probed),
        probes: &Probes,
        now: f64,
    ) {
        let length = now - experiment.began;
        match experiment.held {
            Some(held) => self.capacity.learn_from_check(&held, found.1, (length, now)),
            None => {
                let demand = self.waiting as f64 / length;
                self.capacity.learn_from_backlog(found, probes.calm, demand, (length, now));
            }
        }
        self.phase = Phase::Hold(Hold::default());
        self.log_latency = self.capacity.base().ln();
        (self.needed_at, self.waiting_after_probes) = (now, self.waiting);
    }

    fn is_unneeded(&self, now: f64) -> bool {
        let (idle, latency) = (now - self.needed_at, self.congestion.latency);
        idle > match () {
            () if self.is_unfounded() => 1.5 * latency,
            () if self.is_refusing() => (20.0 * latency).max(3.0),
            () => (4.0 * latency).max(1.0),
        }
    }

    fn review_hold(&mut self, now: f64) -> Next {
        if self.is_unneeded(now) {
            return Next::Remove(Reason::Unneeded);
        }
        let Phase::Hold(hold) = &mut self.phase else { return Next::Continue };
        let (capacity, Congestion { latency, planned, .. }) = (&mut self.capacity, self.congestion);
        let longest_gap = 4.0 * latency.max(planned) + 8.0 / capacity.pace().max(1e-9) + 0.05;
        if self.waiting > 0 && now - self.last_end > longest_gap {
            self.drain_backlog(Drain::new(1.0, now), Reason::Backlog);
            return Next::Continue;
        }
        match hold.review(self.limit, capacity.base_for(hold.usual()), capacity.is_guess()) {
            Verdict::Pending => {}
            Verdict::Collapsed => self.drain_backlog(Drain::new(1.0, now), Reason::Abandoned),
            Verdict::TooLow { pace } => {
                capacity.raise(pace);
                self.members.forget_loaded();
                self.set_limit(self.capacity.limit(), Reason::Room);
            }
            Verdict::NoGain { base, pace } => {
                capacity.lower_base(base, pace);
                self.set_limit(self.capacity.limit(), Reason::NoGain);
            }
            Verdict::Full { recent, has_changed } => {
                capacity.note_full(&recent);
                // A check costs throughput, which a queue that is about to clear by itself needs.
                let is_pressed = self.shedding.is_near()
                    || (!self.shedding.has_samples()
                        && self.waiting > self.waiting_after_probes + 8);
                if has_changed || (is_pressed && capacity.is_check_due(now)) {
                    let drain = Drain::new(capacity.check_floor(), now);
                    self.drain(drain, Experiment { began: now, held: Some(recent) }, Reason::Check);
                } else if (capacity.limit() / self.limit - 1.0).abs() > LEAST_CHANGE {
                    self.set_limit(self.capacity.limit(), Reason::Measured);
                }
            }
        }
        Next::Continue
    }
}

impl Experiment {
    /// The mean latency that its probes are compared with.
    fn loaded_latency(&self, drained: &Drained) -> f64 {
        self.held.map_or(drained.latency, |held| held.latency())
    }
}
