//! What a replica remembers of the others, for when the store does not or cannot say.

use super::message::Supply;
use super::{Answer, VALID_FOR};
use crate::clock::Nanos;

#[derive(Default)]
pub(super) struct Others {
    /// What they held or had a claim to, at the last answer of a store that was not learning.
    held: f64,
    /// The time of that answer, or of the first after it.
    since: Nanos,
    is_doubted: bool,
    most_replicas: f64,
}

impl Others {
    pub(super) fn held(&self) -> f64 {
        self.held
    }

    /// The most that there have been at once, with this one.
    pub(super) fn most_replicas(&self) -> f64 {
        self.most_replicas.max(1.0)
    }

    pub(super) fn update(&mut self, answer: &Answer, now: Nanos) {
        self.most_replicas = self.most_replicas.max(answer.replicas);
        match (std::mem::replace(&mut self.is_doubted, answer.is_learning), answer.is_learning) {
            (_, false) => (self.held, self.since) = (answer.limit - own_part(answer), now),
            (false, true) => self.since = now,
            // A store that evicts its keys never stops learning.
            (true, true) => self.forget_if_old(now),
        }
    }

    pub(super) fn forget_if_old(&mut self, now: Nanos) {
        if now - self.since > VALID_FOR {
            self.held = 0.0;
        }
    }
}

/// A replica's grant, and its part of what nobody holds. All have heard of the same free slots, and those of a
/// contested limit are on their way to another.
fn own_part(answer: &Answer) -> f64 {
    let free = if answer.supply == Supply::Plentiful { answer.limit - answer.total } else { 0.0 };
    answer.grant + free.max(0.0) / answer.replicas.max(1.0)
}
