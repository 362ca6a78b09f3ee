//! Chains of services under the real layers, on a simulated clock.

mod cases;
mod executor;
mod graph;
mod summary;
mod system;
mod users;

pub use cases::{CASES, Case, Measure, Report};
pub use summary::Summary;
