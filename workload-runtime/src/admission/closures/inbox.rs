//! The end of a busy `Fifo` queue, which submitters reach without the pipeline's or the lane's lock.
//!
//! The pipeline *opens* its inbox by setting queue room aside, and a submitter uses up one place to
//! append a closure. Anyone who finds no place takes the locks. The pipeline takes these *arrivals*
//! out in batches, and makes an entry of one only when it is next or somebody needs to see it.
//!
//! 1. **Queued work, arrivals and the room set aside add up to at most the queue's depth.** The
//!    room is withdrawn before anything else is admitted, so it never causes a refusal.
//! 2. **It is open only while someone will look without being told**: every slot is taken, so an
//!    end of work will; or a spinning worker watches it, and nothing in it can expire.
//! 3. **It is open only while arrival order is all that matters**: no policy, listener or blocked
//!    submitter, and no shutdown. Nested work and work with a deadline never use it.
//! 4. **Whatever judges a newcomer or reads the figures enters the arrivals first.**

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::call::CallContext;
use crate::clock::{Clock, Nanos};
use crate::index::WorkloadIndex;
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering};
use crate::task::Job;

/// The arrivals that a closed inbox keeps memory for.
const KEPT: usize = 4096;

pub(crate) struct Arrival {
    pub(crate) job: Job,
    pub(crate) workload: WorkloadIndex,
    pub(crate) call: CallContext,
    pub(crate) since: Nanos,
}

/// The submitters' side.
#[derive(Default)]
pub(crate) struct Inbox {
    contents: Mutex<Contents>,
    /// Hints that spare a look at `contents`. Nothing depends on their being current.
    has_room: AtomicBool,
    has_arrivals: AtomicBool,
}

#[derive(Default)]
struct Contents {
    room: usize,
    arrivals: VecDeque<Arrival>,
}

/// A place in a locked inbox.
pub(crate) struct Place<'a> {
    inbox: &'a Inbox,
    contents: MutexGuard<'a, Contents>,
    now: Nanos,
}

impl Place<'_> {
    #[inline(always)]
    pub(crate) fn fill(mut self, job: Job, workload: WorkloadIndex, call: CallContext) {
        self.contents.room -= 1;
        self.contents.arrivals.push_back(Arrival { job, workload, call, since: self.now });
        if self.contents.arrivals.len() == 1 {
            self.inbox.has_arrivals.store(true, Ordering::Relaxed);
        }
    }
}

impl Inbox {
    #[inline(always)]
    pub(crate) fn place(&self, clock: &Clock) -> Option<Place<'_>> {
        if !self.has_room.load(Ordering::Relaxed) {
            return None;
        }
        let now = clock.now();
        let contents = self.contents.lock();
        (contents.room > 0).then_some(Place { inbox: self, contents, now })
    }

    #[inline]
    pub(crate) fn seems_to_have_arrivals(&self) -> bool {
        self.has_arrivals.load(Ordering::Relaxed)
    }
}

/// The pipeline's side.
pub(crate) struct InboxReader {
    inbox: Arc<CachePadded<Inbox>>,
    /// The oldest arrivals. It is empty only if the inbox was when it was last looked at.
    batch: VecDeque<Arrival>,
    looked_at: Nanos,
    is_open: bool,
    /// It is open, or was closed with arrivals left in it.
    may_have_more: bool,
    /// Spinning workers that look at the inbox.
    watchers: u32,
    taken: u64,
}

impl InboxReader {
    pub(crate) fn new(inbox: Arc<CachePadded<Inbox>>) -> Self {
        let batch = VecDeque::new();
        Self {
            inbox,
            batch,
            looked_at: 0,
            is_open: false,
            may_have_more: false,
            watchers: 0,
            taken: 0,
        }
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether there may be arrivals.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.may_have_more || !self.batch.is_empty()
    }

    /// Sets aside what the arrivals leave of the queue's `room`, and says whether that is any.
    pub(crate) fn open(&mut self, room: usize, now: Nanos) -> bool {
        self.is_open = true;
        self.look(room, now)
    }

    #[inline]
    pub(crate) fn close(&mut self, now: Nanos) {
        if std::mem::take(&mut self.is_open) {
            self.look(0, now);
        }
    }

    /// The oldest arrival. An open inbox may get the rest of the queue's `room` on the way.
    #[inline]
    pub(crate) fn front(&mut self, room: usize, now: Nanos) -> Option<&Arrival> {
        if self.batch.is_empty() && self.may_have_more {
            self.look(if self.is_open { room } else { 0 }, now);
        }
        self.batch.front()
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Arrival {
        self.taken += u64::from(cfg!(feature = "test-hooks"));
        let arrival = self.batch.pop_front().expect("it has been seen at the front");
        if self.batch.is_empty() && self.batch.capacity() > KEPT && !self.is_open {
            self.batch = VecDeque::new();
        }
        arrival
    }

    /// No arrival came much earlier than this.
    #[inline]
    pub(crate) fn oldest_since(&self) -> Option<Nanos> {
        self.batch.front().map(|it| it.since).or(self.may_have_more.then_some(self.looked_at))
    }

    fn look(&mut self, room: usize, now: Nanos) -> bool {
        let mut contents = self.inbox.contents.lock();
        if self.batch.is_empty() {
            std::mem::swap(&mut contents.arrivals, &mut self.batch);
            self.inbox.has_arrivals.store(false, Ordering::Relaxed);
            self.looked_at = now;
        }
        contents.room = room.saturating_sub(self.batch.len() + contents.arrivals.len());
        self.inbox.has_room.store(contents.room > 0, Ordering::Relaxed);
        self.may_have_more = self.is_open || !contents.arrivals.is_empty();
        if !self.may_have_more {
            contents.arrivals.shrink_to(KEPT);
            self.batch.shrink_to(if self.batch.is_empty() { KEPT } else { usize::MAX });
        }
        contents.room > 0
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watchers > 0
    }

    #[inline]
    pub(crate) fn count_watcher(&mut self, is_new: bool) {
        self.watchers = if is_new { self.watchers + 1 } else { self.watchers - 1 };
    }

    /// How many closures have come this way.
    #[cfg(feature = "test-hooks")]
    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }
}
