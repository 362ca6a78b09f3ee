//! The client layer as a middleware of `reqwest-middleware`.

use http::{Extensions, StatusCode};
use reqwest_middleware::reqwest::{Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next, Result};
use workload_runtime::private::{Judgement, report_implied};

use super::request::{Head, Target};
use super::{ClientLayer, signals};

fn target(url: &Url) -> Target<'_> {
    Target { host: url.host_str(), port: url.port(), path: url.path(), query: url.query() }
}

/// Where the response has come from, if that is elsewhere.
fn redirected<'a>(response: &'a Response, asked: &Url) -> Option<&'a Url> {
    // reqwest gives this host to a response that middleware has made.
    Some(response.url()).filter(|it| *it != asked && it.host_str() != Some("no.url.provided.local"))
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
        let head = Head::new(request.method(), request.headers());
        let call = head.clone().call(&self.workload, &target(request.url()));
        let send = async {
            signals::pass_deadline_on(request.headers_mut());
            let (url, has_own_timeout) = (request.url().clone(), request.timeout().is_some());
            let result = next.run(request, extensions).await;
            report_implied(match &result {
                Ok(response) => {
                    let (status, headers) = (response.status(), response.headers());
                    let last =
                        redirected(response, &url).map(|it| head.call(&self.workload, &target(it)));
                    match last.filter(|last| !last.is_beside(&call)) {
                        // The first host has not refused, whatever the last one has.
                        Some(last) => match signals::learn_from(&last, status, headers) {
                            Judgement::Refused => Judgement::Inconclusive,
                            _ if status == StatusCode::TOO_MANY_REQUESTS => Judgement::Inconclusive,
                            other => other,
                        },
                        None => signals::learn_from(&call, status, headers),
                    }
                }
                Err(error) if error.is_timeout() && has_own_timeout => Judgement::CutShort,
                Err(_) => signals::NO_RESPONSE,
            });
            result
        };
        call.run(send).await.map_err(middleware_error)?
    }
}
