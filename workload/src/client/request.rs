//! A request as its host's limits know it.

use http::{HeaderMap, HeaderName, Method};
use workload_runtime::Workload;
use workload_runtime::private::{Fingerprint, OutboundCall, PartitionName};

#[derive(Hash)]
enum Field<'a> {
    Method,
    Header(&'a HeaderName),
    Segment(usize),
    Query(usize),
}

/// The fields that stay the same through a redirect.
pub(super) fn fingerprint(method: &Method, headers: &HeaderMap) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(Field::Method, method);
    headers.iter().for_each(|(name, value)| fingerprint.add(Field::Header(name), value));
    fingerprint
}

pub(super) struct Target<'a> {
    /// It may begin with a user and a password.
    pub(super) authority: &'a str,
    pub(super) path: &'a str,
    pub(super) query: Option<&'a str>,
}

impl Target<'_> {
    pub(super) fn partition(&self) -> PartitionName {
        if self.authority.bytes().any(|byte| byte == b'@' || byte.is_ascii_uppercase()) {
            let host = self.authority.rsplit('@').next().unwrap_or_default();
            return PartitionName::recurring(&host.to_ascii_lowercase(), "");
        }
        PartitionName::recurring(self.authority, "")
    }

    pub(super) fn call(&self, workload: &Workload, mut fingerprint: Fingerprint) -> OutboundCall {
        for (place, segment) in self.path.as_bytes().split(|byte| *byte == b'/').enumerate() {
            fingerprint.add(Field::Segment(place), segment);
        }
        for (place, pair) in self.query.iter().flat_map(|it| it.split('&')).enumerate() {
            fingerprint.add(Field::Query(place), pair);
        }
        OutboundCall::new(workload, self.partition(), fingerprint)
    }
}
