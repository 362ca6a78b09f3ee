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
mod chain;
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
    Disposition, Served, body_error, has_waited, is_taking_turn, reject_body, unstarted,
};
use workload_runtime::{CallContext, Error};

use crate::http::handling::Handling;
use crate::http::options::{Decision, Options};
use crate::http::read_ahead::Fill;
use crate::http::{WorkloadLayer, context_header, judge};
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
        let Decision { mut scope, disposition, unnamed, mut internal } =
            context.map_or_else(admit, |it| it.scope(admit));
        if internal.is_some() {
            request.headers_mut().remove(context_header::NAME);
        }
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
                Disposition::Run(to) if to.has_timeout() => {
                    Some(StandIn::with_headers(request.head()))
                }
                Disposition::Pass if body.is_none() => None,
                Disposition::Run(_) | Disposition::Pass => {
                    Some(StandIn::with_origin(request.head()))
                }
                Disposition::Refuse(_) => None,
            };
            // It stays here until it is served, since a refusal needs it too.
            let waiting = RefCell::new(Some(request));
            let serve = || async { inner.call(waiting.take().expect("it is served once")).await };
            let served = {
                let mut handling =
                    pin!(Handling::new(disposition, options.hold_through_body, serve));
                let mut queueing = Queueing::default();
                poll_fn(|cx| {
                    let mut polled = Poll::Pending;
                    let mut poll = || queueing.poll(handling.as_mut(), &waiting, cx);
                    let is_waiting = has_waited(|| polled = scope.enter(&mut poll));
                    let has_started = waiting.borrow().is_none();
                    if polled.is_pending() && has_started && is_over_budget(is_waiting, cx) {
                        return Poll::Ready(Err(Unserved::Refused(body_error(max_bytes))));
                    }
                    if let Some(mut run) = handling.as_mut().run().filter(|_| polled.is_pending())
                        && unstarted(run.as_mut()).is_some()
                        && is_over_budget(true, cx)
                    {
                        reject_body(run, max_bytes);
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
                    let mut response = request.into_response(unserved.response());
                    if let (Some(internal), Unserved::Refused(error)) = (internal, unserved) {
                        chain::set_header(
                            response.headers_mut(),
                            internal.header_for_error(&error),
                        );
                    }
                    return Ok(response.map_body(|_, _| ResponseBody::empty()));
                }
            };
            if let Some(unnamed) = unnamed {
                unnamed.answered(status_of(&result));
            }
            let result = match &mut internal {
                Some(internal) => {
                    scope = internal.take_body_scope().unwrap_or(scope);
                    chain::answer(internal, result)
                }
                None => result,
            };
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

/// What makes up for the way that actix-web polls a request that waits.
#[derive(Default)]
struct Queueing {
    turn: Option<Turn>,
    polls: u32,
}

impl Queueing {
    /// actix-web polls a new request this often. Any later poll in the queue comes from its socket.
    const FIRST_POLLS: u32 = 2;

    fn poll<B, F: Future<Output = Result<ServiceResponse<B>, actix_web::Error>>>(
        &mut self,
        mut handling: Pin<&mut Handling<F>>,
        waiting: &RefCell<Option<ServiceRequest>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Served<F::Output>, Unserved>> {
        if let Some(turn) = &self.turn {
            task::ready!(turn.poll(cx));
        }
        let polled = handling.as_mut().poll(cx, |result| judge::of_status(status_of(result)));
        if let Some(mut run) = handling.run().filter(|_| polled.is_pending()) {
            self.turn = is_taking_turn(&run).then(Turn::begin);
            if let (Some(_), Some(request)) = (unstarted(run.as_mut()), &*waiting.borrow()) {
                self.polls += 1;
                if self.polls > Self::FIRST_POLLS && hang_up::has_hung_up(request) {
                    return Poll::Ready(Err(Unserved::HungUp));
                }
            }
        }
        polled.map_err(Unserved::Refused)
    }
}

impl<S> fmt::Debug for WorkloadMiddleware<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkloadMiddleware").finish_non_exhaustive()
    }
}
