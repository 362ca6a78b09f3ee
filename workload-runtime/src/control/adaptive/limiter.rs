//! Chooses one bottleneck's limit, from what is likely of it. Times are in seconds.
//!
//! The *base* latency is the usual one times the slowdown: what a request takes now if it meets no queue.

use super::ChangeReason;
use super::backlog::{Backlog, Newer};
use super::cohorts::{Cohorts, Ended, Usual};
use super::estimator::{Estimate, Estimator};
use super::measure::{blend, is_within};
use super::posterior::Prior;

/// The limit is this many times the size. With less, uneven requests leave the bottleneck idle, and the
/// queue is too short to measure.
pub(super) const GAIN: f64 = 2.1;
/// It has room for this many seconds of work more, or this many requests, for the delays of an executor.
const SLACK_TIME: f64 = 0.01;
const LEAST_SLACK: f64 = 0.7;
/// The first limit is this many times the backlog. It stops the growth, and costs a healthy service little.
const FIRST_LIMIT: f64 = 1.1;
/// While the size has no upper bound, it counts as this many times its lower one. So the limit triples.
const MOST_ABOVE_LOWER_BOUND: f64 = 1.4;
/// Where callers give up, a request may take this part of their patience, or this many base latencies.
const OF_PATIENCE: f64 = 0.75;
const LEAST_GAIN: f64 = 1.5;
/// So many in flight harm no bottleneck much, and give a first measurement in one latency.
const HANDFUL: f64 = 8.0;
/// So many may start behind a backlog that is over the limit. They show whether it is a queue.
const SCOUTS: usize = 2;
/// The limit dips when the slowdown's 80th percentile is this many times its 20th, and rises again at
/// the second. Either is about the error that `GAIN` can take.
const VAGUE: f64 = 2.2;
const SURE: f64 = 1.6;
/// A dip goes to this quantile of the size. Lower costs goodput, and higher may still meet a queue.
const DIP: f64 = 0.12;
/// Where no more arrive than usual, a dip falls by this factor at a time, after a round of so many ends.
const DIP_STEP: f64 = 3.0;
const ENDS_PER_STEP: f64 = 16.0;
/// A dip begins no lower than this part of the usual load, which meets no queue unless the bottleneck has shrunk.
const OF_USUAL_LOAD: f64 = 0.7;
/// A slowdown of this much is beyond the error of a dip.
const SURE_SLOWDOWN: f64 = 1.8;
/// Until load is proven to be the cause, the limit alternates with this many times itself, to find out.
const TRIAL_GAIN: f64 = 1.8;
/// Each of the two gets so many starts, and two latencies.
const TRIAL_STARTS: f64 = 24.0;
/// The *doubt* is the chance that the bottleneck is not full at the limit. Load is proven to be the cause
/// under the first, likely under the second, and refuted over the third.
const PROVEN: f64 = 0.01;
const LIKELY: f64 = 0.2;
const REFUTED: f64 = 0.6;
/// Over this, no size has been found.
const NO_SIZE: f64 = 0.5;
/// Once the queue holds this many latencies of work, more waiting costs more than a weaker proof.
const LONG_WAIT: f64 = 12.0;
/// Everything is held back when this part of the last few callers gave up in flight.
const COLLAPSED: f64 = 0.5;
/// If nothing ends for this many latencies, and at each doubling of that, scouts may start again. So
/// requests that hang cannot hold all slots for good.
const SILENCE: f64 = 4.0;
/// A smaller change of the limit is not made, and one of under `LARGE` begins no new measurement.
const SMALL: f64 = 1.16;
const LARGE: f64 = 1.42;

/// What the limiter is told at a review.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub in_flight: usize,
    /// So many wait, or for so long, that the limit must be right. Until then it is not lowered.
    pub is_pressing: bool,
    /// Of the last few requests.
    pub latency: f64,
    pub usual: Usual,
    /// What the routes with a measured latency have in flight on an ordinary day.
    pub usual_load: f64,
    /// How long a newcomer would wait for a slot.
    pub wait: f64,
    /// After how long callers give up, if they ever have, and whether they do now.
    pub patience: Option<f64>,
    pub is_impatient: bool,
    /// The limit that is held is this many times the size.
    pub gain: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Hold,
    /// The limit is under the size, to measure the latency without a queue.
    Dip,
    /// Abandoned work may still run. One request at a time starts, until one is answered.
    Flush,
}

#[derive(Clone, Copy)]
struct Plan {
    mode: Mode,
    limit: f64,
    reason: ChangeReason,
}

/// The requests that have started since some time.
#[derive(Clone, Copy, Debug, Default)]
struct Since {
    at: f64,
    starts: f64,
    ends: f64,
}

impl Since {
    fn new(now: f64) -> Self {
        Self { at: now, ..Self::default() }
    }
}

#[derive(Debug)]
pub(super) struct Limiter {
    prior: Prior,
    estimator: Estimator,
    cohorts: Cohorts,
    backlog: Backlog,
    /// Those since the limit last fell under what was in flight, or since the last silence.
    scouts: Newer,
    mode: Mode,
    /// It has no slots until routes bring some, or it restarts.
    limit: f64,
    reason: ChangeReason,
    size: f64,
    slowdown: f64,
    doubt: f64,
    is_proven: bool,
    may_refuse: bool,
    /// Whether the limit began low or has dipped, and how many requests have ended in dips.
    has_been_low: bool,
    dip_ends: f64,
    is_trying_higher: bool,
    most_in_flight: f64,
    /// The part of the last few ends that were abandoned, of requests that started after the last flush.
    abandoned: f64,
    flushed: f64,
    last_end: f64,
    /// How often the silence since then has doubled.
    silences: f64,
    since_decision: Since,
    since_change: Since,
}

impl Limiter {
    /// For routes that have few in flight. The limit rises from what they are given room for.
    pub fn from_below(now: f64) -> Self {
        Self::new(Prior::Likely, now)
    }

    fn new(prior: Prior, now: f64) -> Self {
        Self {
            prior,
            estimator: Estimator::new(prior),
            cohorts: Cohorts::new(now),
            backlog: Backlog::new(now),
            scouts: Newer::new(now),
            mode: Mode::Hold,
            limit: 0.0,
            reason: ChangeReason::Split,
            size: 0.0,
            slowdown: 1.0,
            doubt: 1.0,
            is_proven: false,
            may_refuse: false,
            has_been_low: true,
            dip_ends: 0.0,
            is_trying_higher: false,
            most_in_flight: 0.0,
            abandoned: 0.0,
            flushed: f64::NEG_INFINITY,
            last_end: now,
            silences: 0.0,
            since_decision: Since::new(now),
            since_change: Since::new(now),
        }
    }

    /// Starts afresh, behind a backlog that no limit has held.
    pub fn restart(&mut self, prior: Prior, in_flight: usize, has_waiting: bool, now: f64) {
        let most = if has_waiting && self.limit > 0.0 { self.limit } else { f64::INFINITY };
        let limit = (FIRST_LIMIT * in_flight as f64 + 1.0).min(most);
        *self = Self {
            cohorts: Cohorts::behind_backlog(now),
            limit,
            reason: ChangeReason::Backlog,
            size: limit,
            may_refuse: self.may_refuse,
            has_been_low: false,
            most_in_flight: in_flight as f64,
            ..Self::new(prior, now)
        };
    }

    // What it says.

    pub fn limit(&self) -> usize {
        self.limit.round().max(1.0) as usize
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        self.backlog.counted(in_flight) < self.limit()
            || self.scouts.count() < self.limit().min(SCOUTS)
    }

    pub fn is_far_exceeded_by(&self, in_flight: usize) -> bool {
        in_flight as f64 > LARGE * self.limit + SCOUTS as f64
    }

    pub fn reason(&self) -> ChangeReason {
        self.reason
    }

    pub fn size(&self) -> f64 {
        self.size
    }

    pub fn slowdown(&self) -> f64 {
        self.slowdown
    }

    pub fn has_found_slowdown(&self) -> bool {
        self.slowdown > SURE_SLOWDOWN
    }

    pub fn prior(&self) -> Prior {
        self.prior
    }

    pub fn cohorts(&self) -> &Cohorts {
        &self.cohorts
    }

    pub fn has_backlog(&self) -> bool {
        self.cohorts.has_backlog()
    }

    pub fn is_holding(&self) -> bool {
        self.mode == Mode::Hold
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    pub fn is_likely(&self) -> bool {
        self.doubt < LIKELY
    }

    pub fn is_refuted(&self) -> bool {
        self.doubt > REFUTED && self.has_been_low && self.is_holding()
    }

    /// Whether load has been proven to be the cause, or callers are lost either way. That lasts.
    pub fn may_refuse(&self) -> bool {
        self.may_refuse
    }

    // Routes.

    pub fn allow_refusing(&mut self) {
        self.may_refuse = true;
    }

    pub fn raise_by(&mut self, slots: f64) {
        self.limit += slots;
    }

    /// The route had this part of the work.
    pub fn route_left(&mut self, in_flight: usize, part: f64) {
        if in_flight > 0 {
            self.scouts.route_left(in_flight);
            self.backlog.route_left(in_flight);
            self.cohorts.forget_open();
        }
        // No size has been found that it could take a part of.
        if self.doubt > NO_SIZE && !self.may_refuse {
            return;
        }
        self.estimator.keep_part(1.0 - part);
        if !self.has_backlog() {
            self.limit = (self.limit - (part * self.limit).min(in_flight as f64)).max(1.0);
        }
    }

    // Requests. `in_flight` has counted the change.

    /// `usual` is its route's latency, and `latency` that of the last few requests.
    pub fn started(&mut self, usual: f64, in_flight: usize, latency: f64, now: f64) {
        self.cohorts.advance(self.backlog.counted(in_flight - 1), now);
        self.backlog.started();
        self.scouts.started();
        self.since_change.starts += 1.0;
        if self.mode != Mode::Flush {
            self.cohorts.started(usual, self.backlog.counted(in_flight), latency, now);
        }
    }

    pub fn ended(&mut self, ended: Ended, in_flight: usize, now: f64) {
        self.cohorts.advance(self.backlog.counted(in_flight + 1), now);
        self.cohorts.ended(ended, now);
        self.backlog.ended(&ended, now);
        if self.backlog.is_overtaken() {
            self.cohorts.forget_backlog();
        }
        let is_of_dip = self.scouts.ended(&ended) && self.mode == Mode::Dip;
        self.dip_ends += f64::from(is_of_dip);
        self.since_change.ends += f64::from(ended.started >= self.since_change.at);
        self.since_decision.ends += 1.0;
        (self.last_end, self.silences) = (now, 0.0);
    }

    /// The request that has just ended was answered, or its caller waited long enough for an answer.
    pub fn judge(&mut self, ended: Ended, usual: Usual, now: f64) {
        if ended.started < self.flushed {
            return;
        }
        // Requests that start together also give up together, so a whole round must show it.
        let memory = if self.has_backlog() { HANDFUL } else { self.limit.max(HANDFUL) };
        blend(&mut self.abandoned, (!ended.is_answered).into(), 1.0 / memory);
        if self.mode == Mode::Flush && ended.is_answered {
            (self.mode, self.abandoned) = (Mode::Dip, 0.0);
        } else if self.mode != Mode::Flush && self.abandoned > COLLAPSED {
            (self.mode, self.flushed) = (Mode::Flush, now);
            (self.limit, self.reason) = (1.0, ChangeReason::Abandoned);
            self.scouts = Newer::new(now);
            let cohorts = std::mem::replace(&mut self.cohorts, Cohorts::new(now));
            self.estimator.disrupt(cohorts, usual, now);
        }
    }

    // Reviews.

    pub fn review(&mut self, demand: Demand, now: f64) {
        self.cohorts.advance(self.backlog.counted(demand.in_flight), now);
        let base = self.slowdown * demand.usual.latency;
        let long = (SILENCE * demand.latency.min(2.0 * base)).max(0.1);
        let silences = (1.0 + (now - self.last_end) / long).log2().floor();
        if silences > self.silences && !self.has_room(demand.in_flight) {
            (self.backlog, self.scouts) = (Backlog::new(now), Newer::new(now));
            self.silences = silences;
        }
        if self.mode != Mode::Flush && self.is_due(demand.latency.min(4.0 * base), now) {
            self.since_decision = Since::new(now);
            let estimate = self.estimator.estimate(&mut self.cohorts, demand.usual, now);
            let mut plan = self.plan(&estimate, demand, now);
            let least = if demand.is_pressing { 1.0 } else { self.limit.max(1.0) };
            plan.limit = plan.limit.max(least);
            if self.silences > 0.0 || !self.would_spoil_measurement(plan, demand.in_flight) {
                self.follow(plan, now);
            }
        }
    }

    /// Four times in a latency. A settled limit also waits for some news, to save the work.
    fn is_due(&self, latency: f64, now: f64) -> bool {
        let (waited, is_settled) =
            (now - self.since_decision.at, self.is_proven && self.is_holding());
        let has_news = self.since_decision.ends >= HANDFUL || waited >= 4.0 * latency;
        waited >= latency / 4.0 && (has_news || !is_settled)
    }

    fn plan(&mut self, estimate: &Estimate, demand: Demand, now: f64) -> Plan {
        let Estimate { sizes, slowdowns, .. } = estimate;
        self.slowdown = slowdowns.quantile(0.5);
        self.size = sizes.quantile(0.5).min(MOST_ABOVE_LOWER_BOUND * sizes.quantile(0.1)).max(1.0);
        self.most_in_flight = self.most_in_flight.max(demand.in_flight as f64);
        let base = self.slowdown * demand.usual.latency;
        // Latency rises at most in proportion to the limit, so callers are safe up to this one.
        let most = demand.patience.map_or(f64::INFINITY, |patience| {
            let stretch = (OF_PATIENCE * patience).max(LEAST_GAIN * base) / demand.usual.latency;
            (stretch * estimate.pace + LEAST_SLACK).max(HANDFUL.min(GAIN * self.size))
        });
        let slack = (SLACK_TIME * self.size / base.max(0.002)).max(LEAST_SLACK);
        let held = (demand.gain * self.size + slack).min(most);
        self.weigh_doubt(sizes.chance_above(self.limit.clamp(held, 2.0 * held)), demand, now);

        let is_higher = self.limit >= held && !is_within(LARGE, self.limit, held);
        let has_had_its_turn = self.since_change.starts >= TRIAL_STARTS
            && now - self.since_change.at > 2.0 * demand.latency;
        if has_had_its_turn || (is_higher && self.has_backlog()) {
            self.is_trying_higher = !is_higher;
        }
        let spread = slowdowns.quantile(0.8) / slowdowns.quantile(0.2);
        let hold = |limit, reason| Plan { mode: Mode::Hold, limit, reason };
        if demand.is_pressing && spread > if self.mode == Mode::Dip { SURE } else { VAGUE } {
            self.dip(estimate, held, demand)
        } else if self.doubt > NO_SIZE {
            hold(held.max(self.least_in_doubt().min(most)), ChangeReason::Room)
        } else if demand.is_pressing && self.is_trying_higher && !self.is_proven {
            hold(most.min(TRIAL_GAIN * held), ChangeReason::Room)
        } else {
            hold(held, ChangeReason::Measured)
        }
    }

    /// A limit that has found no bottleneck is not lowered. One whose dip has found a slowdown goes back to
    /// where it was at once.
    fn least_in_doubt(&self) -> f64 {
        match () {
            () if self.may_refuse => 0.0,
            () if self.dip_ends > 0.0 && self.has_found_slowdown() => {
                self.limit.max(self.most_in_flight)
            }
            () => self.limit,
        }
    }

    fn weigh_doubt(&mut self, doubt: f64, demand: Demand, now: f64) {
        let allowed = match demand.patience {
            _ if self.is_proven => REFUTED,
            Some(_) => LIKELY,
            None => (PROVEN * demand.wait / demand.latency / LONG_WAIT).clamp(PROVEN, LIKELY),
        };
        (self.doubt, self.is_proven) = (doubt, doubt < allowed);
        let Since { at, ends, .. } = self.since_change;
        let is_steady =
            self.is_holding() && now - at > 3.0 * demand.latency && ends > 2.0 * self.limit;
        // Callers that give up are lost either way. Otherwise, unless more arrive than usual, the queue may be
        // the doing of a dip, and go once the limit has risen.
        let is_sure = self.is_proven && (is_steady || self.prior == Prior::Likely);
        self.may_refuse |= is_sure || demand.is_impatient;
    }

    fn dip(&self, Estimate { sizes, .. }: &Estimate, held: f64, demand: Demand) -> Plan {
        // The sizes that are still possible may lie far apart. The smaller ones must be tried too.
        let limit = sizes.quantile(DIP).min(3.0 * sizes.quantile(0.02)).min(held);
        // Until load is proven to be the cause, the service may be healthy, so dips begin shallow.
        let first =
            if self.dip_ends < HANDFUL { (self.most_in_flight / 4.0).min(HANDFUL) } else { 0.0 };
        let steps = 1.0 + (self.dip_ends / ENDS_PER_STEP).floor();
        let least = match self.prior {
            _ if self.may_refuse => 0.0,
            Prior::Doubtful => first.max(self.most_in_flight / DIP_STEP.powf(steps)),
            Prior::Likely | Prior::Guessed => first,
        };
        let unqueued = OF_USUAL_LOAD * demand.usual_load / DIP_STEP.powf(steps - 1.0);
        Plan { mode: Mode::Dip, limit: limit.max(least).max(unqueued), reason: ChangeReason::Check }
    }

    /// Whether the plan turns back before the last change has had its answers.
    fn would_spoil_measurement(&self, plan: Plan, in_flight: usize) -> bool {
        let turns_back = match self.mode {
            Mode::Dip => {
                plan.limit > LARGE * self.limit && (in_flight as f64) < LARGE * self.limit + 1.0
            }
            _ => plan.mode == Mode::Dip && self.has_been_low,
        };
        turns_back && self.since_change.ends < 0.6 * self.limit.min(HANDFUL)
    }

    fn follow(&mut self, plan: Plan, now: f64) {
        if plan.mode == Mode::Dip && self.is_holding() {
            (self.scouts, self.has_been_low) = (Newer::new(now), true);
        }
        self.mode = plan.mode;
        if !is_within(LARGE, plan.limit, self.limit) {
            self.since_change = Since::new(now);
        }
        if !is_within(SMALL, plan.limit, self.limit) {
            (self.limit, self.reason) = (plan.limit, plan.reason);
        }
    }
}
