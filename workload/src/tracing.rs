//! Takes a submitter's span along to the lane thread, and turns notices into events.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::{Level, Span, dispatcher, event};
use workload_runtime::private::{Ambient, Carried, LogLimit, Notice};

struct InSpan {
    span: Span,
    inner: Carried,
}

#[inline]
pub(crate) fn capture_around(inner: Carried) -> Carried {
    let span = Span::current();
    if span.is_disabled() { inner } else { Some(Arc::new(InSpan { span, inner })) }
}

impl Ambient for InSpan {
    fn enter(&self, work: &mut dyn FnMut()) {
        let entered = self.span.enter();
        let work = move || {
            let _entered = entered;
            match &self.inner {
                Some(inner) => inner.enter(work),
                None => work(),
            }
        };
        self.span.with_subscriber(|(id, subscriber)| {
            // A subscriber that was set for the submitter's thread alone has to come along. The
            // global one does not, and setting it for a scope would slow every thread's events.
            if dispatcher::get_default(|here| here.current_span().id() == Some(id)) {
                work();
            } else {
                dispatcher::with_default(subscriber, work);
            }
        });
    }
}

/// A rate limit for each subject, so that one pipeline's flood hides no other's trouble.
struct RateLimits {
    by_subject: Mutex<BTreeMap<Box<str>, LogLimit>>,
    others: LogLimit,
}

impl RateLimits {
    /// Schedulables are named at run time, so there may be no end of subjects.
    const MAX_SUBJECTS: usize = 1024;

    const fn new() -> Self {
        Self { by_subject: Mutex::new(BTreeMap::new()), others: LogLimit::new() }
    }

    /// If this event may go out, how many were left out since the subject's last.
    fn admit(&self, subject: &str) -> Option<u64> {
        let mut limits = self.by_subject.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if let Some(limit) = limits.get(subject) {
            limit.admit(now)
        } else if limits.len() < Self::MAX_SUBJECTS {
            limits.entry(subject.into()).or_default().admit(now)
        } else {
            self.others.admit(now)
        }
    }
}

/// An event in a span, or in none, under a rate limit for its subject.
///
/// Only the level is checked beforehand. Asking the subscriber, and then not emitting, would leave
/// a per-layer filter's answer behind for the application's next event (tokio-rs/tracing#2519).
macro_rules! limited_event {
    ($target:literal, $level:expr, in $span:expr, per $subject:expr, $($fields:tt)*) => {{
        static LIMITS: RateLimits = RateLimits::new();
        if $level <= STATIC_MAX_LEVEL
            && $level <= LevelFilter::current()
            && let Some(suppressed) = LIMITS.admit($subject)
        {
            event!(target: $target, parent: $span, $level, suppressed, $($fields)*);
        }
    }};
}

pub(crate) fn notice(notice: Notice<'_>) {
    match notice {
        Notice::Refused(error) | Notice::RefusedLater(error) => limited_event!(
            "workload::refusal", Level::WARN,
            in &if matches!(notice, Notice::Refused(_)) { Span::current() } else { Span::none() },
            per error.pipeline().unwrap_or_default(),
            pipeline = error.pipeline(), kind = ?error.kind(), "{error}"
        ),
        Notice::LimitChanged { pipeline, workload, from, to } => limited_event!(
            "workload::limit", Level::INFO, in None, per workload,
            pipeline, workload, from, to, "a limit changed"
        ),
        Notice::AdaptiveChange { pipeline, change } => limited_event!(
            "workload::limit", Level::INFO, in None, per change.reason,
            pipeline, routes = ?change.routes, other_routes = change.other_routes,
            from = change.from, to = change.to, reason = change.reason, "a limit changed"
        ),
        Notice::Incident(incident) => limited_event!(
            "workload::incident", Level::WARN, in None, per &format!("{:?}", incident.kind()),
            kind = ?incident.kind(), "{incident}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_subjects_take_bounded_memory() {
        let limits = RateLimits::new();
        let admitted = (0..5000).filter_map(|subject| limits.admit(&subject.to_string())).count();
        assert!(admitted > RateLimits::MAX_SUBJECTS, "the others share a limit");
        assert_eq!(limits.by_subject.lock().unwrap().len(), RateLimits::MAX_SUBJECTS);
    }
}
