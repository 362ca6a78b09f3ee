//! A pipeline's `max_concurrent`.

use super::{Claim, Limit, Scope};
use crate::config::{Lane, PipelinePlan};
use crate::error::Obstacle;

pub(super) struct PipelineSlots {
    in_use: usize,
    limit: usize,
}

impl PipelineSlots {
    pub(super) fn slots(&self) -> (usize, usize) {
        (self.in_use, self.limit)
    }
}

impl Limit for PipelineSlots {
    const SCOPE: Scope = Scope::Pipeline;

    fn new(_: Lane, plan: &PipelinePlan) -> Self {
        Self { in_use: 0, limit: plan.max_concurrent }
    }

    fn tune(&mut self, plan: &PipelinePlan) {
        self.limit = plan.max_concurrent;
    }

    #[inline]
    fn check(&self, _: Claim<'_>) -> Result<(), Obstacle> {
        if self.in_use < self.limit { Ok(()) } else { Err(Obstacle::Pipeline(self.limit)) }
    }

    #[inline]
    fn acquire(&mut self, _: Claim<'_>) {
        self.in_use += 1;
    }

    #[inline]
    fn release(&mut self, _: Claim<'_>) {
        self.in_use -= 1;
    }
}
