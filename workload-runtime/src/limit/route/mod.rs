//! The limit of one route behind the adaptive layer.
//!
//! Like the elastic limit, it falls only when an experiment shows that load is the cause. But it must
//! act before clients time out, and cannot wait for successes. So it starts with no limit, goes by
//! time, and has a queue that holds requests through its experiments instead of refusing them.
//!
//! The *cost* of a request is its slot time, the wait for the executor included.
//!
//! | Phase | Limit | Ends when |
//! |---|---|---|
//! | `Open` | None | The cost has doubled. |
//! | `Cut` | Half of what was in flight | The cost has been measured. If it has halved too, it cuts again. |
//! | `Hold` | The capacity, plus some slack | Demand is met, the cost rises, or a check is due. |
//!
//! When most requests come to nothing, a cut goes below the capacity, so that abandoned work behind the handlers
//! drains. A first cut that brings no relief opens the limit again.
//! Requests are refused only while the limit is held and arrivals outrun it for good, so that no wait
//! would help them.
//!
//! Under `observe` it can make no experiment, and stays open. Where it would have cut, it takes arrivals
//! that outrun the capacity as the evidence, and tells which requests are beyond that capacity.

mod demand;
mod round;

use demand::Demand;
use round::Round;

use super::Judgement;

/// The cost that a held limit adds to the usual: this part of it, and for quick routes up to `JITTER`.
const SLACK: f64 = 0.4;
/// Executors and timers delay a request by this many seconds for no reason of its own.
const JITTER: f64 = 0.02;
/// A cost is suspect when it has doubled, and risen by this many seconds.
const LEAST_RISE: f64 = 0.05;
/// With fewer requests in flight, a high cost is chance.
const LEAST_IN_FLIGHT: f64 = 4.0;
/// How far the usual cost rises in a second while the limit is open.
const CREEP: f64 = 0.1;
/// While the limit is open, a throughput counts as the capacity for about this many seconds.
const MEMORY: f64 = 1.0;
/// Slower requests are not steered: an experiment would keep others waiting for too long.
const SLOWEST: f64 = 2.0;

/// A round has this many ends. After `LONG_ROUND` seconds, a quarter of them will do.
const ENDS: f64 = 32.0;
const SHORT_ROUND: f64 = 0.025;
const LONG_ROUND: f64 = 0.4;

/// When halving the limit divides the cost by this, load was a cause, and by `STILL_FULL`, it still is.
const RELIEF: f64 = 1.25;
const STILL_FULL: f64 = 1.7;
/// Checks come at least this many costs apart, and at least `LEAST_CHECK_PERIOD` seconds.
const CHECK_PERIOD: f64 = 48.0;
const LEAST_CHECK_PERIOD: f64 = 4.0;
/// A limit opens when it has not been needed for this many seconds.
const IDLE: f64 = 1.0;

/// Arrivals must outrun the capacity by this factor. Clients that wait for each answer never do.
const OVERLOAD: f64 = 1.1;
/// While it refuses, a route queues what it serves in this many seconds.
const QUEUE_TIME: f64 = 0.04;

#[derive(Clone, Copy, Debug)]
enum Phase {
    Open,
    Cut(Cut),
    Hold { found: f64, needed_at: f64, check_at: f64 },
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    began: f64,
    /// It ends by then, whatever it has measured.
    ends_by: f64,
    cost_before: f64,
    /// What was admitted before it is still in flight, or nobody is served yet.
    is_draining: bool,
    /// It goes below the capacity.
    is_deep: bool,
    has_evidence: bool,
    /// It goes on until the cost stops falling, and so finds the cost without the load.
    is_check: bool,
}

/// In seconds: in the queue, with a slot, and of that in its polls.
pub(crate) struct RequestTimes {
    pub(crate) waited: f64,
    pub(crate) latency: f64,
    pub(crate) busy: f64,
}

/// What a limited route asks of the resources that it may share with others.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    slots: f64,
    executor_threads: f64,
    added_cost: f64,
}

impl Load {
    /// How much of the cost of a route with the load `lesser` this one may be to blame for.
    pub(crate) fn explains(&self, lesser: &Self) -> f64 {
        let outweighs = match self.executor_threads.max(lesser.executor_threads) {
            0.5.. => self.executor_threads > 2.0 * lesser.executor_threads,
            _ => self.slots > 2.0 * lesser.slots,
        };
        // A request can meet the same backlog several times.
        if outweighs { 4.0 * self.added_cost } else { 0.0 }
    }
}

/// Times are in seconds since the Unix epoch, so that replicas make their checks together.
#[derive(Debug)]
pub(crate) struct RouteLimit {
    phase: Phase,
    limit: f64,
    in_flight: usize,
    round: Round,
    demand: Demand,
    /// The cost without load, and the latency of served requests then. Zero until they are known.
    usual: f64,
    usual_latency: f64,
    /// The throughput when it is full.
    capacity: f64,
    load: Load,
    /// The last round called for a cut, but was no base for one.
    awaits_second_round: bool,
    is_checked: bool,
    is_refusing: bool,
    /// When a caller last gave up under a limit.
    abandoned_at: f64,
    is_observed: bool,
    /// While it is observed and flooded: when the capacity has room for another request.
    room_at: Option<f64>,
}

impl RouteLimit {
    pub(crate) fn new(now: f64) -> Self {
        Self {
            phase: Phase::Open,
            limit: f64::INFINITY,
            in_flight: 0,
            round: Round::starting(now),
            demand: Demand::default(),
            usual: 0.0,
            usual_latency: 0.0,
            capacity: 0.0,
            load: Load::default(),
            awaits_second_round: false,
            is_checked: false,
            is_refusing: false,
            abandoned_at: f64::NEG_INFINITY,
            is_observed: false,
            room_at: None,
        }
    }

    pub(crate) fn set_observed(&mut self, is_observed: bool) {
        if std::mem::replace(&mut self.is_observed, is_observed) != is_observed {
            self.room_at = None;
            self.open();
        }
    }

    /// The limit under which an observed route would refuse a request now.
    #[inline]
    pub(crate) fn would_refuse(&self, now: f64) -> Option<usize> {
        let is_beyond = self.room_at? > now + QUEUE_TIME;
        is_beyond.then(|| (self.capacity * self.target()).ceil() as usize)
    }

    #[inline]
    pub(crate) fn limit(&self) -> Option<usize> {
        self.limit.is_finite().then(|| self.limit.round().max(1.0) as usize)
    }

    /// Whether it has a limit, or would have one.
    pub(crate) fn is_overloaded(&self) -> bool {
        self.limit.is_finite() || self.room_at.is_some()
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.limit().is_some_and(|limit| self.in_flight >= limit)
    }

    /// How many requests may wait, while it refuses the rest.
    pub(crate) fn most_waiting(&self) -> Option<usize> {
        self.is_refusing.then(|| (self.capacity * QUEUE_TIME).ceil().max(2.0) as usize)
    }

    /// Once callers give up in the queue, the oldest that are left would only do so while they run.
    pub(crate) fn serves_newest_first(&self, now: f64) -> bool {
        self.has_impatient_callers(now) && !self.is_refusing
    }

    /// When it must be reviewed, even if nothing ends.
    pub(crate) fn review_at(&self) -> Option<f64> {
        match self.phase {
            Phase::Open => None,
            Phase::Cut(cut) => Some(cut.ends_by),
            Phase::Hold { .. } => Some(self.round.began() + SLOWEST + 2.0 * self.target()),
        }
    }

    pub(crate) fn load(&self) -> Load {
        self.load
    }

    #[inline]
    pub(crate) fn arrived(&mut self, now: f64) {
        self.demand.add(now);
    }

    pub(crate) fn abandoned(&mut self, now: f64) {
        self.abandoned_at = now;
    }

    #[inline]
    pub(crate) fn acquired(&mut self, now: f64) {
        self.advance(now);
        self.in_flight += 1;
        if let Some(at) = self.room_at.filter(|_| self.would_refuse(now).is_none()) {
            self.room_at = Some(at.max(now) + 1.0 / self.capacity.max(1.0));
        }
    }

    #[inline]
    pub(crate) fn released(&mut self, now: f64) {
        self.advance(now);
        self.in_flight -= 1;
    }

    #[inline]
    pub(crate) fn ended(&mut self, now: f64, times: RequestTimes, judgement: Judgement) {
        let RequestTimes { waited, latency, busy } = times;
        let is_served = matches!(judgement, Judgement::SUCCESS | Judgement::Excused);
        let has_left = judgement == Judgement::Left;
        // A quick failure, or a caller that leaves early, says nothing of load.
        let taken = if has_left { waited + latency } else { latency };
        if is_served || taken > self.usual_latency.max(JITTER) {
            if has_left && self.limit.is_finite() {
                self.abandoned(now);
            }
            let is_fresh = !matches!(self.phase, Phase::Cut(cut) if now - latency < cut.began);
            self.round.add_end(latency, is_served, is_fresh, busy);
        }
    }

    /// Whether `review` has something to do.
    #[inline]
    pub(crate) fn is_due(&mut self, now: f64) -> bool {
        self.advance(now);
        let (length, ends) = (self.round.length(), self.round.fresh());
        let has_enough = ends >= ENDS || (length >= LONG_ROUND && ends >= ENDS / 4.0);
        let least_length = match &mut self.phase {
            Phase::Cut(cut) if !cut.is_deep && self.round.is_collapsed() => return true,
            Phase::Cut(cut) if cut.is_draining => {
                let is_over = !cut.is_deep || self.round.served_latency() > 0.0;
                if is_over && self.in_flight as f64 <= self.limit + 0.5 {
                    (cut.is_draining, self.round) = (false, Round::starting(now));
                    // What has started so far has met the abandoned work.
                    cut.began = if cut.is_deep { now } else { cut.began };
                }
                f64::INFINITY
            }
            Phase::Cut(_) => self.round.fresh_latency(),
            Phase::Open | Phase::Hold { .. } => self.usual_latency,
        };
        (has_enough && length >= least_length.max(SHORT_ROUND))
            || self.review_at().is_some_and(|at| now >= at)
    }

    /// Ends the round. `explained` says how much added cost other routes account for.
    pub(crate) fn review(&mut self, now: f64, explained: impl FnOnce(&Load) -> f64) {
        let round = std::mem::replace(&mut self.round, Round::starting(now));
        let arrivals = self.demand.latest().max(round.throughput());
        self.load = Load {
            slots: arrivals * self.usual,
            executor_threads: arrivals * round.executor_cost(),
            added_cost: (round.proven_cost() - self.usual).max(self.slack()).max(JITTER),
        };
        let explained = explained(&self.load);
        if explained > 0.0 && round.proven_cost() < self.suspect() + explained {
            self.room_at = None;
            return self.open();
        }
        if self.is_observed && self.note_flood(&round, now) {
            return;
        }
        match self.phase {
            Phase::Open => self.watch(&round, now),
            Phase::Cut(cut) => self.conclude(cut, &round, now),
            Phase::Hold { found, needed_at, check_at } => {
                let needed_at = if round.saturation() > 0.1 { now } else { needed_at };
                self.phase = Phase::Hold { found, needed_at, check_at };
                match now - needed_at > IDLE || round.fresh() == 0.0 {
                    true => self.open(),
                    false => self.steer(&round, found, now >= check_at, now),
                }
            }
        }
    }

    /// Says whether there may be one. That must not teach it a lower capacity, or a higher usual cost.
    fn note_flood(&mut self, round: &Round, now: f64) -> bool {
        let is_suspect =
            self.usual > 0.0 && round.proven_cost() >= self.suspect() && self.is_steered(round);
        if is_suspect {
            self.capacity = self.capacity.max(round.throughput());
        }
        let is_outrun = self.demand.lasting() > OVERLOAD * self.capacity;
        self.room_at = (is_suspect && is_outrun).then(|| self.room_at.unwrap_or(now));
        is_suspect && self.demand.at_most() > OVERLOAD * self.capacity
    }

    fn watch(&mut self, round: &Round, now: f64) {
        let cost = round.proven_cost();
        // When latency jumps, nothing ends for a while. Any later round would look like relief.
        let is_stalled = round.throughput() < self.capacity / 2.0 && !round.is_collapsed();
        let has_waited = std::mem::take(&mut self.awaits_second_round);
        self.capacity = round.throughput().max(self.capacity * (-round.length() / MEMORY).exp());
        if round.serves_any() && self.usual == 0.0 {
            (self.usual, self.usual_latency) = (cost, round.served_latency());
        } else if cost < self.suspect() {
            let most = self.usual * (1.0 + CREEP * round.length());
            self.usual = (self.usual + 0.25 * (cost - self.usual)).min(most);
            self.usual_latency += 0.25 * (round.served_latency() - self.usual_latency);
            self.usual_latency = self.usual_latency.min(self.usual);
        } else if round.in_flight() < LEAST_IN_FLIGHT || round.fresh_latency() > 8.0 * SLOWEST {
            self.learn_usual(round);
        } else if self.in_flight as f64 >= 0.8 * round.in_flight() && self.is_steered(round) {
            self.awaits_second_round = is_stalled && !has_waited;
            if self.is_observed {
                self.learn_usual(round);
            } else if !self.awaits_second_round {
                self.cut(round, false, false, now);
            }
        }
    }

    fn is_steered(&self, round: &Round) -> bool {
        (if self.usual > 0.0 { self.usual } else { round.fresh_latency() }) < SLOWEST
    }

    fn cut(&mut self, round: &Round, has_evidence: bool, is_check: bool, now: f64) {
        let from = if self.limit.is_finite() { self.limit } else { self.in_flight as f64 };
        self.capacity = self.capacity.max(round.throughput());
        let most = match (round.is_collapsed(), has_evidence) {
            (true, _) => self.capacity * self.usual,
            (false, true) => self.capacity * 4.0 * self.target(),
            (false, false) => from,
        };
        let most = most.max(LEAST_IN_FLIGHT);
        self.limit = (from.min(most) / 2.0).round().max(1.0);
        let time_for_ends = ENDS / 2.0 / self.capacity.max(ENDS / 4.0);
        self.phase = Phase::Cut(Cut {
            began: now,
            ends_by: now + (6.0 * round.fresh_latency() + time_for_ends).clamp(0.5, 3.0 * SLOWEST),
            // What has ended lags behind a backlog that grows, so go by what is in flight.
            cost_before: round.cost() * from / round.in_flight().clamp(1.0, from.max(1.0)),
            is_draining: true,
            is_deep: round.is_collapsed(),
            has_evidence,
            is_check,
        });
    }

    fn conclude(&mut self, cut: Cut, round: &Round, now: f64) {
        // While nobody is served, a low limit can do no harm.
        let may_drain = !round.serves_any() && self.has_impatient_callers(now);
        if round.is_collapsed() && (!cut.is_deep || may_drain) {
            return self.cut(round, cut.has_evidence, cut.is_check, now);
        }
        if !round.serves_any() {
            return self.open();
        }
        // Just after a cut, requests end in waves, and either measure alone can be too low.
        let cost = round.cost().max(round.fresh_latency());
        let relief = cut.cost_before / cost;
        self.capacity = self.capacity.max(round.throughput());
        if cut.is_draining || (relief < RELIEF && !cut.has_evidence) {
            self.learn_usual(round);
            return self.open();
        }
        let is_needed = round.saturation() > 0.5;
        let keeps_pace = round.throughput() * STILL_FULL > self.capacity;
        let is_still_full = relief >= STILL_FULL && keeps_pace && is_needed && self.limit > 1.0;
        if self.usual == 0.0 || cost < self.usual || (is_needed && !is_still_full) {
            self.learn_usual(round);
        }
        let is_check = cut.is_check || self.is_outrun(now);
        if is_still_full && (is_check || cost > self.target() + self.slack()) {
            return self.cut(round, true, is_check, now);
        }
        self.is_checked |= is_needed && !is_still_full;
        self.limit = (self.capacity * self.target()).max(self.limit) + 1.0;
        let period = (CHECK_PERIOD * self.target()).max(LEAST_CHECK_PERIOD).log2().ceil().exp2();
        let check_at = ((now / period + 0.25).floor() + 1.0) * period;
        self.phase = Phase::Hold { found: self.limit, needed_at: now, check_at };
    }

    /// Rises while that costs nothing. It never falls far below what a cut has `found`, but by another.
    fn steer(&mut self, round: &Round, found: f64, is_check_due: bool, now: f64) {
        self.is_refusing &= self.demand.at_most() > 0.9 * self.capacity;
        if round.saturation() < 0.5 {
            return;
        }
        let cost = round.cost();
        if cost < self.usual + self.slack() / 4.0 {
            self.capacity = self.capacity.max(round.throughput());
            self.limit = 1.5 * self.limit + 1.0;
            return;
        }
        self.capacity += 0.3 * (round.throughput() - self.capacity);
        let is_outrun = self.is_outrun(now);
        self.is_refusing |= is_outrun && self.is_checked && cost < self.suspect();
        if cost > self.suspect() || is_check_due || (is_outrun && !self.is_checked) {
            return self.cut(round, true, is_check_due || is_outrun, now);
        }
        let wanted = round.throughput() * self.target() + 1.0;
        self.limit = (self.limit + 0.3 * (wanted - self.limit)).max(0.75 * found);
    }

    fn open(&mut self) {
        (self.phase, self.limit) = (Phase::Open, f64::INFINITY);
        (self.is_checked, self.is_refusing) = (false, false);
    }

    fn learn_usual(&mut self, round: &Round) {
        if round.serves_any() {
            self.usual = round.cost().max(round.fresh_latency());
            self.usual_latency = round.served_latency();
        }
    }

    fn is_outrun(&self, now: f64) -> bool {
        let factor = if self.has_impatient_callers(now) { 1.0 } else { OVERLOAD };
        self.demand.lasting() > factor * self.capacity
    }

    fn has_impatient_callers(&self, now: f64) -> bool {
        now - self.abandoned_at < IDLE
    }

    #[inline]
    fn advance(&mut self, now: f64) {
        self.round.advance(now, self.in_flight, self.is_full());
    }

    fn slack(&self) -> f64 {
        (SLACK * self.usual).max(JITTER.min(2.0 * self.usual))
    }

    fn target(&self) -> f64 {
        self.usual + self.slack()
    }

    fn suspect(&self) -> f64 {
        self.usual + self.usual.max(LEAST_RISE)
    }
}
