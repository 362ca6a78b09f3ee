//! Items in arrival order, from which any one can be removed.

use std::collections::VecDeque;

use super::Item;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub seq: u64,
    pub since: u64,
    pub key: u32,
    removed: bool,
}

/// A ring sorted by `seq`. Removal from the middle leaves a mark, and both ends are always live.
#[derive(Debug, Default)]
pub(super) struct Line {
    entries: VecDeque<Entry>,
    marked: usize,
}

impl Line {
    pub fn len(&self) -> usize {
        self.entries.len() - self.marked
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub fn newest(&self) -> Option<&Entry> {
        self.entries.back()
    }

    #[inline]
    pub fn push(&mut self, item: &Item) {
        let entry = Entry { seq: item.seq, since: item.since, key: item.key, removed: false };
        match self.entries.back() {
            Some(newest) if newest.seq >= item.seq => self.put_back(entry),
            _ => self.entries.push_back(entry),
        }
    }

    #[cold]
    fn put_back(&mut self, entry: Entry) {
        match self.position(entry.seq) {
            Ok(index) => {
                self.marked -= usize::from(self.entries[index].removed);
                self.entries[index] = entry;
            }
            Err(index) => self.entries.insert(index, entry),
        }
    }

    /// Returns whether the item was there.
    #[inline]
    pub fn remove(&mut self, seq: u64) -> bool {
        if self.marked == 0 && self.entries.front().is_some_and(|oldest| oldest.seq == seq) {
            self.entries.pop_front();
            return true;
        }
        self.mark_and_sweep(seq)
    }

    fn mark_and_sweep(&mut self, seq: u64) -> bool {
        let Ok(index) = self.position(seq) else { return false };
        if std::mem::replace(&mut self.entries[index].removed, true) {
            return false;
        }
        self.marked += 1;
        while self.entries.front().is_some_and(|entry| entry.removed) {
            self.entries.pop_front();
            self.marked -= 1;
        }
        while self.entries.back().is_some_and(|entry| entry.removed) {
            self.entries.pop_back();
            self.marked -= 1;
        }
        // The removals since the last sweep pay for this one, and marks never outnumber items.
        if self.marked > self.len() {
            self.entries.retain(|entry| !entry.removed);
            self.marked = 0;
        }
        true
    }

    fn position(&self, seq: u64) -> Result<usize, usize> {
        match (self.oldest(), self.newest()) {
            (Some(oldest), _) if oldest.seq == seq => Ok(0),
            (_, Some(newest)) if newest.seq == seq => Ok(self.entries.len() - 1),
            _ => self.entries.binary_search_by_key(&seq, |entry| entry.seq),
        }
    }
}
