//! The one place that swaps `std` for `loom`.

use std::fmt;
use std::sync::PoisonError;
use std::time::Duration;

use crossbeam_utils::CachePadded;
#[cfg(workload_loom)]
use loom::sync as imp;
#[cfg(not(workload_loom))]
use std::sync::{self as imp, atomic};
#[cfg(not(workload_loom))]
pub(crate) use std::thread;

#[cfg(workload_loom)]
use crate::models::atomic;
#[cfg(workload_loom)]
pub(crate) use crate::models::thread;

pub(crate) use atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
pub(crate) use imp::MutexGuard;

/// Whether the code runs under the model checker, which can neither spin nor time out.
pub(crate) const MODELLED: bool = cfg!(workload_loom);

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        #[cfg(workload_loom)]
        loom::thread_local!(static $name: $ty = $init);
        #[cfg(not(workload_loom))]
        std::thread_local!($(#[$doc])* static $name: $ty = const { $init });
    };
}
pub(crate) use per_thread;

/// A mutex without poisoning: no panic unwinds out of a critical section.
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mutex")
    }
}

/// A mutex whose holder can let those who wait for it go first. A plain one would go straight back
/// to a thread that unlocks and locks again.
pub(crate) struct YieldableMutex<T> {
    inner: Mutex<T>,
    waits: CachePadded<Waits>,
}

#[derive(Default)]
struct Waits {
    begun: std::sync::atomic::AtomicU64,
    ended: std::sync::atomic::AtomicU64,
}

impl<T> YieldableMutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { inner: Mutex::new(value), waits: CachePadded::default() }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        if MODELLED {
            return self.inner.lock();
        }
        self.inner.0.try_lock().unwrap_or_else(|_| self.wait())
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        // Retrying late lets the holder lock several times while the state is in its cache.
        let retry = |round: u32| {
            (0..1 << round).for_each(|_| std::hint::spin_loop());
            self.inner.0.try_lock().ok()
        };
        (3..9).find_map(retry).unwrap_or_else(|| {
            self.waits.begun.fetch_add(1, Ordering::Relaxed);
            let guard = self.inner.lock();
            self.waits.ended.fetch_add(1, Ordering::Relaxed);
            guard
        })
    }

    /// Call it with no lock held.
    pub(crate) fn let_waiters_in(&self) {
        let begun = self.waits.begun.load(Ordering::Relaxed);
        while self.waits.ended.load(Ordering::Relaxed) < begun {
            std::thread::yield_now();
        }
    }
}

pub(crate) fn park_timeout(timeout: Duration) {
    #[cfg(workload_loom)]
    let _ = (timeout, thread::park());
    #[cfg(not(workload_loom))]
    thread::park_timeout(timeout);
}

/// Into how many parts to split what many threads write.
pub(crate) const SHARDS: usize = 32;

#[inline]
pub(crate) fn shard_of_thread() -> usize {
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    thread_local!(static SHARD: std::cell::Cell<usize> = const { std::cell::Cell::new(SHARDS) });
    if SHARD.get() == SHARDS {
        SHARD.set(NEXT.fetch_add(1, Ordering::Relaxed) % SHARDS);
    }
    SHARD.get()
}
