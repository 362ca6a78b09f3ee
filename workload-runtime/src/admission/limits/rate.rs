//! `rate` and `cost_rate`, by the generic cell rate algorithm.

use std::marker::PhantomData;

use workload_options::{Key, Rate};

use super::limit::{Ahead, Claim, Limit, NewPartition, Scope, Surroundings};
use crate::clock::{LONGEST, Nanos};
use crate::config::{PipelinePlan, Quotas};
use crate::effect::Effects;
use crate::error::Obstacle;
use crate::index::{PartitionKey, WorkloadIndex};

/// Work that has waited is charged as of when it could have started, but at most this long ago. So a
/// late timer loses none of the rate.
pub(super) const CATCH_UP: Nanos = 10_000_000;

/// A rate, and how far ahead of it work may run.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pace {
    rate: Rate,
    tolerance: Nanos,
}

/// When all that has started will have been paid for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PaidUntil(Nanos);

impl Pace {
    pub(super) fn new(rate: Rate, burst: u32) -> Self {
        Self { rate, tolerance: rate.time_for(1).saturating_mul(u64::from(burst) - 1) }
    }

    /// When work may start that has these units ahead of it.
    #[inline]
    pub(super) fn room_at(self, paid: PaidUntil, ahead: u64, now: Nanos) -> Nanos {
        let ahead = if ahead == 0 { 0 } else { self.rate.time_for(ahead) };
        paid.0.max(now).saturating_add(ahead).saturating_sub(self.tolerance).min(LONGEST)
    }

    #[inline]
    pub(super) fn charge(self, paid: PaidUntil, units: u64, since: Nanos, now: Nanos) -> PaidUntil {
        let from = paid.0.max(since).max(now.saturating_sub(CATCH_UP));
        PaidUntil(from.saturating_add(self.rate.time_for(units)).min(LONGEST))
    }

    /// The same debt in units, at another pace.
    pub(super) fn convert(self, paid: PaidUntil, to: Option<Self>, now: Nanos) -> PaidUntil {
        match to {
            Some(to) if to.rate == self.rate || paid.0 <= now => paid,
            Some(to) => {
                let time = (paid.0 - now) as f64 * self.rate.per_second() / to.rate.per_second();
                PaidUntil(now + (time.ceil() as Nanos).min(LONGEST))
            }
            None => PaidUntil::default(),
        }
    }

    pub(super) fn obstacle(self, option: Key) -> Obstacle {
        Obstacle::Rate(option, self.rate)
    }
}

impl PaidUntil {
    pub(super) fn is_owing(self, now: Nanos) -> bool {
        self.0 > now
    }
}

/// What a rate counts, and over which work.
pub(super) trait Counting {
    const SCOPE: Scope;
    const OPTION: Key;
}

macro_rules! countings {
    ($($name:ident: $option:ident of $scope:ident,)*) => {$(
        pub(super) enum $name {}

        impl Counting for $name {
            const SCOPE: Scope = Scope::$scope;
            const OPTION: Key = Key::$option;
        }
    )*};
}

countings! {
    CallsOfPipeline: Rate of Pipeline,
    CallsOfPartition: Rate of Partition,
    CostOfPipeline: CostRate of Pipeline,
    CostOfWorkload: CostRate of Workload,
}

pub(super) struct Rates<C> {
    /// One for each subject of the scope.
    accounts: Vec<Account>,
    counting: PhantomData<C>,
}

#[derive(Clone, Copy)]
struct Account {
    workload: WorkloadIndex,
    pace: Option<Pace>,
    paid: PaidUntil,
}

impl<C: Counting> Rates<C> {
    const COUNTS_COST: bool = matches!(C::OPTION, Key::CostRate);

    fn pace(plan: &PipelinePlan, workload: WorkloadIndex) -> Option<Pace> {
        let Quotas { rate, burst, cost_rate, .. } = match C::SCOPE {
            Scope::Pipeline => plan.quotas,
            _ => plan.workloads[workload].quotas,
        };
        Some(if Self::COUNTS_COST { Pace::new(cost_rate?, 1) } else { Pace::new(rate?, burst) })
    }

    #[inline]
    fn place(claim: Claim<'_>) -> usize {
        match C::SCOPE {
            Scope::Workload => claim.workload.get(),
            Scope::Partition => claim.partition.get(),
            _ => 0,
        }
    }
}

impl<C: Counting> Limit for Rates<C> {
    const SCOPE: Scope = C::SCOPE;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let subjects = if C::SCOPE == Scope::Pipeline { 1 } else { plan.workloads.len() };
        let account = |workload| Account {
            workload,
            pace: Self::pace(plan, workload),
            paid: PaidUntil::default(),
        };
        let accounts = (0..subjects).map(WorkloadIndex::new).map(account).collect();
        Self { accounts, counting: PhantomData }
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        for account in &mut self.accounts {
            let new = Self::pace(plan, account.workload);
            if let Some(old) = std::mem::replace(&mut account.pace, new) {
                account.paid = old.convert(account.paid, new, now);
            }
        }
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        match self.room_at(claim, Ahead::default(), now) {
            Some((at, obstacle)) if at > now => Err(obstacle),
            _ => Ok(()),
        }
    }

    #[inline]
    fn room_at(&self, claim: Claim<'_>, ahead: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        let Account { pace, paid, .. } = self.accounts[Self::place(claim)];
        let ahead = if Self::COUNTS_COST { ahead.cost } else { ahead.calls };
        pace.map(|pace| (pace.room_at(paid, ahead, now), pace.obstacle(C::OPTION)))
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        if let Account { pace: Some(pace), paid, .. } = &mut self.accounts[Self::place(claim)] {
            let units = if Self::COUNTS_COST { claim.cost } else { 1 };
            *paid = pace.charge(*paid, units, claim.since, now);
        }
    }

    fn open(&mut self, new: &NewPartition<'_>, _: &mut Effects) {
        if C::SCOPE == Scope::Partition {
            let fresh = Account { paid: PaidUntil::default(), ..self.accounts[new.workload] };
            new.put(&mut self.accounts, fresh);
        }
    }

    fn remembers(&self, partition: PartitionKey, now: Nanos) -> bool {
        C::SCOPE == Scope::Partition && self.accounts[partition].paid.is_owing(now)
    }
}
