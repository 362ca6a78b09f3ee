//! `rate`, `rate_per_tenant` and `cost_rate`.

use std::marker::PhantomData;

use workload_options::{Key, Rate};

use super::debts::Debts;
use super::limit::{Ahead, Claim, Limit, LimitScope, Stated, Surroundings};
use super::pace::{Debt, Pace, Turns};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::{Cause, Obstacle};
use crate::fleet::lease::{Allowance, Bucket, Usage};
use crate::index::WorkloadIndex;
use crate::name::NameHash;

/// Unless `max_cost` is set, one call may cost what its rate earns in this long, or in its own span if
/// that is longer. Every other call would wait until it is paid off.
const LONGEST_DEBT: Nanos = 600_000_000_000;

/// What a rate counts, and over which work.
pub(super) trait Counting {
    const SCOPE: LimitScope;
    const OPTION: Key;
}

macro_rules! countings {
    ($($name:ident: $option:ident of $scope:ident,)*) => {$(
        pub(super) enum $name {}

        impl Counting for $name {
            const SCOPE: LimitScope = LimitScope::$scope;
            const OPTION: Key = Key::$option;
        }
    )*};
}

countings! {
    CallsOfPipeline: Rate of Pipeline,
    CallsOfPartition: Rate of Partition,
    CallsOfTenant: RatePerTenant of Tenant,
    CostOfPipeline: CostRate of Pipeline,
    CostOfWorkload: CostRate of Workload,
}

pub(super) struct Rates<C> {
    /// One for each workload, or one for the pipeline.
    accounts: Vec<Account>,
    counting: PhantomData<C>,
}

#[derive(Default)]
struct Account {
    pace: Option<Pace>,
    most_cost: u64,
    /// Of the work that names no partition, and of each tenant or partition.
    unnamed: Debt,
    named: Debts,
    /// What a fleet lets all of that work start.
    bucket: Option<Bucket>,
}

/// The rate that one piece of work meets.
#[derive(Clone, Copy)]
struct Charge {
    place: usize,
    pace: Pace,
    name: Option<NameHash>,
    units: u64,
}

impl<C: Counting> Rates<C> {
    const COUNTS_COST: bool = matches!(C::OPTION, Key::CostRate);

    #[inline]
    fn charge(&self, claim: Claim<'_>) -> Option<Charge> {
        let place = if Self::IS_OF_PIPELINE { 0 } else { claim.workload.get() };
        let pace = self.accounts[place].pace?;
        let name = match C::SCOPE {
            LimitScope::Tenant => Some(NameHash::of(claim.tenant?)),
            LimitScope::Partition => claim.partition_name,
            _ => None,
        };
        Some(Charge { place, pace, name, units: if Self::COUNTS_COST { claim.cost } else { 1 } })
    }

    #[inline]
    fn debt(&self, charge: Charge, now: Nanos) -> Debt {
        let account = &self.accounts[charge.place];
        charge.name.map_or(account.unnamed, |name| account.named.of(name, now))
    }

    #[inline]
    fn change_debt(&mut self, charge: Charge, now: Nanos, change: impl FnOnce(Debt) -> Debt) {
        let account = &mut self.accounts[charge.place];
        match charge.name {
            Some(name) => account.named.change(name, now, change),
            None => account.unnamed = change(account.unnamed),
        }
    }

    /// The later of when this process's own rate has room, and when the fleet's has, as `in_bucket` sees that.
    #[inline]
    fn room(
        &self,
        (claim, ahead, now): (Claim<'_>, Ahead, Nanos),
        in_bucket: impl FnOnce(&Bucket, f64, Nanos) -> Nanos,
    ) -> Option<(Nanos, Obstacle)> {
        let charge = self.charge(claim)?;
        let (rate, ahead) =
            (charge.pace.rate(), if Self::COUNTS_COST { ahead.cost } else { ahead.calls });
        let own = charge.pace.room_at(self.debt(charge, now), ahead, now);
        Some(match &self.accounts[charge.place].bucket {
            Some(bucket) => (
                own.max(in_bucket(bucket, ahead as f64, now)),
                Obstacle::FleetRate(C::OPTION, rate),
            ),
            None => (own, Obstacle::Rate(C::OPTION, rate)),
        })
    }

    /// The rate that this work costs too much for, and the most that it could cost.
    #[inline]
    fn exceeded_by(&self, claim: Claim<'_>) -> Option<(Rate, u64)> {
        let charge = Self::COUNTS_COST.then(|| self.charge(claim))??;
        let most = self.accounts[charge.place].most_cost;
        (claim.cost > most).then_some((charge.pace.rate(), most))
    }

    fn place_of(item: Option<WorkloadIndex>) -> Option<usize> {
        match C::SCOPE {
            LimitScope::Pipeline => item.is_none().then_some(0),
            LimitScope::Tenant => None,
            _ => item.map(WorkloadIndex::get),
        }
    }
}

impl<C: Counting> Limit for Rates<C> {
    const SCOPE: LimitScope = C::SCOPE;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let count = if Self::IS_OF_PIPELINE { 1 } else { plan.workloads.len() };
        let accounts = (0..count).map(|_| Account::default()).collect();
        let mut rates = Self { accounts, counting: PhantomData };
        rates.tune(plan, 0);
        rates
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        for (account, workload) in self.accounts.iter_mut().zip(&plan.workloads) {
            let quotas = if Self::IS_OF_PIPELINE { plan.quotas } else { workload.quotas };
            let (rate, burst) = match C::OPTION {
                Key::CostRate => (quotas.cost_rate, 1),
                Key::RatePerTenant => (plan.rate_per_tenant, quotas.burst),
                _ => (quotas.rate, quotas.burst),
            };
            let max_cost = quotas.max_cost.or(plan.quotas.max_cost);
            account.most_cost = match (rate, max_cost) {
                (Some(rate), None) => rate.units_in_span_or(LONGEST_DEBT),
                _ => u64::MAX,
            };
            let new = rate.map(|rate| Pace::new(rate, burst));
            match (std::mem::replace(&mut account.pace, new), new) {
                (Some(old), Some(new)) if old != new => {
                    account.unnamed = old.convert(account.unnamed, new, now);
                    account.named.convert(old, new, now);
                }
                (_, None) => (account.unnamed, account.named) = Default::default(),
                _ => {}
            }
        }
    }

    fn applies_to(&self, workload: WorkloadIndex, _: Stated) -> bool {
        self.accounts[if Self::IS_OF_PIPELINE { 0 } else { workload.get() }].pace.is_some()
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        match self.room_at(claim, Ahead::default(), now) {
            Some((at, obstacle)) if at > now || self.exceeded_by(claim).is_some() => Err(obstacle),
            _ => Ok(()),
        }
    }

    #[inline]
    fn room_at(&self, claim: Claim<'_>, ahead: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        self.room((claim, ahead, now), Bucket::room_at)
    }

    fn soonest_room(
        &self,
        claim: Claim<'_>,
        ahead: Ahead,
        now: Nanos,
    ) -> Option<(Nanos, Obstacle)> {
        self.room((claim, ahead, now), Bucket::soonest_room)
    }

    fn refusal(&self, claim: Claim<'_>, _: Ahead, _: Nanos) -> Option<Cause> {
        let (rate, most) = self.exceeded_by(claim)?;
        Some(Cause::TooCostlyForRate { most, rate })
    }

    fn follow_fleet(&mut self, item: Option<WorkloadIndex>, allowance: &Allowance, _: Nanos) {
        let bucket = allowance.buckets[usize::from(Self::COUNTS_COST)];
        if let Some(place) = Self::place_of(item).filter(|_| bucket.is_some()) {
            self.accounts[place].bucket = bucket;
        }
    }

    fn tell_fleet(&self, item: Option<WorkloadIndex>, usage: &mut Usage, _: Nanos) {
        if let Some(bucket) = Self::place_of(item).and_then(|it| self.accounts[it].bucket) {
            usage.buckets[usize::from(Self::COUNTS_COST)] = bucket;
        }
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        let Some(charge) = self.charge(claim) else { return };
        self.change_debt(charge, now, |it| charge.pace.grant(it, charge.units, claim.since, now));
        if let Some(bucket) = &mut self.accounts[charge.place].bucket {
            bucket.take(charge.units as f64, now);
        }
    }

    #[inline]
    fn turns(&self, claim: Claim<'_>, now: Nanos) -> Option<Turns> {
        let charge = self.charge(claim)?;
        charge.pace.turns(self.debt(charge, now), now)
    }

    fn take_turn(&mut self, claim: Claim<'_>, now: Nanos) {
        if let Some(charge) = self.turns(claim, now).and_then(|_| self.charge(claim)) {
            self.change_debt(charge, now, |debt| charge.pace.promise(debt, charge.units));
        }
    }

    #[inline]
    fn start(&mut self, claim: Claim<'_>, now: Nanos) {
        if let Some(charge) = self.charge(claim) {
            self.change_debt(charge, now, |debt| charge.pace.start(debt, charge.units, now));
        }
    }
}
