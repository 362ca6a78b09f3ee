//! A schedulable's next run waits until the closure of its last has ended.
//!
//! That closure submits the next run while it still has its thread. Holding the run back lets the
//! same thread take it, and keeps one job from counting twice.

use super::{Key, Stage, State};
use crate::task::WorkId;

pub(super) struct Sequel {
    earlier: WorkId,
    later: WorkId,
}

impl State {
    /// Holds a waiting entry back for as long as `earlier` runs.
    pub(super) fn hold_behind(&mut self, key: Key, earlier: WorkId) {
        if self.entries.find(earlier).is_none() {
            return;
        }
        self.unfile(key);
        self.entries[key].stage = Stage::Held;
        self.sequels.retain(|sequel| self.entries.find(sequel.later).is_some());
        self.sequels.push(Sequel { earlier, later: self.id(key) });
    }

    pub(super) fn is_sequel(&self, key: Key) -> bool {
        self.sequels.iter().any(|sequel| sequel.later == self.id(key))
    }

    #[inline]
    pub(super) fn release_sequels(&mut self, ended: Key) {
        while let Some(place) = self.sequels.iter().position(|it| it.earlier.key == ended) {
            let Sequel { later, .. } = self.sequels.swap_remove(place);
            if let Some(entry) = self.entries.find(later) {
                self.mark_dirty(entry.pipeline);
                self.file(later.key);
            }
        }
    }
}
