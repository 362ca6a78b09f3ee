//! The limits of one item: a pipeline, or one of its workloads.

use super::Stated;
use super::breaker::BreakerPlan;
use super::kind::Kinds;
use super::partition::Names;
use super::rate::{Counts, RateLimit};
use super::slots::Fullest;
use crate::clock::Nanos;
use crate::config::{Quotas, WorkloadPlan};
use crate::effect::Effects;
use crate::fleet::lease::Allowance;
use crate::index::{PartitionKey, WorkloadIndex};

/// What a pipeline and a workload both have.
pub(super) struct ItemLimits {
    pub(super) in_use: usize,
    /// The running work that an observed limit would have refused, and so does not count.
    pub(super) skipped: usize,
    /// Its share of a fleet's slots. Each partition may use all of it, so that none has more than the limit over
    /// all replicas.
    pub(super) share: usize,
    pub(super) cost: u128,
    pub(super) max_cost: Option<u64>,
    pub(super) rate: RateLimit,
    pub(super) cost_rate: RateLimit,
}

pub(super) struct WorkloadLimits {
    pub(super) item: ItemLimits,
    /// For each thing that work can state.
    pub(super) active: [Kinds; Stated::ALL.len()],
    /// The limits that only count, whether they are active or not.
    pub(super) observed: Kinds,
    /// Whether a limit learns from its runs, so that each must be timed.
    pub(super) learns: bool,
    pub(super) breaker: Option<BreakerPlan>,
    pub(super) open_breakers: usize,
    pub(super) names: Names,
    pub(super) fleet: Option<Box<InFleet>>,
}

pub(super) struct InFleet {
    pub(super) fullest: Fullest,
    pub(super) clock_offset: f64,
    /// The one whose elastic limit is evened out with the other replicas'.
    pub(super) partition: PartitionKey,
}

impl ItemLimits {
    pub(super) fn new(calls: Counts) -> Self {
        let (rate, cost_rate) = (RateLimit::new(calls), RateLimit::new(Counts::Cost));
        Self { in_use: 0, skipped: 0, share: usize::MAX, cost: 0, max_cost: None, rate, cost_rate }
    }

    pub(super) fn tune(
        &mut self,
        own: Quotas,
        of_pipeline: Quotas,
        now: Nanos,
        effects: &mut Effects,
    ) {
        self.max_cost = own.max_cost;
        self.rate.tune(own.rate, own.burst, now, effects);
        self.cost_rate.tune(own.cost_rate, 1, now, effects);
        self.cost_rate.bound_cost(own.max_cost.or(of_pipeline.max_cost));
    }

    pub(super) fn follow_fleet(&mut self, allowance: &Allowance) {
        self.share = allowance.slots.unwrap_or(usize::MAX);
        self.rate.follow_fleet(allowance.buckets[0]);
        self.cost_rate.follow_fleet(allowance.buckets[1]);
    }
}

impl WorkloadLimits {
    /// It has no limits until it is tuned.
    pub(super) fn new(index: WorkloadIndex, plan: &WorkloadPlan) -> Self {
        let partition = PartitionKey::unnamed(index);
        let in_fleet = InFleet { fullest: Fullest::default(), clock_offset: 0.0, partition };
        Self {
            item: ItemLimits::new(Counts::CallsOfPartition),
            active: Default::default(),
            observed: Kinds::default(),
            learns: false,
            breaker: None,
            open_breakers: 0,
            names: Names::default(),
            fleet: plan.fleet.map(|_| Box::new(in_fleet)),
        }
    }

    pub(super) fn tune(
        &mut self,
        own: &WorkloadPlan,
        of_pipeline: Quotas,
        now: Nanos,
        effects: &mut Effects,
    ) {
        self.item.tune(own.quotas, of_pipeline, now, effects);
        let timeout = own.quotas.timeout.or(of_pipeline.timeout);
        self.breaker = own.breaker.map(|it| BreakerPlan::new(it, timeout));
        self.open_breakers *= usize::from(own.breaker.is_some());
    }

    /// The limits that even work which states nothing meets.
    #[inline(always)]
    pub(super) fn always(&self) -> Kinds {
        self.active[Stated::Nothing as usize]
    }
}
