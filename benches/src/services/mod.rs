//! Whole services behind the adaptive layer, in simulated time.

pub mod busy;
mod engine;
pub mod flooded;
pub mod healthy;
mod judge;
pub mod listed;
mod resources;
mod scenario;
mod service;
mod summary;

pub use scenario::Scenario;
pub use summary::Summary;
