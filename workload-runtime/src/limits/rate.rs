//! `rate`, `rate_per_tenant` and `cost_rate`.

use workload_options::Rate;

use super::debts::Debts;
use super::pace::{Debt, Pace, StartTimes};
use super::{Ahead, Claim};
use crate::clock::Nanos;
use crate::effect::{Effect, Effects};
use crate::error::{Cause, Limit};
use crate::fleet::lease::Bucket;
use crate::name::NameHash;

/// Unless `max_cost` is set, one call may cost what its rate earns in this long, or in its own span if
/// that is longer. Every other call would wait until it is paid off.
const LONGEST_DEBT: Nanos = 600_000_000_000;

/// What a rate counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counts {
    Calls,
    CallsOfPartition,
    CallsOfTenant,
    Cost,
}

pub(super) struct RateLimit {
    counts: Counts,
    pace: Option<Pace>,
    most_cost: u64,
    /// Of the work that names no partition, and of each tenant or partition. Names outnumber partitions.
    unnamed: Debt,
    named: Debts,
    /// What a fleet lets all of that work start.
    bucket: Option<Bucket>,
}

/// The rate that one piece of work meets.
#[derive(Clone, Copy)]
struct Charge {
    pace: Pace,
    name: Option<NameHash>,
    units: u64,
}

impl RateLimit {
    pub(super) fn new(counts: Counts) -> Self {
        let (unnamed, named) = Default::default();
        Self { counts, pace: None, most_cost: u64::MAX, unnamed, named, bucket: None }
    }

    pub(super) fn tune(
        &mut self,
        rate: Option<Rate>,
        burst: u32,
        now: Nanos,
        effects: &mut Effects,
    ) {
        let new = rate.map(|rate| Pace::new(rate, burst));
        match (std::mem::replace(&mut self.pace, new), new) {
            (Some(old), Some(new)) if old != new => {
                self.unnamed = old.convert(self.unnamed, new, now);
                self.named.retune(old, new, now);
            }
            (Some(_), None) => {
                self.unnamed = Debt::default();
                effects.push(Effect::Discard(Box::new(std::mem::take(&mut self.named))));
            }
            _ => {}
        }
    }

    /// Bounds the cost of one call, unless the user has.
    pub(super) fn bound_cost(&mut self, max_cost: Option<u64>) {
        let pace = self.pace.filter(|_| max_cost.is_none());
        self.most_cost = pace.map_or(u64::MAX, |it| it.rate().units_in_span_or(LONGEST_DEBT));
    }

    pub(super) fn is_set(&self) -> bool {
        self.pace.is_some()
    }

    pub(super) fn bucket(&self) -> Option<Bucket> {
        self.bucket
    }

    pub(super) fn follow_fleet(&mut self, bucket: Option<Bucket>) {
        self.bucket = bucket.or(self.bucket);
    }

    pub(super) fn limit(&self) -> Option<Limit> {
        self.pace.map(|pace| match self.counts {
            Counts::Calls | Counts::CallsOfPartition => Limit::Rate(pace.rate()),
            Counts::CallsOfTenant => Limit::TenantRate(pace.rate()),
            Counts::Cost => Limit::CostRate(pace.rate()),
        })
    }

    #[inline(always)]
    fn charge(&self, claim: &Claim<'_>) -> Option<Charge> {
        let (name, units) = match self.counts {
            Counts::Calls => (None, 1),
            Counts::CallsOfPartition => (claim.partition_name, 1),
            Counts::CallsOfTenant => (Some(NameHash::of(claim.tenant?)), 1),
            Counts::Cost => (None, claim.cost),
        };
        Some(Charge { pace: self.pace?, name, units })
    }

    #[inline(always)]
    fn debt(&self, charge: Charge, now: Nanos) -> Debt {
        match charge.name {
            Some(name) => self.named.of(name, now),
            None => self.unnamed,
        }
    }

    #[inline(always)]
    fn change_debt(&mut self, charge: Charge, now: Nanos, change: impl FnOnce(Debt) -> Debt) {
        let debt = change(self.debt(charge, now));
        match charge.name {
            Some(name) => self.named.set(name, debt, now),
            None => self.unnamed = debt,
        }
    }

    #[inline]
    pub(super) fn check(&self, claim: &Claim<'_>, now: Nanos) -> Result<(), Limit> {
        let is_blocked = |at| at > now || claim.cost > self.most_cost;
        let is_blocked = self.room_at(claim, Ahead::default(), false, now).is_some_and(is_blocked);
        is_blocked.then(|| self.limit()).flatten().map_or(Ok(()), Err)
    }

    /// The later of when this process's own rate has room, and when the fleet's has. If it `is_hopeful`, the
    /// store gives all that it can.
    #[inline(always)]
    pub(super) fn room_at(
        &self,
        claim: &Claim<'_>,
        ahead: Ahead,
        is_hopeful: bool,
        now: Nanos,
    ) -> Option<Nanos> {
        let charge = self.charge(claim)?;
        let ahead = if self.counts == Counts::Cost { ahead.cost } else { ahead.calls };
        let in_bucket = if is_hopeful { Bucket::soonest_room } else { Bucket::room_at };
        let of_fleet = self.bucket.as_ref().map_or(0, |it| in_bucket(it, ahead as f64, now));
        Some(charge.pace.room_at(self.debt(charge, now), ahead, now).max(of_fleet))
    }

    pub(super) fn refusal(&self, claim: &Claim<'_>) -> Option<Cause> {
        let (most, rate) = (self.most_cost, self.pace?.rate());
        (claim.cost > most).then_some(Cause::TooCostlyForRate { most, rate })
    }

    #[inline]
    pub(super) fn acquire(&mut self, claim: &Claim<'_>, now: Nanos) {
        let Some(charge) = self.charge(claim) else { return };
        self.change_debt(charge, now, |it| charge.pace.grant(it, charge.units, claim.since, now));
        if let Some(bucket) = &mut self.bucket {
            bucket.take(charge.units as f64, now);
        }
    }

    /// When work that has acquired it may start, if that is not now.
    pub(super) fn start_times(&self, claim: &Claim<'_>, now: Nanos) -> Option<StartTimes> {
        let charge = self.charge(claim)?;
        charge.pace.start_times(self.debt(charge, now), now)
    }

    /// The work will wait for the first of those times that is free.
    pub(super) fn reserve_start(&mut self, claim: &Claim<'_>, now: Nanos) {
        if let Some(charge) = self.start_times(claim, now).and_then(|_| self.charge(claim)) {
            self.change_debt(charge, now, |debt| charge.pace.promise(debt, charge.units));
        }
    }

    #[inline]
    pub(super) fn start(&mut self, claim: &Claim<'_>, now: Nanos) {
        if let Some(charge) = self.charge(claim) {
            self.change_debt(charge, now, |debt| charge.pace.start(debt, charge.units, now));
        }
    }
}
