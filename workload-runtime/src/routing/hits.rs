//! Which mappings requests have matched, and how many have matched none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;

use crate::sync::{SHARDS, shard_of_thread};

#[derive(Default)]
pub(super) struct Hits {
    is_hit: Vec<AtomicBool>,
    /// In shards, so that requests write no memory that all threads share.
    misses: Arc<[CachePadded<AtomicU64>; SHARDS]>,
}

impl Hits {
    pub(super) fn new(mappings: usize) -> Self {
        Self {
            is_hit: (0..mappings).map(|_| AtomicBool::new(false)).collect(),
            misses: Arc::default(),
        }
    }

    pub(super) fn continue_from(&mut self, old: &Self) {
        self.misses = Arc::clone(&old.misses);
    }

    #[inline]
    pub(super) fn note(&self, mapping: Option<u32>) {
        match mapping.map(|place| &self.is_hit[place as usize]) {
            Some(is_hit) if is_hit.load(Ordering::Relaxed) => {}
            Some(is_hit) => is_hit.store(true, Ordering::Relaxed),
            None => drop(self.misses[shard_of_thread()].fetch_add(1, Ordering::Relaxed)),
        }
    }

    pub(super) fn has(&self, mapping: usize) -> bool {
        self.is_hit[mapping].load(Ordering::Relaxed)
    }

    pub(super) fn misses(&self) -> u64 {
        self.misses.iter().map(|shard| shard.load(Ordering::Relaxed)).sum()
    }
}
