//! Each slot holder has room for one nested submission beyond the queue's depth. The holder is
//! that submission's *host*, and is known here by its `seq`.
//!
//! A submission can outlive its host. So that such work cannot pile up, no spare room is given while as
//! many have done so as the pipeline has slots. Work that evicts a nested submission takes over its
//! place, until it leaves the queue.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::EntryKey;

#[derive(Default)]
pub(super) struct SpareRoom {
    host_of: FxHashMap<EntryKey, u64>,
    /// The hosts that still run.
    hosts: FxHashSet<u64>,
}

impl SpareRoom {
    /// Holders come and go, so the work that they leave behind needs a bound of its own.
    pub(super) fn is_free(&self, host: u64, most_orphans: usize) -> bool {
        self.host_of.len() - self.hosts.len() < most_orphans && !self.hosts.contains(&host)
    }

    #[inline]
    pub(super) fn has_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    pub(super) fn occupy(&mut self, guest: EntryKey, host: u64) {
        self.host_of.insert(guest, host);
        self.hosts.insert(host);
    }

    /// A place beyond the queue's depth stays one, or the spare room would grow.
    pub(super) fn transfer(&mut self, from: EntryKey, to: EntryKey) {
        if let Some(host) = self.host_of.remove(&from) {
            self.host_of.insert(to, host);
        }
    }

    #[inline]
    pub(super) fn vacate(&mut self, guest: EntryKey) {
        if !self.host_of.is_empty() {
            self.host_of.remove(&guest).map(|host| self.hosts.remove(&host));
        }
    }

    #[inline]
    pub(super) fn host_ended(&mut self, host: u64) {
        if !self.hosts.is_empty() {
            self.hosts.remove(&host);
        }
    }
}
