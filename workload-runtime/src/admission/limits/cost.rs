//! `max_cost`: the most cost that runs at once.

use std::marker::PhantomData;

use super::limit::{Ahead, Claim, Limit, Nested, Scope, Stated, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::{Cause, Obstacle};
use crate::index::WorkloadIndex;

pub(super) trait Owner {
    const SCOPE: Scope;
}

pub(super) enum OfPipeline {}
pub(super) enum OfWorkload {}

impl Owner for OfPipeline {
    const SCOPE: Scope = Scope::Pipeline;
}

impl Owner for OfWorkload {
    const SCOPE: Scope = Scope::Workload;
}

/// A stated cost is counted even with no limit, for the statistics.
pub(super) struct Costs<O>(Vec<Budget>, PhantomData<O>);

#[derive(Clone, Default)]
struct Budget {
    in_use: u128,
    most: Option<u64>,
    /// Whether it or its pipeline has a limit.
    counts_all: bool,
}

impl<O: Owner> Costs<O> {
    pub(super) fn in_use(&self, workload: WorkloadIndex) -> u64 {
        self.0[Self::place(workload)].in_use.try_into().unwrap_or(u64::MAX)
    }

    #[inline]
    fn place(workload: WorkloadIndex) -> usize {
        if O::SCOPE == Scope::Pipeline { 0 } else { workload.get() }
    }
}

impl<O: Owner> Limit for Costs<O> {
    const SCOPE: Scope = O::SCOPE;
    const NESTED: Nested = Nested::IsRefused;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let subjects = Self::place(WorkloadIndex::new(plan.workloads.len() - 1)) + 1;
        let mut costs = Self(vec![Budget::default(); subjects], PhantomData);
        costs.tune(plan, 0);
        costs
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        for (budget, workload) in self.0.iter_mut().zip(&plan.workloads) {
            let quotas = if O::SCOPE == Scope::Pipeline { plan.quotas } else { workload.quotas };
            budget.most = quotas.max_cost;
            budget.counts_all = quotas.max_cost.or(plan.quotas.max_cost).is_some();
        }
    }

    fn applies_to(&self, workload: WorkloadIndex, stated: Stated) -> bool {
        stated != Stated::Nothing || self.0[Self::place(workload)].counts_all
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match self.0[Self::place(claim.workload)] {
            Budget { in_use, most: Some(most), .. }
                if in_use + u128::from(claim.cost) > most.into() =>
            {
                Err(Obstacle::Cost(most))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, claim: Claim<'_>, _: Ahead, _: Nanos) -> Option<Cause> {
        let max_cost = self.0[Self::place(claim.workload)].most?;
        (claim.cost > max_cost).then_some(Cause::TooCostly { cost: claim.cost, max_cost })
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        self.0[Self::place(claim.workload)].in_use += u128::from(claim.cost);
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        self.0[Self::place(claim.workload)].in_use -= u128::from(claim.cost);
    }
}
