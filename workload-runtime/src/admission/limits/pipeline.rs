//! A pipeline's `max_concurrent`.

use super::limit::{Claim, Limit, Nested, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::Obstacle;
use crate::index::WorkloadIndex;
use crate::lease::Allowance;

pub(super) struct PipelineSlots {
    in_use: usize,
    limit: usize,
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
    const SCOPE: Scope = Scope::Pipeline;
    const NESTED: Nested = Nested::Borrows;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        Self { in_use: 0, limit: plan.max_concurrent, share: usize::MAX }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.limit = plan.max_concurrent;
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
