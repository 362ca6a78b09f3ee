//! `max_cost`: the most cost that runs at once.

use std::marker::PhantomData;

use super::limit::{Ahead, Claim, Limit, LimitScope, Nested, Stated, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::{Cause, Obstacle};
use crate::index::WorkloadIndex;

pub(super) trait Owner {
    const SCOPE: LimitScope;
}

pub(super) enum OfPipeline {}
pub(super) enum OfWorkload {}

impl Owner for OfPipeline {
    const SCOPE: LimitScope = LimitScope::Pipeline;
}

impl Owner for OfWorkload {
    const SCOPE: LimitScope = LimitScope::Workload;
}

/// A stated cost is counted even with no limit, for the statistics.
pub(super) struct Costs<O> {
    budgets: Vec<Budget>,
    /// For each workload, whether it or its pipeline has a limit.
    is_limited: Vec<bool>,
    owner: PhantomData<O>,
}

#[derive(Clone, Default)]
struct Budget {
    in_use: u128,
    most: Option<u64>,
}

impl<O: Owner> Costs<O> {
    pub(super) fn in_use(&self, workload: WorkloadIndex) -> u64 {
        self.budgets[Self::place(workload)].in_use.try_into().unwrap_or(u64::MAX)
    }

    #[inline]
    fn place(workload: WorkloadIndex) -> usize {
        if O::SCOPE == LimitScope::Pipeline { 0 } else { workload.get() }
    }
}

impl<O: Owner> Limit for Costs<O> {
    const SCOPE: LimitScope = O::SCOPE;
    const NESTED: Nested = Nested::IsRefused;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let subjects = Self::place(WorkloadIndex::new(plan.workloads.len() - 1)) + 1;
        let mut costs = Self {
            budgets: vec![Budget::default(); subjects],
            is_limited: Vec::new(),
            owner: PhantomData,
        };
        costs.tune(plan, 0);
        costs
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        for (budget, workload) in self.budgets.iter_mut().zip(&plan.workloads) {
            let quotas =
                if O::SCOPE == LimitScope::Pipeline { plan.quotas } else { workload.quotas };
            budget.most = quotas.max_cost;
        }
        let limits = plan.workloads.iter().map(|it| it.quotas.max_cost.or(plan.quotas.max_cost));
        self.is_limited = limits.map(|most| most.is_some()).collect();
    }

    fn applies_to(&self, workload: WorkloadIndex, stated: Stated) -> bool {
        stated != Stated::Nothing || self.is_limited[workload]
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match self.budgets[Self::place(claim.workload)] {
            Budget { in_use, most: Some(most) }
                if in_use + u128::from(claim.cost) > most.into() =>
            {
                Err(Obstacle::Cost(most))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, claim: Claim<'_>, _: Ahead, _: Nanos) -> Option<Cause> {
        let max_cost = self.budgets[Self::place(claim.workload)].most?;
        (claim.cost > max_cost).then_some(Cause::TooCostly { cost: claim.cost, max_cost })
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        self.budgets[Self::place(claim.workload)].in_use += u128::from(claim.cost);
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        self.budgets[Self::place(claim.workload)].in_use -= u128::from(claim.cost);
    }
}
