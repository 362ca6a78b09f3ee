//! What a run has shown.

use std::ops::RangeBounds;

/// Sums over one service time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bin {
    pub capacity: f64,
    pub useful: f64,
    pub latency: f64,
    pub unloaded_latency: f64,
    pub arrived: f64,
    /// Of those that arrived in it.
    pub refused: f64,
}

/// How well a backend was used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The part of the backend's capacity that went to calls that did not outlast their clients'
    /// patience.
    pub goodput: f64,
    /// The mean time in the backend, over what the same calls would take in an idle one.
    pub latency: f64,
}

impl Score {
    /// Whether it is at least as good as `target` in both respects.
    pub fn meets(self, target: Self) -> bool {
        self.goodput >= target.goodput && self.latency <= target.latency
    }
}

/// What became of the requests of one source or replica.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    /// Started, whatever came of it.
    pub served: u64,
    /// Turned away, evicted or shed.
    pub refused: u64,
    /// Service times for which they held slots.
    pub slot_time: f64,
}

impl Account {
    /// The fraction of requests that were served.
    pub fn success(&self) -> f64 {
        self.served as f64 / (self.served + self.refused) as f64
    }
}

/// Each account's slot time, over an equal share.
pub fn shares(accounts: &[Account]) -> Vec<f64> {
    let equal = accounts.iter().map(|a| a.slot_time).sum::<f64>() / accounts.len() as f64;
    accounts.iter().map(|account| account.slot_time / equal).collect()
}

/// The results of a run. Spans are in service times since it began.
#[derive(Clone, Debug)]
pub struct Record {
    pub(super) bins: Vec<Bin>,
    /// For each source.
    pub sources: Vec<Account>,
    /// For each replica.
    pub replicas: Vec<Account>,
}

impl Record {
    /// Goodput and latency over a span.
    pub fn score(&self, span: impl RangeBounds<usize>) -> Score {
        Score {
            goodput: self.ratio(&span, |bin| (bin.useful, bin.capacity)).max(0.0),
            latency: self.ratio(&span, |bin| (bin.latency, bin.unloaded_latency)),
        }
    }

    /// The part of a span's requests that were refused.
    pub fn refused(&self, span: impl RangeBounds<usize>) -> f64 {
        self.ratio(&span, |bin| (bin.refused, bin.arrived))
    }

    /// The end of the last service time in which a request arrived that was refused.
    pub fn last_refusal(&self) -> usize {
        self.bins.iter().rposition(|bin| bin.refused > 0.0).map_or(0, |index| index + 1)
    }

    fn ratio(&self, span: &impl RangeBounds<usize>, parts: fn(&Bin) -> (f64, f64)) -> f64 {
        let bins = &self.bins[(span.start_bound().cloned(), span.end_bound().cloned())];
        let (part, whole) = bins.iter().map(parts).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        part / whole
    }
}
