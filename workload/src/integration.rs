//! Plugs the `metrics`, `tracing` and `tokio` features into every manager.
#![allow(clippy::needless_update, reason = "which fields are set depends on the features")]

#[cfg(any(feature = "tokio", feature = "tracing"))]
use workload_runtime::private::{Attachments, Carried};
use workload_runtime::private::{Integration, inventory};

inventory::submit!(Integration {
    #[cfg(any(feature = "tokio", feature = "tracing"))]
    capture: Some(capture),
    #[cfg(feature = "tracing")]
    notice: Some(crate::tracing::notice),
    #[cfg(any(feature = "metrics", feature = "metrics-0-24", feature = "tokio"))]
    publish: Some(publish),
    ..Integration::NONE
});

#[cfg(any(feature = "tokio", feature = "tracing"))]
fn capture(_attachments: &Attachments) -> Carried {
    #[cfg(feature = "tokio")]
    let carried = crate::tokio::capture(_attachments);
    #[cfg(not(feature = "tokio"))]
    let carried = None;
    #[cfg(feature = "tracing")]
    let carried = crate::tracing::capture_around(carried);
    carried
}

#[cfg(any(feature = "metrics", feature = "metrics-0-24", feature = "tokio"))]
fn publish(manager: &crate::WorkloadManager) {
    #[cfg(feature = "tokio")]
    crate::tokio::release_runtimes(manager);
    #[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
    crate::metrics::flush(manager);
}
