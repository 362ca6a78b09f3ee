//! A request from one of our own services: what it says of its caller, and what its response tells that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderValue;
use workload_runtime::private::{
    Attempt, Disposition, Envelope, Progress, Retrier, Scope, Setback, current_scope, in_attempt,
    internal_attempt, is_in_attempt,
};
use workload_runtime::{CallContext, Error, ErrorKind, Limit};

use super::context_header::{Answered, ENVOY_ATTEMPTS, ENVOY_TIMEOUT, NAME, Sent, request_line};
use super::options::{Decision, Request};

/// Until this process calls one of its own services, no request needs a ticket.
static HAS_INTERNAL_CLIENT: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_internal_client() {
    HAS_INTERNAL_CLIENT.store(true, Relaxed);
}

/// The context of a request from outside, which may enter a chain here.
#[inline]
pub(super) fn at_edge() -> Option<CallContext> {
    (HAS_INTERNAL_CLIENT.load(Relaxed) && !is_in_attempt()).then(|| in_attempt(Attempt::at_edge()))
}

/// Lasts until the head of the response.
pub(crate) struct InternalRequest {
    attempt: Arc<Attempt>,
    /// A refusal names it, since a redirect or a proxy may pass that off as another's.
    request_line: String,
    is_adaptive: bool,
    keep_within: Option<String>,
    /// If the body of its response has longer than the head.
    body_scope: Option<Scope>,
}

fn number(request: &impl Request, header: &'static str) -> Option<u64> {
    str::from_utf8(request.header(header).next()?).ok()?.parse().ok()
}

impl InternalRequest {
    /// Calls `decide` in the request's context. `own` is the layer's, which outranks the caller's.
    pub(super) fn enter(
        request: &impl Request,
        own: Option<CallContext>,
        holds_through_body: bool,
        decide: impl FnOnce() -> Decision,
    ) -> Decision {
        let Sent { envelope, keep_within } = Sent::parse(request.header(NAME)).unwrap_or_default();
        let Envelope { time_left, timeout, priority, tenant, ticket, mut progress } = envelope;
        if number(request, ENVOY_ATTEMPTS).is_some_and(|it| it > 1) {
            progress = Progress::Retry;
        }
        // To Envoy, 0 is no time-out.
        let of_envoy = number(request, ENVOY_TIMEOUT).filter(|it| *it > 0);
        let time_left = time_left.into_iter().chain(of_envoy.map(Duration::from_millis)).min();

        // What outer middleware has set is this service's own word too.
        let outer = CallContext::current();
        let sent = time_left.into_iter().fold(CallContext::new(), CallContext::with_timeout);
        let sent = priority
            .filter(|_| outer.priority().is_none())
            .into_iter()
            .fold(sent, CallContext::with_priority);
        let sent = tenant
            .filter(|_| outer.tenant().is_none())
            .into_iter()
            .fold(sent, CallContext::with_tenant);

        let attempt = internal_attempt(ticket, progress);
        let decide = || match timeout.filter(|_| !holds_through_body) {
            Some(timeout) => {
                (CallContext::new().with_timeout(timeout).scope(decide), Some(current_scope()))
            }
            None => (decide(), None),
        };
        let (decision, body_scope) = sent.scope(|| {
            own.unwrap_or_default().scope(|| in_attempt(Arc::clone(&attempt)).scope(decide))
        });
        let is_adaptive = matches!(&decision.disposition, Disposition::Run(to) if to.is_adaptive());
        let request_line = request_line(request.method(), request.path());
        let internal = Self { attempt, request_line, is_adaptive, keep_within, body_scope };
        Decision { internal: Some(Box::new(internal)), ..decision }
    }

    pub(crate) fn take_body_scope(&mut self) -> Option<Scope> {
        self.body_scope.take()
    }

    /// The header for the layer's own answer.
    pub(crate) fn header_for_error(&self, error: &Error) -> Option<HeaderValue> {
        let mut answered = Answered { is_adaptive: self.is_adaptive, ..self.failure() };
        let may_have_started = matches!(error.kind(), ErrorKind::Panicked | ErrorKind::TimedOut)
            || matches!(error.limit(), Some(Limit::WaitingBytes(_)));
        if !may_have_started {
            (answered.is_refusal, answered.unstarted) = (true, Some(self.request_line.clone()));
        }
        answered.value()
    }

    /// The header for a handler's answer. If that `has_failed`, the caller learns where.
    pub(crate) fn header_for_response(
        &self,
        has_failed: bool,
        location: Option<Vec<u8>>,
    ) -> Option<HeaderValue> {
        Answered {
            is_adaptive: self.is_adaptive,
            location,
            ..if has_failed { self.failure() } else { Answered::default() }
        }
        .value()
    }

    fn failure(&self) -> Answered {
        let Setback { is_refusal, retrier, wait } = self.attempt.setback();
        let retry_after = Some(wait).filter(|_| is_refusal);
        Answered {
            is_refusal,
            is_final: retrier > Retrier::Caller,
            retry_after,
            ..Answered::default()
        }
    }

    /// Whether a response's `Location` must move into our header, where only the client layer finds it.
    pub(crate) fn hides(&self, status: u16, location: &[u8]) -> bool {
        let is_redirect = matches!(status, 301..=303 | 307 | 308);
        is_redirect && self.keep_within.as_ref().is_some_and(|own| !stays_on(own, location))
    }
}

/// In doubt it does not. Clients take a backslash for a slash, and skip tabs.
fn stays_on(origin: &str, location: &[u8]) -> bool {
    let before_query = location.split(|byte| b"?#".contains(byte)).next().unwrap_or_default();
    let first_segment = before_query.split(|byte| *byte == b'/').next().unwrap_or_default();
    if before_query.iter().any(|byte| b"\\\t ".contains(byte)) {
        return false;
    }
    let is_relative = !first_segment.contains(&b':') && !location.starts_with(b"//");
    is_relative
        || location
            .strip_prefix(origin.as_bytes())
            .is_some_and(|rest| rest.first().is_none_or(|it| b"/?#".contains(it)))
}
