//! What a response's head says to an elastic limit and to a breaker.

use http::Response;
use workload_runtime::Outcome;
use workload_runtime::private::Judgement;

use super::grpc;

/// `None` is a success.
pub(crate) fn failure_in<B>(response: &Response<B>) -> Option<Judgement> {
    of_status(response.status().as_u16())
        .or_else(|| of_status(grpc::as_http_status(response.headers())?))
}

pub(crate) fn of_status(status: u16) -> Option<Judgement> {
    match status {
        503 | 504 => Some(Judgement::Is(Outcome::Overload)),
        500.. => Some(Judgement::Is(Outcome::Failure)),
        499 => Some(Judgement::CutShort),
        400.. => Some(Judgement::Excused),
        _ => None,
    }
}

/// Whether the server has failed or refused, as against its caller being at fault.
pub(crate) fn has_failed(status: u16) -> bool {
    matches!(status, 429 | 500..)
}
