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
mod stand_in;
mod turn;

use std::cell::RefCell;
use std::fmt;
use std::future::{Ready, poll_fn, ready};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{self, Context, Poll};

use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::{HttpMessage, HttpResponse, ResponseError};
use workload_runtime::private::{
    Disposition, Judgement, Refusal, Served, body_error, has_waited, is_taking_turn, poll_request,
    reject_body, unstarted,
};
use workload_runtime::{CallContext, Error, Run};

use crate::http::options::{Decision, Options};
use crate::http::read_ahead::Fill;
use crate::http::{WorkloadLayer, judge};
pub use body::ResponseBody;
use stand_in::StandIn;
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

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let (inner, options) = (Rc::clone(&self.inner), Arc::clone(&self.options));
        let context = request.extensions().get::<CallContext>().cloned();
        let admit = || options.admit(&request::Head::of(&request, &options));
        let Decision { mut scope, disposition, unnamed } =
            context.map_or_else(admit, |it| it.scope(admit));
        Box::pin(async move {
            let body = request::read_ahead(&mut request, &options);
            let is_over_budget = |is_waiting, cx: &mut Context<'_>| {
                body.as_ref()
                    .and_then(Weak::upgrade)
                    .is_some_and(|body| body.fill(is_waiting, cx).is_err())
            };
            let max_bytes = options.budget.max_bytes();
            // The layer may have to answer after it has ended a handler that has started.
            let head = match &disposition {
                _ if body.is_some() => Some(StandIn::with_headers(request.head())),
                Disposition::Run(to) if to.has_timeout() => {
                    Some(StandIn::with_headers(request.head()))
                }
                Disposition::Run(_) => Some(StandIn::with_origin(request.head())),
                Disposition::Pass | Disposition::Refuse(_) => None,
            };
            // It stays here until it is served, since a refusal needs it too.
            let waiting = RefCell::new(Some(request));
            let serve = || async { inner.call(waiting.take().expect("it is served once")).await };
            // Each future is pinned where it is made, since a move would keep two of it in the box.
            let served = {
                let mut served = pin!(async {
                    match disposition {
                        Disposition::Pass => Ok((serve().await, None)),
                        Disposition::Run(destination) => {
                            let judge = |result: &_| judge::of_status(status_of(result));
                            let run = pin!(destination.run(serve()));
                            in_slot(run, &waiting, &options, is_over_budget, judge).await
                        }
                        Disposition::Refuse(error) => {
                            let mut refusal = Refusal::new(error);
                            Err(Unserved::Refused(poll_fn(|cx| refusal.poll(cx)).await))
                        }
                    }
                });
                poll_fn(|cx| {
                    let mut polled = Poll::Pending;
                    let is_waiting =
                        has_waited(|| polled = scope.enter(|| served.as_mut().poll(cx)));
                    let is_running = polled.is_pending() && waiting.borrow().is_none();
                    if is_running && is_over_budget(is_waiting, cx) {
                        return Poll::Ready(Err(Unserved::Refused(body_error(max_bytes))));
                    }
                    polled
                })
                .await
            };
            let (result, slot) = match served {
                Ok(served) => served,
                Err(unserved) => {
                    let request = waiting.take().or_else(|| head.map(StandIn::into_request));
                    let request = request.expect("its head has been kept");
                    let response = request.into_response(unserved.response());
                    return Ok(response.map_body(|_, _| ResponseBody::empty()));
                }
            };
            if let Some(unnamed) = unnamed {
                unnamed.answered(status_of(&result));
            }
            Ok(result?.map_body(|_, body| ResponseBody::new(body, scope, slot)))
        })
    }
}

fn status_of<B>(result: &Result<ServiceResponse<B>, actix_web::Error>) -> u16 {
    result
        .as_ref()
        .map_or_else(|it| it.as_response_error().status_code(), |it| it.status())
        .as_u16()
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
    mut run: Pin<&mut Run<F>>,
    waiting: &RefCell<Option<ServiceRequest>>,
    options: &Options,
    is_over_budget: impl Fn(bool, &mut Context<'_>) -> bool,
    judge: impl Fn(&F::Output) -> Option<Judgement>,
) -> Result<Served<F::Output>, Unserved> {
    /// actix-web polls a new request this often. Any later poll in the queue comes from its socket.
    const FIRST_POLLS: u32 = 2;
    let (mut turn, mut polls) = (None::<Turn>, 0);
    poll_fn(|cx| {
        if let Some(turn) = &turn {
            task::ready!(turn.poll(cx));
        }
        let polled = poll_request(run.as_mut(), cx, options.hold_through_body, &judge);
        turn = is_taking_turn(&run).then(Turn::begin);
        if let (Some(_), Some(request)) = (unstarted(run.as_mut()), &*waiting.borrow()) {
            polls += 1;
            if polls > FIRST_POLLS && hang_up::has_hung_up(request) {
                return Poll::Ready(Err(Unserved::HungUp));
            }
            if is_over_budget(true, cx) {
                reject_body(run.as_mut(), options.budget.max_bytes());
            }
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
