//! Lets a server's layer see that a handler is waiting in a queue, however deep inside that is.

use std::cell::Cell;

use crate::sync::per_thread;

per_thread! {
    static POLLS: Cell<u32> = Cell::new(0);
}

/// Work has been polled on this thread, and has yet to start.
#[inline]
pub(crate) fn note() {
    POLLS.with(|polls| polls.set(polls.get().wrapping_add(1)));
}

/// Calls `poll`, and says whether that has met work which has yet to start.
#[inline]
pub fn has_waited(poll: impl FnOnce()) -> bool {
    let before = POLLS.with(Cell::get);
    poll();
    POLLS.with(Cell::get) != before
}

/// For work that is no request's.
pub(crate) fn unseen<R>(work: impl FnOnce() -> R) -> R {
    let (before, result) = (POLLS.with(Cell::get), work());
    POLLS.with(|polls| polls.set(before));
    result
}
