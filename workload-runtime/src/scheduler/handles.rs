//! References to a scheduler: users' handles, and those of work in flight.

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use crossbeam_utils::CachePadded;

use super::Scheduler;
use crate::config::Lane;
use crate::sync::{AtomicUsize, Ordering, SHARDS, shard_of_thread};

/// Keeps a scheduler alive. Threads count these in different shards, so that submitting writes no
/// memory that all of them share.
pub(crate) type SchedulerRef = Arc<Shard>;

pub(crate) struct Shard(CachePadded<Arc<Scheduler>>);

impl Deref for Shard {
    type Target = Arc<Scheduler>;

    #[inline]
    fn deref(&self) -> &Arc<Scheduler> {
        &self.0
    }
}

// The compiler proves a future `Send` by going through all that it holds, and gives up 128 types deep. A
// scheduler would use up half of those in every user's future, so the proof is made once, here.
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<CachePadded<Arc<Scheduler>>>();
};

// SAFETY: the only field of each is `Send` and `Sync`, as has just been checked.
#[allow(unsafe_code)]
const _: () = {
    unsafe impl Send for Shard {}
    unsafe impl Sync for Shard {}
    unsafe impl Send for SchedulerHandle {}
    unsafe impl Sync for SchedulerHandle {}
};

#[derive(Default)]
pub(super) struct Handles {
    count: CachePadded<AtomicUsize>,
    shards: OnceLock<[Weak<Shard>; SHARDS]>,
    /// A cycle, which the last owner breaks.
    kept: Mutex<Option<[SchedulerRef; SHARDS]>>,
}

impl Handles {
    pub(super) fn are_gone(&self) -> bool {
        self.count.load(Ordering::Acquire) == 0
    }

    #[inline]
    pub(super) fn share(&self, scheduler: &Arc<Scheduler>) -> SchedulerRef {
        let shard = self.shards.get().and_then(|all| all[shard_of_thread()].upgrade());
        shard.unwrap_or_else(|| new_shard(scheduler))
    }

    fn keep(&self, shards: Option<[SchedulerRef; SHARDS]>) {
        *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = shards;
    }
}

#[cold]
fn new_shard(scheduler: &Arc<Scheduler>) -> SchedulerRef {
    Arc::new(Shard(Arc::clone(scheduler).into()))
}

/// A user's handle on a scheduler. With the last one gone, its threads end as they become idle.
pub(crate) struct SchedulerHandle(Arc<Scheduler>);

impl SchedulerHandle {
    pub(super) fn first(scheduler: Scheduler) -> Self {
        let scheduler = Arc::new(scheduler);
        let shards = [(); SHARDS].map(|()| new_shard(&scheduler));
        scheduler.handles.shards.get_or_init(|| shards.each_ref().map(Arc::downgrade));
        scheduler.handles.keep(Some(shards));
        Self::new(scheduler)
    }

    pub(crate) fn new(scheduler: Arc<Scheduler>) -> Self {
        scheduler.handles.count.fetch_add(1, Ordering::Relaxed);
        Self(scheduler)
    }
}

impl Clone for SchedulerHandle {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.0))
    }
}

impl Deref for SchedulerHandle {
    type Target = Arc<Scheduler>;

    #[inline]
    fn deref(&self) -> &Arc<Scheduler> {
        &self.0
    }
}

impl Drop for SchedulerHandle {
    fn drop(&mut self) {
        if self.0.handles.count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.handles.keep(None);
            Lane::ALL.into_iter().for_each(|lane| self.0.lock_lane(lane).lane().wake_idle());
            self.0.timer.end_schedules();
        }
    }
}
