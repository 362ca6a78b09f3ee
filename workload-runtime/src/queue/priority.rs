//! Higher priority first, with a trickle of starts for work that has waited long.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::fifo::Fifo;
use super::{Item, grown_to};

/// Work is overdue after this wait, or after half of `max_latency` if that is sooner.
const PATIENCE: u64 = 1_000_000_000;
/// Overdue work takes one start after this many have passed it.
const MAX_PASSES: u32 = 31;

/// Priorities nearer to zero than this are counted exactly, the others by power of two.
const EXACT_LEVELS: u32 = 32;
const BANDS_PER_SIGN: usize = 64;

/// Sorts in the order of service.
type Rank = (Reverse<i32>, u64);

#[derive(Debug)]
pub(super) struct Priority {
    /// For each class, the keys by rank.
    ranked: Vec<BTreeMap<Rank, u32>>,
    arrivals: Fifo,
    /// Callers choose priorities freely, so an exact count for each would not be O(log n) to sum.
    waiting_in_band: [usize; 2 * BANDS_PER_SIGN],
    patience: u64,
    /// The `seq` of the overdue item that the last peek saw.
    overdue: Option<u64>,
    passes: u32,
}

impl Default for Priority {
    fn default() -> Self {
        Self {
            ranked: Vec::new(),
            arrivals: Fifo::default(),
            waiting_in_band: [0; 2 * BANDS_PER_SIGN],
            patience: PATIENCE,
            overdue: None,
            passes: 0,
        }
    }
}

impl Priority {
    pub fn set_max_latency(&mut self, max_latency: Option<u64>) {
        self.patience = max_latency.map_or(PATIENCE, |latency| PATIENCE.min(latency / 2));
    }

    pub fn push(&mut self, item: &Item) {
        grown_to(&mut self.ranked, item.class).insert(rank(item), item.key);
        self.arrivals.push(item);
        self.waiting_in_band[band(item.priority)] += 1;
    }

    pub fn remove(&mut self, item: &Item) {
        if grown_to(&mut self.ranked, item.class).remove(&rank(item)).is_some() {
            self.arrivals.remove(item);
            self.waiting_in_band[band(item.priority)] -= 1;
        }
    }

    pub fn peek(&mut self, now: u64, can_start: impl Fn(u32) -> bool) -> Option<u32> {
        let first = (0..)
            .zip(&self.ranked)
            .filter_map(|(class, items)| items.first_key_value().filter(|_| can_start(class)))
            .min()
            .map(|(_, &key)| key);
        // Work that is first anyway must not use up the turn of the work behind it.
        let passed = self.arrivals.oldest(&can_start).filter(|entry| Some(entry.key) != first);
        let overdue = passed.filter(|entry| now.saturating_sub(entry.since) > self.patience);
        self.overdue = overdue.map(|entry| entry.seq);
        overdue.filter(|_| self.passes >= MAX_PASSES).map(|entry| entry.key).or(first)
    }

    pub fn started(&mut self, item: &Item) {
        match self.overdue.take() {
            Some(seq) if seq == item.seq => self.passes = 0,
            Some(_) => self.passes = self.passes.saturating_add(1),
            None => {}
        }
    }

    pub fn victim(&self, newcomer: &Item) -> Option<u32> {
        let last = self.ranked.iter().filter_map(BTreeMap::last_key_value).max();
        let (&(Reverse(lowest), _), &key) = last?;
        (lowest < newcomer.priority).then_some(key)
    }

    pub fn oldest_peer(&self, newcomer: &Item) -> Option<u32> {
        let from = (Reverse(newcomer.priority), 0);
        let firsts = self.ranked.iter().filter_map(|items| items.range(from..).next());
        firsts.min().map(|(_, &key)| key)
    }

    pub fn ahead_of(&self, newcomer: &Item) -> usize {
        self.waiting_in_band[band(newcomer.priority)..].iter().sum()
    }
}

fn rank(item: &Item) -> Rank {
    (Reverse(item.priority), item.seq)
}

/// Never falls as the priority rises.
fn band(priority: i32) -> usize {
    let distance = match priority.unsigned_abs() {
        near @ ..EXACT_LEVELS => near,
        far => EXACT_LEVELS + (far / EXACT_LEVELS).ilog2(),
    } as usize;
    if priority < 0 { BANDS_PER_SIGN - distance } else { BANDS_PER_SIGN + distance }
}
