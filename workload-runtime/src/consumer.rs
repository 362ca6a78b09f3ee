//! The code that takes the results of a `process` stream. While it is away with one, nobody polls the rest.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

/// The address of its task while it is away, with the lowest bit set.
#[derive(Debug, Default)]
pub(crate) struct Consumer(AtomicUsize);

fn task_of(waker: &Waker) -> usize {
    waker.data().addr() | 1
}

impl Consumer {
    pub(crate) fn left(&self, waker: &Waker) {
        self.0.store(task_of(waker), Ordering::Relaxed);
    }

    pub(crate) fn came_back(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    pub(crate) fn is_away(&self) -> bool {
        self.0.load(Ordering::Relaxed) != 0
    }

    /// Whether it is away in the task that this wakes.
    pub(crate) fn is_woken_by(&self, waker: &Waker) -> bool {
        self.0.load(Ordering::Relaxed) == task_of(waker)
    }
}
