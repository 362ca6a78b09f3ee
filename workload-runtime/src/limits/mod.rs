//! The only answer to "may this start?", but for threads, which are the lane's.
//!
//! Each kind of limit is one file that implements [`Limit`], and one line in the list in this one.
//! No work starts without a [`Grant`], and only [`Limits::check`] makes one.
//!
//! Each workload's *active* limits are worked out when it is configured, by asking every kind. Work meets
//! only those, so a limit that it does not have costs it nothing.

mod active;
mod breaker;
mod cost;
mod debts;
mod forecast;
mod grant;
mod limit;
mod pace;
mod partitions;
mod pause;
mod pipeline;
mod rate;
mod route;
mod run_times;
mod tenant;
mod workload;

use std::sync::Arc;

use crate::clock::Nanos;
use crate::config::{PipelinePlan, Quotas};
use crate::effect::Effects;
use crate::error::{Cause, Obstacle};
use crate::fingerprint::{Fingerprint, Refusing, Reply};
use crate::fleet::lease::{Allowance, Usage};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::name::PartitionName;
use crate::report::Forecast;
use crate::report::snapshot::RouteSnapshot;
use active::{Active, specialised};
use forecast::{ImaginedQueue, Prospect};
pub(crate) use grant::Grant;
use grant::Kinds;
pub(crate) use limit::{Ahead, Claim, FinishedRun, LimitScope, Stated, Subject, Surroundings};
use limit::{Limit, Memory, Nested, NewPartition};
pub(crate) use pace::CATCH_UP;
use pace::Turns;
use partitions::Partitions;
pub(crate) use route::RouteSlots;

/// The first limit in the way.
pub(crate) struct Blocked {
    pub(crate) kind: LimitKind,
    pub(crate) obstacle: Obstacle,
}

macro_rules! limits {
    ($($kind:ident => $field:ident: $limit:ty,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum LimitKind { $($kind,)* }

        impl LimitKind {
            pub(crate) const COUNT: usize = [$(Self::$kind,)*].len();
            pub(crate) const ALL: [Self; Self::COUNT] = [$(Self::$kind,)*];
            /// Those that only count slots.
            const SLOTS: Kinds = Kinds::NONE$(.with(Self::$kind, <$limit>::COUNTS_SLOTS))*;

            #[inline]
            pub(crate) fn scope(self) -> LimitScope {
                match self { $(Self::$kind => <$limit>::SCOPE,)* }
            }

            /// Whether work that it blocks must fail, if a waiting ancestor holds it.
            pub(crate) fn refuses_nested(self) -> bool {
                Nested::IsRefused == match self { $(Self::$kind => <$limit>::NESTED,)* }
            }
        }

        /// Every limit of one pipeline.
        pub(crate) struct Limits {
            $($field: $limit,)*
            /// For each workload.
            active: Vec<Active>,
            /// What follows from those, and from the partitions.
            count_only_slots: bool,
            observes_any: bool,
            partitions: Partitions,
            imagined: ImaginedQueue,
            /// For each workload, the running work that has skipped the pipeline's slots, and its own.
            skipped: Vec<[usize; 2]>,
            plan: Arc<PipelinePlan>,
        }

        /// Evaluates `$body` for each of these kinds, with its limit and that one's type.
        macro_rules! for_each {
            ($limits:expr, $kinds:expr, |$it:pat_param, $type:ident, $its_kind:pat_param| $body:expr) => {
                let kinds: Kinds = $kinds;
                $(if kinds.has(LimitKind::$kind) {
                    #[allow(dead_code)]
                    type $type = $limit;
                    let Limits { $field: $it, .. } = *$limits;
                    let $its_kind = LimitKind::$kind;
                    $body;
                })*
            };
        }

        impl Limits {
            pub(crate) fn new(surroundings: &Surroundings, plan: &PipelinePlan) -> Self {
                let mut limits = Self {
                    $($field: <$limit>::new(surroundings, plan),)*
                    active: Vec::new(),
                    count_only_slots: true,
                    observes_any: false,
                    partitions: Partitions::new(plan),
                    imagined: ImaginedQueue::default(),
                    skipped: vec![[0; 2]; plan.workloads.len()],
                    plan: Arc::new(plan.clone()),
                };
                limits.find_active();
                limits
            }
        }
    };
}

// Narrow limits come before wide ones that hold up the work behind what they block.
limits! {
    Pipeline => pipeline: pipeline::PipelineSlots,
    Workload => workload: workload::WorkloadSlots,
    Tenant => tenant: tenant::TenantSlots,
    Breaker => breaker: breaker::Breakers,
    Route => route: route::RouteSlots,
    Pause => pause: pause::Pauses,
    PartitionRate => partition_rate: rate::Rates<rate::CallsOfPartition>,
    TenantRate => tenant_rate: rate::Rates<rate::CallsOfTenant>,
    WorkloadCost => workload_cost: cost::Costs<cost::OfWorkload>,
    WorkloadCostRate => workload_cost_rate: rate::Rates<rate::CostOfWorkload>,
    PipelineCost => pipeline_cost: cost::Costs<cost::OfPipeline>,
    PipelineCostRate => pipeline_cost_rate: rate::Rates<rate::CostOfPipeline>,
    PipelineRate => pipeline_rate: rate::Rates<rate::CallsOfPipeline>,
}

impl Limits {
    /// Says whether other limits are active or observed now, so that running work must `catch_up`.
    pub(crate) fn tune(&mut self, plan: &PipelinePlan, now: Nanos) -> bool {
        self.plan = Arc::new(plan.clone());
        for_each!(self, Kinds::ALL, |ref mut limit, L, _| limit.tune(plan, now));
        self.imagined.forget_lines();
        let before = std::mem::take(&mut self.active);
        self.find_active();
        self.active != before
    }

    fn find_active(&mut self) {
        for (place, own) in self.plan.workloads.iter().enumerate() {
            let (workload, mut active) = (WorkloadIndex::new(place), Active::default());
            for_each!(self, Kinds::ALL, |ref limit, L, kind| {
                let follows_pipeline = L::IS_OF_PIPELINE || workload == WorkloadIndex::DIRECT;
                let is_observed =
                    if follows_pipeline { self.plan.is_observed } else { own.is_observed };
                active.add(kind, limit, workload, is_observed);
            });
            self.active.push(active);
        }
        self.observes_any = self.active.iter().any(|it| !it.observed().is_empty());
        self.count_only_slots &= !self.observes_any
            && self.active.iter().all(|it| it.kinds(Stated::Nothing).is_within(LimitKind::SLOTS));
    }

    #[inline(always)]
    fn kinds(&self, claim: Claim<'_>) -> Kinds {
        self.active[claim.workload].kinds(claim.stated)
    }

    /// Whether all that can hold up work here is a count of slots. Then only an end makes room. It never
    /// becomes so again, since work may still be set aside for a limit that has been removed.
    #[inline]
    pub(crate) fn count_only_slots(&self) -> bool {
        self.count_only_slots
    }

    /// Whether the workload's work meets only the commonest limits, and they are fixed and enforced.
    pub(crate) fn are_common(&self, workload: WorkloadIndex) -> bool {
        let active = &self.active[workload];
        active.kinds(Stated::Nothing) == Kinds::COMMON && !active.learns() && !self.observes_any
    }

    /// Whether the limits of work that states nothing must be told the exact time.
    #[inline(always)]
    pub(crate) fn need_time(&self, workload: WorkloadIndex) -> bool {
        let active = &self.active[workload];
        active.learns() || !active.kinds(Stated::Nothing).is_within(LimitKind::SLOTS)
    }

    /// A limit with no room lets work pass only if that `can_borrow` it.
    #[inline(always)]
    pub(crate) fn check(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        can_borrow: impl Fn(LimitKind) -> bool,
    ) -> Result<Grant, Blocked> {
        specialised(
            self.kinds(claim),
            #[inline(always)]
            move |kinds| {
                let mut grant = Grant::of(kinds);
                for_each!(self, kinds, |ref limit, L, kind| if let Err(obstacle) =
                    limit.check(claim, now)
                {
                    if L::NESTED == Nested::Borrows && can_borrow(kind) {
                        grant.borrowed.set(kind, true);
                    } else if self.enforces(kind, claim.workload) {
                        return Err(Blocked { kind, obstacle });
                    }
                });
                Ok(grant)
            },
        )
    }

    /// The same, but work may exceed a limit on what runs at once if it `may_exceed` that.
    pub(crate) fn check_exceeding(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        mut may_exceed: impl FnMut(&Blocked) -> bool,
    ) -> Option<Grant> {
        for_each!(self, self.kinds(claim), |ref limit, L, kind| if let Err(obstacle) =
            limit.check(claim, now)
            && self.enforces(kind, claim.workload)
            && (L::NESTED == Nested::Waits || !may_exceed(&Blocked { kind, obstacle }))
        {
            return None;
        });
        Some(Grant::of(self.kinds(claim)))
    }

    /// Whether the limits of one scope have room.
    pub(crate) fn has_room(&self, scope: LimitScope, claim: Claim<'_>, now: Nanos) -> bool {
        for_each!(self, self.kinds(claim), |ref limit, L, kind| {
            if L::SCOPE == scope
                && limit.check(claim, now).is_err()
                && self.enforces(kind, claim.workload)
            {
                return false;
            }
        });
        true
    }

    /// When the last of the limits that time opens will have room, and which that is.
    /// `ahead` gives `None` for the scopes that do not matter.
    pub(crate) fn room_at(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        ahead: impl Fn(LimitScope) -> Option<Ahead>,
    ) -> Option<(Nanos, Obstacle)> {
        self.last_room(claim, now, false, ahead)
    }

    /// The same, if all goes as well as it can.
    pub(crate) fn soonest_room(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        ahead: impl Fn(LimitScope) -> Ahead,
    ) -> Option<(Nanos, Obstacle)> {
        self.last_room(claim, now, true, |scope| Some(ahead(scope)))
    }

    fn last_room(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        is_hopeful: bool,
        ahead: impl Fn(LimitScope) -> Option<Ahead>,
    ) -> Option<(Nanos, Obstacle)> {
        let mut last: Option<(Nanos, Obstacle)> = None;
        for_each!(self, self.kinds(claim), |ref limit, L, kind| {
            let room = if is_hopeful { L::soonest_room } else { L::room_at };
            let ahead = ahead(L::SCOPE).filter(|_| self.enforces(kind, claim.workload));
            let own = ahead.and_then(|ahead| room(limit, claim, ahead, now));
            last = own.filter(|(at, _)| *at > last.map_or(now, |(last, _)| last)).or(last);
        });
        last
    }

    /// Why work that cannot start must not wait either.
    pub(crate) fn refusal(
        &self,
        claim: Claim<'_>,
        now: Nanos,
        ahead: impl Fn(LimitScope) -> Ahead,
    ) -> Option<Cause> {
        let mut cause = None;
        for_each!(self, self.kinds(claim), |ref limit, L, kind| if self
            .enforces(kind, claim.workload)
        {
            cause = cause.or_else(|| limit.refusal(claim, ahead(L::SCOPE), now));
        });
        cause
    }

    #[inline(always)]
    pub(crate) fn acquire(&mut self, claim: Claim<'_>, grant: Grant, now: Nanos) {
        specialised(
            grant.owned(),
            #[inline(always)]
            move |kinds| {
                for_each!(self, kinds, |ref mut limit, L, _| limit.acquire(claim, now));
            },
        );
    }

    /// When work that has its slot may start, if that is not now.
    #[inline]
    pub(crate) fn turns(&self, claim: Claim<'_>, now: Nanos) -> Option<Turns> {
        let mut last = None::<Turns>;
        for_each!(self, self.kinds(claim), |ref limit, L, kind| if let Some(own) =
            limit.turns(claim, now)
            && self.enforces(kind, claim.workload)
        {
            let other = last.unwrap_or(own);
            last = Some(Turns { next: own.next.max(other.next), free: own.free.max(other.free) });
        });
        last
    }

    pub(crate) fn take_turn(&mut self, claim: Claim<'_>, now: Nanos) {
        for_each!(self, self.kinds(claim), |ref mut limit, L, _| limit.take_turn(claim, now));
    }

    #[inline(always)]
    pub(crate) fn start(&mut self, claim: Claim<'_>, grant: Grant, now: Nanos) {
        specialised(
            grant.owned(),
            #[inline(always)]
            move |kinds| {
                for_each!(self, kinds, |ref mut limit, L, _| limit.start(claim, now));
            },
        );
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, claim: Claim<'_>, grant: Grant, granted: Nanos, now: Nanos) {
        specialised(
            grant.owned(),
            #[inline(always)]
            move |kinds| {
                for_each!(self, kinds, |ref mut limit, L, _| limit.release(claim, now));
                if kinds.has(LimitKind::Route) {
                    self.route.ended(claim, granted, now);
                }
                if kinds != Kinds::COMMON {
                    self.count_skipped(claim, grant, -1);
                }
            },
        );
    }

    #[inline(always)]
    pub(crate) fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.active[workload].learns()
    }

    pub(crate) fn learn(
        &mut self,
        claim: Claim<'_>,
        grant: Grant,
        run: &FinishedRun,
        to: &mut Effects,
    ) {
        for_each!(self, grant.owned(), |ref mut limit, L, _| limit.learn(claim, run, to));
    }

    // `observe`.

    #[inline]
    pub(crate) fn observes_any(&self) -> bool {
        self.observes_any
    }

    #[inline]
    fn enforces(&self, kind: LimitKind, workload: WorkloadIndex) -> bool {
        !(self.observes_any && self.active[workload].observed().has(kind))
    }

    /// What the observed limits would have done with work that starts now. `run` is the usual run time.
    pub(crate) fn forecast(
        &mut self,
        claim: Claim<'_>,
        grant: &mut Grant,
        [now, deadline, run]: [Nanos; 3],
    ) -> Option<Forecast> {
        let (observed, queue) = (self.active[claim.workload].observed(), &self.imagined);
        let (mut prospect, mut skipped) = (Prospect::default(), Kinds::default());
        for_each!(self, grant.owned(), |ref limit, L, kind| if observed.has(kind) {
            let obstacle = limit.check(claim, now).err();
            skipped.set(kind, !L::SEES_ALL_WORK);
            prospect.is_refused |=
                obstacle.and_then(|_| limit.refusal(claim, Ahead::default(), now)).is_some();
            if L::NESTED != Nested::Waits {
                let size = obstacle.and_then(|it| it.calls_at_once(claim.cost)).or(match kind {
                    LimitKind::Pipeline => Some(self.pipeline.slots().1 as f64),
                    LimitKind::Workload => Some(self.workload.slots(claim.partition).1 as f64),
                    _ => None,
                });
                let (key, state) = ((kind, L::SCOPE.subject(claim)), (obstacle.is_some(), size));
                queue.consider(key, state, (now, run), &mut prospect);
            } else if let Some((at, _)) = limit.soonest_room(claim, Ahead::default(), now) {
                prospect.start = prospect.start.max(at);
            }
        });
        let queue = Some(&mut self.imagined).filter(|_| !observed.is_empty())?;
        let forecast = queue.join(prospect, &self.plan, [claim.since, now, deadline]);
        if forecast == Some(Forecast::Refused) {
            grant.skipped = skipped;
            self.count_skipped(claim, *grant, 1);
        }
        forecast
    }

    /// Has running work count against the slots and costs that are active or enforced only now.
    pub(crate) fn catch_up(&mut self, claim: Claim<'_>, grant: &mut Grant, now: Nanos) {
        let observed = self.active[claim.workload].observed();
        self.count_skipped(claim, *grant, -1);
        for_each!(self, self.kinds(claim), |ref mut limit, L, kind| {
            let is_due = !grant.met.has(kind) || (grant.skipped.has(kind) && !observed.has(kind));
            grant.met.set(kind, true);
            if is_due && L::NESTED != Nested::Waits {
                grant.skipped.set(kind, false);
                limit.acquire(claim, now);
            }
        });
        self.count_skipped(claim, *grant, 1);
    }

    #[inline]
    fn count_skipped(&mut self, claim: Claim<'_>, grant: Grant, change: isize) {
        let counts = self.skipped[claim.workload].iter_mut();
        for (count, kind) in counts.zip([LimitKind::Pipeline, LimitKind::Workload]) {
            *count = count.wrapping_add_signed(change * isize::from(grant.skipped.has(kind)));
        }
    }

    /// The running work that `slots` leaves out.
    pub(crate) fn skipped(&self, of: Option<WorkloadIndex>) -> usize {
        match of {
            Some(workload) => self.skipped[workload][1],
            None => self.skipped.iter().map(|counts| counts[0]).sum(),
        }
    }

    /// How much of this work can run at once, if `spare_cost` is to stay free.
    pub(crate) fn enforced_slots(&self, claim: Claim<'_>, spare_cost: u64) -> usize {
        let fitting = |quotas: Quotas| {
            let calls = |most: u64| most.saturating_sub(spare_cost) / claim.cost.max(1);
            let calls = quotas.max_cost.map_or(u64::MAX, calls);
            calls.try_into().unwrap_or(usize::MAX)
        };
        let slots = [
            (LimitKind::Pipeline, self.slots(None).1),
            (LimitKind::Workload, self.partition_limit(claim.partition)),
            (LimitKind::Tenant, claim.tenant.and(self.tenant.limit()).unwrap_or(usize::MAX)),
            (LimitKind::PipelineCost, fitting(self.plan.quotas)),
            (LimitKind::WorkloadCost, fitting(self.plan.workloads[claim.workload].quotas)),
        ];
        let enforced = slots.into_iter().filter(|(kind, _)| self.enforces(*kind, claim.workload));
        enforced.fold(usize::MAX, |least, (_, slots)| least.min(slots))
    }

    // A fleet.

    pub(crate) fn plan(&self) -> &PipelinePlan {
        &self.plan
    }

    pub(crate) fn follow_fleet(
        &mut self,
        item: Option<WorkloadIndex>,
        allowance: &Allowance,
        now: Nanos,
    ) {
        for_each!(self, Kinds::ALL, |ref mut limit, L, _| limit.follow_fleet(item, allowance, now));
    }

    pub(crate) fn tell_fleet(&self, item: Option<WorkloadIndex>, usage: &mut Usage, now: Nanos) {
        for_each!(self, Kinds::ALL, |ref limit, L, _| limit.tell_fleet(item, usage, now));
    }

    /// What counts against an item's share.
    #[inline]
    pub(crate) fn in_use(&self, of: Option<WorkloadIndex>) -> usize {
        let counted = of.map_or(self.pipeline.slots().0, |it| self.workload.in_use_of_share(it));
        counted + if self.observes_any() { self.skipped(of) } else { 0 }
    }

    // Partitions.

    #[inline]
    pub(crate) fn partition_name(&self, partition: PartitionKey) -> Option<&Arc<str>> {
        self.partitions.name(partition)
    }

    /// The copy of a workload's limits for this name. It lasts until the next call, or while work is in it.
    #[inline]
    pub(crate) fn partition(
        &mut self,
        workload: WorkloadIndex,
        name: &PartitionName,
        now: Nanos,
        effects: &mut Effects,
    ) -> PartitionKey {
        let known = self.partitions.find(workload, name.hash(), now);
        known.unwrap_or_else(|| self.open_partition(workload, name, now, effects))
    }

    fn open_partition(
        &mut self,
        workload: WorkloadIndex,
        name: &PartitionName,
        now: Nanos,
        effects: &mut Effects,
    ) -> PartitionKey {
        let idle = self.partitions.next_idle(workload, now);
        let most = if self.partitions.is_full(workload) { Memory::Useful } else { Memory::None };
        let forgotten = idle.into_iter().find(|key| self.memory(*key, now) <= most);
        let (key, name) = match self.partitions.add(workload, name, forgotten, now) {
            Ok(new) => new,
            Err(shared) => return shared,
        };
        let new = NewPartition { key, workload, name: &name, now };
        for_each!(self, Kinds::ALL, |ref mut limit, L, _| limit.open(&new, effects));
        self.count_only_slots = false;
        key
    }

    fn memory(&self, partition: PartitionKey, now: Nanos) -> Memory {
        let mut most = Memory::None;
        for_each!(self, Kinds::ALL, |ref limit, L, _| most =
            most.max(limit.memory(partition, now)));
        most
    }

    pub(crate) fn hear(
        &mut self,
        partition: PartitionKey,
        call: &Arc<Fingerprint>,
        reply: Reply,
        now: Nanos,
    ) -> Refusing {
        self.pause.hear(partition, call, reply, now)
    }

    /// Work has been accepted into a named partition, or has left it.
    #[inline]
    pub(crate) fn count_use(&mut self, partition: PartitionKey, change: isize) {
        self.partitions.count_use(partition, change);
    }

    /// Whether any of the workload's work has named a partition.
    #[inline]
    pub(crate) fn is_split(&self, workload: WorkloadIndex) -> bool {
        self.partitions.is_split(workload)
    }

    /// Whether the workload's waiting work must be known by partition: to tell partitions apart, since a
    /// breaker may come to refuse it, or since it may fill the queue while it waits for its own rate.
    #[inline]
    pub(crate) fn goes_by_partition(&self, workload: WorkloadIndex) -> bool {
        let kinds = [LimitKind::Breaker, LimitKind::PartitionRate, LimitKind::WorkloadCostRate];
        !self.count_only_slots
            && (self.is_split(workload) || kinds.into_iter().any(|kind| self.has(kind, workload)))
    }

    #[inline]
    pub(crate) fn goes_by_tenant(&self) -> bool {
        self.has(LimitKind::TenantRate, WorkloadIndex::DIRECT)
    }

    #[inline]
    fn has(&self, kind: LimitKind, workload: WorkloadIndex) -> bool {
        self.active[workload].kinds(Stated::Nothing).has(kind)
    }

    #[inline]
    pub(crate) fn has_open_breaker(&self, workload: WorkloadIndex) -> bool {
        !self.count_only_slots && self.breaker.open_in(workload) > 0
    }

    /// The limits of the adaptive layer's routes, which also go by arrivals and by time.
    #[inline]
    pub(crate) fn routes(&mut self) -> Option<&mut RouteSlots> {
        Some(&mut self.route).filter(|it| it.is_adaptive())
    }

    // Figures.

    #[inline]
    pub(crate) fn has_free_slot(&self) -> bool {
        let (in_use, limit) = self.pipeline.slots();
        in_use < limit || !self.enforces(LimitKind::Pipeline, WorkloadIndex::DIRECT)
    }

    /// Whether a queue should look at this workload's work. It may, and find no room.
    #[inline]
    pub(crate) fn may_have_slot_for(&self, workload: WorkloadIndex) -> bool {
        let (in_use, limit) = self.workload.slots(PartitionKey::unnamed(workload));
        in_use < limit || self.is_split(workload) || !self.enforces(LimitKind::Workload, workload)
    }

    /// The slots in use and their number, of a workload or else of the whole pipeline.
    #[inline]
    pub(crate) fn slots(&self, of: Option<WorkloadIndex>) -> (usize, usize) {
        let (in_use, limit) = self.pipeline.slots();
        let Some(workload) = of else { return (in_use, limit) };
        let own = self.partition_limit(PartitionKey::unnamed(workload));
        (
            self.workload.in_use(workload),
            if self.is_split(workload) { limit } else { limit.min(own) },
        )
    }

    pub(crate) fn partition_limit(&self, partition: PartitionKey) -> usize {
        self.route.limit(partition).unwrap_or(self.workload.slots(partition).1)
    }

    pub(crate) fn max_per_tenant(&self) -> Option<usize> {
        self.tenant.limit()
    }

    pub(crate) fn cost(&self, of: Option<WorkloadIndex>) -> u64 {
        match of {
            Some(workload) => self.workload_cost.in_use(workload),
            None => self.pipeline_cost.in_use(WorkloadIndex::DIRECT),
        }
    }

    /// How many of the workload's breakers are open, and how many named partitions it has.
    pub(crate) fn census(&self, workload: WorkloadIndex) -> (usize, usize) {
        (self.breaker.open_in(workload), self.partitions.len(workload))
    }

    /// The routes that have a limit at the moment.
    pub(crate) fn limited_routes(&self, most: usize) -> Vec<RouteSnapshot> {
        self.route.describe(most)
    }
}
