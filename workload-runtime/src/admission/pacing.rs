//! Keeps futures to their rates when they are polled long after they got their slots.

use std::time::Duration;

use super::{Admission, Section};
use crate::error::Cause;
use crate::index::EntryKey;
use crate::limits::CATCH_UP;

impl Admission {
    /// Whether a future that has its slot may start. If not, it has been refused, or its waker must be kept.
    pub(super) fn has_turn(&mut self, s: &mut Section, key: EntryKey) -> bool {
        s.read_clock(&self.clock);
        let entry = &self.entries[key];
        if entry.due().is_some_and(|due| due > s.now) {
            return false;
        }
        let request = &entry.request;
        let Some(turns) = self.limits.turns(request.claim(), s.now) else {
            self.stop_watching(s, key);
            return true;
        };
        // One that has come on time keeps its place, though the one before it was late.
        let is_next = entry.due().is_some_and(|due| s.now - due <= CATCH_UP);
        let turn = if is_next { turns.next } else { turns.free };
        let expiry = self.backlog.expiry(request.since);
        if turn >= request.deadline {
            self.refuse(s, key, Cause::Deadline);
        } else if turn >= expiry && !request.is_persistent() {
            self.refuse(s, key, Cause::MaxLatency(Duration::from_nanos(expiry - request.since)));
        } else {
            if !is_next {
                self.limits.take_turn(request.claim(), s.now);
            }
            self.watch_until(s, key, turn);
        }
        false
    }
}
