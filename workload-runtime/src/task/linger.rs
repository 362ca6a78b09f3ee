//! Waiting in place for a result that should come sooner than a sleep and a wake-up would take.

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

/// Yields the core until `is_done`, for a short time at most.
pub(super) fn linger(is_done: impl Fn() -> bool) {
    if MODELLED || is_done() {
        return;
    }
    let began = Instant::now();
    if NOT_BEFORE.with(Cell::get).is_some_and(|allowed| began < allowed) {
        return;
    }
    for _ in 0..MAX_YIELDS {
        std::thread::yield_now();
        if began.elapsed() >= USURPED {
            break;
        }
        if is_done() {
            return;
        }
    }
    NOT_BEFORE.with(|allowed| allowed.set(Some(began + began.elapsed() * ABSTINENCE)));
}

#[cfg(all(test, not(workload_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_never_comes_ends_the_wait_and_puts_off_the_next() {
        let began = Instant::now();
        linger(|| false);
        assert!(NOT_BEFORE.get().is_some_and(|allowed| allowed >= began));
    }

    #[test]
    fn a_thread_that_abstains_looks_once() {
        NOT_BEFORE.set(Some(Instant::now() + Duration::from_secs(3600)));
        let looks = Cell::new(0);
        linger(|| looks.replace(looks.get() + 1) > 1000);
        assert_eq!(looks.get(), 1);
    }
}
