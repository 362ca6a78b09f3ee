//! The end of a busy pipeline's queue, which submitters reach without the lane's lock.
//! The protocol is in `README.md`.

use std::collections::VecDeque;

use crate::call::CallContext;
use crate::clock::{Clock, Nanos};
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering};
use crate::task::Job;

pub(crate) struct Arrival {
    pub(crate) job: Job,
    pub(crate) workload: u32,
    pub(crate) call: CallContext,
    pub(crate) since: Nanos,
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Inbox {
    contents: Mutex<Contents>,
    /// Hints that spare a look at `contents`. Nothing depends on their being current.
    has_room: AtomicBool,
    has_arrivals: AtomicBool,
}

#[derive(Default)]
struct Contents {
    /// Places in the queue that the lane has set aside for arrivals.
    room: usize,
    /// The pipeline's closures have lately taken a moment each.
    is_brisk: bool,
    arrivals: VecDeque<Arrival>,
}

/// A place in a locked inbox.
pub(crate) struct Place<'a> {
    inbox: &'a Inbox,
    contents: MutexGuard<'a, Contents>,
    now: Nanos,
}

impl Place<'_> {
    #[inline]
    pub(crate) fn is_imminent(&self) -> bool {
        self.contents.is_brisk
    }

    #[inline]
    pub(crate) fn fill(mut self, job: Job, workload: u32, call: CallContext) {
        self.contents.room -= 1;
        self.contents.arrivals.push_back(Arrival { job, workload, call, since: self.now });
        if self.contents.arrivals.len() == 1 {
            self.inbox.has_arrivals.store(true, Ordering::Relaxed);
        }
    }
}

impl Inbox {
    #[inline]
    pub(crate) fn place(&self, clock: &Clock) -> Option<Place<'_>> {
        if !self.has_room.load(Ordering::Relaxed) {
            return None;
        }
        let now = clock.now();
        let contents = self.contents.lock_patiently();
        (contents.room > 0).then_some(Place { inbox: self, contents, now })
    }

    /// Appends the arrivals to `tail`. What that leaves of `room` is the new room, and is returned.
    pub(crate) fn empty_into(
        &self,
        tail: &mut VecDeque<Arrival>,
        room: usize,
        is_brisk: bool,
    ) -> usize {
        let mut contents = self.contents.lock();
        if tail.is_empty() {
            std::mem::swap(&mut contents.arrivals, tail);
        } else {
            tail.append(&mut contents.arrivals);
        }
        contents.is_brisk = is_brisk;
        contents.room = room.saturating_sub(tail.len());
        self.has_room.store(contents.room > 0, Ordering::Relaxed);
        self.has_arrivals.store(false, Ordering::Relaxed);
        contents.room
    }

    #[inline]
    pub(crate) fn seems_to_have_arrivals(&self) -> bool {
        self.has_arrivals.load(Ordering::Relaxed)
    }
}
