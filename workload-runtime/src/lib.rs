//! The scheduler behind the `workload` crate. Depend on that one instead.

pub mod config;
pub mod limit;
pub mod queue;
