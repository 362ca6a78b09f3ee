//! What a critical section leaves to be done once the lock is released.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use crate::clock::Nanos;
use crate::error::{Error, ErrorKind, Label};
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

/// The order of effects. Code that may wait comes after whatever it could be waiting for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    Signals,
    /// Results, which go through a subscriber's code.
    Outcomes,
    Destructors,
    InlineWork,
    EndOfDrain,
}

impl Effect {
    pub(crate) fn turn(&self) -> Turn {
        match self {
            Self::Fail(failure) if failure.1.kind() == ErrorKind::Cancelled => Turn::Destructors,
            Self::Discard(_) => Turn::Destructors,
            Self::Fail(_) | Self::Refused(_) | Self::LimitChanged(_) => Turn::Outcomes,
            Self::RunInline => Turn::InlineWork,
            Self::Drained => Turn::EndOfDrain,
            _ => Turn::Signals,
        }
    }
}
