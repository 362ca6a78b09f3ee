//! One limit, and the routes that share it. Times are in seconds.

use super::answers::Answers;
use super::capacity::Capacity;
use super::cohorts::Ended;
use super::evidence::Others;
use super::forecast::Forecast;
use super::level::{Level, Queue};
use super::limiter::{Demand, GAIN, Limiter};
use super::measure::{Mean, blend};
use super::member::Member;
use super::members::Members;
use super::membership::Congestion;
use super::posterior::Prior;
use super::route::Route;
use super::routes::Routes;
use super::share::Elapsed;
use super::shedding::{Load, Shedding};
use super::{ChangeReason, End, Fate, Order, RouteKey};
use crate::chain::Rank;

/// While it refuses, it queues this part of its size, or these seconds of work, or this many requests.
/// Less would leave it idle between arrivals.
const QUEUED_PART: f64 = 0.75;
const QUEUED_TIME: f64 = 0.04;
const LEAST_QUEUED: f64 = 3.0;
/// It queues this many times more where refusals must not go by chance: in a chain, and above a refused priority.
const LONGER: f64 = 8.0;
/// A chain's long queue adds more latency than a roomier limit does, and a worker that idles there costs whole pages.
const GAIN_IN_CHAIN: f64 = 1.5 * GAIN;
/// A caller in a chain that leaves before this part of its time has had another of its calls refused.
const EARLY: f64 = 0.5;
/// No queue is longer than this part of what can be served before callers give up.
const OF_PATIENCE: f64 = 0.5;
/// A priority counts as being refused for so many latencies.
const REFUSED_FOR: f64 = 10.0;
/// Until it refuses, only one start in this many goes by rank, so that a light route passes a queue. More
/// would make the others wait much longer than they would without a limit.
const RANKED_TURN: u32 = 4;
/// The baselines count as measured if those of this part of the backlog are.
const MOSTLY: f64 = 0.6;
/// The evidence, as a `surprise`, that more arrive than usual. Chance gives it once in 50.
const SURGE: f64 = 4.0;
/// The limit must be right once this part of what is in flight waits, and so many more, or once some
/// have waited for so many latencies on end. A healthy service's queue comes and goes under that.
const PRESSING_PART: f64 = 0.3;
const PRESSING_COUNT: f64 = 4.0;
const PRESSING_TIME: f64 = 3.0;
/// Latency this many times the planned means that routes outside the limit are filling the bottleneck.
const DISTURBED: f64 = 1.6;
/// A route's guessed latency counts as at least this part of what one of its requests has shown.
const LEAST_GUESS: f64 = 1.0 / 8.0;
/// Silent routes are held for no longer than this. They may just be slow.
const LONGEST_SILENCE: f64 = 1.0;
/// A limit on a real bottleneck goes after it has held nothing back for so many latencies, seconds and
/// answers. A slight overload has shorter pauses.
const IDLE_LATENCIES: f64 = 8.0;
const IDLE_TIME: f64 = 2.0;
const IDLE_ANSWERS: f64 = 64.0;
/// A service that has gone quiet is not waited for beyond so many latencies and seconds.
const QUIET_LATENCIES: f64 = 100.0;
const QUIET_TIME: f64 = 30.0;
/// Any other limit goes after this many latencies.
const UNPROVEN_IDLE: f64 = 1.5;
/// The next limit needs a surplus that is greater by twice this part of the load, if load was refuted as
/// the cause, or was never tried. So a service that only swings is soon left alone.
const EXCUSED_IF_REFUTED: f64 = 0.5;
const EXCUSED_IF_UNTRIED: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
struct Refused {
    priority: i32,
    at: f64,
}

#[derive(Debug)]
pub(super) struct Bottleneck {
    members: Members,
    answers: Answers,
    limiter: Limiter,
    shedding: Shedding,
    /// While it refuses requests from our own services.
    level: Option<Level>,
    lowest_refused: Option<Refused>,
    /// Stands in for the limiter under `observe`.
    forecast: Option<Forecast>,
    congestion: Congestion,
    usual_load: f64,
    /// By the deadlines of the last few requests that had one.
    time_allowed: Option<f64>,
    starts: u32,
    /// When it was last full, and how many answers there have been since.
    needed_at: f64,
    idle_answers: f64,
    /// When nothing last waited.
    empty_at: f64,
    measured: f64,
    reviewed: f64,
}

impl Bottleneck {
    pub fn new(latency: f64, usual: f64, is_silent: bool, now: f64) -> Self {
        Self {
            members: Members::default(),
            answers: Answers::new(latency, usual),
            limiter: Limiter::from_below(now),
            shedding: Shedding::default(),
            level: None,
            lowest_refused: None,
            forecast: None,
            congestion: Congestion {
                onset: now - latency,
                limited_at: now,
                latency,
                base: usual,
                planned: 0.0,
                ages: Mean::default(),
                has_backlog: false,
                is_silent,
            },
            usual_load: 0.0,
            time_allowed: None,
            starts: 1,
            needed_at: now,
            idle_answers: 0.0,
            empty_at: now,
            measured: now,
            reviewed: now,
        }
    }

    // What it says.

    pub fn members(&self) -> &Members {
        &self.members
    }

    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    pub fn congestion(&self) -> &Congestion {
        &self.congestion
    }

    /// `None` while it only observes.
    pub fn limit(&self) -> Option<usize> {
        self.forecast.is_none().then(|| self.limiter.limit())
    }

    pub fn has_room(&self) -> bool {
        self.forecast.is_some() || self.limiter.has_room(self.members.in_flight())
    }

    /// The limit under which it would refuse a request now, if it only observes.
    pub fn would_refuse(&self, now: f64) -> Option<usize> {
        let forecast = self.forecast.as_ref()?;
        let limit = (GAIN * forecast.capacity() * self.answers.usual().latency).ceil() as usize;
        forecast.would_refuse(now).then_some(limit.max(1))
    }

    /// What it serves when it is full, once load has been shown to be the cause.
    pub fn capacity(&self, now: f64) -> Option<Capacity> {
        let work_per_second = self.answers.pace() * self.answers.usual().latency;
        let routes = || self.members.iter().map(|(key, it)| (key, it.usual())).collect();
        let is_found = self.limiter.may_refuse() || self.limiter.is_proven();
        (is_found && work_per_second > 0.0).then(|| Capacity::new(routes(), work_per_second, now))
    }

    pub fn is_refusing(&self) -> bool {
        self.shedding.is_confirmed() && self.limiter.may_refuse()
    }

    /// Whether a waiting request must be refused, if the lowest has this priority.
    pub fn is_crowded(
        &self,
        routes: &Routes,
        priority: impl FnOnce() -> Option<i32>,
        now: f64,
    ) -> bool {
        let exceeds = |depth: f64| {
            self.members.waiting() as f64 > depth.max(self.shedding.allowed_queue()).ceil()
        };
        let is_favoured = || self.lowest_refused(now).is_some_and(|it| priority() > Some(it));
        self.keeps_queue_short()
            && exceeds(self.short_queue())
            && !self.members.has_only_light_waiting(routes)
            && (exceeds(self.long_queue()) || !(self.level.is_some() || is_favoured()))
    }

    fn short_queue(&self) -> f64 {
        (QUEUED_PART * self.limiter.size()).max(QUEUED_TIME * self.answers.pace()).max(LEAST_QUEUED)
    }

    fn long_queue(&self) -> f64 {
        let patience =
            self.shedding.patience().filter(|_| self.shedding.is_impatient()).or(self.time_allowed);
        let time =
            patience.map_or(f64::INFINITY, |it| OF_PATIENCE * (it - self.congestion.latency));
        (time * self.answers.pace()).min(LONGER * self.short_queue()).max(self.short_queue())
    }

    fn lowest_refused(&self, now: f64) -> Option<i32> {
        let Refused { priority, at } = self.lowest_refused?;
        (now - at < REFUSED_FOR * self.congestion.latency).then_some(priority)
    }

    fn keeps_queue_short(&self) -> bool {
        self.is_refusing() && !self.shedding.is_paused()
    }

    /// Once callers give up in the queue, the oldest that are left would only do so while they run.
    pub fn is_newest_first(&self) -> bool {
        self.shedding.is_impatient() && !self.keeps_queue_short()
    }

    pub fn order(&self) -> Order {
        // Few start then, and more of the backlog's own requests would hold up the other routes.
        let is_over_limit = self.limiter.is_far_exceeded_by(self.members.in_flight());
        if is_over_limit || self.is_refusing() || self.starts.is_multiple_of(RANKED_TURN) {
            Order::Ranked
        } else if self.is_newest_first() {
            Order::Newest
        } else {
            Order::Oldest
        }
    }

    /// Whether it may have more routes than it knows of.
    pub fn is_unsettled(&self) -> bool {
        let Congestion { latency, ages, planned, .. } = self.congestion;
        self.forecast.is_some()
            || self.limiter.has_backlog()
            || (!self.limiter.is_proven() && self.members.waiting() > 0)
            || latency.max(ages.get()) > DISTURBED * planned
    }

    // Routes.

    pub fn add(&mut self, key: RouteKey, route: &Route, is_proven: bool, now: f64) {
        let member = Member::new(route, self.answers.usual().latency, is_proven, now);
        self.members.add(key, route, member);
    }

    /// Takes in a route from another bottleneck, which takes this long without a queue.
    pub fn take_over(
        &mut self,
        key: RouteKey,
        route: &Route,
        member: Member,
        latency: f64,
        now: f64,
    ) {
        if !self.limiter.is_likely() {
            self.limiter.raise_by(route.load() + 2.0);
        }
        self.members.add(key, route, member.moved(latency / self.limiter.slowdown(), now));
    }

    pub fn remove(&mut self, key: RouteKey, route: &Route) -> Member {
        self.limiter.route_left(route.in_flight().count(), self.members.part_of_work(key));
        self.members.remove(key, route)
    }

    /// Its routes were being refused under another limit, and need not show their overload again.
    pub fn go_on_refusing(&mut self) {
        self.limiter.allow_refusing();
        self.shedding.go_on();
    }

    /// Starts afresh, behind a backlog that no limit has held. One that still drains is left to.
    pub fn restart(&mut self, routes: &Routes, now: f64) {
        if self.limiter.has_backlog() || self.forecast.is_some() {
            return;
        }
        let (mut measured, mut surge) = (Mean::default(), 0.0);
        for (key, member) in self.members.iter() {
            measured.add_weighted(member.is_measured().into(), routes.get(key).load());
            surge += routes.get(key).surge(now);
        }
        let prior = match measured.get() > MOSTLY {
            true if surge > SURGE => Prior::Likely,
            true => Prior::Doubtful,
            false => Prior::Guessed,
        };
        self.limiter.restart(prior, self.members.in_flight(), self.members.waiting() > 0, now);
    }

    /// Makes no experiment, and limits nothing.
    pub fn observe(&mut self, routes: &Routes, now: f64) {
        let usual_rate = self.members.routes().map(|key| routes.get(key).usual_rate()).sum();
        self.forecast.get_or_insert(Forecast::new(usual_rate, now));
    }

    // Requests.

    pub fn arrived(&mut self, key: RouteKey, now: f64) {
        self.members.get_mut(key).share_mut().arrived();
        self.shedding.arrived(now);
    }

    /// The route has counted the change.
    pub fn queued(&mut self, key: RouteKey, route: &Route, change: isize) {
        self.members.queued(key, route, change);
    }

    pub fn left_queue(&mut self, waited: f64, time_allowed: Option<f64>) {
        if !self.is_early(waited, time_allowed) {
            self.shedding.abandoned(None);
        }
    }

    /// Whether a caller that has left after so long says nothing of its patience.
    fn is_early(&self, after: f64, time_allowed: Option<f64>) -> bool {
        self.level.is_some() && time_allowed.is_some_and(|it| after < EARLY * it)
    }

    pub fn refused(&mut self, key: RouteKey, priority: i32, routes: &Routes, now: f64) {
        self.members.refused(key, routes, now);
        if self.lowest_refused(now).is_none_or(|it| priority <= it) {
            self.lowest_refused = Some(Refused { priority, at: now });
        }
        self.level.iter_mut().for_each(Level::overflowed);
    }

    /// Whether a request from one of our own services may start or wait.
    pub fn admits(&mut self, key: RouteKey, rank: Rank, routes: &Routes, now: f64) -> bool {
        if !self.keeps_queue_short() {
            self.level = None;
            return true;
        }
        let waiting = self.members.waiting() as f64;
        let queue = Queue {
            fullness: (waiting / self.long_queue()).min(1.0),
            is_idle: waiting == 0.0 && self.has_room(),
        };
        let level = self.level.get_or_insert_with(|| Level::new(self.shedding.overload()));
        let admits = self.members.is_spared(key) || level.admits(rank, queue);
        if !admits {
            self.members.refused(key, routes, now);
        }
        admits
    }

    pub fn started(&mut self, key: RouteKey, now: f64) {
        self.starts = self.starts.wrapping_add(1);
        self.members.started(key);
        let (usual, in_flight) = (self.members.get(key).usual(), self.members.in_flight());
        match &mut self.forecast {
            Some(forecast) => forecast.started(now),
            None => self.limiter.started(usual, in_flight, self.answers.latency(), now),
        }
    }

    pub fn ended(&mut self, key: RouteKey, route: &Route, end: &End, now: f64) {
        self.members.ended();
        if let Some(time) = end.time_allowed {
            blend(self.time_allowed.get_or_insert(time), time, 0.1);
        }
        let (latency, member) = (now - end.started, self.members.get(key));
        let mut ended = Ended {
            started: end.started,
            usual: member.usual(),
            is_answered: end.fate == Fate::Answered,
            is_known: end.started >= member.joined(),
        };
        let has_given_up =
            !ended.is_answered && !self.is_early(end.waited + latency, end.time_allowed);
        if ended.is_answered {
            self.answered(key, route, &mut ended, latency);
        } else if has_given_up && end.waited + latency > route.service_time() {
            self.shedding.abandoned(Some(end.waited + latency));
        }
        self.limiter.ended(ended, self.members.in_flight(), now);
        // A caller that spent most of its patience in the queue says nothing of the bottleneck.
        let least = route.service_time().min(self.congestion.base).max(end.waited);
        if ended.is_answered || (has_given_up && latency > least) {
            self.answers.add_end(latency);
            self.limiter.judge(ended, self.answers.usual(), now);
        }
    }

    /// Raises the request's usual latency, if that is a guess which is far too low.
    fn answered(&mut self, key: RouteKey, route: &Route, ended: &mut Ended, latency: f64) {
        let stretch = self.limiter.cohorts().stretch_beside(ended, self.congestion.ages.get());
        let is_alone = self.members.count() == 1;
        let member = self.members.get_mut(key);
        member.share_mut().answered();
        if let Some(stretch) = stretch {
            let others = Others {
                stretch,
                slowdown: self.limiter.slowdown(),
                usual: self.answers.usual().latency,
                is_measured: self.limiter.prior() != Prior::Guessed,
                is_backlog: self.limiter.has_backlog() || !ended.is_known,
                spread: self.answers.spread(),
            };
            member.answered(route, latency, others, is_alone);
            if !others.is_backlog {
                if !member.is_measured() {
                    ended.usual = ended.usual.max(LEAST_GUESS * latency / stretch);
                }
                self.answers.add_deviation(latency / stretch, ended.usual);
            }
        }
        self.answers.add(latency, ended.usual);
        self.shedding.answered();
        if let Some(forecast) = &mut self.forecast {
            forecast.answered();
        }
    }

    // Reviews.

    /// Brings up to date what routes are compared with.
    pub fn measure(&mut self, routes: &Routes, now: f64) {
        let gap = now - std::mem::replace(&mut self.measured, now);
        let (has_backlog, slowdown) = (self.limiter.has_backlog(), self.limiter.slowdown());
        let elapsed = Elapsed::new(gap, self.share_memory(), self.answers.latency(), slowdown);
        let ages = self.members.review(routes, elapsed, has_backlog, now);
        let measured = self.members.iter().filter(|(_, it)| it.is_measured());
        self.usual_load = measured.map(|(key, it)| routes.get(key).usual_rate() * it.usual()).sum();
        let least = if has_backlog { ages.get().min(now - self.congestion.onset) } else { 0.0 };
        let base = slowdown * self.answers.usual().latency;
        let gain = self.limiter.limit() as f64 / self.limiter.size().max(1.0);
        self.congestion = Congestion {
            latency: self.answers.typical_latency().max(least),
            base,
            planned: base * gain.clamp(1.1 * GAIN, 2.0 * GAIN),
            ages,
            has_backlog,
            is_silent: self.congestion.is_silent && self.answers.is_empty(),
            ..self.congestion
        };
    }

    /// Shares go by the last hundred answers, and by at least twenty service times and a second.
    fn share_memory(&self) -> f64 {
        let by_answers = 100.0 / self.answers.pace().max(1.0 / self.congestion.latency);
        by_answers.max(20.0 * self.congestion.base).max(1.0)
    }

    /// Says why the limit must go, if it must. `total` is what the whole service has in flight and waiting.
    pub fn review(&mut self, total: usize, now: f64) -> Option<ChangeReason> {
        let gap = now - std::mem::replace(&mut self.reviewed, now);
        if let Some(forecast) = &mut self.forecast {
            return forecast
                .is_over(self.answers.usual().latency, now)
                .then_some(ChangeReason::Unneeded);
        }
        let (in_flight, waiting) = (self.members.in_flight(), self.members.waiting());
        let is_needed = waiting > 0 || !self.has_room();
        // In a dip, it is full only until what was in flight has ended.
        let is_full = self.limiter.is_holding() || in_flight as f64 > 1.5 * self.limiter.size();
        self.idle_answers += self.answers.review(gap, is_needed && is_full);
        if is_needed {
            (self.needed_at, self.idle_answers) = (now, 0.0);
        }
        if waiting == 0 {
            self.empty_at = now;
        }
        let load = Load {
            backlog: (in_flight + waiting) as f64,
            total: total as f64,
            waiting: waiting as f64,
            pace: self.answers.pace(),
            base: self.congestion.base,
            age: self.congestion.ages.get(),
            is_throttled: !is_full || !self.limiter.is_likely(),
            may_refuse: self.limiter.may_refuse(),
        };
        self.shedding.review(load, gap, now);
        self.limiter.review(self.demand(now), now);
        if self.congestion.is_silent && now - self.congestion.limited_at > LONGEST_SILENCE {
            return Some(ChangeReason::NoAnswers);
        }
        (self.members.count() == 0 || self.is_unneeded(now)).then_some(ChangeReason::Unneeded)
    }

    fn demand(&self, now: f64) -> Demand {
        let (in_flight, waiting) = (self.members.in_flight(), self.members.waiting() as f64);
        let (latency, is_impatient) = (self.answers.latency(), self.shedding.is_impatient());
        Demand {
            in_flight,
            is_pressing: is_impatient
                || (self.shedding.is_needed() && waiting > 0.0)
                || waiting > PRESSING_PART * in_flight as f64 + PRESSING_COUNT
                || now - self.empty_at > PRESSING_TIME * latency,
            latency,
            usual: self.answers.usual(),
            usual_load: self.usual_load,
            wait: waiting / self.answers.pace().max(in_flight as f64 / latency).max(1e-9),
            patience: self.shedding.patience(),
            is_impatient,
            gain: if self.level.is_some() { GAIN_IN_CHAIN } else { GAIN },
        }
    }

    /// How much more the routes have been seen to have in flight, without an overload.
    pub fn harmless_surplus(&self, routes: &Routes, now: f64) -> f64 {
        let rate = |key| routes.get(key).usual_rate().max(routes.get(key).recent_rate(now));
        let load = self.congestion.base * self.members.routes().map(rate).sum::<f64>();
        match () {
            () if self.limiter.is_likely() => 0.0,
            () if self.limiter.is_refuted() => EXCUSED_IF_REFUTED * load,
            () => EXCUSED_IF_UNTRIED * self.members.in_flight() as f64,
        }
    }

    /// Tells the routes what has been learned of them, before the limit goes.
    pub fn correct_baselines(&self, routes: &mut Routes, now: f64) {
        for (key, member) in self.members.iter().filter(|_| self.forecast.is_none()) {
            let route = routes.get_mut(key);
            if self.limiter.is_refuted() || !(self.limiter.is_likely() || self.limiter.may_refuse())
            {
                route.excuse(member.peak_latency(), now);
            }
            if self.limiter.is_refuted() {
                route.accept_recent_latency(now);
            } else if self.limiter.is_likely() && !member.is_measured() && route.has_answered() {
                route.set_measured((member.usual() * self.limiter.slowdown()).min(route.usual()));
            }
        }
    }

    fn is_unneeded(&self, now: f64) -> bool {
        let (idle, latency) = (now - self.needed_at, self.congestion.latency);
        if !(self.limiter.is_likely() || self.limiter.may_refuse()) {
            return idle > UNPROVEN_IDLE * latency;
        }
        let is_quiet = idle > (QUIET_LATENCIES * latency).max(QUIET_TIME);
        idle > (IDLE_LATENCIES * latency).max(IDLE_TIME)
            && (self.idle_answers > IDLE_ANSWERS || is_quiet)
    }
}
