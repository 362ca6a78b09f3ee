//! The response's future, which owns the slot.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderValue, Request, Response, StatusCode};
use pin_project_lite::pin_project;
use tower_service::Service;
use workload_runtime::private::{
    Admission, Permit, Refusal, Scope, http_response, poll_keeping_slot, report_implied,
};
use workload_runtime::{Error, Outcome, Run};

use super::body::HeldSlot;
use super::serve::Serve;
use super::{ResponseBody, grpc};

pin_project! {
    /// The future of a [`WorkloadService`](super::WorkloadService). Dropping it gives up the
    /// request's place in the queue, or its slot.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct ResponseFuture<S: Service<Request<B>>, B> {
        #[pin]
        way: Way<Serve<S, Request<B>>>,
        // It moves on into the body.
        scope: Option<Scope>,
        grpc_content_type: Option<HeaderValue>,
        hold_through_body: bool,
    }
}

pin_project! {
    #[project = WayProjection]
    enum Way<F> {
        Passed { #[pin] serve: F },
        InSlot { #[pin] run: Run<F> },
        Refused { refusal: Refusal },
    }
}

impl<S: Service<Request<B>>, B> ResponseFuture<S, B> {
    pub(super) fn new(
        admission: Admission,
        serve: impl FnOnce() -> Serve<S, Request<B>>,
        scope: Scope,
        grpc_content_type: Option<HeaderValue>,
        hold_through_body: bool,
    ) -> Self {
        let way = match admission {
            Admission::Pass => Way::Passed { serve: serve() },
            Admission::Run(destination) => Way::InSlot { run: destination.run(serve()) },
            Admission::Refuse(error) => Way::Refused { refusal: Refusal::new(error) },
        };
        Self { way, scope: Some(scope), grpc_content_type, hold_through_body }
    }
}

/// A result, and the slot in which it was made.
type Served<T> = (T, Option<Permit>);

impl<F: Future> Future for Way<F> {
    type Output = Result<Served<F::Output>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            WayProjection::Passed { serve } => serve.poll(cx).map(|result| Ok((result, None))),
            WayProjection::InSlot { run } => {
                poll_keeping_slot(run, cx).map_ok(|(result, permit)| (result, Some(permit)))
            }
            WayProjection::Refused { refusal } => refusal.poll(cx).map(Err),
        }
    }
}

impl<S, In, Out> Future for ResponseFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Output = Result<Response<ResponseBody<Out>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let scope = this.scope.as_mut().expect("it is not polled after it has given its result");
        let served = ready!(scope.enter(|| this.way.poll(cx)));
        let scope = this.scope.take();
        let (result, mut permit) = match served {
            Ok(served) => served,
            Err(error) => {
                let head = match this.grpc_content_type.take() {
                    Some(content_type) => grpc::response(error, content_type),
                    None => http_response(error),
                };
                return Poll::Ready(Ok(head.map(|()| ResponseBody::default())));
            }
        };
        if let Some(permit) = &mut permit
            && let Some(outcome) = result.as_ref().map_or(Some(Outcome::Failure), trouble_in)
        {
            permit.enter(|| report_implied(outcome));
        }
        let slot = permit.map(HeldSlot::new).filter(|_| *this.hold_through_body);
        Poll::Ready(result.map(|response| response.map(|it| ResponseBody::new(it, scope, slot))))
    }
}

/// What an elastic limit must know of a response, so that quick errors do not raise it.
fn trouble_in<B>(response: &Response<B>) -> Option<Outcome> {
    match response.status() {
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT => Some(Outcome::Overload),
        status if status.is_client_error() || status.is_server_error() => Some(Outcome::Failure),
        _ => grpc::trouble_in(response.headers()),
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
