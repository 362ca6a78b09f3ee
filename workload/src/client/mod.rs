//! Limits for calls to other services: a tower layer for hyper and tonic clients, which with the
//! feature `reqwest` is also a middleware for `reqwest-middleware`.

mod chain;
mod request;
#[cfg(feature = "reqwest")]
mod reqwest;
mod signals;
mod tower;

use std::sync::Arc;

pub use self::tower::{ClientFuture, ClientService};
use chain::Hosts;
use workload_runtime::Workload;
use workload_runtime::private::note_client_in_chain;

/// Runs each call in a slot of a workload, until the head of its response has come.
///
/// Each host is a partition, with its own copy of the workload's limit, rate and breaker. A 429, 503 or
/// 504, or its gRPC equivalent, counts as overload. Calls that a host keeps refusing are held back for as long
/// as its `Retry-After` says, up to a minute. A gRPC call is told its caller's deadline.
///
/// With reqwest, the workload's `retry` repeats a request that is idempotent, or was refused before it started.
///
/// ```
/// use workload::{client::ClientLayer, elastic_workload};
///
/// #[elastic_workload(lane = BestEffort, max_concurrent = 200, timeout = "2s", breaker)]
/// struct Partners;
///
/// let layer = ClientLayer::new(workload::manager().workload::<Partners>());
/// ```
///
/// # When a host refuses
///
/// - Calls like the refused ones are held back once the host has refused eight in a row. A host that has
///   served nothing yet is believed at once.
/// - Ever rarer probes still go. One that is served ends the pause, and the next pause then needs up to 2 s
///   of refusals.
/// - After a redirect, a refusal holds back the host that gave it.
///
/// # Retries and deadlines
///
/// A POST that failed to connect is not repeated. reqwest may have got there by a redirect, after the POST
/// was served.
///
/// A gRPC call is not told this workload's own `timeout`, since that would end a stream.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientLayer {
    workload: Workload,
    /// If it is `internal`.
    hosts: Option<Arc<Hosts>>,
}

impl ClientLayer {
    /// If the handle names a partition, that stands in for the host. A tonic channel needs one to be
    /// told from another, since its requests name no host.
    pub fn new(workload: Workload) -> Self {
        Self { workload, hosts: None }
    }

    /// Says that the hosts are your own services. Each call then carries its time left, its priority and its
    /// tenant. A host's refusal holds back no other call, and opens no breaker.
    ///
    /// The hosts need a [`WorkloadLayer`](crate::http::WorkloadLayer::internal) that is `internal` too.
    pub fn internal(self) -> Self {
        crate::http::chain::note_internal_client();
        note_client_in_chain(&self.workload);
        Self { hosts: Some(Arc::default()), ..self }
    }
}
