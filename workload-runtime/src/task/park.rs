//! Waiting on a plain thread.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::contain;
use crate::sync::{AtomicBool, Ordering, park_timeout, per_thread, thread};

/// Wakes one thread. Unlike a bare `unpark`, a ring cannot be swallowed by other code that parks.
pub(crate) struct Bell {
    rung: AtomicBool,
    thread: thread::Thread,
}

impl Bell {
    pub(crate) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { rung: AtomicBool::new(false), thread: thread::current() })
    }

    pub(crate) fn ring(&self) {
        self.rung.store(true, Ordering::Release);
        self.thread.unpark();
    }

    fn answer(&self) -> bool {
        self.rung.swap(false, Ordering::Acquire)
    }

    pub(crate) fn wait(&self) {
        while !self.answer() {
            thread::park();
        }
    }

    /// May return early.
    pub(crate) fn wait_at_most(&self, timeout: Duration) {
        if !self.answer() {
            park_timeout(timeout);
            self.answer();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

per_thread! {
    /// Taken while in use, so that a nested wait has a bell of its own.
    static SPARE: Cell<Option<(Arc<Bell>, Waker)>> = Cell::new(None);
}

pub(crate) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    contain::forbid_in_policy();
    let (bell, waker) = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        let bell = Bell::for_this_thread();
        (Arc::clone(&bell), Waker::from(bell))
    });
    loop {
        if let Poll::Ready(value) = poll(&waker) {
            let _ = SPARE.try_with(|spare| spare.set(Some((bell, waker))));
            return value;
        }
        bell.wait();
    }
}
