//! The pipeline that advice is about, and what new numbers make of its configuration.

use std::time::Duration;

use workload_options::Key;

use super::numbers::{Numbers, Queue};
use crate::config::{Edit, Item, PipelinePlan, Plan, Purpose, Quotas};
use crate::report::snapshot::PipelineSnapshot;

pub(super) struct Subject<'a> {
    item: &'a Item,
    plan: &'a Plan,
    /// The workload whose own pipeline this is. The pipeline follows its options.
    owner: Option<&'a Item>,
    seen: &'a PipelineSnapshot,
    /// Its slots, and its owner's, are to be left as they are.
    keeps_slots: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn new(item: &'a Item, plan: &'a Plan, seen: &'a PipelineSnapshot) -> Self {
        let is_owner = |it: &&Item| it.id == item.id && it.target.pipeline == item.target.pipeline;
        Self { item, plan, owner: plan.workloads.iter().find(is_owner), seen, keeps_slots: false }
    }

    pub(super) fn keep_slots(&mut self) {
        self.keeps_slots = true;
    }

    pub(super) fn plan(&self) -> &'a PipelinePlan {
        self.plan.pipeline(self.item.target)
    }

    pub(super) fn is_paused(&self) -> bool {
        let owner = self.owner.map(|it| self.plan.workload(it.target));
        self.plan().max_concurrent == 0 || owner.is_some_and(|it| it.max_concurrent == Some(0))
    }

    /// Whether `plan_with` leaves any out.
    pub(super) fn has_untried_limits(&self) -> bool {
        let plan = self.plan();
        let is_untried =
            |it: Quotas| it.timeout.is_some() || it.max_cost.is_some() || it.cost_rate.is_some();
        is_untried(plan.quotas)
            || plan.max_per_tenant.is_some()
            || plan.rate_per_tenant.is_some()
            || plan.workloads.iter().any(|it| is_untried(it.quotas) || it.breaker.is_some())
    }

    /// The owner's new `max_concurrent`, if it has one that must follow its pipeline's. One for each partition does not.
    fn slots_of_owner(&self, slots: usize) -> Option<usize> {
        let owner = self.owner.filter(|_| !self.keeps_slots)?;
        let is_partitioned =
            matches!(owner.purpose, Purpose::ForWorkload { is_partitioned: true, .. });
        let workload = self.plan.workload(owner.target);
        let least = workload.elastic.as_ref().map_or(1, |it| it.min);
        (workload.max_concurrent.is_some() && !is_partitioned).then_some(slots.max(least))
    }

    /// The pipeline with these numbers in force. A sample has no tenants, costs or failures, so the limits
    /// that go by those are left out.
    pub(super) fn plan_with(&self, Numbers { slots, queue }: Numbers) -> PipelinePlan {
        let only_rate =
            |it: Quotas| Quotas { timeout: None, max_cost: None, cost_rate: None, ..it };
        let mut plan = self.plan().clone();
        (plan.max_concurrent, plan.max_concurrent_if_split, plan.is_observed) =
            (slots, None, false);
        (plan.quotas, plan.rate_per_tenant, plan.core_threads) = (only_rate(plan.quotas), None, 0);
        if let Some(Queue { wait_millis, depth }) = queue {
            (plan.max_latency, plan.max_queue_depth) =
                (Some(Duration::from_millis(wait_millis)), depth);
        }
        if let Some(owner) = self.owner {
            let workload = &mut plan.workloads[owner.target.workload];
            workload.max_concurrent = self.slots_of_owner(slots).or(workload.max_concurrent);
            workload.is_observed = false;
        }
        for workload in &mut plan.workloads {
            (workload.quotas, workload.elastic, workload.breaker) =
                (only_rate(workload.quotas), None, None);
        }
        plan
    }

    pub(super) fn edits(
        &self,
        Numbers { slots, queue }: Numbers,
        why_slots: String,
    ) -> Vec<Edit<'a>> {
        let mut of_pipeline = Edit::new(&self.plan.pipelines, self.item, &self.plan().label);
        if !self.keeps_slots {
            of_pipeline.set(Key::MaxConcurrent, slots, why_slots);
        }
        if let Some(Queue { wait_millis, depth }) = queue {
            of_pipeline.set(Key::MaxLatency, format!("\"{wait_millis}ms\""), "room for bursts");
            of_pipeline.set(
                Key::MaxQueueDepth,
                depth,
                "room for those, and for what it serves within max_latency",
            );
        }
        if self.seen.observed {
            of_pipeline.set(Key::Observe, false, "these numbers are meant to be enforced");
        }
        let of_owner = self.owner.map(|owner| {
            let workload = self.plan.workload(owner.target);
            let mut edit = Edit::new(&self.plan.workloads, owner, &workload.label);
            if let Some(slots) = self.slots_of_owner(slots) {
                edit.set(Key::MaxConcurrent, slots, "as in its pipeline");
            }
            if workload.is_observed {
                edit.set(Key::Observe, false, "as in its pipeline");
            }
            edit
        });
        [of_pipeline].into_iter().chain(of_owner).filter(|it| !it.is_empty()).collect()
    }
}
