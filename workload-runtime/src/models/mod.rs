//! Loom models of the real scheduler. `.ci/loom` runs them.
//!
//! Under loom, nothing times out and nothing spins: time is the manual clock, and a worker that
//! would spin gives up at once. So a lost wake-up shows as a deadlock, and so does a worker that
//! outlives its manager.

pub(crate) mod atomic;
#[cfg(test)]
pub(crate) mod harness;
pub(crate) mod thread;
#[cfg(test)]
mod wake_up;
