//! A layer's options, and what they make of a request, whatever its framework.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use workload_runtime::private::{Admission, Head, RouteSet, Scope, Terms, admit, check_layer};
use workload_runtime::{CallContext, WorkloadManager};

use super::grpc;
use super::read_ahead::Budget;

type Reader<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(super) manager: Option<WorkloadManager>,
    pub(super) exempt: RouteSet,
    pub(super) is_adaptive: bool,
    pub(super) hold_through_body: bool,
    pub(super) context: Reader<CallContext>,
    pub(super) cost: Reader<u64>,
    pub(super) partition: Reader<Arc<str>>,
    pub(crate) budget: Arc<Budget>,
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

    /// `None` if the options have no use for it, and it would have to be made.
    fn parts(&self) -> Option<&Parts>;
}

struct Described<'a, R>(&'a Options, &'a R);

impl<R: Request> Head for Described<'_, R> {
    fn method(&self) -> &str {
        self.1.method()
    }

    fn path(&self) -> &str {
        self.1.path()
    }

    fn terms(&self) -> Terms {
        let (options, mut terms) = (self.0, Terms::NONE);
        if let Some((cost, parts)) = options.cost.as_ref().zip(self.1.parts()) {
            terms = terms.with_cost(cost(parts));
        }
        if let Some((partition, parts)) = options.partition.as_ref().zip(self.1.parts()) {
            terms = terms.with_partition(partition(parts));
        }
        terms
    }

    /// With the method in it, a flood of requests does not hold up their CORS preflights.
    fn adaptive_route(&self) -> Option<Arc<str>> {
        let name = |route: Option<&str>| [self.method(), route.unwrap_or("*")].join(" ").into();
        self.0.is_adaptive.then(|| self.1.with_route(name))
    }
}

impl Options {
    #[cfg(feature = "actix-web")]
    pub(crate) fn reads_parts(&self) -> bool {
        self.context.is_some() || self.cost.is_some() || self.partition.is_some()
    }

    /// The adaptive pipeline would take a long stream for a slow request.
    pub(crate) fn holds_through_body(&self, admission: &Admission) -> bool {
        self.hold_through_body && !matches!(admission, Admission::Run(it) if it.is_adaptive())
    }

    pub(crate) fn admit(&self, request: &impl Request) -> (Scope, Admission) {
        match &self.manager {
            Some(manager) => manager.scope(|| self.admit_here(request)),
            None => self.admit_here(request),
        }
    }

    fn admit_here(&self, request: &impl Request) -> (Scope, Admission) {
        if !self.is_checked.load(Relaxed) && !self.is_checked.swap(true, Relaxed) {
            check_layer(&self.exempt, self.is_adaptive);
        }
        let decide = || {
            let is_exempt = self.exempt.covers(request.method(), request.path());
            (
                Scope::current(),
                if is_exempt { Admission::Pass } else { admit(&Described(self, request)) },
            )
        };
        match request.parts().and_then(|parts| self.context_of(parts)) {
            Some(context) => context.scope(decide),
            None => decide(),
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
