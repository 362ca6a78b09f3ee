//! Closures on their way through a lane, and the handles that wait for them.
//!
//! A joined task is one allocation, shared by its [`Task`] and its lane, in one of these stages:
//!
//! | Stage | Entered by | Holds |
//! |---|---|---|
//! | unstarted | the submitter | the closure |
//! | running | the thread that the lane gave it to | nothing, then the value |
//! | settled | whoever removed it from the lane, after unlocking | the value or the error |
//!
//! Its pipeline's lock decides who runs or refuses a task, so it has one outcome. It is settled only
//! after its slot is back, so a caller who has the result finds the room free. The cell's own lock
//! is a leaf: nothing is locked or woken under it, nor a user's value dropped. The closure and the value leave
//! the cell before the lane and the handle let go, so its last reference runs no user code.

mod cell;
mod detached;
mod handle;
mod join;
mod lineage;
mod park;

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use cell::Runnable;
pub(crate) use detached::{AnyDetached, detached};
pub use handle::Task;
pub(crate) use join::joined;
pub(crate) use lineage::{Holder, Holders, Lineage, LinkId, WorkId};
pub(crate) use park::{Parker, block_on};

use crate::config::Target;
use crate::error::Error;

/// A closure as its lane holds it.
pub(crate) enum Job {
    Joined(Arc<dyn Runnable>),
    Detached(AnyDetached),
}

impl Job {
    /// The part of an unstarted job that takes its error, so that it can fail while it runs.
    pub(crate) fn split(&mut self) -> Self {
        match self {
            Self::Joined(task) => Self::Joined(Arc::clone(task)),
            Self::Detached(job) => job.split(None),
        }
    }
}

/// Thread-local surroundings that follow a closure to its lane thread, such as a tracing span.
pub trait Ambient: Send + Sync {
    /// Calls `work` once, inside the surroundings.
    fn enter(&self, work: &mut dyn FnMut());
}

/// What was captured from a closure's submitter.
pub type Carried = Option<Arc<dyn Ambient>>;

#[inline]
fn within<R>(carried: impl Borrow<Carried>, work: impl FnOnce() -> R) -> R {
    let Some(ambient) = carried.borrow() else { return work() };
    let (mut work, mut result) = (Some(work), None);
    ambient.enter(&mut || result = work.take().map(|work| work()));
    result.expect("an ambient calls its work")
}

/// What a task needs from its lane.
pub(crate) trait Host: Send + Sync {
    /// Refuses the task as cancelled, unless it has started.
    fn withdraw(&self, target: Target, task: &dyn Runnable) -> bool;

    /// The work on this thread that holds a slot.
    fn current_holders(&self) -> Holders;

    /// Records that the work on this thread waits for the task, or that nobody does.
    fn set_awaited(&self, target: Target, task: &dyn Runnable, awaited: bool);

    /// Whether this thread belongs to the task's lane, and so may run it.
    fn can_help(&self, target: Target) -> bool;

    /// Runs the task here if it has a slot, or asks to be woken when it gets one.
    fn help(&self, target: Target, task: &dyn Runnable, waker: &Waker);

    fn unobserved(&self, error: Error);
}
