//! The manager: names and routes in front of a scheduler.

mod builder;
mod catalog;
mod dump;
mod global;
mod history;
mod integration;
mod live;
mod retune;
mod snapshot;
#[cfg(feature = "config")]
mod sources;
mod strategies;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::Builder;
pub(crate) use catalog::Catalog;
pub(crate) use global::with_current;
pub use global::{init, manager};
pub use integration::Integration;

use crate::call::{CallContext, CallParams};
use crate::config::{ConfigError, Items, Lane, Origin, Problem, Spelling, Target};
use crate::contain;
use crate::error::Error;
use crate::handle::{Address, LaneHandle, Pipeline, Run, Workload};
use crate::registry::{PipelineType, WorkloadType};
use crate::routing::RequestType;
use crate::scheduler::{Scheduler, SchedulerHandle, Scope, Scoped, Shutdown, Slot, view};
use crate::strategy::{AdaptiveExecutionStrategy, Producer};
use crate::task::Task;

/// Serves the lanes, pipelines and workloads that were registered and configured.
///
/// [`manager()`] is the global one, and [`Builder::build`] makes a private one. A clone is a handle
/// on the same manager. When the last handle on a private manager is gone, accepted work still
/// runs, and then its threads end.
#[derive(Clone)]
pub struct WorkloadManager {
    pub(crate) scheduler: SchedulerHandle,
}

impl WorkloadManager {
    /// A builder that starts from the attributes.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The manager that annotated functions use here: that of the enclosing scope or running work,
    /// else the global one.
    ///
    /// # Panics
    ///
    /// As [`manager()`] does.
    pub fn current() -> Self {
        with_current(|scheduler| Self::of(Arc::clone(scheduler)))
    }

    pub(crate) fn of(scheduler: Arc<Scheduler>) -> Self {
        Self { scheduler: SchedulerHandle::new(scheduler) }
    }

    #[inline]
    pub(crate) fn catalog(&self) -> &Catalog {
        Catalog::of(&self.scheduler)
    }

    #[inline]
    fn target(&self, request: &RequestType<'_>) -> Option<Target> {
        self.catalog().read(|live| live.router.find(request))
    }

    /// Submits a closure to where the request is mapped, with nobody waiting for it.
    ///
    /// `on_error` hears of every failure, a panic too. It is called on this thread for an immediate
    /// refusal, and on another for a later one or for a refusal inside a handler.
    #[inline]
    pub fn execute(
        &self,
        request: &RequestType<'_>,
        on_error: impl FnOnce(Error) + Send + 'static,
        work: impl FnOnce() + Send + 'static,
    ) {
        if let Some(target) = self.target(request) {
            let submission = self.scheduler.submission(target, &request.call);
            self.scheduler.execute(&submission, on_error, work);
        } else {
            contain::discard(work);
            self.scheduler.refuse_now(on_error, Error::no_pipeline());
        }
    }

    /// Submits a closure to where the request is mapped.
    #[inline]
    pub fn submit<T: Send + 'static>(
        &self,
        request: &RequestType<'_>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        if let Some(target) = self.target(request) {
            let submission = self.scheduler.submission(target, &request.call);
            return self.scheduler.spawn(&submission, work);
        }
        contain::discard(work);
        Task::new(self.scheduler.share(), Err(Error::no_pipeline()))
    }

    /// Runs a future where it is awaited, once it has a slot where the request is mapped.
    #[inline]
    pub fn run<F: IntoFuture>(&self, request: &RequestType<'_>, work: F) -> Run<F::IntoFuture> {
        let Some(target) = self.target(request) else { return Run::refused(Error::no_pipeline()) };
        let slot =
            Slot::new(self.scheduler.share(), target, request.call.clone(), CallParams::NONE);
        Run::in_slot(slot, work.into_future())
    }

    /// Whether a closure submitted now for this request would find no room, given its tenant,
    /// priority and deadline. For a request that no route maps, it is also whether the adaptive layer is refusing its
    /// route. Otherwise it is `false` for a request that maps to nothing.
    pub fn is_pipeline_overloaded(&self, request: &RequestType<'_>) -> bool {
        let (mapped, default, adaptive) = self.catalog().read(|live| {
            (
                live.router.find_mapped(request),
                live.plan.default_pipeline,
                live.plan.adaptive_pipeline,
            )
        });
        let submission = |target| self.scheduler.submission(target, &request.call);
        let is_route_refusing = |(method, path)| {
            let priority = submission(adaptive).call.priority().unwrap_or(0);
            view::ask_routes(&self.scheduler, adaptive.pipeline, |it, now| {
                it.refuses_request(method, path, priority, now)
            })
        };
        mapped.or(default).is_some_and(|it| self.scheduler.is_overloaded(&submission(it)))
            || (mapped.is_none() && request.method_and_path().is_some_and(is_route_refusing))
    }

    /// The pipeline that `P` declares.
    pub fn pipeline<P: PipelineType>(&self) -> Pipeline {
        Pipeline(self.address(self.catalog().pipelines[P::def().index.get()]))
    }

    /// The workload that `W` declares.
    pub fn workload<W: WorkloadType>(&self) -> Workload {
        Workload(self.address(self.catalog().workloads[W::def().index.get()]))
    }

    /// The pipeline with this name or id.
    ///
    /// # Errors
    ///
    /// If there is none, or several.
    #[track_caller]
    pub fn pipeline_named(&self, name: &str) -> Result<Pipeline, ConfigError> {
        self.named(&self.catalog().live.load().plan.pipelines, name).map(Pipeline)
    }

    /// The workload with this name or id. An annotated function is one.
    ///
    /// # Errors
    ///
    /// If there is none, or several.
    #[track_caller]
    pub fn workload_named(&self, name: &str) -> Result<Workload, ConfigError> {
        self.named(&self.catalog().live.load().plan.workloads, name).map(Workload)
    }

    #[track_caller]
    fn named(&self, items: &Items, name: &str) -> Result<Address, ConfigError> {
        match items.find(name, Spelling::Exact) {
            Ok(index) => Ok(self.address(items[index].target)),
            Err(wrong) => Err(Problem::new(&Origin::caller(), items.explain(wrong, true)).into()),
        }
    }

    pub(crate) fn address(&self, target: Target) -> Address {
        Address {
            scheduler: self.scheduler.clone(),
            target,
            call: CallContext::new(),
            params: CallParams::NONE,
        }
    }

    /// One of the lanes.
    pub fn lane(&self, lane: Lane) -> LaneHandle {
        LaneHandle { scheduler: self.scheduler.clone(), lane }
    }

    /// The default lane.
    pub fn default_lane(&self) -> LaneHandle {
        let lane = *self.catalog().default_lane.lock();
        self.lane(lane)
    }

    /// Changes what [`default_lane`](Self::default_lane) gives. Pipelines and schedulables that
    /// exist keep their lanes.
    pub fn set_default_lane(&self, lane: Lane) {
        *self.catalog().default_lane.lock() = lane;
    }

    /// A strategy for jobs that carry a request, which produces in the default lane. See
    /// [`LaneHandle::strategy`].
    pub fn strategy(&self, producer: impl Producer) -> AdaptiveExecutionStrategy {
        self.default_lane().strategy(producer)
    }

    /// Makes this the manager of the annotated functions that `body` calls, and of their nested work.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        Scope::of_manager(self.scheduler.share()).enter(body)
    }

    /// Like [`scope`](Self::scope), for a future, wherever it is polled.
    pub fn scope_future<F: IntoFuture>(&self, future: F) -> Scoped<F::IntoFuture> {
        Scoped::new(Some(self.scheduler.share()), CallContext::current(), future.into_future())
    }

    /// Refuses new work from now on, but admits what running work submits. When everything has
    /// drained, or at the time-out, it fails what is still queued and reports what is still running.
    pub fn shutdown(&self, timeout: Duration) -> Shutdown {
        Shutdown::begin(&self.scheduler, timeout)
    }
}

impl fmt::Debug for WorkloadManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadManager").finish_non_exhaustive()
    }
}
