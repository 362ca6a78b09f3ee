//! The heaviest few of any number of names, by the Space-Saving algorithm.
//!
//! A name with more than an eighth of all the weight is sure to be there. Its figures count from when it
//! last got its place, so they are never too high.

use std::sync::Arc;

use crate::clock::Nanos;

const PLACES: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Top(Vec<Counter>);

#[derive(Clone)]
pub(super) struct Counter {
    pub(super) name: Arc<str>,
    pub(super) calls: u64,
    pub(super) weight: Nanos,
    /// The weight, and that of the names whose place it has taken.
    rank: u64,
}

impl Top {
    #[inline]
    pub(super) fn add(&mut self, name: &Arc<str>, weight: u64) {
        let place =
            self.0.iter().position(|it| it.name == *name).unwrap_or_else(|| self.make_room(name));
        let counter = &mut self.0[place];
        counter.calls += 1;
        counter.weight = counter.weight.saturating_add(weight);
        counter.rank = counter.rank.saturating_add(weight.max(1));
    }

    fn make_room(&mut self, name: &Arc<str>) -> usize {
        let lightest = (0..self.0.len()).min_by_key(|place| self.0[*place].rank);
        let replaced =
            lightest.filter(|_| self.0.len() == PLACES).map(|place| self.0.swap_remove(place));
        self.0.push(Counter {
            name: Arc::clone(name),
            calls: 0,
            weight: 0,
            rank: replaced.map_or(0, |it| it.rank),
        });
        self.0.len() - 1
    }

    pub(super) fn counters(&self) -> &[Counter] {
        &self.0
    }
}
