//! The `retry_budget` of one partition: each call earns a part of a retry.

use crate::clock::{Nanos, seconds};

/// A quiet workload has this many in hand, and regains one in so many seconds.
const FEW: f64 = 5.0;
const REGAINED_IN: f64 = 10.0;
/// What calls have earned beyond that fades over this many seconds. So an outage meets no large savings.
const MEMORY: f64 = 2.0;

pub(super) struct RetryBudget {
    retries: f64,
    at: Nanos,
}

impl RetryBudget {
    pub(super) fn new(now: Nanos) -> Self {
        Self { retries: FEW, at: now }
    }

    fn at(&self, now: Nanos) -> f64 {
        let gap = seconds(now.saturating_sub(self.at));
        match self.retries - FEW {
            saved @ 0.0.. => FEW + saved * (-gap / MEMORY).exp(),
            _ => (self.retries + gap / REGAINED_IN).min(FEW),
        }
    }

    pub(super) fn earn(&mut self, percent: u8, now: Nanos) {
        (self.retries, self.at) = (self.at(now) + f64::from(percent) / 100.0, now);
    }

    /// Says whether there was one.
    pub(super) fn spend(&mut self, now: Nanos) -> bool {
        let retries = self.at(now);
        (self.retries, self.at) = (retries - f64::from(retries >= 1.0), now);
        retries >= 1.0
    }

    pub(super) fn is_in_use(&self, now: Nanos) -> bool {
        self.at(now) < FEW
    }
}
