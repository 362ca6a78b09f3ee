//! Code shared by the benchmarks.

pub mod chains;
mod random;
pub mod services;
pub mod simulation;
