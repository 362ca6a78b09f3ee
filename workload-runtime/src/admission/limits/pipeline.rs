//! A pipeline's `max_concurrent`.

use super::limit::{Claim, Limit, Nested, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::Obstacle;

pub(super) struct PipelineSlots {
    in_use: usize,
    limit: usize,
}

impl PipelineSlots {
    #[inline]
    pub(super) fn slots(&self) -> (usize, usize) {
        (self.in_use, self.limit)
    }
}

impl Limit for PipelineSlots {
    const SCOPE: Scope = Scope::Pipeline;
    const NESTED: Nested = Nested::Borrows;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        Self { in_use: 0, limit: plan.max_concurrent }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.limit = plan.max_concurrent;
    }

    #[inline]
    fn check(&self, _: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        if self.in_use < self.limit { Ok(()) } else { Err(Obstacle::Pipeline(self.limit)) }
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
