//! The one place that swaps `std` for `loom`.

use std::cell::Cell;
use std::fmt;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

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

/// Only a flood of tiny tasks makes one thread find a lock taken twice in this time.
const CROWDED: Duration = Duration::from_micros(10);

per_thread! {
    static LAST_CLASH: Cell<Option<Instant>> = Cell::new(None);
}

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

    /// For a lock that threads take back to back. Retrying late lets the holder take it several
    /// times while the guarded state is still in its cache.
    #[inline]
    pub(crate) fn lock_patiently(&self) -> MutexGuard<'_, T> {
        if MODELLED {
            return self.lock();
        }
        self.0.try_lock().unwrap_or_else(|_| self.back_off())
    }

    #[cold]
    fn back_off(&self) -> MutexGuard<'_, T> {
        // A thread that keeps meeting another here does better to leave its core to a third.
        let now = Instant::now();
        let last = LAST_CLASH.try_with(|last| last.replace(Some(now))).ok().flatten();
        if last.is_some_and(|last| now - last < CROWDED) {
            std::thread::yield_now();
        }
        for round in 3..9 {
            for _ in 0..1 << round {
                std::hint::spin_loop();
            }
            if let Ok(guard) = self.0.try_lock() {
                return guard;
            }
        }
        self.lock()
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

/// Keeps a value that one side writes often off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub(crate) T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub(crate) fn park_timeout(timeout: Duration) {
    #[cfg(workload_loom)]
    let _ = (timeout, thread::park());
    #[cfg(not(workload_loom))]
    thread::park_timeout(timeout);
}
