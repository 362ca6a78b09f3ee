//! What a run has shown.

use std::ops::Range;

/// The length of a [`Bin`], in service times.
pub(super) const BIN: usize = 10;

/// Sums over a short stretch of time, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bin {
    pub capacity: f64,
    pub useful: f64,
    pub latency: f64,
    pub unloaded_latency: f64,
}

/// How well a backend was used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The part of the backend's capacity that went to answers that someone was waiting for.
    pub goodput: f64,
    /// The mean time in the backend, over what the same calls would take in an idle one.
    pub latency: f64,
}

impl Score {
    /// Whether it is at least as good as `target` in both respects.
    pub fn meets(self, target: Self) -> bool {
        self.goodput >= target.goodput && self.latency <= target.latency
    }

    /// The worse of each figure.
    pub fn worst(self, other: Self) -> Self {
        Self { goodput: self.goodput.min(other.goodput), latency: self.latency.max(other.latency) }
    }
}

/// The course of one phase.
#[derive(Clone, Debug, Default)]
pub struct Course(pub(super) Vec<Bin>);

impl Course {
    /// How long a stretch must meet a target for the limit to count as settled, in service times.
    pub const SETTLED_FOR: usize = 100;

    /// In service times.
    pub fn length(&self) -> usize {
        self.0.len() * BIN
    }

    /// Over a range of service times since the phase began.
    pub fn score(&self, range: Range<usize>) -> Score {
        let bins = &self.0[range.start / BIN..range.end / BIN];
        let total = |part: fn(&Bin) -> f64| bins.iter().map(part).sum::<f64>();
        Score {
            goodput: (total(|bin| bin.useful) / total(|bin| bin.capacity)).max(0.0),
            latency: total(|bin| bin.latency) / total(|bin| bin.unloaded_latency),
        }
    }

    /// From `start` service times to the end.
    pub fn score_from(&self, start: usize) -> Score {
        self.score(start..self.length())
    }

    /// When the first stretch that meets the target begins, or else the length of the phase.
    pub fn settling_time(&self, target: Score) -> usize {
        (0..=self.length() - Self::SETTLED_FOR)
            .step_by(BIN)
            .find(|&start| self.score(start..start + Self::SETTLED_FOR).meets(target))
            .unwrap_or(self.length())
    }

    /// The end of the last stretch of `length` service times that misses the target.
    pub fn last_miss(&self, target: Score, length: usize) -> usize {
        let ends = (1..=self.length() / length).map(|stretch| stretch * length);
        ends.rev().find(|&end| !self.score(end - length..end).meets(target)).unwrap_or(0)
    }
}

/// What became of the requests of one source or replica.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    /// Answered, in time or not.
    pub served: u64,
    /// Turned away, evicted or shed.
    pub refused: u64,
    /// Seconds for which they held slots.
    pub slot_time: f64,
}

/// The results of a run.
#[derive(Clone, Debug)]
pub struct Record {
    /// For each phase.
    pub phases: Vec<Course>,
    /// For each source.
    pub sources: Vec<Account>,
    /// For each replica.
    pub replicas: Vec<Account>,
}

/// Each account's slot time, over an equal share.
pub fn shares(accounts: &[Account]) -> Vec<f64> {
    let equal = accounts.iter().map(|a| a.slot_time).sum::<f64>() / accounts.len() as f64;
    accounts.iter().map(|account| account.slot_time / equal).collect()
}

impl Account {
    /// The fraction of requests that were answered.
    pub fn success(&self) -> f64 {
        self.served as f64 / (self.served + self.refused) as f64
    }
}
