//! A bounded sample of a pipeline's ordinary traffic. It keeps the latest calls, and the busiest stretches.

use std::sync::Arc;

use super::{Caller, Reason};
use crate::clock::Nanos;
use crate::index::WorkloadIndex;

/// Calls are kept in unbroken pieces of about the first number, and about the second in all.
const PIECE: usize = 512;
const MOST_CALLS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) arrived: Nanos,
    run_micros: u32,
    pub(super) is_completed: bool,
    workload: u32,
    /// It orders the calls that arrive in one instant.
    seq: u32,
}

impl Call {
    pub(super) fn new(reason: Reason, caller: &Caller<'_>, run: Nanos) -> Self {
        Self {
            arrived: caller.since,
            run_micros: (run / 1000).try_into().unwrap_or(u32::MAX),
            workload: caller.workload.get() as u32,
            is_completed: reason == Reason::Completed,
            seq: caller.seq as u32,
        }
    }

    pub(super) fn order(self) -> impl Ord {
        (self.arrived, self.seq)
    }

    pub(crate) fn run(self) -> Nanos {
        Nanos::from(self.run_micros) * 1000
    }

    pub(crate) fn workload(self) -> WorkloadIndex {
        WorkloadIndex::new(self.workload as usize)
    }
}

#[derive(Clone, Debug, Default)]
struct Piece {
    calls: Vec<Call>,
    /// The most work that waited and ran at once.
    peak: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    latest: Piece,
    /// They are shared, since a reader copies them under the lock.
    earlier: Vec<Arc<Piece>>,
}

impl Sample {
    pub(super) fn add(&mut self, calls: &[Call], peak: usize) {
        self.latest.calls.extend(calls);
        self.latest.peak = self.latest.peak.max(peak);
        if self.latest.calls.len() < PIECE {
            return;
        }
        self.latest.calls.shrink_to_fit();
        // The busiest first. Of equals, the later stays.
        let place = self.earlier.partition_point(|it| it.peak > self.latest.peak);
        self.earlier.insert(place, Arc::new(std::mem::take(&mut self.latest)));
        while self.earlier.iter().map(|it| it.calls.len()).sum::<usize>() > MOST_CALLS {
            self.earlier.pop();
        }
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.earlier.iter().map(Arc::as_ref).chain([&self.latest])
    }

    /// In the order of their arrival.
    pub(crate) fn calls(&self) -> Vec<Call> {
        let mut calls = Vec::from_iter(self.pieces().flat_map(|it| &it.calls).copied());
        calls.sort_by_key(|it| it.order());
        calls
    }

    /// The most work that has waited and run at once.
    pub(crate) fn peak(&self) -> usize {
        self.pieces().map(|it| it.peak).max().unwrap_or(0)
    }
}
