//! The end of a busy pipeline's queue, which submitters reach without the lane's lock.
//! The protocol is in `README.md`.

use crate::call::CallContext;
use crate::clock::{Clock, Nanos};
use crate::sync::{AtomicBool, Mutex, Ordering};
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
    arrivals: Vec<Arrival>,
}

impl Inbox {
    /// Calls `arrive` and keeps the result, if there is room.
    #[inline]
    pub(crate) fn offer(&self, clock: &Clock, arrive: impl FnOnce(Nanos) -> Arrival) -> bool {
        if !self.has_room.load(Ordering::Relaxed) {
            return false;
        }
        let now = clock.now();
        let mut contents = self.contents.lock_patiently();
        if contents.room == 0 {
            return false;
        }
        contents.room -= 1;
        contents.arrivals.push(arrive(now));
        self.has_arrivals.store(true, Ordering::Relaxed);
        true
    }

    /// Swaps the arrivals for an empty vector. `room` is told their number, and says the new room.
    pub(crate) fn exchange(&self, empty: &mut Vec<Arrival>, room: impl FnOnce(usize) -> usize) {
        let mut contents = self.contents.lock();
        std::mem::swap(&mut contents.arrivals, empty);
        contents.room = room(empty.len());
        self.has_room.store(contents.room > 0, Ordering::Relaxed);
        self.has_arrivals.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn seems_to_have_arrivals(&self) -> bool {
        self.has_arrivals.load(Ordering::Relaxed)
    }
}
