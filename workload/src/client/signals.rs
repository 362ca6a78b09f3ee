//! What a client tells the other side, and what it learns from it. Both happen inside the call's slot.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;
use workload_runtime::private::{
    Judgement, OutboundCall, Refusing, Reply, Retrier, Setback, note_setback, report_adaptive_host,
    report_implied, report_refused, report_served,
};
use workload_runtime::{Outcome, time_left};

use crate::http::context_header::Answered;
use crate::http::{grpc, judge};

const PUSHBACK: &str = "grpc-retry-pushback-ms";
pub(super) const NO_RESPONSE: Judgement = Judgement::Is(Outcome::Failure);

pub(super) fn pass_deadline_on(headers: &mut HeaderMap) {
    if grpc::content_type(headers).is_some()
        && let Some(left) = time_left()
        && grpc::timeout(headers).is_none_or(|own| left < own)
    {
        headers.insert("grpc-timeout", grpc::timeout_value(left));
    }
}

/// The call has no response: it has failed on the way, or its workload has refused it or timed it out.
pub(super) fn note_no_response() {
    note_setback(Setback { retrier: Retrier::ThisService, ..Setback::default() });
}

/// The same for an error of the client, which its slot must hear of too.
pub(super) fn learn_from_error(judgement: Judgement) {
    report_implied(judgement);
    note_no_response();
}

/// Tells the running call's host, its slot and its caller what the response says. One of our own services has also
/// `answered`.
#[inline]
pub(super) fn learn_from(
    call: &OutboundCall,
    status: u16,
    headers: &HeaderMap,
    answered: Option<&Answered>,
) {
    if judge::has_failed(status) {
        learn_from_failure(call, status, headers, answered.unwrap_or(&Answered::default()));
    } else {
        answered.inspect(|_| call.note_served());
        match judge_response(call, status, headers) {
            served @ (Judgement::SUCCESS | Judgement::Excused) => report_served(served),
            other => report_implied(other),
        }
    }
    if answered.is_some_and(|it| it.is_adaptive) {
        report_adaptive_host();
    }
}

fn learn_from_failure(call: &OutboundCall, status: u16, headers: &HeaderMap, answered: &Answered) {
    let &Answered { is_refusal, is_final, .. } = answered;
    // Such a host is up, and chooses by itself which calls to serve.
    report_implied(match is_refusal || is_final {
        true => Judgement::Inconclusive,
        false => judge_response(call, status, headers),
    });
    if is_refusal {
        report_refused();
    }
    note_failure(headers, answered);
}

/// Tells the call's attempt whether it may be repeated, and when.
pub(super) fn note_failure(headers: &HeaderMap, answered: &Answered) {
    let &Answered { is_refusal, is_final, retry_after, .. } = answered;
    // To gRPC, a pushback that is no number of milliseconds says not to retry.
    let is_final = is_final || (headers.contains_key(PUSHBACK) && pause_in(headers).is_none());
    let retrier = if is_final { Retrier::Nobody } else { Retrier::ThisService };
    note_setback(Setback {
        is_refusal,
        retrier,
        wait: retry_after.or_else(|| pause_in(headers)).unwrap_or_default(),
    });
}

/// Tells the call's host if it is a refusal.
pub(super) fn judge_response(call: &OutboundCall, status: u16, headers: &HeaderMap) -> Judgement {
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
    if let Some(millis) = text(PUSHBACK) {
        return millis.parse().ok().map(Duration::from_millis);
    }
    let text = text(RETRY_AFTER.as_str())?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
