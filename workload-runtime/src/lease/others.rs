//! What a replica remembers of the others, for when the store does not or cannot say.

use super::{Answer, VALID_FOR};
use crate::clock::Nanos;

#[derive(Default)]
pub(super) struct Others {
    /// What they held at the last answer of a store that was not learning.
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
            (_, false) => (self.held, self.since) = (answer.total - answer.grant, now),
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
