//! What each kind of limit says and does, and the rules that ask them all.
//!
//! Every `match` here names every kind, so a new one does not compile until each question has its answer.

use super::LimitKind::{self, *};
use super::kind::Kinds;
use super::pace::StartTimes;
use super::rate::RateLimit;
use super::{Ahead, Claim, FinishedRun, Grant, LimitScope, Limits, Nested, SlotUse, Stated, route};
use crate::clock::{Nanos, seconds};
use crate::effect::Effects;
use crate::error::{Cause, Limit};
use crate::index::WorkloadIndex;

/// The first limit in the way.
pub(crate) struct Blocked {
    pub(crate) kind: LimitKind,
    pub(crate) limit: Limit,
}

/// When time alone will have made room in a limit.
#[derive(Clone, Copy)]
pub(crate) struct RoomAt {
    pub(crate) at: Nanos,
    pub(crate) limit: Limit,
}

#[inline(always)]
fn within(has_room: bool, limit: Limit) -> Result<(), Limit> {
    if has_room { Ok(()) } else { Err(limit) }
}

// Each kind.
impl Limits {
    #[inline(always)]
    fn rate(&self, kind: LimitKind, of: WorkloadIndex) -> Option<&RateLimit> {
        match kind {
            PartitionRate | PipelineRate => Some(&self.item(kind, of).rate),
            WorkloadCostRate | PipelineCostRate => Some(&self.item(kind, of).cost_rate),
            TenantRate => Some(&self.tenant_rate),
            PipelineSlots | WorkloadSlots | TenantSlots | Breaker | Route | Pause
            | WorkloadCost | PipelineCost => None,
        }
    }

    #[inline(always)]
    fn rate_mut(&mut self, kind: LimitKind, of: WorkloadIndex) -> Option<&mut RateLimit> {
        match kind {
            PartitionRate | PipelineRate => Some(&mut self.item_mut(kind, of).rate),
            WorkloadCostRate | PipelineCostRate => Some(&mut self.item_mut(kind, of).cost_rate),
            TenantRate => Some(&mut self.tenant_rate),
            PipelineSlots | WorkloadSlots | TenantSlots | Breaker | Route | Pause
            | WorkloadCost | PipelineCost => None,
        }
    }

    /// Whether such work meets it. Work that is running when it comes to apply acquires it then, unless only
    /// time makes room in it.
    pub(super) fn applies(&self, kind: LimitKind, to: WorkloadIndex, stated: Stated) -> bool {
        match kind {
            PipelineSlots | WorkloadSlots => true,
            TenantSlots => self.plan.max_per_tenant.is_some(),
            Breaker => self.workloads[to].breaker.is_some(),
            Route => self.plan.is_adaptive && to == WorkloadIndex::DIRECT,
            Pause => stated == Stated::Outbound,
            // A stated cost is counted even with no limit, for the statistics.
            WorkloadCost | PipelineCost => {
                stated != Stated::Nothing
                    || self.workloads[to].item.max_cost.or(self.pipeline.max_cost).is_some()
            }
            PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate | PipelineRate => {
                self.rate(kind, to).is_some_and(RateLimit::is_set)
            }
        }
    }

    #[inline(always)]
    pub(super) fn check_one(
        &self,
        kind: LimitKind,
        claim: &Claim<'_>,
        now: Nanos,
    ) -> Result<(), Limit> {
        let item = self.item(kind, claim.workload);
        match kind {
            PipelineSlots => {
                within(item.in_use < self.slot_limit, Limit::PipelineSlots(self.slot_limit))?;
                within(item.in_use < item.share, Limit::FleetSlots(item.share))
            }
            WorkloadSlots => {
                let slots = &self.partitions[claim.partition].slots;
                slots.check()?;
                within(slots.get().in_use < item.share, Limit::FleetSlots(item.share))
            }
            TenantSlots => self.tenants.check(claim.tenant, self.plan.max_per_tenant),
            Breaker => {
                within(self.next_trial(claim, now).is_none_or(|at| at <= now), Limit::Breaker)
            }
            Route => self.full_route(claim.partition, now).map_or(Ok(()), Err),
            Pause => within(
                self.partitions[claim.partition].pause.held_until(claim).is_none_or(|at| at <= now),
                Limit::RetryAfter,
            ),
            WorkloadCost | PipelineCost => item.max_cost.map_or(Ok(()), |most| {
                within(item.cost + u128::from(claim.cost) <= most.into(), Limit::Cost(most))
            }),
            PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate | PipelineRate => {
                match self.rate(kind, claim.workload) {
                    Some(it) => it.check(claim, now),
                    None => Ok(()),
                }
            }
        }
    }

    /// For work that has this much ahead of it. If it `is_hopeful`, all goes as well as it can.
    pub(super) fn room_in(
        &self,
        kind: LimitKind,
        claim: &Claim<'_>,
        ahead: Ahead,
        is_hopeful: bool,
        now: Nanos,
    ) -> Option<RoomAt> {
        let (at, limit) = match kind {
            PipelineSlots | WorkloadSlots | TenantSlots | WorkloadCost | PipelineCost => {
                return None;
            }
            Breaker => (self.next_trial(claim, now)?, Limit::Breaker),
            // A review may make room.
            Route => {
                let (limit, (controller, key)) =
                    (self.full_route(claim.partition, now)?, self.route(claim.partition)?);
                let wait = controller.review_at(key)? - seconds(now);
                (now + (wait.max(0.0) * 1e9) as Nanos + 1_000, limit)
            }
            Pause => (self.partitions[claim.partition].pause.held_until(claim)?, Limit::RetryAfter),
            PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate | PipelineRate => {
                let rate = self.rate(kind, claim.workload)?;
                (rate.room_at(claim, ahead, is_hopeful, now)?, rate.limit()?)
            }
        };
        Some(RoomAt { at, limit })
    }

    pub(super) fn refusal_of(
        &self,
        kind: LimitKind,
        claim: &Claim<'_>,
        now: Nanos,
    ) -> Option<Cause> {
        match kind {
            PipelineSlots | WorkloadSlots | TenantSlots | Pause => None,
            Breaker => (self.next_trial(claim, now)? > now).then_some(Cause::BreakerOpen),
            // A limit that is enforced refuses no newcomer: the oldest of the greediest route makes way.
            Route => {
                let (controller, key) = self.route(claim.partition)?;
                Some(Cause::RouteOverloaded { limit: controller.would_refuse(key, seconds(now))? })
            }
            WorkloadCost | PipelineCost => {
                let max_cost = self.item(kind, claim.workload).max_cost?;
                (claim.cost > max_cost).then_some(Cause::TooCostly { cost: claim.cost, max_cost })
            }
            PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate | PipelineRate => {
                self.rate(kind, claim.workload)?.refusal(claim)
            }
        }
    }

    #[inline(always)]
    pub(super) fn acquire_one(&mut self, kind: LimitKind, claim: &Claim<'_>, now: Nanos) {
        match kind {
            PipelineSlots => self.pipeline.in_use += 1,
            WorkloadSlots => self.count_in_partition(claim, 1),
            TenantSlots => self.tenants.acquire(claim.tenant),
            Breaker => self.change_breaker(claim, |it, plan| it.acquire(plan, claim, now)),
            Route => self.tell_route(claim.partition, |it, key| it.started(key, seconds(now))),
            Pause => self.partitions[claim.partition].pause.acquire(claim, now),
            WorkloadCost | PipelineCost => {
                self.item_mut(kind, claim.workload).cost += u128::from(claim.cost)
            }
            PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate | PipelineRate => {
                if let Some(it) = self.rate_mut(kind, claim.workload) {
                    it.acquire(claim, now);
                }
            }
        }
    }

    #[inline(always)]
    fn release_one(&mut self, kind: LimitKind, claim: &Claim<'_>, used: SlotUse, now: Nanos) {
        match kind {
            PipelineSlots => self.pipeline.in_use -= 1,
            WorkloadSlots => self.count_in_partition(claim, -1),
            TenantSlots => self.tenants.release(claim.tenant),
            Breaker => self.change_breaker(claim, |it, _| it.release(claim)),
            Route => self.tell_route(claim.partition, |it, key| {
                it.ended(key, route::end_of(claim, used), seconds(now));
            }),
            WorkloadCost | PipelineCost => {
                self.item_mut(kind, claim.workload).cost -= u128::from(claim.cost)
            }
            Pause | PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate
            | PipelineRate => {}
        }
    }

    /// It comes before `release`, if the workload `learns`.
    pub(crate) fn learn(
        &mut self,
        claim: &Claim<'_>,
        grant: Grant,
        run: &FinishedRun,
        effects: &mut Effects,
    ) {
        for kind in grant.owned() {
            match kind {
                WorkloadSlots => self.teach_elastic(claim, run, effects),
                Breaker => self.teach_breaker(claim, run, effects),
                Route => {
                    route::report_long_poll(&mut self.partitions[claim.partition], run, effects)
                }
                PipelineSlots | TenantSlots | Pause | WorkloadCost | PipelineCost
                | PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate
                | PipelineRate => {}
            }
        }
    }

    #[inline]
    fn next_trial(&self, claim: &Claim<'_>, now: Nanos) -> Option<Nanos> {
        self.partitions[claim.partition].breaker.next_trial(
            self.workloads[claim.workload].breaker?,
            claim,
            now,
        )
    }
}

// All that a piece of work meets.
impl Limits {
    #[inline(always)]
    pub(super) fn kinds(&self, claim: &Claim<'_>) -> Kinds {
        self.workloads[claim.workload].active[claim.stated as usize]
    }

    fn enforced(&self, claim: &Claim<'_>) -> Kinds {
        self.kinds(claim).without(self.workloads[claim.workload].observed)
    }

    /// A limit with no room lets work pass only if that `can_borrow` it.
    #[inline(always)]
    pub(crate) fn check(
        &self,
        claim: &Claim<'_>,
        now: Nanos,
        can_borrow: impl Fn(LimitKind) -> bool,
    ) -> Result<Grant, Blocked> {
        self.check_among(self.kinds(claim), claim, now, can_borrow)
    }

    /// The same for work that states nothing, in a workload whose limits `are_common` and include no rate.
    #[inline(always)]
    pub(crate) fn check_common(&self, workload: WorkloadIndex) -> Option<Grant> {
        debug_assert!(self.are_common(workload) && !self.need_time(workload));
        self.check_among(Kinds::COMMON, &Claim::plain(workload), 0, |_| false).ok()
    }

    #[inline(always)]
    fn check_among(
        &self,
        kinds: Kinds,
        claim: &Claim<'_>,
        now: Nanos,
        can_borrow: impl Fn(LimitKind) -> bool,
    ) -> Result<Grant, Blocked> {
        let mut grant = Grant::of(kinds);
        kinds.try_each(
            #[inline(always)]
            |kind| {
                let Err(limit) = self.check_one(kind, claim, now) else { return Ok(()) };
                let borrows = kind.nested() == Nested::Borrows && can_borrow(kind);
                grant.borrowed.set(kind, borrows);
                if borrows || !self.enforces(kind, claim.workload) {
                    Ok(())
                } else {
                    Err(Blocked { kind, limit })
                }
            },
        )?;
        Ok(grant)
    }

    pub(crate) fn has_room(&self, claim: &Claim<'_>, scope: LimitScope, now: Nanos) -> bool {
        self.enforced(claim)
            .all(|kind| kind.scope() != scope || self.check_one(kind, claim, now).is_ok())
    }

    /// As `check`, but work may exceed a limit on what runs at once if it `may_exceed` that.
    pub(crate) fn check_exceeding(
        &self,
        claim: &Claim<'_>,
        now: Nanos,
        mut may_exceed: impl FnMut(&Blocked) -> bool,
    ) -> Option<Grant> {
        let may_pass = self.enforced(claim).all(|kind| match self.check_one(kind, claim, now) {
            Ok(()) => true,
            Err(limit) => kind.nested() != Nested::Waits && may_exceed(&Blocked { kind, limit }),
        });
        may_pass.then(|| Grant::of(self.kinds(claim)))
    }

    /// When time will have opened the limits of one scope. It is never, if it is not time that they lack.
    pub(crate) fn room_at(&self, claim: &Claim<'_>, scope: LimitScope, now: Nanos) -> Nanos {
        let kinds = self.enforced(claim).filter(|kind| kind.scope() == scope);
        let rooms =
            kinds.filter_map(|kind| self.room_in(kind, claim, Ahead::default(), false, now));
        rooms.map(|it| it.at).filter(|at| *at > now).max().unwrap_or(Nanos::MAX)
    }

    /// The last of the limits that time opens, if all goes as well as it can. Work is refused only if that is
    /// too late.
    pub(crate) fn soonest_room(
        &self,
        claim: &Claim<'_>,
        now: Nanos,
        ahead: impl Fn(LimitScope) -> Ahead,
    ) -> Option<RoomAt> {
        let room = |kind: LimitKind| self.room_in(kind, claim, ahead(kind.scope()), true, now);
        self.enforced(claim)
            .without(Kinds::SLOTS)
            .filter_map(room)
            .filter(|it| it.at > now)
            .min_by_key(|it| std::cmp::Reverse(it.at))
    }

    /// Why work that cannot start must not wait either.
    pub(crate) fn refusal(&self, claim: &Claim<'_>, now: Nanos) -> Option<Cause> {
        self.enforced(claim).find_map(|kind| self.refusal_of(kind, claim, now))
    }

    /// Whether a limit that the workload's work has hit is a rate that a fleet shares.
    pub(crate) fn is_shared(&self, limit: Limit, workload: WorkloadIndex) -> bool {
        let mut rates = LimitKind::ALL.into_iter().filter_map(|kind| self.rate(kind, workload));
        rates.any(|it| it.bucket().is_some() && it.limit() == Some(limit))
    }

    #[inline(always)]
    pub(crate) fn acquire(&mut self, &claim: &Claim<'_>, grant: Grant, now: Nanos) {
        grant.owned().each(
            #[inline(always)]
            move |kind| self.acquire_one(kind, &claim, now),
        );
    }

    /// When work that has its slot may start, if that is not now.
    pub(crate) fn start_times(&self, claim: &Claim<'_>, now: Nanos) -> Option<StartTimes> {
        let each = self
            .enforced(claim)
            .filter_map(|kind| self.rate(kind, claim.workload)?.start_times(claim, now));
        each.reduce(|a, b| StartTimes { next: a.next.max(b.next), free: a.free.max(b.free) })
    }

    /// The work will wait for the first of those times that is free.
    pub(crate) fn reserve_start(&mut self, claim: &Claim<'_>, now: Nanos) {
        for kind in self.kinds(claim) {
            if let Some(it) = self.rate_mut(kind, claim.workload) {
                it.reserve_start(claim, now);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn start(&mut self, claim: &Claim<'_>, grant: Grant, now: Nanos) {
        for kind in grant.owned().among(Kinds::RATES) {
            if let Some(it) = self.rate_mut(kind, claim.workload) {
                it.start(claim, now);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, &claim: &Claim<'_>, grant: Grant, used: SlotUse, now: Nanos) {
        if !grant.skipped.is_empty() {
            self.count_skipped(claim.workload, grant, -1);
        }
        grant.owned().without(Kinds::RATES).each(
            #[inline(always)]
            move |kind| self.release_one(kind, &claim, used, now),
        );
    }
}
