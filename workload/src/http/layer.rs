//! The layer and its options.

use std::fmt;
use std::sync::Arc;

use http::request::Parts;
use tower_layer::Layer;
use workload_runtime::{CallContext, WorkloadManager};

use super::WorkloadService;
use super::budget::Budget;
use super::options::Options;

/// Gives each request a slot in the pipeline or workload that its route maps to, or refuses it.
/// With [`adaptive`](Self::adaptive), it protects the other routes too.
///
/// A refusal is a 503 with `Retry-After`, or the matching `grpc-status`. It names nothing internal,
/// and comes before the body is read or the inner service is called. A request that maps to nothing
/// passes. For the routes of an annotated function the layer only refuses early, because the
/// function takes its own slot.
///
/// The limits live in the manager, so every clone of the layer shares them.
///
/// ```
/// use workload::{CallContext, http::WorkloadLayer};
///
/// let layer = WorkloadLayer::new().exempt("GET /health").context(|head| {
///     let is_batch = head.headers.contains_key("x-batch");
///     CallContext::new().with_priority(if is_batch { -1 } else { 0 })
/// });
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct WorkloadLayer {
    pub(crate) options: Arc<Options>,
}

impl WorkloadLayer {
    /// A layer on the manager that is current when a request arrives: as a rule, the global one.
    pub fn new() -> Self {
        Self::default()
    }

    /// A layer on this manager, which is then the current one for handlers and response bodies.
    pub fn with_manager(manager: &WorkloadManager) -> Self {
        Self::new().with(|options| options.manager = Some(manager.clone()))
    }

    /// Sends requests that map to nothing to the built-in pipeline `Adaptive`, which finds the service's
    /// bottlenecks by itself. It refuses requests once one of them seems to get more than it can serve.
    ///
    /// ```
    /// let layer = workload::http::WorkloadLayer::new().adaptive();
    /// ```
    pub fn adaptive(self) -> Self {
        self.with(|options| options.is_adaptive = true)
    }

    /// Believes what callers say of their time, priority and tenant, and tells them when a failure is a refusal.
    /// Under overload, all calls of one request then meet the same fate.
    ///
    /// Only your own services may be able to reach it. They call through a
    /// [`ClientLayer`](crate::client::ClientLayer::internal) that is `internal` too.
    ///
    /// ```
    /// let layer = workload::http::WorkloadLayer::new().adaptive().internal();
    /// ```
    pub fn internal(self) -> Self {
        self.with(|options| options.is_internal = true)
    }

    /// Lets a route, and everything below it, pass without a slot, whatever it maps to.
    ///
    /// # Panics
    ///
    /// If `route` is not a valid `"/path"` or `"METHOD /path"`.
    #[track_caller]
    pub fn exempt(mut self, route: &str) -> Self {
        if let Err(why) = Arc::make_mut(&mut self.options).exempt.insert(route) {
            panic!("cannot exempt the route {route:?}: {why}");
        }
        self
    }

    /// Holds each slot until the response's body has ended or been dropped, and not only until its
    /// head. That limits streams, but lets a client that reads slowly keep a slot.
    pub fn hold_through_body(self) -> Self {
        self.with(|options| options.hold_through_body = true)
    }

    /// Takes each request's tenant, priority and deadline from its head. They apply to the layer's
    /// slot and to all that the handler submits. Of this deadline and `grpc-timeout`, the earlier
    /// holds.
    pub fn context(self, of: impl Fn(&Parts) -> CallContext + Send + Sync + 'static) -> Self {
        self.with(|options| options.context = Some(Arc::new(of)))
    }

    /// Takes the cost of each request's slot from its head, for `max_cost` and `cost_rate`.
    pub fn cost(self, of: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        self.with(|options| options.cost = Some(Arc::new(of)))
    }

    /// Takes the partition of each request's slot from its head. In the adaptive pipeline, it stands in
    /// for the route.
    pub fn partition<P: Into<Arc<str>>>(
        self,
        of: impl Fn(&Parts) -> P + Send + Sync + 'static,
    ) -> Self {
        self.with(|options| options.partition = Some(Arc::new(move |head| of(head).into())))
    }

    /// The memory for the bodies of HTTP/2 requests that wait for a slot: 64 MiB, unless this is called.
    ///
    /// They are read while they wait, since they would otherwise stall their connection. A request is
    /// refused if its body does not fit. One that takes over a quarter of this makes way for smaller ones.
    pub fn max_waiting_bytes(self, bytes: usize) -> Self {
        self.with(|options| options.budget = Arc::new(Budget::new(bytes)))
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(Arc::make_mut(&mut self.options));
        self
    }
}

impl<S> Layer<S> for WorkloadLayer {
    type Service = WorkloadService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        WorkloadService::new(inner, Arc::clone(&self.options))
    }
}

impl fmt::Debug for WorkloadLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadLayer").finish_non_exhaustive()
    }
}
