//! The client layer as a middleware of `reqwest-middleware`.

use http::{Extensions, StatusCode};
use reqwest_middleware::reqwest::{Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next, Result};
use workload_runtime::ErrorKind;
use workload_runtime::private::{Judgement, OutboundCall, Reply, Retries, report_implied};

use super::chain::{InternalCall, remove_copied_context};
use super::request::{Target, fingerprint};
use super::{ClientLayer, signals};
use crate::http::context_header::{Answered, request_line};
use crate::http::{grpc, judge};

const STRAYED: &str = "has sent its `workload-context` along a redirect to another host; give the service that \
                       redirects an `internal` layer, or the client `redirect::Policy::none()`";

fn target(url: &Url) -> Target<'_> {
    Target { authority: url.authority(), path: url.path(), query: url.query() }
}

/// Where the response has come from, if that is known.
fn source(response: &Response) -> Option<Target<'_>> {
    // reqwest gives this host to a response that middleware has made.
    Some(target(response.url())).filter(|it| it.authority != "no.url.provided.local")
}

/// What the response of another host says to the call that was redirected there.
fn learn_from_redirect(last: &OutboundCall, status: u16, response: &Response) -> Judgement {
    if judge::has_failed(status) {
        signals::note_failure(response.headers(), &Answered::default());
    }
    match signals::judge_response(last, status, response.headers()) {
        served @ (Judgement::SUCCESS | Judgement::Excused) => {
            last.hear(Reply::Served);
            served
        }
        // The first host has not refused, whatever the last one has.
        Judgement::Refused => Judgement::Inconclusive,
        _ if response.status() == StatusCode::TOO_MANY_REQUESTS => Judgement::Inconclusive,
        other => other,
    }
}

/// Other middleware wraps errors so that they no longer downcast, but leaves their sources. So the error
/// is its own source.
fn middleware_error(error: workload_runtime::Error) -> Error {
    let message = error.to_string();
    match Error::middleware(error) {
        Error::Middleware(error) => Error::Middleware(error.context(message)),
        other => other,
    }
}

/// A refusal or a time-out is an `Error::Middleware`, which has a [`workload::Error`](crate::Error) among its
/// sources, and downcasts to one.
#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        remove_copied_context(request.headers_mut());
        match OutboundCall::retries(&self.workload, || target(request.url()).partition()) {
            Some(retries) => Box::pin(self.send_again(retries, request, extensions, next)).await,
            None => self.send(request, extensions, next).await.into_result(),
        }
    }
}

/// How one attempt has ended.
enum Ending {
    /// With the method and the path of the request that one of our own services has refused before it started.
    Answered {
        response: Response,
        unstarted: Option<String>,
    },
    Failed(Error),
    /// Its workload has refused it or timed it out, or it has panicked.
    Stopped(workload_runtime::Error),
}

impl Ending {
    #[inline]
    fn into_result(self) -> Result<Response> {
        match self {
            Self::Answered { response, .. } => Ok(response),
            Self::Failed(error) => Err(error),
            Self::Stopped(error) => Err(middleware_error(error)),
        }
    }

    /// Whether another attempt may do better, and is safe.
    ///
    /// reqwest follows redirects below any middleware. So a refusal may be of the request that a redirect led to, and
    /// even a failure to connect may come after the first request was served.
    fn calls_for_retry(&self, request: &Request) -> bool {
        let is_idempotent = request.method().is_idempotent();
        match self {
            Self::Answered { response, unstarted } => {
                let line = request_line(request.method().as_str(), request.url().path());
                let is_unstarted = *unstarted == Some(line)
                    && (source(response).is_none() || response.url() == request.url());
                judge::has_failed(grpc::status_of(response.status(), response.headers()))
                    && (is_idempotent || is_unstarted)
            }
            Self::Failed(error) => is_idempotent && !(error.is_builder() || error.is_redirect()),
            Self::Stopped(error) => is_idempotent && error.kind() == ErrorKind::TimedOut,
        }
    }
}

impl ClientLayer {
    async fn send_again(
        &self,
        mut retries: Retries,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        loop {
            let copy = request.try_clone();
            // The handle's own context would outrank that of the scope.
            let context = retries.context();
            let layer = Self {
                workload: self.workload.with_context(context.clone()),
                hosts: self.hosts.clone(),
            };
            let sent = context.scope_future(layer.send(request, extensions, next.clone())).await;
            let copy = copy.filter(|it| sent.calls_for_retry(it));
            let Some((backoff, copy)) = retries.next(copy.is_some()).zip(copy) else {
                return sent.into_result();
            };
            // Its connection is free for others meanwhile.
            drop(sent);
            backoff.await;
            request = copy;
        }
    }

    async fn send(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Ending {
        let (workload, head) = (&self.workload, fingerprint(request.method(), request.headers()));
        let (fields_of_head, within) = (head.fields(), grpc::timeout(request.headers()));
        let call = target(request.url()).call(workload, head);
        let send = async |call: OutboundCall| {
            signals::pass_deadline_on(request.headers_mut());
            let internal = self.hosts.as_ref().map(|hosts| {
                let origin = request.url().origin();
                (
                    InternalCall::send(
                        hosts,
                        &call,
                        Some(origin.ascii_serialization()),
                        request.headers_mut(),
                    ),
                    origin,
                )
            });
            let has_own_timeout = request.timeout().is_some();
            let mut response = match next.run(request, extensions).await {
                Ok(response) => response,
                Err(error) => {
                    let is_cut_short = error.is_timeout() && has_own_timeout;
                    signals::learn_from_error(if is_cut_short {
                        Judgement::CutShort
                    } else {
                        signals::NO_RESPONSE
                    });
                    return Ending::Failed(error);
                }
            };
            let answered = internal.and_then(|(internal, origin)| {
                if source(&response).is_some() && response.url().origin() != origin {
                    OutboundCall::report_misconfigured(workload, STRAYED);
                    return None;
                }
                Some(internal.take_answer(response.headers_mut()))
            });
            let status = grpc::status_of(response.status(), response.headers());
            match source(&response) {
                Some(last) if !call.is_beside(workload, &last.partition()) => {
                    let last = last.call(workload, call.fingerprint().first(fields_of_head));
                    report_implied(learn_from_redirect(&last, status, &response));
                }
                _ => signals::learn_from(&call, status, response.headers(), answered.as_ref()),
            }
            Ending::Answered { response, unstarted: answered.and_then(|it| it.unstarted) }
        };
        call.run(workload, within, send)
            .await
            .inspect_err(|_| signals::note_no_response())
            .unwrap_or_else(Ending::Stopped)
    }
}
