//! One replica's side of one limit that a fleet shares. Plain data that is told the time.
//! `../fleet/README.md` states the protocol and its invariants.

mod bucket;
mod demand;
mod message;
mod others;
mod tokens;
mod usage;

pub(crate) use bucket::Bucket;
use demand::Demand;
use message::Supply;
pub use message::{Answer, Request};
use others::Others;
use tokens::{Standing, Tokens};
pub(crate) use usage::{Allowance, Recent, Resource, Usage, Watch};

use crate::clock::Nanos;
use crate::report::{Share, StoreState};

const MILLI: Nanos = 1_000_000;
/// A share is good for this long after its request was sent. The store keeps it for 100 ms more.
const VALID_FOR: Nanos = 2400 * MILLI;
const RENEWAL: Nanos = 500 * MILLI;
/// While replicas want more than there is, and after a failure.
const QUICK_RENEWAL: Nanos = 200 * MILLI;
/// With no answer by then, the store is lost.
pub(crate) const PATIENCE: Nanos = 1000 * MILLI;
/// A rate that shrinks by less than this part is reported at the next renewal.
const LEAST_RELEASE: f64 = 0.02;
/// Work that wakes an idle replica waits this long for the store, or half of its `max_latency`.
const FIRST_PATIENCE: Nanos = 250 * MILLI;
/// A replica with no share of a rate takes the fleet to have at least this many.
const LEAST_REPLICAS: f64 = 4.0;

pub(crate) struct Lease {
    resource: Resource,
    demand: Demand,
    share: f64,
    valid_until: Nanos,
    floor: f64,
    /// From when it takes its floor, while the store has not answered the work that woke it.
    floor_from: Option<Nanos>,
    tokens: Tokens,
    others: Others,
    /// The last request. Its `seq` is 0 before the first.
    told: Request,
    /// When that was sent, until it is answered or given up.
    pending_since: Option<Nanos>,
    /// The elastic level that it was made from.
    level_told: Option<f64>,
    answer: Answer,
    sync_at: Nanos,
    is_hinted: bool,
    is_lost: bool,
    /// It is lost, or has taken its floor before that is known.
    is_cut_off: bool,
    is_leaving: bool,
    /// The store's clock less ours, in seconds.
    clock_offset: f64,
}

impl Lease {
    pub(crate) fn new(resource: Resource) -> Self {
        Self {
            resource,
            demand: Demand::default(),
            share: 0.0,
            valid_until: 0,
            floor: 0.0,
            floor_from: None,
            tokens: Tokens::default(),
            others: Others::default(),
            told: Request::default(),
            pending_since: None,
            level_told: None,
            answer: Answer::default(),
            sync_at: 0,
            is_hinted: false,
            is_lost: false,
            is_cut_off: false,
            is_leaving: false,
            clock_offset: 0.0,
        }
    }

    /// Takes in a reading, and adds what it allows to `allowance`. That must be in force before the
    /// request is sent.
    pub(crate) fn step(
        &mut self,
        now: Nanos,
        usage: &Usage,
        allowance: &mut Allowance,
    ) -> Option<Request> {
        self.follow_time(now);
        let configured = usage.limits[self.resource as usize];
        let limit = configured.filter(|_| !self.is_leaving).unwrap_or(0.0);
        if limit == 0.0 && self.is_lost {
            // The store will forget it unasked.
            (self.is_lost, self.told.held, self.told.want) = (false, 0.0, 0.0);
        }
        self.demand.add(now, self.resource, usage);
        self.floor = self.floor_under(limit, usage);
        let want = if limit > 0.0 { self.want(now, usage, limit) } else { 0.0 };
        if !self.is_active() {
            self.others.forget_if_old(now);
        }
        if want == 0.0 || self.floor == 0.0 {
            self.floor_from = None;
        } else if !self.is_active() && self.floor_from.is_none() {
            let patience = if usage.max_wait > 0 { usage.max_wait / 2 } else { FIRST_PATIENCE };
            self.floor_from = Some(now + patience.min(FIRST_PATIENCE));
        }
        self.is_cut_off = self.is_lost || self.floor_from.is_some_and(|from| now >= from);
        if self.is_cut_off {
            self.valid_until = now + VALID_FOR;
        }
        if limit == 0.0 || (!self.is_lost && (want == 0.0 || self.resource == Resource::Slots)) {
            self.share = self.share.min(want);
        }
        let held = match self.resource {
            Resource::Slots => self.ceiling().max(usage.in_use as f64),
            Resource::Elastic => usage.level.unwrap_or(0.0).min(want),
            Resource::Rate | Resource::CostRate => self.ceiling(),
        };
        // An answer moves the level once, and not if a dip has found another meanwhile.
        if let Some(told) = self.level_told.take_if(|_| self.pending_since.is_none())
            && usage.level == Some(told)
            && self.share > 0.0
            && !self.is_lost
        {
            allowance.level = Some(told.max(self.told.want).min(self.answer.level));
        }
        let held = if configured.is_some() { held } else { 0.0 };
        let rate = usage.of_rate(self.resource).zip(configured).map(|(usage, limit)| {
            let standing = Standing {
                limit,
                ceiling: self.ceiling(),
                arrivals: self.demand.arrivals(now),
                units_per_call: self.demand.units_per_call(),
                is_wanted: want > 0.0,
                valid_until: self.valid_until,
                is_cut_off: self.is_cut_off,
                is_on_floor: self.share == 0.0 && self.ceiling() > 0.0,
            };
            self.tokens.read(&usage, standing, now);
            standing
        });
        if rate.is_none() {
            self.tokens = Tokens::default();
        }
        let is_due = self.pending_since.is_none() && self.is_due(now, limit, held, want);
        if is_due {
            // One that pauses or leaves must not stop the others.
            let limit = if limit > 0.0 { limit } else { self.told.limit };
            let (seq, seen, draw) = (self.told.seq + 1, self.answer.now, self.tokens.ask(now));
            let floor = self.benefit_of_doubt(limit);
            self.told = Request { seq, limit, held, want, floor, seen, draw };
            (self.pending_since, self.is_hinted) = (Some(now), false);
            self.level_told =
                usage.level.filter(|_| self.resource == Resource::Elastic && held > 0.0);
        }
        if let Some(standing) = rate {
            let is_settled = self.told.want > 0.0 && self.answer.level > 0.0;
            let prospect = is_settled.then_some((self.answer.level, self.answer.supply));
            allowance.buckets[usize::from(self.resource == Resource::CostRate)] =
                Some(self.tokens.allow(standing, prospect, now));
        }
        if configured.is_some() {
            self.allow(usage, limit, allowance);
        }
        is_due.then_some(self.told)
    }

    fn follow_time(&mut self, now: Nanos) {
        if now >= self.valid_until {
            self.share = 0.0;
        }
        if let Some(sent) = self.pending_since.take_if(|sent| now - *sent >= PATIENCE) {
            // Any later, and it is this process that has been stopped.
            self.is_lost |= now - sent < PATIENCE + RENEWAL;
            self.sync_at = now;
        }
    }

    /// A rate's floor is for a replica with no share, and is small enough for all replicas to take at once.
    fn floor_under(&self, limit: f64, usage: &Usage) -> f64 {
        match self.resource {
            Resource::Slots | Resource::Elastic => (usage.floor as f64).min(limit),
            Resource::Rate | Resource::CostRate => (usage.floor as f64
                * self.demand.units_per_call())
            .min(limit / self.others.most_replicas().max(LEAST_REPLICAS)),
        }
    }

    /// What it may grow to while the store learns: what it has no reason to think that others hold.
    fn benefit_of_doubt(&self, limit: f64) -> f64 {
        let free = limit - self.others.held();
        match self.resource {
            _ if self.floor == 0.0 => 0.0,
            Resource::Slots | Resource::Elastic => free.max(self.floor),
            // Shares of a rate take up what nobody needs too.
            Resource::Rate | Resource::CostRate => free.max(limit / self.others.most_replicas()),
        }
    }

    fn want(&self, now: Nanos, usage: &Usage, limit: f64) -> f64 {
        let is_idle = self.demand.is_idle(now);
        if let Some(usage) = usage.of_rate(self.resource) {
            return self.demand.rate(now, &usage);
        }
        match (self.resource, self.answer.supply) {
            (Resource::Elastic, _) => self.demand.peak_with_headroom(),
            (_, Supply::Scarce) => {
                // It keeps its place in the line, though its queue may be empty for a moment.
                let is_in_line = self.share == 0.0 && self.told.want > 0.0;
                let place = if is_in_line { self.demand.peak().min(1.0) } else { 0.0 };
                self.demand.present(usage).max(place).min(limit)
            }
            (_, Supply::Plentiful) if !is_idle => {
                self.demand.peak_with_headroom().max(self.share).min(limit)
            }
            // Headroom saves calls, but is not kept from a replica that needs far more.
            _ if self.answer.level >= 3.0 * self.demand.peak() => self.demand.peak().min(limit),
            _ => self.demand.peak_with_headroom().min(limit),
        }
    }

    fn ceiling(&self) -> f64 {
        match self.resource {
            Resource::Rate | Resource::CostRate if self.share > 0.0 => self.share,
            _ if self.is_cut_off => self.share.max(self.floor),
            _ => self.share,
        }
    }

    fn is_due(&self, now: Nanos, limit: f64, held: f64, want: f64) -> bool {
        let told = &self.told;
        if limit == 0.0 && told.seq == 0 {
            return false;
        }
        let is_timely = (self.is_hinted || now >= self.sync_at) && (self.is_active() || held > 0.0);
        let has_news = match self.resource {
            Resource::Slots => {
                held < told.held
                    || want > self.growth_threshold()
                    || (want == 0.0 && told.want > 0.0)
            }
            Resource::Elastic => (want == 0.0) != (told.want == 0.0),
            Resource::Rate | Resource::CostRate => {
                held < (1.0 - LEAST_RELEASE) * told.held
                    || want > 2.0 * told.want
                    || self.tokens.has_news(now)
            }
        };
        let has_new_limit = limit > 0.0 && limit != told.limit;
        is_timely
            || (!self.is_lost
                && (has_news || has_new_limit || (held == 0.0 && want == 0.0 && self.is_active())))
    }

    /// Whether the store has a record of it, or should be tried again.
    fn is_active(&self) -> bool {
        self.is_lost || self.told.held > 0.0 || self.told.want > 0.0
    }

    /// One that was refused slots asks again at once only for twice as many.
    fn growth_threshold(&self) -> f64 {
        if self.told.want <= self.answer.grant { self.share } else { 2.0 * self.told.want - 1.0 }
    }

    fn allow(&self, usage: &Usage, limit: f64, allowance: &mut Allowance) {
        let (ceiling, answer) = (self.ceiling(), &self.answer);
        let mut own = ceiling;
        match self.resource {
            Resource::Slots => allowance.slots = Some(ceiling as usize),
            Resource::Elastic => {
                own = usage.elastic_limit as f64;
                allowance.clock_offset = self.clock_offset;
            }
            Resource::Rate | Resource::CostRate => {}
        }
        if ceiling > 0.0 && self.resource == Resource::Slots {
            allowance.valid_until = allowance.valid_until.min(self.valid_until);
        }
        if self.pending_since.is_none() && !self.is_lost && limit > 0.0 {
            self.watch(usage, limit, &mut allowance.watch);
        } else if limit > 0.0 && !self.is_active() && self.floor_from.is_none() {
            allowance.watch.calls_above(0);
        }
        if self.resource == Resource::Slots && self.told.held > ceiling {
            allowance.watch.in_use_below(usage.in_use.min(self.told.held as usize));
        }
        let stats = &mut allowance.stats;
        let fleet_limit = if answer.now > 0.0 { answer.limit } else { limit };
        *stats.share_of(self.resource as usize) =
            Some(Share { own, total: answer.total, limit: fleet_limit });
        stats.replicas = stats.replicas.max(answer.replicas as usize);
        stats.store = stats.store.worst(self.state());
    }

    /// Each condition is false at this moment, so that it cannot wake the lease in a loop.
    fn watch(&self, usage: &Usage, limit: f64, watch: &mut Watch) {
        let present = usage.in_use + usage.waiting;
        match self.resource {
            Resource::Slots => {
                if self.growth_threshold() < limit {
                    watch.demand_above(present.max(self.growth_threshold() as usize));
                }
                if self.answer.supply == Supply::Scarce {
                    watch.demand_below(present.min(self.share as usize));
                }
            }
            _ if self.told.want == 0.0 => watch.calls_above(0),
            Resource::Elastic => {}
            Resource::Rate | Resource::CostRate => {
                watch.calls_above(self.demand.calls_to_double());
                watch.waiting_above(2 * usage.waiting);
                self.tokens.watch(present, watch);
            }
        }
    }

    /// `wall_clock` is ours at `now`, in seconds since the Unix epoch.
    pub(crate) fn answered(
        &mut self,
        (now, wall_clock): (Nanos, f64),
        seq: u64,
        answer: Option<Answer>,
    ) {
        let is_awaited = |sent: &mut Nanos| seq == self.told.seq && now - *sent < PATIENCE;
        let Some(sent) = self.pending_since.take_if(is_awaited) else { return };
        self.is_lost = answer.is_none();
        let Some(answer) = answer else {
            self.sync_at = now + QUICK_RENEWAL;
            return;
        };
        (self.answer, self.valid_until) = (answer, sent + VALID_FOR);
        self.others.update(&answer, now);
        self.floor_from.take_if(|_| self.told.want > 0.0);
        self.tokens.answered(&answer, now);
        self.share = if self.resource == Resource::Elastic { self.told.want } else { answer.grant };
        let period = match answer.supply {
            Supply::Plentiful => RENEWAL,
            _ => (answer.replicas as Nanos * MILLI).clamp(QUICK_RENEWAL, RENEWAL),
        };
        self.sync_at = (sent + period).min(now.saturating_add((answer.turn_left * 1e3) as Nanos));
        // The store read its clock at some moment of the round trip.
        let latest = answer.now * 1e-6 - wall_clock;
        self.clock_offset = self.clock_offset.clamp(latest, latest + (now - sent) as f64 * 1e-9);
    }

    pub(crate) fn hinted(&mut self) {
        self.is_hinted = true;
    }

    /// From now on it gives back all that is not in use.
    pub(crate) fn leave(&mut self) {
        self.is_leaving = true;
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.pending_since.is_some()
    }

    /// When it must have its next `step`, even if nothing happens.
    pub(crate) fn due_at(&self) -> Option<Nanos> {
        let next = match self.pending_since {
            Some(sent) => Some(sent + PATIENCE),
            None => self
                .is_active()
                .then(|| self.sync_at.min(self.tokens.due_at().unwrap_or(Nanos::MAX))),
        };
        next.into_iter().chain(self.floor_from.filter(|_| !self.is_cut_off)).min()
    }

    pub(crate) fn state(&self) -> StoreState {
        match &self.answer {
            _ if self.is_lost => StoreState::Lost,
            Answer { now: 0.0, .. } => StoreState::Connecting,
            Answer { is_learning: true, .. } if self.is_active() => StoreState::Learning,
            _ => StoreState::Connected,
        }
    }
}
