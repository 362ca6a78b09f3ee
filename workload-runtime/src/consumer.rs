//! The code that takes the results of a `process` stream. While it is away with one, nobody polls the rest.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;

#[derive(Debug, Default)]
pub(crate) struct Consumer {
    /// The address of its task while it is away, with the lowest bit set.
    task: AtomicUsize,
    /// The highest cost of a call of its own that found no room beside the items.
    highest_cost: AtomicU64,
}

fn task_of(waker: &Waker) -> usize {
    waker.data().addr() | 1
}

impl Consumer {
    pub(crate) fn left(&self, waker: &Waker) {
        self.task.store(task_of(waker), Ordering::Relaxed);
    }

    pub(crate) fn came_back(&self) {
        self.task.store(0, Ordering::Relaxed);
    }

    pub(crate) fn is_away(&self) -> bool {
        self.task.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn note_cost(&self, cost: u64) {
        self.highest_cost.fetch_max(cost, Ordering::Relaxed);
    }

    pub(crate) fn highest_cost(&self) -> u64 {
        self.highest_cost.load(Ordering::Relaxed)
    }

    /// Whether it is away in the task that this wakes.
    pub(crate) fn is_woken_by(&self, waker: &Waker) -> bool {
        self.task.load(Ordering::Relaxed) == task_of(waker)
    }
}
