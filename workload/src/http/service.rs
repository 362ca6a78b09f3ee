//! Decides what becomes of each request.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use tower_service::Service;
use workload_runtime::private::{Admission, RouteSet, Scope, admit, check_layer};
use workload_runtime::{CallContext, WorkloadManager};

use super::serve::Serve;
use super::{ResponseBody, ResponseFuture, grpc};

type ContextOf = dyn Fn(&Parts) -> CallContext + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Options {
    pub(super) manager: Option<WorkloadManager>,
    pub(super) exempt: RouteSet,
    pub(super) hold_through_body: bool,
    pub(super) context: Option<Arc<ContextOf>>,
    /// The check waits for a request, because the manager may be built after the layer.
    is_checked: Arc<AtomicBool>,
}

/// A service behind a [`WorkloadLayer`](super::WorkloadLayer).
///
/// It is always ready. Each request waits for a clone of the inner service only once it has been
/// admitted, so that one pipeline's queue reserves none of the capacity that others need.
#[derive(Clone)]
pub struct WorkloadService<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> WorkloadService<S> {
    pub(super) fn new(inner: S, options: Arc<Options>) -> Self {
        Self { inner, options }
    }
}

impl<S, In, Out> Service<Request<In>> for WorkloadService<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let (scope, admission) = match &self.options.manager {
            Some(manager) => manager.scope(|| self.options.admit(&head)),
            None => self.options.admit(&head),
        };
        let grpc = grpc::content_type(&head.headers).cloned();
        let serve = || Serve::new(self.inner.clone(), Request::from_parts(head, body));
        ResponseFuture::new(admission, serve, scope, grpc, self.options.hold_through_body)
    }
}

impl Options {
    fn admit(&self, head: &Parts) -> (Scope, Admission) {
        if !self.is_checked.load(Relaxed) && !self.is_checked.swap(true, Relaxed) {
            check_layer(&self.exempt);
        }
        let (method, path) = (head.method.as_str(), full_path(head));
        self.context_of(head).scope(|| {
            let is_exempt = self.exempt.covers(method, path);
            (Scope::current(), if is_exempt { Admission::Pass } else { admit(method, path) })
        })
    }

    fn context_of(&self, head: &Parts) -> CallContext {
        let context = self.context.as_ref().map(|of| of(head)).unwrap_or_default();
        let timed = grpc::timeout(&head.headers).map(|it| CallContext::new().with_timeout(it));
        match timed.and_then(|it| it.deadline()).into_iter().chain(context.deadline()).min() {
            Some(deadline) => context.with_deadline(deadline),
            None => context,
        }
    }
}

fn full_path(head: &Parts) -> &str {
    // `nest` strips its prefix from the URI.
    #[cfg(feature = "axum")]
    if let Some(original) = head.extensions.get::<axum::extract::OriginalUri>() {
        return original.path();
    }
    head.uri.path()
}

impl<S: fmt::Debug> fmt::Debug for WorkloadService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadService").field("inner", &self.inner).finish_non_exhaustive()
    }
}
