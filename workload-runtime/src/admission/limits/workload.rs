//! Each workload's own limit, fixed or elastic.

use std::sync::Arc;

use super::{Claim, Limit, Run, Scope};
use crate::config::{ElasticPlan, Lane, PipelinePlan, WorkloadPlan};
use crate::contain;
use crate::effect::{Effect, Effects};
use crate::error::{Label, Obstacle};
use crate::index::WorkloadIndex;
use crate::limit::{Bounds, ElasticLimit};

pub(super) struct WorkloadSlots(Vec<Slots>);

struct Slots {
    in_use: usize,
    limit: usize,
    elastic: Option<Box<Elastic>>,
}

struct Elastic {
    limit: ElasticLimit,
    label: Arc<Label>,
    lane: Lane,
}

fn bounds(plan: &ElasticPlan) -> Bounds {
    Bounds::new(plan.min, plan.max, plan.target_latency)
}

impl WorkloadSlots {
    pub(super) fn slots(&self, workload: WorkloadIndex) -> (usize, usize) {
        (self.0[workload].in_use, self.0[workload].limit)
    }
}

impl Limit for WorkloadSlots {
    const SCOPE: Scope = Scope::Workload;

    fn new(lane: Lane, plan: &PipelinePlan) -> Self {
        let slots = |(plan, label): (&WorkloadPlan, _)| {
            let elastic = plan.elastic.as_ref().map(|plan| {
                let algorithm = plan.algorithm.as_ref().map(|new| new.0());
                let limit = ElasticLimit::new(bounds(plan), plan.initial, algorithm);
                Box::new(Elastic { limit, label, lane })
            });
            Slots { in_use: 0, limit: 0, elastic }
        };
        let mut all = Self(plan.workloads.iter().zip(plan.labels()).map(slots).collect());
        all.tune(plan);
        all
    }

    fn tune(&mut self, plan: &PipelinePlan) {
        for (slots, plan) in self.0.iter_mut().zip(&plan.workloads) {
            slots.limit = match (&plan.elastic, &mut slots.elastic) {
                (Some(plan), Some(elastic)) => {
                    elastic.limit.set_bounds(bounds(plan));
                    elastic.limit.limit()
                }
                _ => plan.max_concurrent.unwrap_or(usize::MAX),
            };
        }
    }

    #[inline]
    fn check(&self, claim: Claim<'_>) -> Result<(), Obstacle> {
        match self.0[claim.workload] {
            Slots { in_use, limit, .. } if in_use < limit => Ok(()),
            Slots { limit, elastic: Some(_), .. } => Err(Obstacle::Elastic(limit)),
            Slots { limit, elastic: None, .. } => Err(Obstacle::Workload(limit)),
        }
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>) {
        self.0[claim.workload].in_use += 1;
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>) {
        self.0[claim.workload].in_use -= 1;
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.0[workload].elastic.is_some()
    }

    fn learn(&mut self, claim: Claim<'_>, run: &Run, effects: &mut Effects) {
        let Slots { in_use, limit, elastic: Some(elastic) } = &mut self.0[claim.workload] else {
            return;
        };
        let (in_flight, saturated) = (*in_use, in_use >= limit);
        let record =
            || elastic.limit.record(run.ended, run.latency, run.outcome, in_flight, saturated);
        if let Err(fault) = contain::pure(record) {
            let what = format!("limit algorithm of {}", elastic.label);
            let algorithm = elastic.limit.replace_with_default();
            effects.extend(Effect::dismiss(&what, elastic.lane, &fault, algorithm));
        }
        let before = std::mem::replace(limit, elastic.limit.limit());
        if let Some(change) = Effect::limit_changed(&elastic.label, before, *limit) {
            effects.push(change);
        }
    }
}
