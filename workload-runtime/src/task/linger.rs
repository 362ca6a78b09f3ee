//! Waiting in place for what should come sooner than a sleep and a wake-up would take.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::sync::{MODELLED, per_thread};

/// With a core to itself, a thread spends some 50 µs on these: what an executor can spare in a poll.
const MAX_YIELDS: usize = 64;

/// If they take longer than this, the core has gone to something other than brief work.
const USURPED: Duration = Duration::from_millis(1);

/// A wait in vain is followed by this many times as long without any.
const ABSTINENCE: u32 = 20;

per_thread! {
    static NOT_BEFORE: Cell<Option<Instant>> = Cell::new(None);
}

/// Whether this thread's recent waits allow another.
#[inline]
pub(crate) fn may_linger() -> bool {
    NOT_BEFORE.with(|it| it.get().is_none_or(|allowed| allowed <= Instant::now()))
}

/// Yields the core until `is_done`, for a short time at most, and says whether that came in time.
pub(crate) fn linger(is_done: impl Fn() -> bool) -> bool {
    if MODELLED {
        return is_done();
    }
    if !may_linger() {
        return false;
    }
    let began = Instant::now();
    for _ in 0..MAX_YIELDS {
        // Whoever is awaited may be waiting for this very core.
        std::thread::yield_now();
        if began.elapsed() >= USURPED {
            break;
        }
        if is_done() {
            return true;
        }
    }
    NOT_BEFORE.with(|allowed| allowed.set(Some(began + began.elapsed() * ABSTINENCE)));
    false
}

#[cfg(all(test, not(workload_loom)))]
mod tests {
    use super::*;

    #[test]
    fn what_never_comes_ends_the_wait_and_puts_off_the_next() {
        let began = Instant::now();
        assert!(!linger(|| false));
        assert!(NOT_BEFORE.get().is_some_and(|allowed| allowed >= began));
    }

    #[test]
    fn a_thread_that_abstains_does_not_wait() {
        NOT_BEFORE.set(Some(Instant::now() + Duration::from_secs(3600)));
        assert!(!linger(|| panic!("it looked")));
    }
}
