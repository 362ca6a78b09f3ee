//! The little of gRPC's wire format that the layer needs.

use std::any::Any;
use std::io;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use workload_runtime::private::is_past_deadline;
use workload_runtime::{Error, ErrorKind};

// Given as text, a name would be parsed for each request.
static STATUS: HeaderName = HeaderName::from_static("grpc-status");
static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

struct Status {
    code: u16,
    message: &'static str,
    /// The kind that tonic turns into `code`, or into the nearest one.
    io_kind: io::ErrorKind,
}

const DEADLINE_EXCEEDED: Status =
    Status { code: 4, message: "deadline exceeded", io_kind: io::ErrorKind::TimedOut };
const RESOURCE_EXHAUSTED: Status =
    Status { code: 8, message: "rate limited", io_kind: io::ErrorKind::ConnectionRefused };
const INTERNAL: Status =
    Status { code: 13, message: "internal error", io_kind: io::ErrorKind::Interrupted };
const UNAVAILABLE: Status =
    Status { code: 14, message: "service unavailable", io_kind: io::ErrorKind::ConnectionRefused };

fn status_for(error: &Error) -> Status {
    match error.kind() {
        ErrorKind::Panicked | ErrorKind::NoPipeline => INTERNAL,
        ErrorKind::RateLimited => RESOURCE_EXHAUSTED,
        ErrorKind::TimedOut => DEADLINE_EXCEEDED,
        _ if is_past_deadline(error) => DEADLINE_EXCEEDED,
        _ => UNAVAILABLE,
    }
}

/// Turns an error into a `tonic::Status`: write `map_err = workload::http::grpc_status`.
///
/// The code is the one that the layer sends: `DEADLINE_EXCEEDED` for a time-out or a deadline that has
/// passed, `RESOURCE_EXHAUSTED` for a rate, `INTERNAL` for a panic or a missing mapping, and else
/// `UNAVAILABLE`. The message names nothing internal. It works with any version of tonic, but only
/// 0.14 tells a rate from `UNAVAILABLE`.
pub fn grpc_status<S: From<io::Error> + 'static>(error: Error) -> S {
    let Status { io_kind, message, .. } = status_for(&error);
    let mut status: S = io::Error::new(io_kind, message).into();
    if let Some(status) = (&mut status as &mut dyn Any).downcast_mut() {
        *status = tonic_status(&error);
    }
    status
}

pub(crate) fn tonic_status(error: &Error) -> tonic::Status {
    let Status { code, message, .. } = status_for(error);
    tonic::Status::new(i32::from(code).into(), message)
}

/// The request's content type, if it is one of gRPC or gRPC-Web.
pub(crate) fn content_type(headers: &HeaderMap) -> Option<&HeaderValue> {
    const TYPES: [&[u8]; 3] =
        [b"application/grpc", b"application/grpc-web", b"application/grpc-web-text"];
    let value = headers.get(CONTENT_TYPE)?;
    let without_parameters = value.as_bytes().split(|&byte| byte == b';').next()?.trim_ascii_end();
    let without_format = without_parameters.split(|&byte| byte == b'+').next()?;
    TYPES.iter().any(|known| known.eq_ignore_ascii_case(without_format)).then_some(value)
}

/// A "trailers-only" response: the status is in the head, and there is no body.
pub(super) fn response(error: Error, content_type: HeaderValue) -> Response<()> {
    let status = status_for(&error);
    let mut response = Response::new(());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert(&STATUS, status.code.into());
    headers.insert("grpc-message", HeaderValue::from_static(status.message));
    let wait = error.retry_after().filter(|_| status.code != DEADLINE_EXCEEDED.code);
    // gRPC clients ignore it. The client layer tells a refusal from an outage by it.
    headers.extend(wait.map(|_| error.http_headers()).unwrap_or_default());
    if let Some(millis) = wait.and_then(pushback_millis) {
        headers.insert("grpc-retry-pushback-ms", millis.into());
    }
    response.extensions_mut().insert(error);
    response
}

/// A pushback replaces the client's own back-off and its jitter (gRFC A6). So a short one would
/// only hurry the retries, and an exact one would bring all the refused clients back together.
fn pushback_millis(wait: Duration) -> Option<i32> {
    let with_jitter = || (wait.as_secs_f64() * (1000.0 + 500.0 * fastrand::f64())) as i32;
    (wait >= Duration::from_secs(1)).then(with_jitter)
}

/// The status of a trailers-only response.
fn status(headers: &HeaderMap) -> Option<u16> {
    headers.get(&STATUS)?.to_str().ok()?.parse().ok()
}

/// The HTTP status that stands for that of a trailers-only response, as in `google.rpc.Code`.
pub(crate) fn as_http_status(headers: &HeaderMap) -> Option<u16> {
    Some(match status(headers)? {
        0 => 200,
        1 => 499,
        4 => 504,
        8 => 429,
        14 => 503,
        2 | 12 | 13 | 15 | 17.. => 500,
        _ => 400,
    })
}

/// That one if it has one, and else its own.
pub(crate) fn status_of(status: StatusCode, headers: &HeaderMap) -> u16 {
    as_http_status(headers).filter(|_| status.is_success()).unwrap_or(status.as_u16())
}

/// Whether a trailers-only response says that there is no such method.
pub(super) fn is_unimplemented(headers: &HeaderMap) -> bool {
    status(headers) == Some(12)
}

/// In the finest unit that keeps it to eight digits.
pub(crate) fn timeout_value(timeout: Duration) -> HeaderValue {
    let counts =
        [(timeout.as_micros(), 'u'), (timeout.as_millis(), 'm'), (timeout.as_secs().into(), 'S')];
    let (count, unit) =
        counts.into_iter().find(|it| it.0 < 100_000_000).unwrap_or((99_999_999, 'S'));
    format!("{count}{unit}").try_into().expect("digits and a letter are a valid value")
}

/// `grpc-timeout` is one to eight digits and a unit. Anything else is ignored, as tonic does.
pub(crate) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = headers.get(&TIMEOUT)?.as_bytes().split_last()?;
    if !(1..=8).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count = digits.iter().fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    Some(match unit {
        b'H' => Duration::from_secs(count * 3600),
        b'M' => Duration::from_secs(count * 60),
        b'S' => Duration::from_secs(count),
        b'm' => Duration::from_millis(count),
        b'u' => Duration::from_micros(count),
        b'n' => Duration::from_nanos(count),
        _ => return None,
    })
}
