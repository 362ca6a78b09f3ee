//! Waiting closures in the comparator's order.
//!
//! A binary heap whose entries know their place. Whatever the comparator answers, each operation
//! ends after O(log n) questions with every entry still in the heap, which no library sort or tree
//! promises for an inconsistent order.

use crate::admission::entry::{Entries, EntryState};
use crate::admission::request::Request;
use crate::index::EntryKey;

/// Whether the first goes before the second.
pub(super) type Precedes<'a> = &'a mut dyn FnMut(&Request, &Request) -> bool;

#[derive(Default)]
pub(super) struct Ranking(Vec<EntryKey>);

impl Ranking {
    pub(super) fn first(&self) -> Option<EntryKey> {
        self.0.first().copied()
    }

    pub(super) fn push(&mut self, entries: &mut Entries, key: EntryKey, precedes: Precedes<'_>) {
        self.0.push(key);
        self.sift(entries, self.0.len() - 1, precedes);
    }

    pub(super) fn remove(&mut self, entries: &mut Entries, place: usize, precedes: Precedes<'_>) {
        self.0.swap_remove(place);
        if place < self.0.len() {
            self.sift(entries, place, precedes);
        }
    }

    /// Moves the entry at `place` up or down to where it belongs.
    fn sift(&mut self, entries: &mut Entries, mut place: usize, precedes: Precedes<'_>) {
        let key = self.0[place];
        let mut before =
            |entries: &Entries, a, b| precedes(&entries[a].request, &entries[b].request);
        while place > 0 && before(entries, key, self.0[(place - 1) / 2]) {
            self.put(entries, self.0[(place - 1) / 2], place);
            place = (place - 1) / 2;
        }
        while let Some(&left) = self.0.get(2 * place + 1) {
            let right_first =
                self.0.get(2 * place + 2).is_some_and(|it| before(entries, *it, left));
            let child = 2 * place + 1 + usize::from(right_first);
            if !before(entries, self.0[child], key) {
                break;
            }
            self.put(entries, self.0[child], place);
            place = child;
        }
        self.put(entries, key, place);
    }

    fn put(&mut self, entries: &mut Entries, key: EntryKey, place: usize) {
        self.0[place] = key;
        entries[key].state = EntryState::Ranked(place as u32);
    }
}
