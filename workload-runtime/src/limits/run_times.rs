//! How long a breaker's calls usually take, which says whether one that was cut short has failed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::clock::Nanos;
use crate::control::elastic::{ASSUMED_LATENCY, SLOW};

/// The mean goes by about this many calls, and is in doubt until it has had them.
const ENOUGH: u32 = 100;

#[derive(Default)]
pub(super) struct RunTimes {
    mean: f64,
    served: u32,
    /// While the mean is in doubt: how many calls are running, by when they arrived.
    running: BTreeMap<Nanos, u32>,
}

impl RunTimes {
    pub(super) fn began(&mut self, since: Nanos) {
        if self.served < ENOUGH {
            *self.running.entry(since).or_default() += 1;
        }
    }

    pub(super) fn ended(&mut self, since: Nanos) {
        if let Some(count @ 2..) = self.running.remove(&since) {
            self.running.insert(since, count - 1);
        }
    }

    pub(super) fn served(&mut self, ran: Nanos) {
        self.served = (self.served + 1).min(ENOUGH);
        self.mean += (ran as f64 - self.mean) / f64::from(self.served);
        if self.served == ENOUGH {
            self.running.clear();
        }
    }

    /// A call that runs for longer than this looks like a time-out.
    pub(super) fn too_long(&self, timeout: Nanos) -> Nanos {
        match self.served {
            0 => ((SLOW * ASSUMED_LATENCY * 1e9) as Nanos).min(timeout / 3),
            // Callers that leave at once say nothing, however quick the backend is.
            _ => ((SLOW * self.mean) as Nanos).max(1_000_000),
        }
    }

    /// Whether the call that is ending is not the only one that arrived in this span and still runs.
    /// Such a call may yet show that the backend is slower than the mean says.
    pub(super) fn awaits_others(&self, arrived: RangeInclusive<Nanos>) -> bool {
        self.running.range(arrived).take(2).map(|(_, count)| count).sum::<u32>() > 1
    }
}
