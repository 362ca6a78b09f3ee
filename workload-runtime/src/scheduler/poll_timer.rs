//! How long a poll took, without the time for which the OS kept its thread from a CPU.

use std::cell::Cell;

use crate::clock::{Clock, Nanos};
use crate::sync::per_thread;

/// Asking the OS takes microseconds. So a thread does that this often, and after a poll this long.
const INTERVAL: Nanos = 50_000_000;

#[derive(Clone, Copy)]
struct ThreadTimes {
    at: Nanos,
    starved: Nanos,
}

per_thread! {
    static LAST: Cell<Option<ThreadTimes>> = Cell::new(None);
}

pub(super) struct PollTimer {
    began: Nanos,
    starved: Nanos,
}

impl PollTimer {
    #[inline]
    pub(super) fn start(clock: &Clock, began: Nanos) -> Self {
        let recent = LAST.with(Cell::get).filter(|it| began.abs_diff(it.at) < INTERVAL);
        Self { began, starved: recent.map_or_else(|| read(clock, began), |it| it.starved) }
    }

    #[inline]
    pub(super) fn stop(self, clock: &Clock, now: Nanos) -> Nanos {
        match now.saturating_sub(self.began) {
            time @ ..INTERVAL => time,
            time => time.saturating_sub(read(clock, now).saturating_sub(self.starved)),
        }
    }
}

#[cold]
fn read(clock: &Clock, at: Nanos) -> Nanos {
    let starved = if clock.manual().is_some() { 0 } else { time_starved().unwrap_or(0) };
    LAST.with(|last| last.set(Some(ThreadTimes { at, starved })));
    starved
}

/// The time for which this thread has been ready to run, but not running. Only Linux tells it.
fn time_starved() -> Option<Nanos> {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    figures.split(' ').nth(1)?.parse().ok()
}
