//! `rate` and `cost_rate`, by the generic cell rate algorithm.

use std::marker::PhantomData;

use workload_options::{Key, Rate};

use super::limit::{Ahead, Claim, Limit, NewPartition, Scope, Surroundings};
use crate::clock::{LONGEST, Nanos};
use crate::config::{PipelinePlan, Quotas};
use crate::effect::Effects;
use crate::error::Obstacle;
use crate::index::{PartitionKey, WorkloadIndex};
use crate::lease::{Allowance, RateShare, Usage};

/// Work that has waited is charged as of when it could have started, but at most this long ago. So a
/// late timer loses none of the rate.
pub(super) const CATCH_UP: Nanos = 10_000_000;

/// A rate, and how far ahead of it work may run.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pace {
    rate: Rate,
    burst: u32,
    tolerance: Nanos,
}

/// When all that has started will have been paid for.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PaidUntil(Nanos);

impl Pace {
    pub(super) fn new(rate: Rate, burst: u32) -> Self {
        Self { rate, burst, tolerance: rate.time_for(1).saturating_mul(u64::from(burst) - 1) }
    }

    fn slowed_to(self, per_second: f64) -> Self {
        if per_second < self.rate.per_second() {
            Self::new(Rate::at_most(per_second), self.burst)
        } else {
            self
        }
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
    configured: Option<Pace>,
    /// The same, unless a fleet shares the rate. With no share, debts run down at the last pace.
    pace: Option<Pace>,
    share: Option<RateShare>,
    paid: PaidUntil,
}

impl Account {
    /// After a change of the configuration or of the share.
    fn set_pace(&mut self, now: Nanos) {
        let new = self.configured.map(|configured| match self.share {
            Some(RateShare { per_second: 0.0, .. }) => self.pace.unwrap_or(configured),
            Some(share) => configured.slowed_to(share.per_second),
            None => configured,
        });
        if let Some(old) = std::mem::replace(&mut self.pace, new) {
            self.paid = old.convert(self.paid, new, now);
        }
    }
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

    /// A workload in a fleet has no partitions.
    fn place_of(item: Option<WorkloadIndex>) -> Option<usize> {
        (item.is_none() == (C::SCOPE == Scope::Pipeline))
            .then(|| item.map_or(0, WorkloadIndex::get))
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
        let account = |workload| {
            let pace = Self::pace(plan, workload);
            Account { workload, configured: pace, pace, share: None, paid: PaidUntil::default() }
        };
        let accounts = (0..subjects).map(WorkloadIndex::new).map(account).collect();
        Self { accounts, counting: PhantomData }
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        for account in &mut self.accounts {
            account.configured = Self::pace(plan, account.workload);
            account.set_pace(now);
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
        let account = &self.accounts[Self::place(claim)];
        let (pace, ahead) =
            (account.pace?, if Self::COUNTS_COST { ahead.cost } else { ahead.calls });
        let at = pace.room_at(account.paid, ahead, now);
        let Some(share) = account.share else { return Some((at, pace.obstacle(C::OPTION))) };
        let obstacle = Obstacle::FleetRate(C::OPTION, account.configured?.rate);
        Some((if share.per_second > 0.0 { at } else { Nanos::MAX }, obstacle))
    }

    fn soonest_room(
        &self,
        claim: Claim<'_>,
        ahead: Ahead,
        now: Nanos,
    ) -> Option<(Nanos, Obstacle)> {
        let mut account = self.accounts[Self::place(claim)];
        let Some(share) = &mut account.share else { return self.room_at(claim, ahead, now) };
        share.per_second = share.prospect;
        account.set_pace(now);
        let (_, obstacle) = self.room_at(claim, ahead, now)?;
        let ahead = if Self::COUNTS_COST { ahead.cost } else { ahead.calls };
        Some((account.pace?.room_at(account.paid, ahead, now), obstacle))
    }

    fn follow_fleet(&mut self, item: Option<WorkloadIndex>, allowance: &Allowance, now: Nanos) {
        if let Some(account) = Self::place_of(item).map(|place| &mut self.accounts[place]) {
            account.share = allowance.rates[usize::from(Self::COUNTS_COST)];
            account.set_pace(now);
        }
    }

    fn tell_fleet(&self, item: Option<WorkloadIndex>, usage: &mut Usage, now: Nanos) {
        if let Some(Account { pace: Some(pace), paid, .. }) =
            Self::place_of(item).map(|it| self.accounts[it])
        {
            let seconds = paid.0.saturating_sub(now) as f64 * 1e-9;
            usage.debts[usize::from(Self::COUNTS_COST)] = seconds * pace.rate.per_second();
        }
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
