//! Holds a partition's calls back for as long as the other side has asked, with `Retry-After`.

use super::limit::{Ahead, Claim, Limit, NewPartition, Run, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::effect::Effects;
use crate::error::Obstacle;
use crate::index::PartitionKey;

/// When each partition's pause ends.
pub(super) struct Pauses(Vec<Nanos>);

impl Limit for Pauses {
    const SCOPE: Scope = Scope::Partition;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        Self(vec![0; plan.workloads.len()])
    }

    fn tune(&mut self, _: &PipelinePlan, _: Nanos) {}

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        if self.remembers(claim.partition, now) { Err(Obstacle::RetryAfter) } else { Ok(()) }
    }

    fn room_at(&self, claim: Claim<'_>, _: Ahead, _: Nanos) -> Option<(Nanos, Obstacle)> {
        Some((self.0[claim.partition], Obstacle::RetryAfter))
    }

    fn learn(&mut self, claim: Claim<'_>, run: &Run, _: &mut Effects) {
        if let millis @ 1.. = Nanos::from(run.report.pause_millis) {
            let until = &mut self.0[claim.partition];
            *until = (run.ended + millis * 1_000_000).max(*until);
        }
    }

    fn open(&mut self, new: &NewPartition<'_>, _: &mut Effects) {
        new.put(&mut self.0, 0);
    }

    #[inline]
    fn remembers(&self, partition: PartitionKey, now: Nanos) -> bool {
        self.0[partition] > now
    }
}
