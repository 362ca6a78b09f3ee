//! A layer's options, and what they make of a request, whatever its framework.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use workload_runtime::private::{
    CallParams, Disposition, Head, PartitionName, RouteSet, Scope, admit, check_layer,
    current_scope, is_in_internal_attempt,
};
use workload_runtime::{CallContext, WorkloadManager};

use super::budget::Budget;
use super::chain::{self, InternalRequest};
use super::route_names::{RouteNames, UnnamedPath};
use super::{context_header, grpc};

type Reader<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(super) manager: Option<WorkloadManager>,
    pub(super) exempt: RouteSet,
    pub(super) is_adaptive: bool,
    pub(super) is_internal: bool,
    pub(crate) hold_through_body: bool,
    pub(super) context: Reader<CallContext>,
    pub(super) cost: Reader<u64>,
    pub(super) partition: Reader<Arc<str>>,
    pub(crate) budget: Arc<Budget>,
    names: Arc<RouteNames>,
    /// The check waits for a request, because the manager may be built after the layer.
    is_checked: Arc<AtomicBool>,
}

/// A request as its framework has it.
pub(crate) trait Request {
    fn method(&self) -> &str;

    /// As the router sees it.
    fn path(&self) -> &str;

    /// Calls `name` with the pattern of the route that will serve it, where the framework tells that.
    fn with_route<R>(&self, name: impl FnOnce(Option<&str>) -> R) -> R;

    /// Its lines.
    fn header(&self, name: &'static str) -> impl Iterator<Item = &[u8]>;

    /// `None` if the options have no use for it, and it would have to be made.
    fn parts(&self) -> Option<&Parts>;
}

/// What becomes of a request.
pub(crate) struct Decision {
    pub(crate) scope: Scope,
    pub(crate) disposition: Disposition,
    /// It must be told of the response.
    pub(crate) unnamed: Option<UnnamedPath>,
    /// Then its `workload-context` must be taken out, or a handler that forwards headers would pass it on.
    pub(crate) internal: Option<Box<InternalRequest>>,
}

/// As they begin a route's name. Clients can make up further methods without end.
const METHODS: [&str; 10] = [
    "GET ", "POST ", "PUT ", "PATCH ", "DELETE ", "HEAD ", "OPTIONS ", "CONNECT ", "TRACE ",
    "QUERY ",
];

struct Described<'a, R> {
    options: &'a Options,
    request: &'a R,
    unnamed: Cell<Option<UnnamedPath>>,
}

impl<R: Request> Head for Described<'_, R> {
    fn method(&self) -> &str {
        self.request.method()
    }

    fn path(&self) -> &str {
        self.request.path()
    }

    fn params(&self) -> CallParams {
        let (options, mut params) = (self.options, CallParams::NONE);
        if let Some((cost, parts)) = options.cost.as_ref().zip(self.request.parts()) {
            params = params.with_cost(cost(parts));
        }
        if let Some((partition, parts)) = options.partition.as_ref().zip(self.request.parts()) {
            params = params.with_partition(partition(parts));
        }
        params
    }

    /// With the method in it, a flood of requests does not hold up their CORS preflights.
    fn adaptive_route(&self) -> Option<PartitionName> {
        if !self.options.is_adaptive {
            return None;
        }
        let method = METHODS.into_iter().find(|it| it[..it.len() - 1] == *self.method());
        let name = |pattern: &str| PartitionName::recurring(method.unwrap_or("OTHER "), pattern);
        let known = self.request.with_route(|pattern| pattern.map(name));
        let named = known.map_or_else(|| self.options.names.with_pattern(self.path(), name), Ok);
        Some(named.unwrap_or_else(|unnamed| {
            self.unnamed.set(Some(unnamed));
            name("*")
        }))
    }
}

impl Options {
    #[cfg(feature = "actix-web")]
    pub(crate) fn reads_parts(&self) -> bool {
        self.context.is_some() || self.cost.is_some() || self.partition.is_some()
    }

    pub(crate) fn admit(&self, request: &impl Request) -> Decision {
        match &self.manager {
            Some(manager) => manager.scope(|| self.admit_here(request)),
            None => self.admit_here(request),
        }
    }

    fn admit_here(&self, request: &impl Request) -> Decision {
        if !self.is_checked.load(Relaxed) && !self.is_checked.swap(true, Relaxed) {
            check_layer(&self.exempt, self.is_adaptive);
        }
        let decide = || {
            let is_exempt =
                !self.exempt.is_empty() && self.exempt.covers(request.method(), request.path());
            let head = Described { options: self, request, unnamed: Cell::new(None) };
            let disposition = if is_exempt { Disposition::Pass } else { admit(&head) };
            Decision {
                scope: current_scope(),
                disposition,
                unnamed: head.unnamed.take(),
                internal: None,
            }
        };
        let own = request.parts().and_then(|parts| self.context_of(parts));
        // An outer layer may have taken the header.
        if self.is_internal
            && (request.header(context_header::NAME).next().is_some() || !is_in_internal_attempt())
        {
            return InternalRequest::enter(request, own, self.hold_through_body, decide);
        }
        match (own, chain::at_edge()) {
            (None, None) => decide(),
            (own, entering) => {
                own.unwrap_or_default().scope(|| entering.unwrap_or_default().scope(decide))
            }
        }
    }

    fn context_of(&self, head: &Parts) -> Option<CallContext> {
        let context = self.context.as_ref().map(|of| of(head));
        let Some(timeout) = grpc::timeout(&head.headers) else { return context };
        let (context, timed) =
            (context.unwrap_or_default(), CallContext::new().with_timeout(timeout));
        let deadline = timed.deadline().into_iter().chain(context.deadline()).min();
        Some(deadline.into_iter().fold(context, CallContext::with_deadline))
    }
}
