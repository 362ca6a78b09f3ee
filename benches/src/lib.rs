//! Code shared by the benchmarks.

pub mod advice;
pub mod chains;
mod executor;
mod random;
pub mod seeds;
pub mod services;
pub mod simulation;
