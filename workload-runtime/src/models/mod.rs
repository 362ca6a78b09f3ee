//! Loom models of the real scheduler. `.ci/loom` runs them.
//!
//! Under loom, nothing times out and nothing spins: time is the manual clock, and a worker that
//! would spin looks once. So a lost wake-up shows as a deadlock, and so does a worker that
//! outlives its manager.

pub(crate) mod atomic;
#[cfg(test)]
mod hand_off;
#[cfg(test)]
pub(crate) mod harness;
#[cfg(test)]
mod inbox;
#[cfg(test)]
mod outcomes;
#[cfg(test)]
mod schedulable;
#[cfg(test)]
mod short_cuts;
#[cfg(test)]
mod shutdown;
pub(crate) mod thread;
#[cfg(test)]
mod waiting;
#[cfg(test)]
mod wake_up;
