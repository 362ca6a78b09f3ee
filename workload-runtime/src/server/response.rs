//! What an HTTP client is told of an error.

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};

use crate::error::{Error, ErrorKind};

fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Panicked | ErrorKind::NoPipeline => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// 503, or 500 for `Panicked` and `NoPipeline`, so that `map_err` works on a `Result<_, StatusCode>`.
impl From<Error> for StatusCode {
    fn from(error: Error) -> Self {
        status_of(&error)
    }
}

/// The head of the response. The error names internals, so it goes only into the extensions.
pub fn http_response(error: Error) -> Response<()> {
    let mut response = Response::new(());
    *response.status_mut() = status_of(&error);
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        let wait = error.retry_after().unwrap_or_default();
        let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
        response.headers_mut().insert(RETRY_AFTER, seconds.max(1).into());
    }
    response.extensions_mut().insert(error);
    response
}

/// 503 with `Retry-After`, or 500 for `Panicked` and `NoPipeline`. The body is empty, and the error
/// is in the response's extensions, for middleware that logs it or writes a body.
#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Error {
    fn into_response(self) -> axum_core::response::Response {
        http_response(self).map(|()| axum_core::body::Body::empty())
    }
}
