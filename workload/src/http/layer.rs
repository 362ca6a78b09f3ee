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
///
/// # Routes
///
/// Routers disagree about empty segments, so a path that has one is read both ways. `/users//report`
/// matches `/users/{id}/report`, as in axum, and also `/users/report`. The route with more segments wins,
/// and axum's reading wins a tie. A request is exempt only if both readings are. A look-up allocates
/// nothing and remembers nothing.
///
/// A route whose method HTTP does not have, such as `GTE /orders`, is reported as an incident. So is a
/// layer with no route and no default pipeline to apply, at its first request. The service starts all
/// the same.
///
/// # Handlers that compute
///
/// A handler that never awaits would leave its backlog in the executor, where no limit sees it. So the
/// layer makes each request yield once after it gets its slot, and the backlog fills the slots. This
/// happens only where handlers compute for 100 µs or more. `Stats::executor_delay` is the time that
/// the yield takes.
///
/// # What an elastic limit learns
///
/// If the layer holds the slot of an elastic workload, that limit learns from the response's head. A
/// handler's own call of `workload::report` outranks its status.
///
/// | Response | Counts as |
/// |---|---|
/// | 503, 504, `UNAVAILABLE`, `DEADLINE_EXCEEDED` | Overload |
/// | Another error, or a client that left before the head | Overload only if it took much longer than usual |
/// | A status in gRPC trailers | Nothing, since it comes too late |
///
/// # Refusing gRPC calls
///
/// A gRPC client gets `Retry-After` too. It gets the estimate as `grpc-retry-pushback-ms` only if that is
/// a second or more, because a pushback replaces the client's own back-off. The layer adds up to half at
/// random, so that clients do not all come back together.
///
/// # Under actix-web
///
/// The functions given to this layer see no extensions. After a time-out, outer middleware sees a copy of
/// the request's head, with no extensions. After a panic, or a body that exceeds `max_waiting_bytes`
/// inside its handler, `Origin` may be the copy's only header.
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
    /// A route is a method and a pattern. The routers of axum and actix-web tell the layer the pattern. For
    /// gRPC, `nest_service` and servers with no router, it is made from the path, with `{}` for ids. Such a
    /// path gets a name only once the service has answered it, and up to about 1,000 do. The rest share the
    /// route `*` with the 404s.
    ///
    /// The pipeline's id is `workload::Adaptive`. It appears in metrics and the dashboard once it has had a
    /// request, and in `effective_config` once it is configured.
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
    /// It passes even during shutdown.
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
    /// It does not cover an upgraded connection.
    pub fn hold_through_body(self) -> Self {
        self.with(|options| options.hold_through_body = true)
    }

    /// Takes each request's tenant, priority and deadline from its head. They apply to the layer's
    /// slot and to all that the handler submits. Of this deadline and `grpc-timeout`, the earlier
    /// holds.
    /// A malformed `grpc-timeout` is ignored.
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
    ///
    /// Only the bodies of axum, tonic 0.14 and actix-web can be read meanwhile. Up to 512 KiB of others wait
    /// as usual. Any more are refused once nothing has got a slot for 2 s, and one of unknown length after 10 s.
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
