//! The client layer as a middleware of `reqwest-middleware`.

use http::{Extensions, StatusCode};
use reqwest_middleware::reqwest::{Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next, Result};
use workload_runtime::private::{Judgement, OutboundCall, Reply, report_implied};

use super::request::{Target, fingerprint};
use super::{ClientLayer, signals};
use crate::http::grpc;

fn target(url: &Url) -> Target<'_> {
    Target { authority: url.authority(), path: url.path(), query: url.query() }
}

/// Where the response has come from, if that is known.
fn source(response: &Response) -> Option<Target<'_>> {
    // reqwest gives this host to a response that middleware has made.
    Some(target(response.url())).filter(|it| it.authority != "no.url.provided.local")
}

/// What the response of another host says to the call that was redirected there.
fn learn_from_redirect(last: &OutboundCall, response: &Response) -> Judgement {
    match signals::judge_response(last, response.status(), response.headers()) {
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
        let (workload, head) = (&self.workload, fingerprint(request.method(), request.headers()));
        let (fields_of_head, within) = (head.fields(), grpc::timeout(request.headers()));
        let call = target(request.url()).call(workload, head);
        let send = async |call: OutboundCall| {
            signals::pass_deadline_on(request.headers_mut());
            let has_own_timeout = request.timeout().is_some();
            let result = next.run(request, extensions).await;
            match &result {
                Ok(response) => match source(response) {
                    Some(last) if !call.is_beside(workload, &last.partition()) => {
                        let last = last.call(workload, call.fingerprint().first(fields_of_head));
                        report_implied(learn_from_redirect(&last, response));
                    }
                    _ => signals::learn_from(&call, response.status(), response.headers()),
                },
                Err(error) if error.is_timeout() && has_own_timeout => {
                    report_implied(Judgement::CutShort)
                }
                Err(_) => report_implied(signals::NO_RESPONSE),
            }
            result
        };
        call.run(workload, within, send).await.map_err(middleware_error)?
    }
}
