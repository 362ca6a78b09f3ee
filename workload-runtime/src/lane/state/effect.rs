//! What a critical section leaves to be done once the lock is released.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use crate::clock::Nanos;
use crate::error::{Error, Label};
use crate::incident::Incident;
use crate::task::{Bell, Job, Runnable};

pub(crate) type Outbox = SmallVec<[Effect; 2]>;

pub(crate) enum Effect {
    Wake(Waker),
    Ring(Arc<Bell>),
    /// Tell the spinning workers that something is ready.
    Signal,
    StartThread,
    RunInline,
    /// Publish the value of a task that has given its slot back.
    Settle(Arc<dyn Runnable>),
    /// Deliver the error of an accepted closure, then tell the pipeline with this index.
    Fail(Box<(Job, Error, u32)>),
    /// An accepted future was refused.
    Refused(Box<Error>),
    LimitChanged(Box<(Arc<Label>, usize, usize)>),
    Report(Box<Incident>),
    /// Drop something of a user's.
    Discard(Box<dyn Send>),
    SetAlarm(Nanos),
    /// Events wait for the listeners.
    Announce,
    /// The figures have changed.
    Publish,
    /// The lane is draining and has nothing left.
    Drained,
}
