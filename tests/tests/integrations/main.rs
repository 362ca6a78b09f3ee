//! The `metrics`, `tracing`, `tokio` and `dashboard` features.

mod dashboard;
mod depth;
mod metrics;
mod tokio;
mod tracing;
