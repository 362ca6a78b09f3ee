//! Chains of services under the real layers, on a simulated clock.

mod cases;
mod graph;
mod system;
mod users;

pub use cases::CASES;
