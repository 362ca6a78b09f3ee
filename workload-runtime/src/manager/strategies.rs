//! Building strategies, which need the manager's routes and its counters.

use super::Catalog;
use crate::call::{CallContext, CallParams};
use crate::config::{InvocationType, Lane, Target};
use crate::handle::{Address, LaneHandle, Pipeline, Workload};
use crate::routing::RequestType;
use crate::scheduler::{Scheduler, SchedulerHandle};
use crate::strategy::{AdaptiveExecutionStrategy, Placement, Producer};

impl LaneHandle {
    /// A strategy for jobs that carry a request ([`Job::for_request`](crate::Job::for_request)),
    /// which produces in this lane. Other jobs go to the pipeline that is the default now, even if
    /// a retuning chooses another later.
    ///
    /// Only the jobs of this lane's pipelines are run after a hand-over (EPC).
    pub fn strategy(&self, producer: impl Producer) -> AdaptiveExecutionStrategy {
        let target = Catalog::of(&self.scheduler).read(|live| live.plan.default_pipeline);
        build(&self.scheduler, self.lane, target, Default::default(), producer)
    }
}

impl Pipeline {
    /// A strategy that produces in this pipeline's lane, and whose jobs take this pipeline's slots.
    pub fn strategy(&self, producer: impl Producer) -> AdaptiveExecutionStrategy {
        build_at(&self.0, producer)
    }
}

impl Workload {
    /// A strategy that produces in this workload's lane, and whose jobs take this workload's slots.
    pub fn strategy(&self, producer: impl Producer) -> AdaptiveExecutionStrategy {
        build_at(&self.0, producer)
    }
}

fn build_at(address: &Address, producer: impl Producer) -> AdaptiveExecutionStrategy {
    let Address { scheduler, target, call, params } = address;
    build(scheduler, target.lane(), Some(*target), (call.clone(), params.clone()), producer)
}

fn build(
    scheduler: &SchedulerHandle,
    lane: Lane,
    target: Option<Target>,
    (call, params): (CallContext, CallParams),
    producer: impl Producer,
) -> AdaptiveExecutionStrategy {
    let placement = Placement { scheduler: scheduler.clone(), lane, target, call, params, route };
    AdaptiveExecutionStrategy::new(placement, &Catalog::of(scheduler).strategies, producer)
}

fn route(scheduler: &Scheduler, request: &RequestType<'_>) -> Option<(Target, InvocationType)> {
    Catalog::of(scheduler).read(|live| {
        live.router.find(request).map(|target| (target, live.plan.workload(target).invocation))
    })
}
