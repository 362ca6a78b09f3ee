//! What policies and listeners are shown.

mod event;
mod selector;

use std::time::{Duration, Instant};

pub(crate) use event::Listener;
pub use event::{Event, EventKind, ListenerId};
pub use selector::{RightsSelector, TargetShares};

/// A waiting closure, as a comparator or qualifier sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Work<'a> {
    /// The name of its schedulable or workload.
    pub name: &'a str,
    /// Its schedulable's consumer, or the name of its pipeline.
    pub consumer: &'a str,
    /// The tenant of its call.
    pub tenant: Option<&'a str>,
    /// The priority of its call, or else of its workload.
    pub priority: i32,
    /// The deadline of its call.
    pub deadline: Option<Instant>,
    /// Higher for work that arrived later.
    pub sequence: u64,
}

/// A queue that wants a thread, as a rights selector or child qualifier sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Contender<'a> {
    /// The pipeline's name. `None` is the lane's own queue, of schedulables and producers.
    pub pipeline: Option<&'a str>,
    /// The threads that it uses now.
    pub threads: usize,
    /// How much work waits in it.
    pub queued: usize,
    /// The thread time that it has used since start-up, that of running closures included.
    pub thread_time: Duration,
}
