//! A pipeline's `max_concurrent`.

use super::limit::{Claim, Limit, LimitScope, Nested, NewPartition, Stated, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::effect::Effects;
use crate::error::Obstacle;
use crate::fleet::lease::Allowance;
use crate::index::WorkloadIndex;

pub(super) struct PipelineSlots {
    in_use: usize,
    limit: usize,
    /// It takes the place of `limit` once any work has named a partition.
    split_limit: usize,
    is_split: bool,
    /// Its share of a fleet's slots.
    share: usize,
}

impl PipelineSlots {
    #[inline]
    pub(super) fn slots(&self) -> (usize, usize) {
        (self.in_use, self.limit.min(self.share))
    }
}

impl Limit for PipelineSlots {
    const SCOPE: LimitScope = LimitScope::Pipeline;
    const NESTED: Nested = Nested::Borrows;
    const COUNTS_SLOTS: bool = true;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let (limit, split_limit) = (plan.max_concurrent, plan.slots_of_all_partitions());
        Self { in_use: 0, limit, split_limit, is_split: false, share: usize::MAX }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.split_limit = plan.slots_of_all_partitions();
        self.limit = if self.is_split { self.split_limit } else { plan.max_concurrent };
    }

    fn open(&mut self, _: &NewPartition<'_>, _: &mut Effects) {
        (self.is_split, self.limit) = (true, self.split_limit);
    }

    fn applies_to(&self, _: WorkloadIndex, _: Stated) -> bool {
        true
    }

    #[inline]
    fn check(&self, _: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match *self {
            Self { in_use, limit, .. } if in_use >= limit => Err(Obstacle::Pipeline(limit)),
            Self { in_use, share, .. } if in_use >= share => Err(Obstacle::FleetSlots(share)),
            _ => Ok(()),
        }
    }

    fn follow_fleet(&mut self, item: Option<WorkloadIndex>, allowance: &Allowance, _: Nanos) {
        if item.is_none() {
            self.share = allowance.slots.unwrap_or(usize::MAX);
        }
    }

    #[inline]
    fn acquire(&mut self, _: Claim<'_>, _: Nanos) {
        self.in_use += 1;
    }

    #[inline]
    fn release(&mut self, _: Claim<'_>, _: Nanos) {
        self.in_use -= 1;
    }
}
