//! How a request can fail, and what its client is told.

use axum::BoxError;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

pub enum Failure {
    /// Becomes a 503 with `Retry-After`, as a rule.
    Workload(workload::Error),
    WrongPassword,
    Database(rusqlite::Error),
    Partner(BoxError),
}

impl From<workload::Error> for Failure {
    fn from(error: workload::Error) -> Self {
        Self::Workload(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::Workload(error) => error.into_response(),
            Self::WrongPassword => StatusCode::UNAUTHORIZED.into_response(),
            Self::Database(error) => {
                tracing::error!(%error, "a query failed");
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
            Self::Partner(error) => {
                tracing::warn!(%error, "the carrier failed");
                StatusCode::BAD_GATEWAY.into_response()
            }
        }
    }
}
