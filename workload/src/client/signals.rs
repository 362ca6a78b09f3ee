//! What a client tells the other side, and what it learns from it. Both happen inside the call's slot.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use workload_runtime::private::{Judgement, report_implied, report_pause};
use workload_runtime::{Outcome, time_left};

use crate::http::{grpc, judge};

/// The name of a host's partition.
pub(super) fn host(name: Option<&str>, port: Option<u16>) -> String {
    let name = name.unwrap_or_default().to_ascii_lowercase();
    port.into_iter().fold(name, |name, port| format!("{name}:{port}"))
}

pub(super) fn pass_deadline_on(headers: &mut HeaderMap) {
    if grpc::content_type(headers).is_some()
        && let Some(left) = time_left()
        && grpc::timeout(headers).is_none_or(|own| left < own)
    {
        headers.insert("grpc-timeout", grpc::timeout_value(left));
    }
}

/// `None` is a call that got no response.
pub(super) fn learn_from(response: Option<(StatusCode, &HeaderMap)>) {
    let Some((status, headers)) = response else {
        return report_implied(Judgement::Is(Outcome::Failure));
    };
    let status =
        grpc::as_http_status(headers).filter(|_| status.is_success()).unwrap_or(status.as_u16());
    if matches!(status, 429 | 503) {
        report_implied(Judgement::Is(Outcome::Overload));
        pause_in(headers).into_iter().for_each(report_pause);
    } else if let Some(trouble) = judge::of_status(status) {
        report_implied(trouble);
    }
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
