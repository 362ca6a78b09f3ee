//! One replica's side of one limit that a fleet shares. Plain data that is told the time.
//! `../fleet/README.md` states the protocol and its invariants.

mod bucket;
mod demand;
mod exchange;
mod holding;
mod message;
mod others;
mod tokens;
mod usage;

pub(crate) use bucket::Bucket;
use demand::Demand;
use exchange::Exchange;
use holding::Holding;
use message::Supply;
pub use message::{Answer, Request};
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

/// Decides what to ask for. `Exchange` is what has been said, and `Holding` what may be used meanwhile.
pub(crate) struct Lease {
    resource: Resource,
    exchange: Exchange,
    holding: Holding,
    demand: Demand,
    tokens: Tokens,
    /// The elastic level that the last request was made from.
    level_told: Option<f64>,
    is_leaving: bool,
}

impl Lease {
    pub(crate) fn new(resource: Resource) -> Self {
        let (exchange, demand, tokens) = Default::default();
        Self {
            resource,
            exchange,
            holding: Holding::new(resource),
            demand,
            tokens,
            level_told: None,
            is_leaving: false,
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
        let configured = usage.limits[self.resource as usize];
        let limit = configured.filter(|_| !self.is_leaving).unwrap_or(0.0);
        self.exchange.follow_time(now, limit > 0.0);
        self.demand.add(now, self.resource, usage);
        self.holding.follow_time(now, limit, usage.floor, self.demand.units_per_call());
        let want = if limit > 0.0 { self.want(now, usage, limit) } else { 0.0 };
        self.holding.follow_want(now, limit, want, usage.max_wait, &self.exchange);
        let held = configured.map_or(0.0, |_| match self.resource {
            Resource::Slots => self.holding.ceiling().max(usage.in_use as f64),
            Resource::Elastic => usage.level.unwrap_or(0.0).min(want),
            Resource::Rate | Resource::CostRate => self.holding.ceiling(),
        });
        self.move_level(usage, allowance);
        let standing = configured.and_then(|limit| self.read_rate(now, usage, limit, want));
        if standing.is_none() {
            self.tokens = Tokens::default();
        }
        let request = self.is_due(now, limit, held, want).then(|| {
            // One that pauses or leaves must not stop the others.
            let limit = if limit > 0.0 { limit } else { self.exchange.told().limit };
            let (floor, draw) = (self.holding.benefit_of_doubt(limit), self.tokens.ask(now));
            self.level_told =
                usage.level.filter(|_| self.resource == Resource::Elastic && held > 0.0);
            self.exchange
                .send(Request { limit, held, want, floor, draw, ..Request::default() }, now)
        });
        if let Some(standing) = standing {
            let answer = self.exchange.answer();
            let is_settled = self.exchange.told().want > 0.0 && answer.level > 0.0;
            let prospect = is_settled.then_some((answer.level, answer.supply));
            allowance.buckets[usize::from(self.resource == Resource::CostRate)] =
                Some(self.tokens.allow(standing, prospect, now));
        }
        if configured.is_some() {
            self.allow(usage, limit, allowance);
        }
        request
    }

    /// An answer moves an elastic level once, and not if a dip has found another meanwhile.
    fn move_level(&mut self, usage: &Usage, allowance: &mut Allowance) {
        if let Some(told) = self.level_told.take_if(|_| !self.exchange.is_pending())
            && usage.level == Some(told)
            && self.holding.share() > 0.0
            && !self.exchange.is_lost()
        {
            allowance.level =
                Some(told.max(self.exchange.told().want).min(self.exchange.answer().level));
        }
    }

    /// `None` unless it is a rate.
    fn read_rate(&mut self, now: Nanos, usage: &Usage, limit: f64, want: f64) -> Option<Standing> {
        let (usage, ceiling) = (usage.of_rate(self.resource)?, self.holding.ceiling());
        let standing = Standing {
            limit,
            ceiling,
            arrivals: self.demand.arrivals(now),
            units_per_call: self.demand.units_per_call(),
            is_wanted: want > 0.0,
            valid_until: self.holding.valid_until(),
            is_cut_off: self.holding.is_cut_off(),
            is_on_floor: self.holding.share() == 0.0 && ceiling > 0.0,
        };
        self.tokens.read(&usage, standing, now);
        Some(standing)
    }

    fn want(&self, now: Nanos, usage: &Usage, limit: f64) -> f64 {
        let (demand, share, answer) = (&self.demand, self.holding.share(), self.exchange.answer());
        if let Some(usage) = usage.of_rate(self.resource) {
            return demand.rate(now, &usage);
        }
        match (self.resource, answer.supply) {
            (Resource::Elastic, _) => demand.peak_with_headroom(),
            (_, Supply::Scarce) => {
                // It keeps its place in the line, though its queue may be empty for a moment.
                let is_in_line = share == 0.0 && self.exchange.told().want > 0.0;
                let place = if is_in_line { demand.peak().min(1.0) } else { 0.0 };
                demand.present(usage).max(place).min(limit)
            }
            (_, Supply::Plentiful) if !demand.is_idle(now) => {
                demand.peak_with_headroom().max(share).min(limit)
            }
            // Headroom saves calls, but is not kept from a replica that needs far more.
            _ if answer.level >= 3.0 * demand.peak() => demand.peak().min(limit),
            _ => demand.peak_with_headroom().min(limit),
        }
    }

    fn is_due(&self, now: Nanos, limit: f64, held: f64, want: f64) -> bool {
        let (exchange, told) = (&self.exchange, self.exchange.told());
        if exchange.is_pending() || (limit == 0.0 && told.seq == 0) {
            return false;
        }
        let is_timely = exchange.is_renewal_due(now) && (exchange.is_active() || held > 0.0);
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
        let is_done = held == 0.0 && want == 0.0 && exchange.is_active();
        is_timely || (!exchange.is_lost() && (has_news || has_new_limit || is_done))
    }

    /// One that was refused slots asks again at once only for twice as many.
    fn growth_threshold(&self) -> f64 {
        let want = self.exchange.told().want;
        if want <= self.exchange.answer().grant { self.holding.share() } else { 2.0 * want - 1.0 }
    }

    fn allow(&self, usage: &Usage, limit: f64, allowance: &mut Allowance) {
        let (exchange, mut own) = (&self.exchange, self.holding.ceiling());
        let (told, answer) = (exchange.told(), exchange.answer());
        match self.resource {
            Resource::Slots => {
                allowance.slots = Some(own as usize);
                if own > 0.0 {
                    allowance.valid_until = allowance.valid_until.min(self.holding.valid_until());
                }
                if told.held > own {
                    allowance.watch.in_use_below(usage.in_use.min(told.held as usize));
                }
            }
            Resource::Elastic => {
                (own, allowance.clock_offset) =
                    (usage.elastic_limit as f64, exchange.clock_offset())
            }
            Resource::Rate | Resource::CostRate => {}
        }
        if !exchange.is_pending() && !exchange.is_lost() && limit > 0.0 {
            self.watch(usage, limit, &mut allowance.watch);
        } else if limit > 0.0 && !exchange.is_active() && !self.holding.awaits_first_answer() {
            allowance.watch.calls_above(0);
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
                if self.exchange.answer().supply == Supply::Scarce {
                    watch.demand_below(present.min(self.holding.share() as usize));
                }
            }
            _ if self.exchange.told().want == 0.0 => watch.calls_above(0),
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
        if let Some(sent) = self.exchange.receive(seq, answer, now, wall_clock) {
            self.holding.granted(&self.exchange, sent, now);
            self.tokens.answered(self.exchange.answer(), now);
        }
    }

    pub(crate) fn hinted(&mut self) {
        self.exchange.hinted();
    }

    /// From now on it gives back all that is not in use.
    pub(crate) fn leave(&mut self) {
        self.is_leaving = true;
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.exchange.is_pending()
    }

    /// When it must have its next `step`, even if nothing happens.
    pub(crate) fn due_at(&self) -> Option<Nanos> {
        self.exchange
            .due_at(self.tokens.due_at())
            .into_iter()
            .chain(self.holding.floor_due_at())
            .min()
    }

    pub(crate) fn state(&self) -> StoreState {
        self.exchange.state()
    }
}
