//! Tells a pipeline's ordinary traffic from its floods, and keeps what the advice needs of both.
//!
//! The *backlog* is the work that waits or runs. A [`Stretch`] lasts while that is above its usual size, or while work
//! is refused. The calls of one that is no flood are ordinary, however sudden a burst they were.

use super::sample::{Call, Sample};
use super::stretch::{Flood, Stretch};
use crate::clock::Nanos;

/// Briefer runs are left out. They hardly hold a slot, and keeping them would be much of their cost.
const BRIEF: Nanos = 10_000;
/// A refusal keeps a stretch going for this long.
const AFTER_REFUSAL: Nanos = 500_000_000;
/// The usual backlog goes by about this many calls.
const MEMORY: f64 = 64.0;
const MOST_FLOODS: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Profile {
    /// `Nanos::MAX` where no advice is given.
    shortest_kept: Nanos,
    kept_runs: u64,
    has_called_own_service: bool,
    usual_backlog: f64,
    refusing_until: Nanos,
    stretch: Stretch,
    ordinary: Sample,
    /// The latest first.
    floods: Vec<Flood>,
}

impl Profile {
    pub(super) fn new(is_advised: bool) -> Self {
        Self {
            shortest_kept: if is_advised { BRIEF } else { Nanos::MAX },
            kept_runs: 0,
            has_called_own_service: false,
            usual_backlog: 0.0,
            refusing_until: 0,
            stretch: Stretch::default(),
            ordinary: Sample::default(),
            floods: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn keeps(&self, run: Nanos) -> bool {
        run >= self.shortest_kept
    }

    /// The backlog still has this call in it.
    #[inline(never)]
    pub(super) fn ran(&mut self, call: Call, backlog: usize, now: Nanos) {
        self.kept_runs += 1;
        self.stretch.ran(call, backlog, now);
        let is_calm = backlog as f64 <= self.usual_backlog + 2.0 && now >= self.refusing_until;
        if is_calm || self.stretch.review(backlog, now) {
            self.end_stretch(now);
        }
    }

    /// For want of room or time. The call has the run time that is usual for it.
    pub(super) fn refused(&mut self, call: Call, backlog: usize, now: Nanos) {
        if self.keeps(call.run()) {
            self.refusing_until = now + AFTER_REFUSAL;
            self.stretch.refused(call, backlog, now);
        }
    }

    /// A caller has stopped waiting.
    pub(super) fn left(&mut self, arrived: Nanos, now: Nanos) {
        self.stretch.left(arrived, now);
    }

    pub(super) fn called_own_service(&mut self) {
        self.has_called_own_service = true;
    }

    fn end_stretch(&mut self, now: Nanos) {
        if let Some(flood) = self.stretch.flood() {
            self.floods.truncate(MOST_FLOODS - 1);
            self.floods.insert(0, flood);
        } else {
            let (calls, excess) =
                (self.stretch.calls(), self.stretch.mean_backlog() - 1.0 - self.usual_backlog);
            self.usual_backlog += excess * calls.len() as f64 / (calls.len() as f64 + MEMORY);
            self.ordinary.add(calls, self.stretch.peak());
        }
        self.stretch.restart(now);
    }

    pub(crate) fn ordinary(&self) -> &Sample {
        &self.ordinary
    }

    /// The last few, and one that goes on.
    pub(crate) fn floods(&self) -> impl Iterator<Item = Flood> {
        self.stretch
            .flood()
            .into_iter()
            .chain(self.floods.iter().copied())
            .filter(|it| it.throughput > 0.0)
    }

    /// One that finds its own limits, or refuses by the ranks of a chain.
    pub(crate) fn has_called_own_service(&self) -> bool {
        self.has_called_own_service
    }

    /// How many have not been too brief.
    pub(crate) fn kept_runs(&self) -> u64 {
        self.kept_runs
    }
}
