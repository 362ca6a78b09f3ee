//! Decides what becomes of each request.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{HeaderValue, Request, Response};
use tower_service::Service;

use super::future::Serving;
use super::options::{self, Decision, Options};
use super::serve::Serve;
use super::upload::Upload;
use super::{ResponseBody, ResponseFuture, context_header, grpc};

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
    In: 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, mut body) = request.into_parts();
        let Decision { scope, disposition, unnamed, internal } = self.options.admit(&head);
        if internal.is_some() {
            head.headers.remove(&context_header::HEADER);
        }
        let serving = Serving {
            grpc_content_type: grpc::content_type(&head.headers).cloned(),
            holds_through_body: self.options.hold_through_body,
            unnamed,
            internal,
            upload: Upload::of(&head, &mut body, &self.options.budget),
        };
        let serve = || Serve::new(self.inner.clone(), Request::from_parts(head, body));
        ResponseFuture::new(disposition, serve, scope, serving)
    }
}

impl options::Request for Parts {
    fn method(&self) -> &str {
        self.method.as_str()
    }

    fn path(&self) -> &str {
        // `nest` strips its prefix from the URI.
        #[cfg(feature = "axum")]
        if let Some(original) = self.extensions.get::<axum::extract::OriginalUri>() {
            return original.path();
        }
        self.uri.path()
    }

    fn with_route<R>(&self, name: impl FnOnce(Option<&str>) -> R) -> R {
        #[cfg(feature = "axum")]
        if let Some(matched) = self.extensions.get::<axum::extract::MatchedPath>() {
            // tonic routes all of a service's methods with one wildcard.
            let is_service =
                grpc::content_type(&self.headers).is_some() && matched.as_str().contains("{*");
            return name((!is_service).then(|| matched.as_str()));
        }
        name(None)
    }

    fn header(&self, name: &'static str) -> impl Iterator<Item = &[u8]> {
        self.headers.get_all(name).iter().map(HeaderValue::as_bytes)
    }

    fn parts(&self) -> Option<&Parts> {
        Some(self)
    }
}

impl<S: fmt::Debug> fmt::Debug for WorkloadService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadService").field("inner", &self.inner).finish_non_exhaustive()
    }
}
