//! What an HTTP client is told of an error.

use http::header::RETRY_AFTER;
use http::{HeaderMap, Response, StatusCode};

use crate::error::{Error, ErrorKind};

impl Error {
    /// The status of the response for it: 429 for `RateLimited`, 504 for `TimedOut`, 500 for
    /// `Panicked` and `NoPipeline`, and else 503.
    ///
    /// With [`http_headers`](Self::http_headers), it lets your own error type answer as this one does.
    pub fn http_status(&self) -> StatusCode {
        match self.kind() {
            ErrorKind::Panicked | ErrorKind::NoPipeline => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The headers of the response for it: `Retry-After` for a 429 or a 503.
    pub fn http_headers(&self) -> HeaderMap {
        self.retry_after_seconds()
            .map(|seconds| (RETRY_AFTER, seconds.into()))
            .into_iter()
            .collect()
    }

    fn retry_after_seconds(&self) -> Option<u64> {
        let wait = self.retry_after().unwrap_or_default();
        let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
        matches!(self.http_status().as_u16(), 429 | 503).then_some(seconds.max(1))
    }
}

/// Its [`http_status`](Error::http_status), so that `map_err` works on a `Result<_, StatusCode>`.
impl From<Error> for StatusCode {
    fn from(error: Error) -> Self {
        error.http_status()
    }
}

/// The head of the response. The error names internals, so it goes only into the extensions.
pub fn http_response(error: Error) -> Response<()> {
    let mut response = Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (error.http_status(), error.http_headers());
    response.extensions_mut().insert(error);
    response
}

/// Its [`http_status`](Error::http_status) and [`http_headers`](Error::http_headers). The body is empty,
/// and the error is in the response's extensions, for middleware that logs it or writes a body.
#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Error {
    fn into_response(self) -> axum_core::response::Response {
        http_response(self).map(|()| axum_core::body::Body::empty())
    }
}

/// The same status and headers as for axum, an empty body, and the error in the response's extensions.
#[cfg(feature = "actix-web")]
impl actix_web::ResponseError for Error {
    fn status_code(&self) -> actix_web::http::StatusCode {
        self.http_status().as_u16().try_into().expect("it is a status in either version of `http`")
    }

    fn error_response(&self) -> actix_web::HttpResponse {
        let mut response = actix_web::HttpResponse::build(self.status_code());
        if let Some(seconds) = self.retry_after_seconds() {
            response.insert_header((RETRY_AFTER.as_str(), seconds));
        }
        response.extensions_mut().insert(self.clone());
        response.finish()
    }
}
