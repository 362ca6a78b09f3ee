//! One replica's side of one limit that a fleet shares. Plain data that is told the time.
//! `../fleet/README.md` states the protocol and its invariants.

mod demand;
mod message;
mod usage;

use demand::Demand;
use message::Supply;
pub use message::{Answer, Request};
pub(crate) use usage::{Allowance, RateShare, Recent, Resource, Usage, Watch};

use crate::clock::Nanos;
use crate::stats::{Share, StoreState};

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

pub(crate) struct Lease {
    resource: Resource,
    demand: Demand,
    share: f64,
    valid_until: Nanos,
    floor: f64,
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
            told: Request::default(),
            pending_since: None,
            level_told: None,
            answer: Answer::default(),
            sync_at: 0,
            is_hinted: false,
            is_lost: false,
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
        self.floor = (usage.floor as f64 * self.demand.units_per_call()).min(limit);
        let want = if limit > 0.0 { self.want(now, usage, limit) } else { 0.0 };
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
        let is_due = self.pending_since.is_none() && self.is_due(now, limit, held, want);
        if is_due {
            // One that pauses or leaves must not stop the others.
            let limit = if limit > 0.0 { limit } else { self.told.limit };
            let (seq, floor, seen) = (self.told.seq + 1, self.floor, self.answer.now);
            self.told = Request { seq, limit, held, want, floor, seen };
            (self.pending_since, self.is_hinted) = (Some(now), false);
            self.level_told =
                usage.level.filter(|_| self.resource == Resource::Elastic && held > 0.0);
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
        if self.is_lost {
            self.valid_until = now + VALID_FOR;
        }
    }

    fn want(&self, now: Nanos, usage: &Usage, limit: f64) -> f64 {
        let is_idle = self.demand.is_idle(now);
        match (self.resource, self.answer.supply) {
            (Resource::Rate | Resource::CostRate, _) => self.demand.rate(now, self.resource, usage),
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
        if self.is_lost { self.share.max(self.floor) } else { self.share }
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
            _ => held < (1.0 - LEAST_RELEASE) * told.held || want > 2.0 * told.want,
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
            Resource::Rate | Resource::CostRate => {
                let is_settled = self.told.want > 0.0 && answer.level > 0.0;
                let prospect = if self.is_lost {
                    ceiling
                } else if is_settled {
                    answer.level
                } else {
                    limit
                };
                let share = RateShare { per_second: ceiling, prospect: prospect.max(ceiling) };
                allowance.rates[usize::from(self.resource == Resource::CostRate)] = Some(share);
            }
        }
        if ceiling > 0.0 && self.resource != Resource::Elastic {
            allowance.valid_until = allowance.valid_until.min(self.valid_until);
        }
        if self.pending_since.is_none() && !self.is_lost && limit > 0.0 {
            self.watch(usage, limit, &mut allowance.watch);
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
        let next = self.is_active().then_some(self.sync_at);
        self.pending_since.map(|sent| sent + PATIENCE).or(next)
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
