//! The client layer as a middleware of `reqwest-middleware`.

use http::Extensions;
use reqwest_middleware::reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};
use workload_runtime::private::run_for_host;

use super::{ClientLayer, signals};

/// A refusal or a time-out is an `Error::Middleware`, which downcasts to a [`workload::Error`](crate::Error).
#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let host = signals::host(request.url().host_str(), request.url().port());
        let call = async {
            signals::pass_deadline_on(request.headers_mut());
            let result = next.run(request, extensions).await;
            signals::learn_from(result.as_ref().ok().map(|it| (it.status(), it.headers())));
            result
        };
        run_for_host(&self.workload, &host, call).await.map_err(Error::middleware)?
    }
}
