//! The adaptive execution strategy, and the lane's try-executor.

mod brief_jobs;
mod chaining;
mod faults;
mod mapped;
mod modes;
mod production;
mod reserve;
mod support;
