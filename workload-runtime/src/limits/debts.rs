//! What each of any number of names owes to a rate. Only those that owe something are remembered.
//!
//! A retuning converts only a batch of the debts. The others are converted when they are read, and a few with each
//! change, the oldest first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::pace::{CATCH_UP, Debt, Pace};
use crate::clock::Nanos;
use crate::name::NameHash;

/// While this many owe, all others share one rate.
const MOST: usize = 1_000_000;
/// How many debts a change, and a retuning, converts or forgets. More than one, so that they cannot pile up.
const TIDIED_BY_CHANGE: usize = 2;
const TIDIED_BY_RETUNING: usize = 256;

/// How many retunings there had been.
type Epoch = usize;

#[derive(Default)]
pub(super) struct Debts {
    /// A hash table would be rebuilt as it grows, under the pipeline's lock.
    owing: BTreeMap<NameHash, (Epoch, Debt)>,
    by_time: BTreeSet<(Epoch, Nanos, NameHash)>,
    others: Debt,
    epoch: Epoch,
    /// The latest, back to the epoch of the oldest debt.
    retunings: VecDeque<Retuning>,
}

struct Retuning {
    from: Pace,
    to: Pace,
    at: Nanos,
}

impl Debts {
    pub(super) fn of(&self, name: NameHash, now: Nanos) -> Debt {
        // It may be among those who have run up the shared debt.
        let shared = || if self.others.paid_at() > now { self.others } else { Debt::default() };
        self.owing.get(&name).map_or_else(shared, |&(epoch, debt)| self.converted(epoch, debt))
    }

    fn converted(&self, epoch: Epoch, debt: Debt) -> Debt {
        let later = self.retunings.range(self.retunings.len() - (self.epoch - epoch)..);
        later.fold(debt, |debt, it| it.from.convert(debt, it.to, it.at))
    }

    pub(super) fn set(&mut self, name: NameHash, debt: Debt, now: Nanos) {
        self.tidy(TIDIED_BY_CHANGE, now);
        if self.owing.len() >= MOST && !self.owing.contains_key(&name) {
            self.others = debt;
        } else {
            self.insert(name, debt);
        }
    }

    fn insert(&mut self, name: NameHash, debt: Debt) {
        let place = (self.epoch, debt.paid_at(), name);
        let old = self.owing.insert(name, (self.epoch, debt));
        let old = old.map(|(epoch, old)| (epoch, old.paid_at(), name));
        if old != Some(place) {
            old.inspect(|old| _ = self.by_time.remove(old));
            self.by_time.insert(place);
        }
    }

    fn tidy(&mut self, most: usize, now: Nanos) {
        for _ in 0..most {
            // Work that has waited may yet be charged from a moment ago, so a debt is kept that much longer.
            let forgiven =
                if self.owing.len() >= MOST { now } else { now.saturating_sub(CATCH_UP) };
            let is_due = |first: &&(Epoch, Nanos, _)| first.0 < self.epoch || first.1 <= forgiven;
            let Some(&first @ (.., name)) = self.by_time.first().filter(is_due) else { return };
            let debt = self.of(name, now);
            if debt.paid_at() > forgiven {
                self.insert(name, debt);
            } else {
                self.by_time.remove(&first);
                self.owing.remove(&name);
            }
        }
    }

    pub(super) fn retune(&mut self, from: Pace, to: Pace, now: Nanos) {
        self.retunings.push_back(Retuning { from, to, at: now });
        (self.epoch, self.others) = (self.epoch + 1, from.convert(self.others, to, now));
        self.tidy(TIDIED_BY_RETUNING, now);
        let needed = self.by_time.first().map_or(0, |oldest| self.epoch - oldest.0);
        self.retunings.drain(..self.retunings.len() - needed);
    }
}

#[cfg(test)]
mod tests {
    use workload_options::Rate;

    use super::*;

    #[test]
    fn debts_that_are_converted_late_are_as_if_converted_at_once() {
        let paces = [("1/min", 5), ("10/min", 1), ("3/day", 3)];
        let paces = paces.map(|(rate, burst)| Pace::new(Rate::parse(rate).unwrap(), burst));
        let (mut random, mut debts) = (fastrand::Rng::with_seed(1), Debts::default());
        let mut expected =
            Vec::from_iter((0..2000).map(|it| (NameHash::of(&it.to_string()), Debt::default())));
        let (mut pace, mut now, mut most_retunings) = (paces[0], 0, 0);
        for step in 0..20_000 {
            now += random.u64(..2_000_000);
            if step > 5000 && random.u8(..50) == 0 {
                let to = paces[random.usize(..3)];
                debts.retune(pace, to, now);
                expected.iter_mut().for_each(|(_, debt)| *debt = pace.convert(*debt, to, now));
                (pace, most_retunings) = (to, debts.retunings.len().max(most_retunings));
            }
            let (name, debt) = &mut expected[random.usize(..2000)];
            let found = debts.of(*name, now);
            assert_eq!(found.paid_at().max(now), debt.paid_at().max(now), "{step}");
            debts.set(*name, pace.grant(found, 1, now, now), now);
            *debt = pace.grant(*debt, 1, now, now);
        }
        assert!((2..=2000 / TIDIED_BY_RETUNING + 1).contains(&most_retunings), "{most_retunings}");
    }
}
