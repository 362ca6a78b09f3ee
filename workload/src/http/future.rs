//! The response's future, which owns the slot.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{HeaderValue, Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;
use workload_runtime::private::{
    Admission, Judgement, KeptSlot, Refusal, Scope, http_response, poll_keeping_slot, reject_body,
    report_implied, unstarted,
};
use workload_runtime::{Error, Outcome, Run};

use super::body::HeldSlot;
use super::judge::trouble_in;
use super::read_ahead::{self, AnyFill, Budget};
use super::route_names::UnnamedPath;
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
        manner: Manner,
        read_ahead: Option<AnyFill>,
    }
}

/// How one request is to be served.
pub(super) struct Manner {
    pub(super) grpc_content_type: Option<HeaderValue>,
    pub(super) holds_through_body: bool,
    pub(super) unnamed: Option<UnnamedPath>,
    /// For reading its body while it waits, if that would otherwise hold up its connection.
    pub(super) budget: Option<Arc<Budget>>,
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
        manner: Manner,
    ) -> Self {
        let way = match admission {
            Admission::Pass => Way::Passed { serve: serve() },
            Admission::Run(destination) => Way::InSlot { run: destination.run(serve()) },
            Admission::Refuse(error) => Way::Refused { refusal: Refusal::new(error) },
        };
        Self { way, scope: Some(scope), manner, read_ahead: None }
    }

    fn read_ahead_if_queued(self: Pin<&mut Self>, cx: &mut Context<'_>) {
        let this = self.project();
        let (Some(budget), WayProjection::InSlot { mut run }) =
            (&this.manner.budget, this.way.project())
        else {
            return;
        };
        let Some(request) = unstarted(run.as_mut()).and_then(Serve::request) else {
            // The handler alone keeps the body from now on.
            return *this.read_ahead = None;
        };
        if this.read_ahead.is_none() {
            *this.read_ahead = read_ahead::wrap(request.body_mut(), budget);
        }
        if this.read_ahead.as_ref().is_some_and(|body| body.fill(cx).is_err()) {
            reject_body(run, budget.max_bytes());
        }
    }
}

/// A result, and the slot in which it was made.
type Served<T> = (T, Option<KeptSlot>);

impl<F: Future> Future for Way<F> {
    type Output = Result<Served<F::Output>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            WayProjection::Passed { serve } => serve.poll(cx).map(|result| Ok((result, None))),
            WayProjection::InSlot { run } => {
                poll_keeping_slot(run, cx).map_ok(|(result, slot)| (result, Some(slot)))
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

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        let scope = this.scope.as_mut().expect("it is not polled after it has given its result");
        let Poll::Ready(served) = scope.enter(|| this.way.poll(cx)) else {
            self.read_ahead_if_queued(cx);
            return Poll::Pending;
        };
        let scope = this.scope.take();
        *this.read_ahead = None;
        let (result, mut slot) = match served {
            Ok(served) => served,
            Err(error) => {
                let head = match this.manner.grpc_content_type.take() {
                    Some(content_type) => grpc::response(error, content_type),
                    None => http_response(error),
                };
                return Poll::Ready(Ok(head.map(|()| ResponseBody::default())));
            }
        };
        if let (Some(unnamed), Ok(response)) = (this.manner.unnamed.take(), &result) {
            let is_unknown = grpc::is_unimplemented(response.headers());
            unnamed.answered(if is_unknown { 404 } else { response.status().as_u16() });
        }
        if let Some(slot) = &mut slot
            && let Some(trouble) =
                result.as_ref().map_or(Some(Judgement::Is(Outcome::Failure)), trouble_in)
        {
            slot.enter(|| report_implied(trouble));
        }
        let slot = slot.map(HeldSlot::new).filter(|_| this.manner.holds_through_body);
        Poll::Ready(result.map(|response| response.map(|it| ResponseBody::new(it, scope, slot))))
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
