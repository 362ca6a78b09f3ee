//! What each of any number of names owes to a rate. Only those that owe something are remembered.

use std::collections::{BTreeMap, BTreeSet};

use super::pace::{CATCH_UP, Debt, Pace};
use crate::clock::Nanos;
use crate::name::NameHash;

/// While this many owe, all others share one rate.
const MOST: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Debts {
    /// A hash table would be rebuilt as it grows, under the pipeline's lock.
    owing: BTreeMap<NameHash, Debt>,
    by_time: BTreeSet<(Nanos, NameHash)>,
    others: Debt,
}

impl Debts {
    pub(super) fn of(&self, name: NameHash, now: Nanos) -> Debt {
        // It may be among those who have run up the shared debt.
        let shared = || if self.others.paid_at() > now { self.others } else { Debt::default() };
        self.owing.get(&name).copied().unwrap_or_else(shared)
    }

    pub(super) fn change(&mut self, name: NameHash, now: Nanos, change: impl FnOnce(Debt) -> Debt) {
        let debt = change(self.of(name, now));
        let is_full = self.owing.len() >= MOST && !self.has_one_paid_by(now);
        if is_full && !self.owing.contains_key(&name) {
            self.others = debt;
            return;
        }
        match self.owing.insert(name, debt) {
            Some(old) if old.paid_at() == debt.paid_at() => return,
            Some(old) => drop(self.by_time.remove(&(old.paid_at(), name))),
            None => {}
        }
        self.by_time.insert((debt.paid_at(), name));
        // Work that has waited may yet be charged from a moment ago, so a debt is kept that much longer.
        let forgiven = if self.owing.len() > MOST { now } else { now.saturating_sub(CATCH_UP) };
        for _ in 0..2 {
            if self.has_one_paid_by(forgiven) {
                self.by_time.pop_first().map(|(_, name)| self.owing.remove(&name));
            }
        }
    }

    fn has_one_paid_by(&self, time: Nanos) -> bool {
        self.by_time.first().is_some_and(|(paid_at, _)| *paid_at <= time)
    }

    pub(super) fn convert(&mut self, from: Pace, to: Pace, now: Nanos) {
        for debt in self.owing.values_mut().chain([&mut self.others]) {
            *debt = from.convert(*debt, to, now);
        }
        self.owing.retain(|_, debt| debt.paid_at() > now);
        self.by_time = self.owing.iter().map(|(name, debt)| (debt.paid_at(), *name)).collect();
    }
}
