//! Building strategies, which need the manager's routes and its books.

use super::{Catalog, WorkloadManager};
use crate::call::{CallContext, Terms};
use crate::config::{InvocationType, Lane, Target};
use crate::handle::{Address, LaneHandle, Pipeline, Workload};
use crate::routing::RequestType;
use crate::scheduler::{Owner, Scheduler};
use crate::strategy::{AdaptiveExecutionStrategy, Producer, Site};

impl WorkloadManager {
    /// A strategy for jobs that carry a request, which produces in the default lane. See
    /// [`LaneHandle::strategy`].
    pub fn strategy(&self, producer: impl Producer) -> AdaptiveExecutionStrategy {
        self.default_lane().strategy(producer)
    }
}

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
    let Address { scheduler, target, call, terms } = address;
    build(scheduler, target.lane(), Some(*target), (call.clone(), terms.clone()), producer)
}

fn build(
    scheduler: &Owner,
    lane: Lane,
    target: Option<Target>,
    (call, terms): (CallContext, Terms),
    producer: impl Producer,
) -> AdaptiveExecutionStrategy {
    let site = Site { scheduler: scheduler.clone(), lane, target, call, terms, route };
    AdaptiveExecutionStrategy::new(site, &Catalog::of(scheduler).strategies, producer)
}

fn route(scheduler: &Scheduler, request: &RequestType<'_>) -> Option<(Target, InvocationType)> {
    Catalog::of(scheduler).read(|live| {
        live.router.find(request).map(|target| (target, live.plan.workload(target).invocation))
    })
}
