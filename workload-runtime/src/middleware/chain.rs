//! What the layers of two of our own services tell each other.

use std::sync::Arc;
use std::time::Duration;

use crate::call::CallContext;
use crate::chain::{Attempt, DownstreamWait, Progress, Setback};

/// What travels with a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// Until the caller's deadline.
    pub time_left: Option<Duration>,
    /// How long the caller waits for the head of the response. Its body may take longer.
    pub timeout: Option<Duration>,
    /// As in a [`CallContext`].
    pub priority: Option<i32>,
    /// As in a [`CallContext`].
    pub tenant: Option<Arc<str>>,
    /// The lowest are admitted first.
    pub ticket: Option<u32>,
    /// It outranks the ticket.
    pub progress: Progress,
}

/// The context of a request that is served in this attempt.
pub fn in_attempt(attempt: Arc<Attempt>) -> CallContext {
    CallContext::new().with_attempt(attempt)
}

/// Whether the code on this thread is part of an attempt.
pub fn is_in_attempt() -> bool {
    CallContext::current().attempt().is_some()
}

/// Whether that is for a request from one of our own services.
pub fn is_in_internal_attempt() -> bool {
    CallContext::current().attempt().is_some_and(|it| it.is_internal())
}

/// That of a request from one of our own services. If that has sent no ticket, it gets one here.
pub fn internal_attempt(ticket: Option<u32>, progress: Progress) -> Arc<Attempt> {
    Attempt::internal(CallContext::current().attempt(), ticket, progress)
}

/// Tells the attempt that this runs in, if there is one.
pub fn note_setback(setback: Setback) {
    CallContext::current().attempt().inspect(|it| it.note(setback));
}

/// Counts the request that this runs in as waiting for a service that finds its own limits.
pub fn wait_downstream() -> Option<DownstreamWait> {
    CallContext::current().attempt()?.wait_downstream()
}
