//! Each workload's own limit, fixed or elastic, with a copy for each of its partitions.

use std::sync::Arc;
use std::time::Duration;

use super::limit::{Claim, Limit, Nested, NewPartition, Run, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::{ElasticPlan, PipelinePlan, WorkloadPlan};
use crate::contain;
use crate::effect::{Effect, Effects};
use crate::error::{Label, Obstacle};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::lease::{Allowance, Resource, Usage};
use crate::limit::{Bounds, ElasticLimit, LimitAlgorithm};

pub(super) struct WorkloadSlots {
    partitions: Vec<Slots>,
    workloads: Vec<Workload>,
    surroundings: Surroundings,
}

struct Workload {
    plan: WorkloadPlan,
    label: Arc<Label>,
    in_use: usize,
}

struct Slots {
    workload: WorkloadIndex,
    in_use: usize,
    limit: usize,
    /// Its share of a fleet's slots.
    share: usize,
    elastic: Option<Box<ElasticLimit>>,
}

fn bounds(plan: &ElasticPlan) -> Bounds {
    Bounds::new(plan.min, plan.max, plan.target_latency)
}

impl Slots {
    fn new(
        workload: WorkloadIndex,
        plan: &WorkloadPlan,
        algorithm: Option<Box<dyn LimitAlgorithm>>,
    ) -> Self {
        let elastic = plan.elastic.as_ref().map(|plan| {
            // While it is paused, the plan says nothing of its bounds.
            let plan = &ElasticPlan {
                max: if plan.max == 0 { usize::MAX } else { plan.max },
                ..plan.clone()
            };
            Box::new(ElasticLimit::new(bounds(plan), plan.initial, algorithm))
        });
        let mut slots = Self { workload, in_use: 0, limit: 0, share: usize::MAX, elastic };
        slots.tune(plan);
        slots
    }

    fn tune(&mut self, plan: &WorkloadPlan) {
        self.limit = match (&plan.elastic, &mut self.elastic) {
            // A pause leaves what the limit has learnt.
            (Some(ElasticPlan { max: 0, .. }), _) => 0,
            (Some(plan), Some(elastic)) => {
                elastic.set_bounds(bounds(plan));
                elastic.limit()
            }
            _ => plan.max_concurrent.unwrap_or(usize::MAX),
        };
    }
}

impl WorkloadSlots {
    #[inline]
    pub(super) fn slots(&self, partition: PartitionKey) -> (usize, usize) {
        let Slots { in_use, limit, share, .. } = self.partitions[partition];
        (in_use, limit.min(share))
    }

    pub(super) fn in_use(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].in_use
    }

    fn dismiss(
        &self,
        of: WorkloadIndex,
        fault: &str,
        algorithm: impl Send + 'static,
    ) -> [Effect; 2] {
        let what = format!("limit algorithm of {}", self.workloads[of].label);
        Effect::dismiss(&what, self.surroundings.lane, fault, algorithm)
    }
}

fn new_algorithm(plan: &WorkloadPlan) -> Option<Box<dyn LimitAlgorithm>> {
    Some(plan.elastic.as_ref()?.algorithm.as_ref()?.0())
}

impl Limit for WorkloadSlots {
    const SCOPE: Scope = Scope::Partition;
    const NESTED: Nested = Nested::Borrows;

    fn new(surroundings: &Surroundings, plan: &PipelinePlan) -> Self {
        let slots =
            |(place, plan)| Slots::new(WorkloadIndex::new(place), plan, new_algorithm(plan));
        let workload = |(plan, label)| Workload { plan, label, in_use: 0 };
        Self {
            partitions: plan.workloads.iter().enumerate().map(slots).collect(),
            workloads: plan.workloads.iter().cloned().zip(plan.labels()).map(workload).collect(),
            surroundings: surroundings.clone(),
        }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        for (workload, plan) in self.workloads.iter_mut().zip(&plan.workloads) {
            workload.plan = plan.clone();
        }
        self.partitions.iter_mut().for_each(|slots| slots.tune(&plan.workloads[slots.workload]));
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match self.partitions[claim.partition] {
            Slots { in_use, limit, share, .. } if in_use < limit.min(share) => Ok(()),
            Slots { in_use, limit, share, .. } if in_use < limit => {
                Err(Obstacle::FleetSlots(share))
            }
            Slots { limit: limit @ 1.., elastic: Some(_), .. } => Err(Obstacle::Elastic(limit)),
            Slots { limit, .. } => Err(Obstacle::Workload(limit)),
        }
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        self.partitions[claim.partition].in_use += 1;
        self.workloads[claim.workload].in_use += 1;
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        self.partitions[claim.partition].in_use -= 1;
        self.workloads[claim.workload].in_use -= 1;
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.partitions[PartitionKey::unnamed(workload)].elastic.is_some()
    }

    fn learn(&mut self, claim: Claim<'_>, run: &Run, effects: &mut Effects) {
        let Slots { in_use, limit: limit @ 1.., elastic: Some(elastic), .. } =
            &mut self.partitions[claim.partition]
        else {
            return;
        };
        let (in_flight, saturated) = (*in_use, in_use >= limit);
        let ended = self.surroundings.clock.since_epoch(run.ended);
        let (latency, outcome) =
            (Duration::from_nanos(run.ended - run.started), run.report.judgement().outcome());
        let record = || elastic.record(ended, latency, outcome, in_flight, saturated);
        let faulty = contain::pure(record).err().map(|it| (it, elastic.replace_with_default()));
        let before = std::mem::replace(limit, elastic.limit());
        let label = &self.workloads[claim.workload].label;
        if let Some(change) = Effect::limit_changed(label, before, *limit) {
            effects.push(change);
        }
        if let Some((fault, algorithm)) = faulty {
            effects.extend(self.dismiss(claim.workload, &fault, algorithm));
        }
    }

    fn follow_fleet(&mut self, item: Option<WorkloadIndex>, allowance: &Allowance, _: Nanos) {
        let Some(slots) = item.map(|it| &mut self.partitions[PartitionKey::unnamed(it)]) else {
            return;
        };
        slots.share = allowance.slots.unwrap_or(usize::MAX);
        if let Some(elastic) = &mut slots.elastic {
            elastic.follow_fleet(allowance.level, allowance.clock_offset);
        }
    }

    fn tell_fleet(&self, item: Option<WorkloadIndex>, usage: &mut Usage, _: Nanos) {
        let Some(workload) = item else { return };
        let Slots { limit, elastic, .. } = &self.partitions[PartitionKey::unnamed(workload)];
        usage.limits[Resource::Elastic as usize] =
            self.workloads[workload].plan.elastic.as_ref().map(|it| it.max as f64);
        (usage.level, usage.elastic_limit) =
            (elastic.as_ref().and_then(|it| it.found_level()), *limit);
    }

    fn open(&mut self, new: &NewPartition<'_>, effects: &mut Effects) {
        let plan = &self.workloads[new.workload].plan;
        let algorithm = contain::pure(|| new_algorithm(plan)).unwrap_or_else(|fault| {
            effects.extend(self.dismiss(new.workload, &fault, ()));
            None
        });
        let old = new.put(&mut self.partitions, Slots::new(new.workload, plan, algorithm));
        effects.extend(old.and_then(|old| old.elastic).map(|old| Effect::Discard(old)));
    }
}
