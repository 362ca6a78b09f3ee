//! What a client tells the other side, and what it learns from it. Both happen inside the call's slot.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use workload_runtime::private::{
    Judgement, OutboundCall, Refusing, Reply, report_implied, report_served,
};
use workload_runtime::{Outcome, time_left};

use crate::http::{grpc, judge};

pub(super) const NO_RESPONSE: Judgement = Judgement::Is(Outcome::Failure);

pub(super) fn pass_deadline_on(headers: &mut HeaderMap) {
    if grpc::content_type(headers).is_some()
        && let Some(left) = time_left()
        && grpc::timeout(headers).is_none_or(|own| left < own)
    {
        headers.insert("grpc-timeout", grpc::timeout_value(left));
    }
}

/// Tells the running call's host and its slot what the response says.
pub(super) fn learn_from(call: &OutboundCall, status: StatusCode, headers: &HeaderMap) {
    match judge_response(call, status, headers) {
        served @ (Judgement::SUCCESS | Judgement::Excused) => report_served(served),
        other => report_implied(other),
    }
}

/// Tells the call's host if it is a refusal.
pub(super) fn judge_response(
    call: &OutboundCall,
    status: StatusCode,
    headers: &HeaderMap,
) -> Judgement {
    let status =
        grpc::as_http_status(headers).filter(|_| status.is_success()).unwrap_or(status.as_u16());
    if matches!(status, 429 | 503) {
        let wait = pause_in(headers).unwrap_or_default();
        return match call.hear(Reply::Refused { wait }) {
            // A lower limit or an open breaker would hold back the calls that it serves.
            Refusing::Some => Judgement::Inconclusive,
            _ if wait.is_zero() => Judgement::Is(Outcome::Overload),
            Refusing::Unknown => Judgement::Inconclusive,
            Refusing::Any => Judgement::Refused,
        };
    }
    judge::of_status(status).unwrap_or(Judgement::SUCCESS)
}

fn pause_in(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    if let Some(millis) = text("grpc-retry-pushback-ms") {
        return millis.parse().ok().map(Duration::from_millis);
    }
    let text = text(RETRY_AFTER.as_str())?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
