//! What listeners hear.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::Label;

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Something that happened to a closure in a lane.
#[derive(Clone, Debug)]
pub struct Event {
    kind: EventKind,
    label: Arc<Label>,
}

/// The kinds of [`Event`], in the order in which one closure has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// It could not start at once, and waits.
    Queued,
    /// It left the queue, to start or to fail.
    Dequeued,
    /// It got the right to one of the lane's threads. A closure that borrows one gets none.
    RightGiven,
    /// It began to run.
    Started,
    /// It returned or panicked.
    Stopped,
    /// It gave its right back.
    RightReturned,
}

impl Event {
    pub(crate) fn new(kind: EventKind, label: &Arc<Label>) -> Self {
        Self { kind, label: Arc::clone(label) }
    }

    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The name of the schedulable or workload.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// The schedulable's consumer, or the name of the pipeline.
    pub fn consumer(&self) -> &str {
        &self.label.consumer
    }
}

/// Names a listener, to remove it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListenerId(u64);

impl ListenerId {
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
