//! Calls to our own services. All of this happens inside a call's slot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use http::header::LOCATION;
use http::{HeaderMap, HeaderValue};
use workload_runtime::private::{
    DownstreamWait, OutboundCall, report_adaptive_host, wait_downstream,
};

use crate::http::context_header::{Answered, ENVOY_ATTEMPTS, ENVOY_TIMEOUT, HEADER, Sent};

/// A host that has said that it is adaptive is believed until it leaves this many calls in a row unanswered.
const TRUSTED_CALLS: u8 = 32;
const PLACES: usize = 256;

/// What the clones of an `internal` layer know of their hosts: for how many more calls each is believed.
#[derive(Debug)]
pub(super) struct Hosts([AtomicU8; PLACES]);

impl Default for Hosts {
    fn default() -> Self {
        Self([const { AtomicU8::new(0) }; PLACES])
    }
}

/// Lasts until the head of the response.
pub(super) struct InternalCall {
    hosts: Arc<Hosts>,
    place: usize,
    is_answered: bool,
    _wait: Option<DownstreamWait>,
}

/// A proxy may have copied the header from its own request, which may come from outside.
#[inline]
pub(super) fn remove_copied_context(headers: &mut HeaderMap) {
    // Few have it, and comparing is cheaper than hashing.
    if headers.keys().any(|it| it == HEADER) {
        headers.remove(&HEADER);
    }
}

impl InternalCall {
    /// `keep_within` is as in [`Sent`].
    pub(super) fn send(
        hosts: &Arc<Hosts>,
        call: &OutboundCall,
        keep_within: Option<String>,
        headers: &mut HeaderMap,
    ) -> Self {
        // Those speak of another request.
        for copied in [ENVOY_ATTEMPTS, ENVOY_TIMEOUT] {
            headers.remove(copied);
        }
        let sent = Sent { envelope: call.envelope(), keep_within };
        headers.insert(&HEADER, sent.value().expect("it has a ticket"));
        let place = call.service().place(PLACES);
        let wait = (hosts.0[place].load(Relaxed) > 0).then(wait_downstream).flatten();
        Self { hosts: Arc::clone(hosts), place, is_answered: false, _wait: wait }
    }

    /// It takes the header out, since a proxy would pass that on, and puts back the `Location` in it.
    pub(super) fn take_answer(mut self, headers: &mut HeaderMap) -> Answered {
        let lines = headers.get_all(&HEADER).iter().map(HeaderValue::as_bytes);
        let mut answered = Answered::parse(lines).unwrap_or_default();
        headers.remove(&HEADER);
        if let Some(location) = answered.location.take().and_then(|it| it.try_into().ok()) {
            headers.insert(LOCATION, location);
        }
        self.hosts.0[self.place]
            .store(if answered.is_adaptive { TRUSTED_CALLS } else { 0 }, Relaxed);
        self.is_answered = true;
        answered
    }
}

impl Drop for InternalCall {
    fn drop(&mut self) {
        let trust = &self.hosts.0[self.place];
        if !self.is_answered && trust.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)).is_ok()
        {
            report_adaptive_host();
        }
    }
}
