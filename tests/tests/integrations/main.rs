//! The `metrics`, `tracing`, `tokio` and `dashboard` features.

mod dashboard;
mod metrics;
mod tokio;
mod tracing;
