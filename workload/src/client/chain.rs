//! Calls to our own services. All of this happens inside a call's slot.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::LOCATION;
use http::{HeaderMap, HeaderValue};
use workload_runtime::private::{DownstreamWait, OutboundCall, wait_downstream};

use crate::http::context_header::{Answered, ENVOY_ATTEMPTS, ENVOY_TIMEOUT, HEADER, Sent};

/// What the clones of an `internal` layer know of their hosts.
#[derive(Debug, Default)]
pub(super) struct Hosts {
    /// By the last response.
    are_adaptive: AtomicBool,
}

/// Lasts until the head of the response.
pub(super) struct InternalCall {
    hosts: Arc<Hosts>,
    _wait: Option<DownstreamWait>,
}

impl InternalCall {
    /// Its header replaces what a proxy has copied from its own request, which may come from outside.
    pub(super) fn send(
        hosts: &Arc<Hosts>,
        call: &OutboundCall,
        follows_redirects: bool,
        headers: &mut HeaderMap,
    ) -> Self {
        let sent = Sent { envelope: call.envelope(), follows_redirects };
        for copied in [ENVOY_ATTEMPTS, ENVOY_TIMEOUT] {
            headers.remove(copied);
        }
        headers.insert(&HEADER, sent.value().expect("it has a ticket"));
        Self {
            hosts: Arc::clone(hosts),
            _wait: hosts.are_adaptive.load(Relaxed).then(wait_downstream).flatten(),
        }
    }

    /// It takes the header out, since a proxy would pass that on, and puts back the `Location` in it.
    pub(super) fn take_answer(self, headers: &mut HeaderMap) -> Answered {
        let lines = headers.get_all(&HEADER).iter().map(HeaderValue::as_bytes);
        let mut answered = Answered::parse(lines).unwrap_or_default();
        headers.remove(&HEADER);
        if let Some(location) = answered.location.take().and_then(|it| it.try_into().ok()) {
            headers.insert(LOCATION, location);
        }
        self.hosts.are_adaptive.store(answered.is_adaptive, Relaxed);
        answered
    }
}
