//! Which thread runs a produced job.
//!
//! A strategy's producer is a value that one thread has at a time; [`turn`] says whose turn it is.
//! Production runs as work of the lane's own queue, which refuses nothing and takes no slot. To run
//! a blocking job itself, a thread needs a *next producer*: another such closure that already has the
//! right to a thread. Nothing is held in reserve beyond that, so there is nothing to retire.
//!
//! A hand-over takes the turn's lock inside the lane's, so that the slot, the next producer
//! and the producer's return are one step.

mod consume;
mod counts;
mod hand_over;
mod handle;
mod job;
#[cfg(all(test, workload_loom))]
mod models;
mod non_blocking;
mod production;
mod try_execute;
mod turn;

pub(crate) use counts::AllStrategyCounts;
pub use handle::AdaptiveExecutionStrategy;
pub use job::{Job, Producer};
pub use non_blocking::{invoke_non_blocking, is_non_blocking};
pub(crate) use production::Placement;
