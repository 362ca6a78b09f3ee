//! Trouble that belongs to no caller, and where it is reported.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::contain;
use crate::error::Error;

/// Something that went wrong outside any one submission's result.
#[derive(Clone, Debug)]
pub struct Incident {
    kind: IncidentKind,
    message: String,
}

/// The kinds of [`Incident`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IncidentKind {
    /// The watchdog found work running longer than its lane allows.
    Overrun,
    /// A policy or limit algorithm panicked or called the manager, and was removed.
    PolicyRemoved,
    /// A handler, listener, thread hook or producer panicked.
    Panic,
    /// Listeners fell so far behind that events were dropped.
    EventsDropped,
    /// The OS refused the timer its thread. Timers are late until it gets one.
    NoTimer,
    /// A route, a layer or a fleet's store is valid, but will not protect as it should.
    Misconfigured,
    /// A handler behind the adaptive layer kept its executor's thread for a long time in one poll.
    BlockedExecutor,
    /// The fleet's store does not answer, so this process keeps its last shares.
    StoreLost,
    /// The fleet's store answers again.
    StoreRegained,
    /// A breaker has opened, so its calls fail at once.
    BreakerOpened,
    /// A breaker lets all calls through again.
    BreakerClosed,
}

impl Incident {
    pub(crate) fn new(kind: IncidentKind, message: String) -> Self {
        Self { kind, message }
    }

    /// What happened.
    pub fn kind(&self) -> IncidentKind {
        self.kind
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub(crate) type Hook<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// The manager's two hooks. Without one, reports go to standard error.
#[derive(Default)]
pub(crate) struct Reporter {
    pub(crate) on_unobserved: Option<Hook<Error>>,
    pub(crate) on_incident: Option<Hook<Incident>>,
    errors: LogLimit,
    incidents: LogLimit,
    /// Incidents on their way to the hook.
    under_way: AtomicUsize,
}

/// Beyond this many, incidents are dropped rather than kept for a hook that is behind.
const MAX_UNDER_WAY: usize = 4096;

impl Reporter {
    pub(crate) fn unobserved(&self, error: &Error) {
        report(self.on_unobserved.as_ref(), &self.errors, error);
    }

    /// If it says yes, `incident` must follow.
    pub(crate) fn admits_incident(&self) -> bool {
        let add = |count| (count < MAX_UNDER_WAY).then_some(count + 1);
        self.under_way.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    pub(crate) fn incident(&self, incident: &Incident) {
        self.under_way.fetch_sub(1, Ordering::Relaxed);
        report(self.on_incident.as_ref(), &self.incidents, incident);
    }
}

fn report<T: fmt::Display>(hook: Option<&Hook<T>>, limit: &LogLimit, what: &T) {
    contain::shield(|| match hook {
        Some(hook) => hook(what),
        None => match limit.admit(Instant::now()) {
            Some(0) => eprintln!("workload: {what}"),
            Some(skipped) => eprintln!("workload: {what} ({skipped} earlier reports not shown)"),
            None => {}
        },
    });
}

/// Lets a few reports a second through, and counts the rest.
#[derive(Debug, Default)]
pub struct LogLimit(Mutex<Window>);

#[derive(Debug, Default)]
struct Window {
    began: Option<Instant>,
    admitted: u32,
    skipped: u64,
}

impl LogLimit {
    const PER_SECOND: u32 = 5;

    /// A limit that has let nothing through yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Window { began: None, admitted: 0, skipped: 0 }))
    }

    /// If this report may go out, the number skipped since the last one that did.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if window.began.is_none_or(|began| now - began >= Duration::from_secs(1)) {
            (window.began, window.admitted) = (Some(now), 0);
        }
        if window.admitted == Self::PER_SECOND {
            window.skipped += 1;
            return None;
        }
        window.admitted += 1;
        Some(std::mem::take(&mut window.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted() {
        let (limit, start) = (LogLimit::new(), Instant::now());
        assert_eq!((0..100).filter_map(|_| limit.admit(start)).count(), 5);
        assert_eq!(limit.admit(start + Duration::from_secs(1)), Some(95));
    }
}
