//! Code shared by the benchmarks.

mod random;
pub mod services;
pub mod simulation;
