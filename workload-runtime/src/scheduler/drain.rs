//! How far a manager's shutdown has come.
//!
//! A manager shuts down once, at the earliest time-out that anyone has asked for. Nested work moves
//! between pipelines, so all must be empty at one moment. `busy` counts those that are not, and each
//! call of `shutdown` that is still going through them. Only running work can submit to a draining
//! pipeline, and its own pipeline counts meanwhile, so 0 is final.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::contain;
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Ordering};
use crate::timer::AlarmId;

pub(super) struct Drain {
    alarm: AlarmId,
    has_begun: AtomicBool,
    busy: Arc<AtomicUsize>,
    is_closing: AtomicBool,
    outcome: Mutex<(Option<ShutdownReport>, Vec<Waker>)>,
}

impl Drain {
    pub(super) fn new(alarm: AlarmId) -> Self {
        let (has_begun, is_closing) = (AtomicBool::new(false), AtomicBool::new(false));
        let busy = Arc::new(AtomicUsize::new(0));
        Self { alarm, has_begun, busy, is_closing, outcome: Mutex::default() }
    }

    pub(super) fn alarm(&self) -> AlarmId {
        self.alarm
    }

    /// `count_all` enters every pipeline in `busy`. Says whether all are empty after that.
    pub(super) fn begin(&self, count_all: impl FnOnce(&Arc<AtomicUsize>)) -> bool {
        self.has_begun.store(true, Ordering::Relaxed);
        self.busy.fetch_add(1, Ordering::AcqRel);
        count_all(&self.busy);
        self.busy.fetch_sub(1, Ordering::AcqRel) == 1
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    /// Only the first call runs `close`, which says how much it refused and what still runs.
    pub(super) fn end(&self, close: impl FnOnce() -> (usize, Vec<String>)) {
        if !self.is_closing.swap(true, Ordering::AcqRel) {
            let (refused, still_running) = close();
            let outcome = (Some(ShutdownReport { refused, still_running }), Vec::new());
            let (_, wakers) = std::mem::replace(&mut *self.outcome.lock(), outcome);
            wakers.into_iter().for_each(|waker| contain::shield(|| waker.wake()));
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Acquire)
    }

    pub(super) fn poll_report(&self, waker: &Waker) -> Poll<ShutdownReport> {
        let (report, wakers) = &mut *self.outcome.lock();
        if report.is_none() && !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        report.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

/// What a shutdown left undone.
#[derive(Clone, Debug, Default)]
pub struct ShutdownReport {
    refused: usize,
    still_running: Vec<String>,
}

impl ShutdownReport {
    /// Whether all accepted work ended in time.
    pub fn is_clean(&self) -> bool {
        self.refused == 0 && self.still_running.is_empty()
    }

    /// How much queued work failed as `ShutDown` at the time-out.
    pub fn refused(&self) -> usize {
        self.refused
    }

    /// A line for each piece of work that still had a slot: its name, and how long it has run.
    pub fn still_running(&self) -> impl ExactSizeIterator<Item = &str> {
        self.still_running.iter().map(String::as_str)
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_clean() {
            return f.write_str("all work has ended");
        }
        write!(
            f,
            "{} refused in queues, {} still running",
            self.refused,
            self.still_running.len()
        )?;
        self.still_running().try_for_each(|work| write!(f, "\n  {work}"))
    }
}
