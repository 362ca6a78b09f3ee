//! The heaviest few of any number of names, by the Space-Saving algorithm.
//!
//! A name with more than an eighth of all the weight is sure to be there. Its figures count from when it
//! last got its place, so they are never too high.

use crate::clock::Nanos;

const PLACES: usize = 8;
/// Names are untrusted input, so only this many of their bytes are kept.
const LONGEST_NAME: usize = 200;

#[inline]
pub(crate) fn shortened(name: &str) -> &str {
    let end = (0..=name.len().min(LONGEST_NAME)).rfind(|at| name.is_char_boundary(*at));
    &name[..end.unwrap_or(0)]
}

#[derive(Clone, Default)]
pub(super) struct Top(Vec<Counter>);

#[derive(Clone, Default)]
pub(super) struct Counter {
    pub(super) name: String,
    pub(super) calls: u64,
    pub(super) weight: Nanos,
    /// The weight, and that of the names whose place it has taken.
    rank: u64,
    has_replaced: bool,
}

impl Top {
    pub(super) fn add(&mut self, name: &str, weight: u64) {
        let name = shortened(name);
        let place =
            self.0.iter().position(|it| it.name == name).unwrap_or_else(|| self.make_room(name));
        let counter = &mut self.0[place];
        counter.calls += 1;
        counter.weight = counter.weight.saturating_add(weight);
        counter.rank = counter.rank.saturating_add(weight.max(1));
    }

    fn make_room(&mut self, name: &str) -> usize {
        if self.0.len() < PLACES {
            self.0.push(Counter::default());
        }
        let places = self.0.iter_mut().enumerate();
        let (place, lightest) = places.min_by_key(|(_, it)| it.rank).expect("there is one");
        (lightest.calls, lightest.weight, lightest.has_replaced) = (0, 0, lightest.rank > 0);
        name.clone_into(&mut lightest.name);
        place
    }

    pub(super) fn has_dropped_any(&self) -> bool {
        self.0.iter().any(|it| it.has_replaced)
    }

    pub(super) fn counters(&self) -> &[Counter] {
        &self.0
    }
}
