//! The only answer to "may this start?", but for threads, which are the lane's.
//!
//! No work starts without a [`Grant`], and only the checks in `rules` make one. Each workload's *active* limits
//! are worked out when it is configured, by asking every kind. Work meets only those, so a limit that it does
//! not have costs it nothing.

mod breaker;
mod claim;
mod debts;
mod item;
mod kind;
mod observe;
mod pace;
mod partition;
mod pause;
mod rate;
mod retry_budget;
mod route;
mod rules;
mod run_times;
mod slots;

use std::mem;
use std::sync::Arc;

use crate::chain::Attempt;
use crate::clock::{Clock, Nanos, seconds};
use crate::config::{Lane, PipelinePlan, WorkloadPlan};
use crate::contain;
use crate::control::adaptive::{Controller, RouteKey};
use crate::control::elastic::LimitAlgorithm;
use crate::effect::{Effect, Effects};
use crate::error::{Cause, Label, Limit};
use crate::fingerprint::{Outbound, Refusing, Reply};
use crate::fleet::lease::{Allowance, Resource, Usage};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::name::PartitionName;
use crate::report::snapshot::RouteSnapshot;
use crate::report::{AdaptiveChange, shortened};
use breaker::{Breaker, BreakerPlan};
pub(crate) use claim::{Ahead, Claim, FinishedRun, LimitScope, SlotUse, Stated, Subject};
use item::{ItemLimits, WorkloadLimits};
use kind::Kinds;
pub(crate) use kind::{Grant, LimitKind, Nested};
pub(crate) use observe::Outlook;
use observe::SimulatedQueue;
pub(crate) use pace::CATCH_UP;
use partition::{Opening, Partition};
use rate::{Counts, RateLimit};
use retry_budget::RetryBudget;
pub(crate) use route::BLOCKING_MILLIS;
pub(crate) use rules::{Blocked, RoomAt};
pub(crate) use slots::Slots;
use slots::{Fault, PartitionSlots, TenantSlots};

/// Every limit of one pipeline.
pub(crate) struct Limits {
    pipeline: ItemLimits,
    /// The pipeline's `max_concurrent`, or what takes its place once work has named a partition.
    slot_limit: usize,
    tenants: TenantSlots,
    tenant_rate: RateLimit,
    workloads: Vec<WorkloadLimits>,
    /// First one for each workload's work that names none.
    partitions: Vec<Partition>,
    controller: Controller,
    simulated: SimulatedQueue,
    count_only_slots: bool,
    observes_any: bool,
    plan: PipelinePlan,
    labels: Vec<Arc<Label>>,
    lane: Lane,
    clock: Clock,
}

fn new_algorithm(plan: &WorkloadPlan) -> Option<Box<dyn LimitAlgorithm>> {
    Some(plan.elastic.as_ref()?.algorithm.as_ref()?.0())
}

/// The limit of a partition whose workload has none.
fn default_limit(plan: &PipelinePlan) -> usize {
    let is_derived = plan.max_concurrent_if_split.is_some() && !plan.is_observed;
    if is_derived { plan.max_concurrent } else { usize::MAX }
}

impl Limits {
    pub(crate) fn new(plan: &PipelinePlan, lane: Lane, clock: Clock) -> Self {
        let each = || (0..).map(WorkloadIndex::new).zip(&plan.workloads);
        let workloads = each().map(|(index, own)| WorkloadLimits::new(index, own));
        let partitions = each().map(|(index, own)| {
            Partition::new(index, PartitionSlots::new(own, new_algorithm(own)), 0)
        });
        let mut limits = Self {
            pipeline: ItemLimits::new(Counts::Calls),
            slot_limit: 0,
            tenants: TenantSlots::default(),
            tenant_rate: RateLimit::new(Counts::CallsOfTenant),
            workloads: workloads.collect(),
            partitions: partitions.collect(),
            controller: Controller::new(plan.is_observed),
            simulated: SimulatedQueue::default(),
            count_only_slots: true,
            observes_any: false,
            plan: plan.clone(),
            labels: plan.labels(),
            lane,
            clock,
        };
        limits.apply_plan(0, &mut Effects::new());
        limits
    }

    /// Says whether other limits are active or observed now, so that running work must `catch_up`.
    pub(crate) fn tune(&mut self, plan: &PipelinePlan, now: Nanos, effects: &mut Effects) -> bool {
        let workloads = (0..self.workloads.len()).map(WorkloadIndex::new);
        let before = Vec::from_iter(workloads.clone().map(|it| self.slots(Some(it)).limit));
        self.plan = plan.clone();
        let has_other_limits = self.apply_plan(now, effects);
        for (it, before) in workloads.zip(before) {
            effects.extend(Effect::limit_changed(
                &self.labels[it],
                before,
                self.slots(Some(it)).limit,
            ));
        }
        has_other_limits
    }

    fn apply_plan(&mut self, now: Nanos, effects: &mut Effects) -> bool {
        let plan = &self.plan;
        let is_split = self.partitions.len() > self.workloads.len();
        self.slot_limit =
            if is_split { plan.slots_of_all_partitions() } else { plan.max_concurrent };
        self.pipeline.tune(plan.quotas, plan.quotas, now, effects);
        self.tenant_rate.tune(plan.rate_per_tenant, plan.quotas.burst, now, effects);
        for (limits, own) in self.workloads.iter_mut().zip(&plan.workloads) {
            limits.tune(own, plan.quotas, now, effects);
        }
        for Partition { workload, slots, breaker, .. } in &mut self.partitions {
            slots.tune(&plan.workloads[*workload], default_limit(plan));
            if self.workloads[*workload].breaker.is_none() {
                *breaker = Breaker::new(now);
            }
        }
        self.controller.set_observed(plan.is_observed, seconds(now));
        self.simulated.forget_lines();
        self.find_active()
    }

    /// Says whether they have changed.
    fn find_active(&mut self) -> bool {
        let mut has_changed = false;
        for (place, own) in self.plan.workloads.iter().enumerate() {
            let workload = WorkloadIndex::new(place);
            let active =
                Stated::ALL.map(|stated| Kinds::that(|kind| self.applies(kind, workload, stated)));
            let observed = Kinds::that(|kind| {
                match kind.is_of_pipeline() || workload == WorkloadIndex::DIRECT {
                    true => self.plan.is_observed,
                    false => own.is_observed,
                }
            });
            let limits = &mut self.workloads[workload];
            has_changed |= (limits.active, limits.observed) != (active, observed);
            (limits.active, limits.observed) = (active, observed);
            limits.learns = own.elastic.is_some()
                || own.breaker.is_some()
                || limits.always().has(LimitKind::Route);
            self.count_only_slots &=
                observed.is_empty() && limits.always().without(Kinds::SLOTS).is_empty();
        }
        self.observes_any = self.workloads.iter().any(|it| !it.observed.is_empty());
        has_changed
    }

    #[inline(always)]
    fn item(&self, kind: LimitKind, of: WorkloadIndex) -> &ItemLimits {
        if kind.is_of_pipeline() { &self.pipeline } else { &self.workloads[of].item }
    }

    #[inline(always)]
    fn item_mut(&mut self, kind: LimitKind, of: WorkloadIndex) -> &mut ItemLimits {
        if kind.is_of_pipeline() { &mut self.pipeline } else { &mut self.workloads[of].item }
    }

    /// A workload's, or else the pipeline's.
    #[inline]
    fn item_of(&self, of: Option<WorkloadIndex>) -> &ItemLimits {
        of.map_or(&self.pipeline, |it| &self.workloads[it].item)
    }

    #[inline]
    fn enforces(&self, kind: LimitKind, workload: WorkloadIndex) -> bool {
        !(self.observes_any && self.workloads[workload].observed.has(kind))
    }

    // What follows from the active limits.

    /// Whether all that can hold up work here is a count of slots. Then only an end makes room. It never
    /// becomes so again, since work may still be set aside for a limit that has been removed.
    #[inline]
    pub(crate) fn count_only_slots(&self) -> bool {
        self.count_only_slots
    }

    #[inline]
    pub(crate) fn observes_any(&self) -> bool {
        self.observes_any
    }

    /// Whether the workload's work holds only the commonest limits, and they are enforced. It may meet rates too,
    /// which `need_time`.
    pub(crate) fn are_common(&self, workload: WorkloadIndex) -> bool {
        self.workloads[workload].always().without(Kinds::RATES) == Kinds::COMMON
            && !self.observes_any
    }

    #[inline(always)]
    pub(crate) fn may_miss_success(&self, workload: WorkloadIndex) -> bool {
        self.partitions[PartitionKey::unnamed(workload)].slots.may_miss_success()
    }

    /// Whether the limits of work that states nothing must be told the exact time of its start.
    #[inline(always)]
    pub(crate) fn need_time(&self, workload: WorkloadIndex) -> bool {
        !self.workloads[workload].always().without(Kinds::SLOTS).is_empty()
    }

    #[inline(always)]
    pub(crate) fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.workloads[workload].learns
    }

    /// Whether the workload's waiting work must be known by partition: to tell partitions apart, since a
    /// breaker may come to refuse it, or since it may fill the queue while it waits for its own rate.
    #[inline]
    pub(crate) fn goes_by_partition(&self, workload: WorkloadIndex) -> bool {
        let kinds = [LimitKind::Breaker, LimitKind::PartitionRate, LimitKind::WorkloadCostRate];
        !self.count_only_slots
            && (self.is_split(workload)
                || kinds.into_iter().any(|it| self.workloads[workload].always().has(it)))
    }

    #[inline]
    pub(crate) fn goes_by_tenant(&self) -> bool {
        self.tenant_rate.is_set()
    }

    // Partitions.

    /// The copy of a workload's limits for this name. It lasts until the next call, or while work is in it.
    #[inline]
    pub(crate) fn partition(
        &mut self,
        workload: WorkloadIndex,
        name: &PartitionName,
        now: Nanos,
        effects: &mut Effects,
    ) -> PartitionKey {
        let known = self.workloads[workload].names.find(name.hash());
        let key = known.unwrap_or_else(|| self.open_partition(workload, name, now, effects));
        self.partitions[key].last_used = now;
        key
    }

    fn open_partition(
        &mut self,
        workload: WorkloadIndex,
        name: &PartitionName,
        now: Nanos,
        effects: &mut Effects,
    ) -> PartitionKey {
        let own = &mut self.workloads[workload];
        let (key, name) = match own.names.add(name.hash(), &self.partitions, own.breaker, now) {
            Opening::Own(key) => (key, Some(shortened(name.text()).into())),
            Opening::FirstShared(key) => (key, None),
            Opening::Shared(key) => return key,
        };
        // A client that calls one host has its work in that partition.
        if let Some(fleet) = &mut own.fleet
            && own.item.in_use == 0
            && fleet.partition == PartitionKey::unnamed(workload)
        {
            fleet.partition = key;
        }
        let (plan, is_route) = (&self.plan.workloads[workload], own.always().has(LimitKind::Route));
        let algorithm = contain::pure(|| new_algorithm(plan)).unwrap_or_else(|fault| {
            effects.extend(self.dismiss(workload, &fault, ()));
            None
        });
        let mut new = Partition {
            name,
            is_route,
            ..Partition::new(workload, PartitionSlots::new(plan, algorithm), now)
        };
        new.slots.tune(plan, default_limit(&self.plan));
        if let Some(place) = self.partitions.get_mut(key.get()) {
            let mut old = mem::replace(place, new);
            self.workloads[workload].open_breakers -= usize::from(old.breaker.is_open());
            effects.extend(
                old.slots.elastic().is_some().then(|| Effect::Discard(Box::new(old.slots))),
            );
        } else {
            self.partitions.push(new);
        }
        self.tell_route(key, |it, route| it.open(route, seconds(now)));
        (self.slot_limit, self.count_only_slots) = (self.plan.slots_of_all_partitions(), false);
        key
    }

    #[inline]
    pub(crate) fn partition_name(&self, partition: PartitionKey) -> Option<&Arc<str>> {
        self.partitions[partition].name.as_ref()
    }

    /// Work has been accepted into a named partition, or has left it.
    #[inline]
    pub(crate) fn count_use(&mut self, partition: PartitionKey, change: isize) {
        let users = &mut self.partitions[partition].users;
        *users = users.wrapping_add_signed(change);
    }

    /// Whether any of the workload's work has named a partition.
    #[inline]
    pub(crate) fn is_split(&self, workload: WorkloadIndex) -> bool {
        self.named_partitions(workload) > 0
    }

    #[inline]
    pub(crate) fn named_partitions(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].names.len()
    }

    #[inline(always)]
    fn count_in_partition(&mut self, claim: &Claim<'_>, change: isize) {
        let (slots, own) =
            (&mut self.partitions[claim.partition].slots, &mut self.workloads[claim.workload]);
        slots.count(change);
        own.item.in_use = own.item.in_use.wrapping_add_signed(change);
        if let Some(fleet) = &mut own.fleet {
            fleet.fullest.count(slots.get().in_use - usize::from(change > 0), change);
        }
    }

    fn change_breaker(
        &mut self,
        claim: &Claim<'_>,
        change: impl FnOnce(&mut Breaker, BreakerPlan),
    ) {
        let (breaker, own) =
            (&mut self.partitions[claim.partition].breaker, &mut self.workloads[claim.workload]);
        let Some(plan) = own.breaker else { return };
        own.open_breakers -= usize::from(breaker.is_open());
        change(breaker, plan);
        own.open_breakers += usize::from(breaker.is_open());
    }

    fn teach_breaker(&mut self, claim: &Claim<'_>, run: &FinishedRun, effects: &mut Effects) {
        self.change_breaker(claim, |it, plan| it.learn(plan, claim, run));
        let Partition { breaker, name, .. } = &mut self.partitions[claim.partition];
        if let Some(incident) = breaker.incident(&self.labels[claim.workload], name.as_deref()) {
            effects.push(incident);
        }
    }

    #[inline]
    pub(crate) fn open_breakers(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].open_breakers
    }

    fn teach_elastic(&mut self, claim: &Claim<'_>, run: &FinishedRun, effects: &mut Effects) {
        let slots = &mut self.partitions[claim.partition].slots;
        let Some(elastic) = slots.elastic() else { return };
        if let Some(fleet) = &self.workloads[claim.workload].fleet {
            elastic.follow_fleet(None, fleet.clock_offset);
        }
        let (before, fault) =
            (slots.get().limit, slots.learn(run, self.clock.since_epoch(run.ended)));
        if let Some(change) =
            Effect::limit_changed(&self.labels[claim.workload], before, slots.get().limit)
        {
            effects.push(change);
        }
        if let Some(Fault(fault, algorithm)) = fault {
            effects.extend(self.dismiss(claim.workload, &fault, algorithm));
        }
    }

    fn dismiss(
        &self,
        of: WorkloadIndex,
        fault: &str,
        algorithm: impl Send + 'static,
    ) -> [Effect; 2] {
        Effect::dismiss(
            &format!("limit algorithm of {}", self.labels[of]),
            self.lane,
            fault,
            algorithm,
        )
    }

    pub(crate) fn hear(
        &mut self,
        partition: PartitionKey,
        call: &Arc<Outbound>,
        reply: Reply,
        now: Nanos,
    ) -> Refusing {
        self.partitions[partition].pause.hear(call, reply, now)
    }

    fn retry_budget(&mut self, partition: PartitionKey, now: Nanos) -> &mut RetryBudget {
        self.partitions[partition]
            .retry_budget
            .get_or_insert_with(|| Box::new(RetryBudget::new(now)))
    }

    pub(crate) fn earn_retry(&mut self, partition: PartitionKey, now: Nanos) {
        let percent = self.plan.workloads[self.partitions[partition].workload].retry_budget;
        self.retry_budget(partition, now).earn(percent, now);
    }

    pub(crate) fn spend_retry(&mut self, partition: PartitionKey, now: Nanos) -> bool {
        self.retry_budget(partition, now).spend(now)
    }

    // The adaptive layer's routes, whose limits also go by arrivals and by time.

    #[inline]
    pub(crate) fn controller(&mut self) -> Option<&mut Controller> {
        Some(&mut self.controller).filter(|_| self.plan.is_adaptive)
    }

    #[inline]
    pub(crate) fn route(&self, partition: PartitionKey) -> Option<(&Controller, RouteKey)> {
        (self.plan.is_adaptive && self.partitions[partition].is_route)
            .then_some((&self.controller, RouteKey(partition.get())))
    }

    #[inline(always)]
    pub(crate) fn tell_route(
        &mut self,
        partition: PartitionKey,
        event: impl FnOnce(&mut Controller, RouteKey),
    ) {
        if let Some((_, key)) = self.route(partition) {
            event(&mut self.controller, key);
        }
    }

    /// Whether `screen` may refuse the route's requests, or must see them.
    pub(crate) fn screens(&self, partition: PartitionKey, now: Nanos) -> bool {
        self.route(partition).is_some_and(|(it, route)| it.screens(route, seconds(now)))
    }

    pub(crate) fn screen(
        &mut self,
        partition: PartitionKey,
        attempt: &Attempt,
        priority: i32,
        now: Nanos,
    ) -> Option<Cause> {
        let (_, route) = self.route(partition).filter(|_| !self.plan.is_observed)?;
        route::screen(&mut self.controller, route, attempt, priority, seconds(now))
    }

    /// Whether requests may start unchecked, and be counted later: only the controller and a number of slots
    /// apply to them, the controller has no limit, and so many of the slots are free.
    #[inline]
    pub(crate) fn may_go_unchecked(&self, free_slots: usize) -> bool {
        let Slots { in_use, limit } = self.slots(None);
        self.controller.may_hear_later()
            && self.workloads[WorkloadIndex::DIRECT].always() == Kinds::ADAPTIVE
            && self.plan.workloads[WorkloadIndex::DIRECT].max_concurrent.is_none()
            && !self.observes_any
            && limit.saturating_sub(in_use) >= free_slots
    }

    /// Whether that goes for this route's requests too.
    pub(crate) fn is_steady_route(&self, partition: PartitionKey, now: Nanos) -> bool {
        self.route(partition).is_some_and(|(it, route)| it.is_steady(route, seconds(now)))
            && self.partitions[partition].name.is_some()
    }

    /// So many more of them run, or fewer. The controller is told apart.
    pub(crate) fn count_unchecked(
        &mut self,
        partition: PartitionKey,
        change: isize,
        last_used: Nanos,
    ) {
        let used = &mut self.partitions[partition].last_used;
        *used = last_used.max(*used);
        self.pipeline.in_use = self.pipeline.in_use.wrapping_add_signed(change);
        self.count_in_partition(
            &Claim { partition, ..Claim::plain(WorkloadIndex::DIRECT) },
            change,
        );
        self.count_use(partition, change);
    }

    /// It is a little early, whatever the rounding.
    pub(crate) fn next_review(&self) -> Nanos {
        ((self.controller.next_review() - 1e-6) * 1e9) as Nanos
    }

    fn full_route(&self, partition: PartitionKey, now: Nanos) -> Option<Limit> {
        let (it, key) = self.route(partition)?;
        if it.has_room(key) { it.would_refuse(key, seconds(now)) } else { it.limit(key) }
            .map(Limit::RouteSlots)
    }

    #[inline]
    pub(crate) fn next_route_change(&mut self) -> Option<AdaptiveChange> {
        Some(route::describe_change(self.controller.next_change()?, &self.partitions))
    }

    pub(crate) fn load_of_routes(&self, now: f64) -> Option<f64> {
        self.controller.load(now)
    }

    pub(crate) fn limited_routes(&self, most: usize) -> Vec<RouteSnapshot> {
        route::describe_limited(&self.controller, &self.partitions, most)
    }

    // A fleet. An item is a workload, or else the pipeline.

    pub(crate) fn plan(&self) -> &PipelinePlan {
        &self.plan
    }

    pub(crate) fn follow_fleet(&mut self, item: Option<WorkloadIndex>, allowance: &Allowance) {
        item.map_or(&mut self.pipeline, |it| &mut self.workloads[it].item).follow_fleet(allowance);
        let Some(fleet) = item.and_then(|it| self.workloads[it].fleet.as_mut()) else { return };
        fleet.clock_offset = allowance.clock_offset;
        if let Some(elastic) = self.partitions[fleet.partition].slots.elastic() {
            elastic.follow_fleet(allowance.level, allowance.clock_offset);
        }
    }

    /// Adds the limits' part to a reading for the fleet.
    pub(crate) fn tell_fleet(&mut self, item: Option<WorkloadIndex>, usage: &mut Usage) {
        let own = self.item_of(item);
        usage.buckets = [&own.rate, &own.cost_rate].map(|it| it.bucket().unwrap_or_default());
        let Some((workload, fleet)) =
            item.and_then(|it| Some((it, self.workloads[it].fleet.as_ref()?)))
        else {
            return;
        };
        let slots = &self.partitions[fleet.partition].slots;
        usage.limits[Resource::Elastic as usize] =
            self.plan.workloads[workload].elastic.as_ref().map(|it| it.max as f64);
        (usage.elastic_limit, usage.level) = (slots.get().limit, slots.found_level());
    }

    /// What counts against an item's share.
    #[inline]
    pub(crate) fn in_use_of_share(&self, item: Option<WorkloadIndex>) -> usize {
        let fleet = item.and_then(|it| self.workloads[it].fleet.as_ref());
        fleet.map_or(self.pipeline.in_use, |it| it.fullest.in_use()) + self.item_of(item).skipped
    }

    // Figures.

    #[inline]
    pub(crate) fn has_free_slot(&self) -> bool {
        let Slots { in_use, limit } = self.slots(None);
        in_use < limit || !self.enforces(LimitKind::PipelineSlots, WorkloadIndex::DIRECT)
    }

    /// Whether a queue should look at this workload's work. It may, and find no room.
    #[inline]
    pub(crate) fn may_have_slot_for(&self, workload: WorkloadIndex) -> bool {
        let Slots { in_use, limit } = self.partition_slots(PartitionKey::unnamed(workload));
        in_use < limit
            || self.is_split(workload)
            || !self.enforces(LimitKind::WorkloadSlots, workload)
    }

    /// Of a workload, or else of the whole pipeline.
    #[inline]
    pub(crate) fn slots(&self, of: Option<WorkloadIndex>) -> Slots {
        let limit = self.slot_limit.min(self.pipeline.share);
        let own = of
            .filter(|it| !self.is_split(*it))
            .map(|it| self.partition_limit(PartitionKey::unnamed(it)));
        Slots { in_use: self.item_of(of).in_use, limit: own.map_or(limit, |own| own.min(limit)) }
    }

    #[inline]
    fn partition_slots(&self, key: PartitionKey) -> Slots {
        let Partition { workload, slots, .. } = &self.partitions[key];
        Slots { limit: slots.get().limit.min(self.workloads[*workload].item.share), ..slots.get() }
    }

    pub(crate) fn partition_limit(&self, partition: PartitionKey) -> usize {
        let of_route = self.route(partition).and_then(|(controller, key)| controller.limit(key));
        of_route.unwrap_or(self.partition_slots(partition).limit)
    }

    /// The level at which a workload's elastic limit is held, while its backend is full.
    pub(crate) fn found_level(&self, workload: WorkloadIndex) -> Option<f64> {
        self.partitions[PartitionKey::unnamed(workload)].slots.found_level()
    }

    /// How much of this work can run at once, if `spare_cost` is to stay free.
    pub(crate) fn enforced_slots(&self, claim: &Claim<'_>, spare_cost: u64) -> usize {
        let fitting = |of: &ItemLimits| {
            usize::try_from(of.max_cost?.saturating_sub(spare_cost) / claim.cost.max(1)).ok()
        };
        let slots = [
            (LimitKind::PipelineSlots, Some(self.slots(None).limit)),
            (LimitKind::WorkloadSlots, Some(self.partition_limit(claim.partition))),
            (LimitKind::TenantSlots, claim.tenant.and(self.plan.max_per_tenant)),
            (LimitKind::PipelineCost, fitting(&self.pipeline)),
            (LimitKind::WorkloadCost, fitting(&self.workloads[claim.workload].item)),
        ];
        let enforced = slots.into_iter().filter(|(kind, _)| self.enforces(*kind, claim.workload));
        enforced.filter_map(|(_, slots)| slots).min().unwrap_or(usize::MAX)
    }

    /// With the work that `slots` leaves out.
    pub(crate) fn running(&self, of: Option<WorkloadIndex>) -> usize {
        self.item_of(of).in_use + self.item_of(of).skipped
    }

    pub(crate) fn cost(&self, of: Option<WorkloadIndex>) -> u64 {
        self.item_of(of).cost.try_into().unwrap_or(u64::MAX)
    }
}
