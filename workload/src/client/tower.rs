//! The client layer as a tower service.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;
use workload_runtime::Run;
use workload_runtime::private::OutboundCall;

use super::chain::{Hosts, InternalCall, remove_copied_context};
use super::request::{Target, fingerprint};
use super::{ClientLayer, signals};
use crate::http::{Serve, grpc};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A client behind a [`ClientLayer`].
///
/// Its error is the client's own, or a [`workload::Error`](crate::Error). For a gRPC call, that is the
/// source of a `tonic::Status` with the matching code.
#[derive(Clone, Debug)]
pub struct ClientService<S> {
    inner: S,
    layer: ClientLayer,
}

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        OutboundCall::check_without_retry(&self.workload);
        ClientService { inner, layer: self.clone() }
    }
}

impl<S, In, Out> Service<Request<In>> for ClientService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
{
    type Response = Response<Out>;
    type Error = BoxError;
    type Future = ClientFuture<S, In>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        remove_copied_context(request.headers_mut());
        let ClientLayer { workload, hosts } = &self.layer;
        let (uri, is_grpc) = (request.uri(), grpc::content_type(request.headers()).is_some());
        let authority = uri.authority().map_or("", |it| it.as_str());
        let target = Target { authority, path: uri.path(), query: uri.query() };
        let call = target.call(workload, fingerprint(request.method(), request.headers()));
        let within = grpc::timeout(request.headers());
        let serve = Serve::new(self.inner.clone(), request);
        ClientFuture {
            run: call.run(workload, within, |call| Call {
                serve,
                call,
                hosts: hosts.clone(),
                internal: None,
            }),
            is_grpc,
        }
    }
}

pin_project! {
    /// The future of a [`ClientService`].
    #[must_use = "a future does nothing until it is awaited"]
    pub struct ClientFuture<S: Service<Request<B>>, B> {
        #[pin]
        run: Run<Call<S, B>>,
        is_grpc: bool,
    }
}

pin_project! {
    struct Call<S: Service<Request<B>>, B> {
        #[pin]
        serve: Serve<S, Request<B>>,
        call: OutboundCall,
        hosts: Option<Arc<Hosts>>,
        internal: Option<InternalCall>,
    }
}

impl<S: Service<Request<In>, Response = Response<Out>>, In, Out> Future for Call<S, In> {
    type Output = Result<Response<Out>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut serve = this.serve;
        if let Some(request) = serve.as_mut().request() {
            signals::pass_deadline_on(request.headers_mut());
            if let Some(hosts) = this.hosts {
                *this.internal =
                    Some(InternalCall::send(hosts, this.call, None, request.headers_mut()));
            }
        }
        let mut result = ready!(serve.poll(cx));
        match &mut result {
            Ok(response) => {
                let answered =
                    this.internal.take().map(|it| it.take_answer(response.headers_mut()));
                let status = grpc::status_of(response.status(), response.headers());
                signals::learn_from(this.call, status, response.headers(), answered.as_ref());
            }
            Err(_) => signals::learn_from_error(signals::NO_RESPONSE),
        }
        Poll::Ready(result)
    }
}

impl<S, In, Out> Future for ClientFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>>,
{
    type Output = Result<Response<Out>, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        Poll::Ready(match ready!(this.run.poll(cx)).inspect_err(|_| signals::note_no_response()) {
            Ok(result) => result.map_err(Into::into),
            Err(error) if *this.is_grpc => {
                let mut status = grpc::tonic_status(&error);
                status.set_source(Arc::new(error));
                Err(status.into())
            }
            Err(error) => Err(error.into()),
        })
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ClientFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientFuture").finish_non_exhaustive()
    }
}
