//! [`WorkloadLayer`] as middleware for actix-web.
//!
//! ```
//! use actix_web::{App, web};
//! use workload::http::WorkloadLayer;
//!
//! let app = App::new()
//!     .wrap(WorkloadLayer::new().adaptive())
//!     .route("/", web::get().to(async || "hello"));
//! ```
//!
//! The layer's functions see the request's method, URI and headers, but not its extensions. A
//! [`CallContext`] in those applies as it is, so middleware that authenticates can put one there.

mod body;
mod hang_up;
mod request;
mod turn;

use std::cell::RefCell;
use std::fmt;
use std::future::{Ready, poll_fn, ready};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Context, Poll};

use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::{HttpMessage, HttpResponse, ResponseError};
use workload_runtime::private::{
    Admission, KeptSlot, Refusal, Scope, is_taking_turn, poll_keeping_slot, reject_body,
    report_implied, unstarted,
};
use workload_runtime::{CallContext, Error, Run};

use crate::http::options::{Decision, Options};
use crate::http::read_ahead::Fill;
use crate::http::{HeldSlot, WorkloadLayer, judge};
pub use body::ResponseBody;
use turn::Turn;

/// A service behind a [`WorkloadLayer`].
pub struct WorkloadMiddleware<S> {
    inner: Rc<S>,
    options: Arc<Options>,
}

impl<S, B> Transform<S, ServiceRequest> for WorkloadLayer
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = actix_web::Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse<ResponseBody<B>>;
    type Error = actix_web::Error;
    type Transform = WorkloadMiddleware<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(WorkloadMiddleware { inner: Rc::new(inner), options: Arc::clone(&self.options) }))
    }
}

impl<S, B> Service<ServiceRequest> for WorkloadMiddleware<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = actix_web::Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse<ResponseBody<B>>;
    type Error = actix_web::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Self::Error>>>>;

    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&self, request: ServiceRequest) -> Self::Future {
        let (inner, options) = (Rc::clone(&self.inner), Arc::clone(&self.options));
        let context = request.extensions().get::<CallContext>().cloned().unwrap_or_default();
        let Decision { mut scope, admission, unnamed } =
            context.scope(|| options.admit(&request::Head::of(&request, &options)));
        Box::pin(async move {
            // It stays here until it is served, since a refusal needs it too.
            let waiting = RefCell::new(Some(request));
            let serve = async { inner.call(waiting.take().expect("it is served once")).await };
            let served = match admission {
                Admission::Pass => Ok((in_scope(&mut scope, serve).await, None)),
                Admission::Run(destination) => {
                    let in_slot = in_slot(destination.run(serve), &waiting, &options);
                    in_scope(&mut scope, in_slot).await.map(|(result, slot)| (result, Some(slot)))
                }
                Admission::Refuse(error) => {
                    let mut refusal = Refusal::new(error);
                    Err(Unserved::Refused(poll_fn(|cx| refusal.poll(cx)).await))
                }
            };
            let (result, mut slot) = match (served, waiting.take()) {
                (Ok(served), _) => served,
                (Err(unserved), Some(request)) => {
                    let response = request.into_response(unserved.response());
                    return Ok(response.map_body(|_, _| ResponseBody::empty()));
                }
                (Err(Unserved::Refused(error)), None) => return Err(error.into()),
                (Err(Unserved::HungUp), None) => unreachable!("only a waiting request is asked"),
            };
            let status = result
                .as_ref()
                .map_or_else(|it| it.as_response_error().status_code(), |it| it.status());
            if let Some(unnamed) = unnamed {
                unnamed.answered(status.as_u16());
            }
            if let Some((slot, trouble)) = slot.as_mut().zip(judge::of_status(status.as_u16())) {
                slot.enter(|| report_implied(trouble));
            }
            let slot = slot.map(HeldSlot::new).filter(|_| options.hold_through_body);
            Ok(result?.map_body(|_, body| ResponseBody::new(body, scope, slot)))
        })
    }
}

async fn in_scope<F: Future>(scope: &mut Scope, future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| scope.enter(|| future.as_mut().poll(cx))).await
}

enum Unserved {
    Refused(Error),
    HungUp,
}

impl Unserved {
    fn response(&self) -> HttpResponse {
        match self {
            Self::Refused(error) => error.error_response(),
            // The client may have closed only its own side, and still be reading.
            Self::HungUp => HttpResponse::ServiceUnavailable().finish(),
        }
    }
}

async fn in_slot<F: Future>(
    run: Run<F>,
    waiting: &RefCell<Option<ServiceRequest>>,
    options: &Options,
) -> Result<(F::Output, KeptSlot), Unserved> {
    /// actix-web polls a new request this often. Any later poll in the queue comes from its socket.
    const FIRST_POLLS: u32 = 2;
    let (mut run, mut body, mut turn, mut polls) = (pin!(run), None, None::<Turn>, 0);
    poll_fn(|cx| {
        if let Some(turn) = &turn {
            task::ready!(turn.poll(cx));
        }
        let polled = poll_keeping_slot(run.as_mut(), cx);
        turn = is_taking_turn(&run).then(Turn::begin);
        match (unstarted(run.as_mut()), &mut *waiting.borrow_mut()) {
            (Some(_), Some(request)) => {
                polls += 1;
                if polls > FIRST_POLLS && hang_up::has_hung_up(request) {
                    return Poll::Ready(Err(Unserved::HungUp));
                }
                body = body.take().or_else(|| request::read_ahead(request, options));
            }
            _ => body = None,
        }
        if body.as_ref().is_some_and(|body| body.fill(cx).is_err()) {
            reject_body(run.as_mut(), options.budget.max_bytes());
        }
        polled.map_err(Unserved::Refused)
    })
    .await
}

impl<S> fmt::Debug for WorkloadMiddleware<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadMiddleware").finish_non_exhaustive()
    }
}
