//! A lane's workers, and the closures that are ready for one.
//!
//! A worker is *searching* from when it is started or woken, or begins to spin, until it next holds
//! the lane's lock. Whoever leaves a ready closure and no searcher wakes one worker and counts it
//! at once. A searcher that takes a closure and leaves more is such a one.
//!
//! No wake-up is lost, because a worker looks at `ready` and lists itself as idle under one lock,
//! and its `Parker` remembers an early `unpark`. A worker that wakes by itself and is no longer on
//! the list knows that it has been counted as searching.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use crate::clock::Nanos;
use crate::config::Lane;
use crate::effect::{Effect, Effects};
use crate::index::ClosureKey;
use crate::report::Gauge;
use crate::task::Parker;

/// How long a closure waits for a busy worker after the OS has refused it a new one.
pub(super) const THREAD_RETRY: Nanos = 100_000_000;

const MAX_SPINNERS: usize = 2;

#[derive(Default)]
pub(crate) struct Pool {
    ready: VecDeque<ClosureKey>,
    threads: Gauge,
    searching: usize,
    spinning: usize,
    is_signalled: bool,
    /// The most recently busy is last, so that the others can retire.
    idle: Vec<Arc<Parker>>,
    /// Why the last thread did not start, and when to try again.
    refused: Option<(io::ErrorKind, Nanos)>,
}

impl Pool {
    #[inline]
    pub(super) fn push(&mut self, closure: ClosureKey) {
        self.ready.push_back(closure);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<ClosureKey> {
        self.ready.pop_front()
    }

    pub(super) fn remove(&mut self, closure: ClosureKey) {
        if let Some(place) = self.ready.iter().position(|ready| *ready == closure) {
            self.ready.remove(place);
        }
    }

    #[inline]
    pub(super) fn oldest_ready(&self) -> Option<ClosureKey> {
        self.ready.front().copied()
    }

    /// Makes sure that someone is on the way to the ready closures.
    pub(super) fn call_worker(&mut self, lane: Lane, now: Nanos, effects: &mut Effects) {
        if self.searching > 0 {
            if self.spinning > 0 && !std::mem::replace(&mut self.is_signalled, true) {
                effects.push(Effect::SignalSpinners(lane));
            }
        } else if let Some(idle) = self.idle.pop() {
            self.searching += 1;
            effects.push(Effect::Unpark(idle));
        } else if self.threads.now == 0 || self.refused.is_none_or(|(_, retry)| retry <= now) {
            self.searching += 1;
            self.threads.now += 1;
            effects.push(Effect::StartThread(lane));
        }
    }

    pub(crate) fn threads(&self) -> Gauge {
        self.threads
    }

    pub(super) fn worker_started(&mut self) {
        self.searching -= 1;
        self.refused = None;
        self.threads.peak = self.threads.peak.max(self.threads.now);
    }

    pub(super) fn worker_retired(&mut self) {
        self.threads.now -= 1;
    }

    pub(super) fn thread_refused(&mut self, why: io::ErrorKind, now: Nanos) {
        self.searching -= 1;
        self.threads.now -= 1;
        self.refused = Some((why, now + THREAD_RETRY));
    }

    /// Why the last thread did not start, and when to try again.
    pub(super) fn refusal(&self) -> Option<(io::ErrorKind, Nanos)> {
        self.refused
    }

    pub(super) fn forget_refusal(&mut self) {
        self.refused = None;
    }

    #[inline]
    pub(crate) fn may_spin(&self) -> bool {
        self.spinning < MAX_SPINNERS
    }

    pub(crate) fn begin_spinning(&mut self) {
        (self.searching, self.spinning) = (self.searching + 1, self.spinning + 1);
        self.is_signalled = false;
    }

    pub(crate) fn end_spinning(&mut self) {
        (self.searching, self.spinning) = (self.searching - 1, self.spinning - 1);
        self.is_signalled = false;
    }

    pub(crate) fn begin_sleeping(&mut self, worker: &Arc<Parker>) {
        self.idle.push(Arc::clone(worker));
    }

    /// Whether it was called or woke by itself.
    pub(crate) fn end_sleeping(&mut self, worker: &Arc<Parker>) {
        match self.idle.iter().position(|idle| Arc::ptr_eq(idle, worker)) {
            Some(place) => drop(self.idle.remove(place)),
            None => self.searching -= 1,
        }
    }

    pub(super) fn wake_all(&mut self, effects: &mut Effects) {
        self.searching += self.idle.len();
        effects.extend(self.idle.drain(..).map(Effect::Unpark));
    }
}
