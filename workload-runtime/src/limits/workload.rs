//! Each workload's own limit, fixed or elastic, with a copy for each of its partitions.

use std::sync::Arc;
use std::time::Duration;

use super::limit::{
    Claim, FinishedRun, Limit, LimitScope, Nested, NewPartition, Stated, Surroundings,
};
use crate::clock::Nanos;
use crate::config::{ElasticPlan, PipelinePlan, WorkloadPlan};
use crate::contain;
use crate::control::elastic::{Bounds, ElasticLimit, LimitAlgorithm};
use crate::effect::{Effect, Effects};
use crate::error::{Label, Obstacle};
use crate::fleet::lease::{Allowance, Resource, Usage};
use crate::index::{PartitionKey, WorkloadIndex};

pub(super) struct WorkloadSlots {
    partitions: Vec<Slots>,
    workloads: Vec<Workload>,
    surroundings: Surroundings,
}

struct Workload {
    plan: WorkloadPlan,
    label: Arc<Label>,
    in_use: usize,
    /// The limit of a partition, if the plan has none.
    default_limit: usize,
    fleet: Fleet,
}

/// Each partition may use the whole share, so that none has more than the limit over all replicas.
struct Fleet {
    share: usize,
    /// How many partitions have over 0, over 1, ... slots in use. None of the counts is 0.
    fuller_than: Vec<usize>,
    clock_offset: f64,
    /// The one whose elastic limit is evened out with the other replicas'.
    partition: PartitionKey,
}

impl Fleet {
    #[inline(never)]
    fn exceeds(&mut self, in_use: usize) {
        self.fuller_than.resize(self.fuller_than.len().max(in_use + 1), 0);
        self.fuller_than[in_use] += 1;
    }
}

struct Slots {
    workload: WorkloadIndex,
    in_use: usize,
    limit: usize,
    elastic: Option<Box<ElasticLimit>>,
}

fn bounds(plan: &ElasticPlan) -> Bounds {
    Bounds::new(plan.min, plan.max, plan.target_latency)
}

impl Slots {
    fn new(
        workload: WorkloadIndex,
        of: &Workload,
        algorithm: Option<Box<dyn LimitAlgorithm>>,
    ) -> Self {
        let elastic = of.plan.elastic.as_ref().map(|plan| {
            // While it is paused, the plan says nothing of its bounds.
            let plan = &ElasticPlan {
                max: if plan.max == 0 { usize::MAX } else { plan.max },
                ..plan.clone()
            };
            Box::new(ElasticLimit::new(bounds(plan), plan.initial, algorithm))
        });
        let mut slots = Self { workload, in_use: 0, limit: 0, elastic };
        slots.tune(of);
        slots
    }

    fn tune(&mut self, Workload { plan, default_limit, .. }: &Workload) {
        self.limit = match (&plan.elastic, &mut self.elastic) {
            // A pause leaves what the limit has learnt.
            (Some(ElasticPlan { max: 0, .. }), _) => 0,
            (Some(plan), Some(elastic)) => {
                elastic.set_bounds(bounds(plan));
                elastic.limit()
            }
            _ => plan.max_concurrent.unwrap_or(*default_limit),
        };
    }
}

impl WorkloadSlots {
    #[inline]
    pub(super) fn slots(&self, partition: PartitionKey) -> (usize, usize) {
        let Slots { in_use, limit, workload, .. } = self.partitions[partition];
        (in_use, limit.min(self.workloads[workload].fleet.share))
    }

    pub(super) fn in_use(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].in_use
    }

    /// The most that any partition has in use, for a workload in a fleet.
    pub(super) fn in_use_of_share(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].fleet.fuller_than.len()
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

fn default_limit(plan: &PipelinePlan) -> usize {
    let is_derived = plan.max_concurrent_if_split.is_some() && !plan.is_observed;
    if is_derived { plan.max_concurrent } else { usize::MAX }
}

fn new_algorithm(plan: &WorkloadPlan) -> Option<Box<dyn LimitAlgorithm>> {
    Some(plan.elastic.as_ref()?.algorithm.as_ref()?.0())
}

impl Limit for WorkloadSlots {
    const SCOPE: LimitScope = LimitScope::Partition;
    const NESTED: Nested = Nested::Borrows;
    const COUNTS_SLOTS: bool = true;

    fn new(surroundings: &Surroundings, plan: &PipelinePlan) -> Self {
        let workload = |(place, (own, label)): (usize, (&WorkloadPlan, _))| {
            let partition = PartitionKey::new(place);
            let fleet =
                Fleet { share: usize::MAX, fuller_than: Vec::new(), clock_offset: 0.0, partition };
            Workload {
                plan: own.clone(),
                label,
                in_use: 0,
                default_limit: default_limit(plan),
                fleet,
            }
        };
        let workloads =
            Vec::from_iter(plan.workloads.iter().zip(plan.labels()).enumerate().map(workload));
        let slots = |(place, it): (usize, &Workload)| {
            Slots::new(WorkloadIndex::new(place), it, new_algorithm(&it.plan))
        };
        let partitions = workloads.iter().enumerate().map(slots).collect();
        Self { partitions, workloads, surroundings: surroundings.clone() }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        for (workload, own) in self.workloads.iter_mut().zip(&plan.workloads) {
            (workload.plan, workload.default_limit) = (own.clone(), default_limit(plan));
        }
        self.partitions.iter_mut().for_each(|slots| slots.tune(&self.workloads[slots.workload]));
    }

    fn applies_to(&self, _: WorkloadIndex, _: Stated) -> bool {
        true
    }

    #[inline(always)]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        let share = self.workloads[claim.workload].fleet.share;
        match self.partitions[claim.partition] {
            Slots { in_use, limit, .. } if in_use < limit.min(share) => Ok(()),
            Slots { in_use, limit, .. } if in_use < limit => Err(Obstacle::FleetSlots(share)),
            Slots { limit: limit @ 1.., elastic: Some(_), .. } => Err(Obstacle::Elastic(limit)),
            Slots { limit, .. } => Err(Obstacle::Workload(limit)),
        }
    }

    #[inline(always)]
    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        let (slots, workload) =
            (&mut self.partitions[claim.partition], &mut self.workloads[claim.workload]);
        if workload.plan.fleet.is_some() {
            workload.fleet.exceeds(slots.in_use);
        }
        (slots.in_use, workload.in_use) = (slots.in_use + 1, workload.in_use + 1);
    }

    #[inline(always)]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        let (slots, workload) =
            (&mut self.partitions[claim.partition], &mut self.workloads[claim.workload]);
        (slots.in_use, workload.in_use) = (slots.in_use - 1, workload.in_use - 1);
        if workload.plan.fleet.is_some() {
            workload.fleet.fuller_than[slots.in_use] -= 1;
            workload.fleet.fuller_than.pop_if(|count| *count == 0);
        }
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.partitions[PartitionKey::unnamed(workload)].elastic.is_some()
    }

    fn learn(&mut self, claim: Claim<'_>, run: &FinishedRun, effects: &mut Effects) {
        let Slots { in_use, limit: limit @ 1.., elastic: Some(elastic), .. } =
            &mut self.partitions[claim.partition]
        else {
            return;
        };
        let Workload { plan, fleet, .. } = &self.workloads[claim.workload];
        if plan.fleet.is_some() {
            elastic.follow_fleet(None, fleet.clock_offset);
        }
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
        let Some(fleet) = item.map(|it| &mut self.workloads[it].fleet) else { return };
        fleet.share = allowance.slots.unwrap_or(usize::MAX);
        fleet.clock_offset = allowance.clock_offset;
        if let Some(elastic) = &mut self.partitions[fleet.partition].elastic {
            elastic.follow_fleet(allowance.level, allowance.clock_offset);
        }
    }

    fn tell_fleet(&self, item: Option<WorkloadIndex>, usage: &mut Usage, _: Nanos) {
        let Some(workload) = item else { return };
        let Slots { limit, elastic, .. } =
            &self.partitions[self.workloads[workload].fleet.partition];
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
        let workload = &mut self.workloads[new.workload];
        let old = new.put(&mut self.partitions, Slots::new(new.workload, workload, algorithm));
        // A client that calls one host has its work in that partition.
        if workload.in_use == 0 && workload.fleet.partition == PartitionKey::unnamed(new.workload) {
            workload.fleet.partition = new.key;
        }
        effects.extend(old.and_then(|old| old.elastic).map(|old| Effect::Discard(old)));
    }
}
