//! Waiting on a plain thread.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::contain;
use crate::sync::{AtomicBool, Ordering, park_timeout, per_thread, thread};

/// Wakes one thread. Unlike a bare `unpark`, its signal cannot be swallowed by other code that parks.
pub(crate) struct Parker {
    is_notified: AtomicBool,
    thread: thread::Thread,
}

impl Parker {
    pub(crate) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { is_notified: AtomicBool::new(false), thread: thread::current() })
    }

    pub(crate) fn unpark(&self) {
        self.is_notified.store(true, Ordering::Release);
        self.thread.unpark();
    }

    fn take_notice(&self) -> bool {
        self.is_notified.swap(false, Ordering::Acquire)
    }

    pub(crate) fn park(&self) {
        while !self.take_notice() {
            thread::park();
        }
    }

    /// May return early.
    pub(crate) fn park_timeout(&self, timeout: Duration) {
        if !self.take_notice() {
            park_timeout(timeout);
            self.take_notice();
        }
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}

per_thread! {
    /// Taken while in use, so that a nested wait has a parker of its own.
    static SPARE: Cell<Option<(Arc<Parker>, Waker)>> = Cell::new(None);
}

pub(crate) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    contain::forbid_in_policy();
    let (parker, waker) = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        let parker = Parker::for_this_thread();
        (Arc::clone(&parker), Waker::from(parker))
    });
    loop {
        if let Poll::Ready(value) = poll(&waker) {
            let _ = SPARE.try_with(|spare| spare.set(Some((parker, waker))));
            return value;
        }
        parker.park();
    }
}
