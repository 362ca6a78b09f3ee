//! The response's future, which owns the slot.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::LOCATION;
use http::{HeaderMap, HeaderValue, Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;
use workload_runtime::private::{
    Disposition, Judgement, Scope, Served, body_error, has_waited, http_response, reject_body,
    reject_if_stalled, unstarted,
};
use workload_runtime::{Error, Outcome};

use super::budget::Unread;
use super::chain::InternalRequest;
use super::context_header::HEADER;
use super::handling::Handling;
use super::judge::{failure_in, has_failed};
use super::route_names::UnnamedPath;
use super::serve::Serve;
use super::upload::{self, Upload, UploadBody};
use super::{ResponseBody, grpc};

pin_project! {
    /// The future of a [`WorkloadService`](super::WorkloadService). Dropping it gives up the
    /// request's place in the queue, or its slot.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct ResponseFuture<S: Service<Request<B>>, B> {
        #[pin]
        handling: Handling<Serve<S, Request<B>>>,
        // It moves on into the body.
        scope: Scope,
        serving: Serving,
    }
}

/// How one request is to be served.
pub(super) struct Serving {
    pub(super) grpc_content_type: Option<HeaderValue>,
    pub(super) holds_through_body: bool,
    pub(super) unnamed: Option<UnnamedPath>,
    pub(super) internal: Option<Box<InternalRequest>>,
    pub(super) upload: Option<Box<Upload>>,
}

impl<S: Service<Request<B>>, B> ResponseFuture<S, B> {
    pub(super) fn new(
        disposition: Disposition,
        serve: impl FnOnce() -> Serve<S, Request<B>>,
        scope: Scope,
        serving: Serving,
    ) -> Self {
        let handling = Handling::new(disposition, serving.holds_through_body, serve);
        Self { handling, scope, serving }
    }
}

fn judge<B, E>(result: &Result<Response<B>, E>) -> Option<Judgement> {
    result.as_ref().map_or(Some(Judgement::Is(Outcome::Failure)), failure_in)
}

/// A header that the handler has copied from another response would speak of another request.
fn answer(internal: &InternalRequest, status: u16, has_failed: bool, headers: &mut HeaderMap) {
    let hides = headers.get(LOCATION).is_some_and(|it| internal.hides(status, it.as_bytes()));
    let location =
        hides.then(|| headers.remove(LOCATION)).flatten().map(|it| it.as_bytes().to_vec());
    match internal.header_for_response(has_failed, location) {
        Some(header) => headers.insert(&HEADER, header),
        None => headers.remove(&HEADER),
    };
}

/// Polls a request, and keeps its body from stalling its connection.
#[inline(never)]
fn poll_with_upload<F: Future<Output = Result<Response<B>, E>>, B, E>(
    mut handling: Pin<&mut Handling<F>>,
    upload: &mut Upload,
    cx: &mut Context<'_>,
) -> Poll<Result<Served<F::Output>, Error>> {
    let mut polled = Poll::Pending;
    let is_waiting = has_waited(|| polled = handling.as_mut().poll(cx, judge));
    let queued = handling
        .as_mut()
        .run()
        .and_then(|mut run| unstarted(run.as_mut()).is_some().then_some(run));
    match (&upload.body, queued) {
        (UploadBody::Readable(body), queued) if polled.is_pending() => {
            let max_bytes = upload.budget.max_bytes();
            match (body.upgrade().is_some_and(|body| body.fill(is_waiting, cx).is_err()), queued) {
                (true, Some(run)) => reject_body(run, max_bytes),
                (true, None) => {
                    handling.set(Handling::refused(body_error(max_bytes)));
                    cx.waker().wake_by_ref();
                }
                (false, _) => {}
            }
        }
        (&UploadBody::Unreadable(bytes), Some(run)) => {
            let counted = bytes.and_then(|bytes| Unread::harmless(&upload.budget, bytes));
            if counted.is_none() {
                reject_if_stalled(run, upload::patience(bytes));
            }
            upload.body = UploadBody::Waiting { _counted: counted };
        }
        (UploadBody::Waiting { .. }, None) => upload.body = UploadBody::Waiting { _counted: None },
        _ => {}
    }
    polled
}

impl<S, In, Out> Future for ResponseFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Output = Result<Response<ResponseBody<Out>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let served = ready!(this.scope.enter(|| match &mut this.serving.upload {
            Some(upload) => poll_with_upload(this.handling, upload, cx),
            None => this.handling.poll(cx, judge),
        }));
        let mut scope = std::mem::take(this.scope);
        let (mut result, slot) = match served {
            Ok(served) => served,
            Err(error) => {
                let header =
                    this.serving.internal.take().and_then(|it| it.header_for_error(&error));
                let mut head = match this.serving.grpc_content_type.take() {
                    Some(content_type) => grpc::response(error, content_type),
                    None => http_response(error),
                };
                head.headers_mut().extend(header.map(|it| (HEADER.clone(), it)));
                return Poll::Ready(Ok(head.map(|()| ResponseBody::default())));
            }
        };
        if let (Some(unnamed), Ok(response)) = (this.serving.unnamed.take(), &result) {
            let is_unknown = grpc::is_unimplemented(response.headers());
            unnamed.answered(if is_unknown { 404 } else { response.status().as_u16() });
        }
        if let (Some(internal), Ok(response)) = (&mut this.serving.internal, &mut result) {
            let has_failed = has_failed(grpc::status_of(response.status(), response.headers()));
            answer(internal, response.status().as_u16(), has_failed, response.headers_mut());
            scope = internal.take_body_scope().unwrap_or(scope);
        }
        Poll::Ready(result.map(|response| response.map(|it| ResponseBody::new(it, scope, slot))))
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
