//! A request as its host's limits know it.

use std::time::Duration;

use http::{HeaderMap, Method};
use workload_runtime::Workload;
use workload_runtime::private::{Fingerprint, OutboundCall};

use crate::http::grpc;

/// What stays the same through a redirect.
#[derive(Clone)]
pub(super) struct Head {
    fingerprint: Fingerprint,
    timeout: Option<Duration>,
}

pub(super) struct Target<'a> {
    pub(super) host: Option<&'a str>,
    pub(super) port: Option<u16>,
    pub(super) path: &'a str,
    pub(super) query: Option<&'a str>,
}

impl Head {
    pub(super) fn new(method: &Method, headers: &HeaderMap) -> Self {
        let mut fingerprint = Fingerprint::default();
        fingerprint.add("method", method);
        headers.iter().for_each(|(name, value)| fingerprint.add(("header", name), value));
        Self { fingerprint, timeout: grpc::timeout(headers) }
    }

    pub(super) fn call(self, workload: &Workload, target: &Target<'_>) -> OutboundCall {
        let Self { mut fingerprint, timeout } = self;
        for (place, segment) in target.path.split('/').enumerate() {
            fingerprint.add(("segment", place), segment);
        }
        for (place, pair) in target.query.iter().flat_map(|it| it.split('&')).enumerate() {
            fingerprint.add(("query", place), pair);
        }
        let name = target.host.unwrap_or_default().to_ascii_lowercase();
        let host = target.port.into_iter().fold(name, |name, port| format!("{name}:{port}"));
        timeout
            .into_iter()
            .fold(OutboundCall::new(workload, &host, fingerprint), OutboundCall::within)
    }
}
