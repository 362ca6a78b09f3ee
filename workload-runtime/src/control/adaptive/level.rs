//! The rank up to which a bottleneck admits the requests of a chain, while it must refuse some.
//!
//! A short queue refuses whatever finds it full, so a request that needs several calls seldom gets them all. Here a
//! longer queue absorbs chance, and refusals go by a *level* that moves slowly. It is set as the part of the recent
//! arrivals that is admitted. That falls when the queue overflows, and rises when it runs empty.

use std::collections::VecDeque;

use crate::chain::{Progress, Rank};

/// The level is a quantile of the ranks of so many arrivals.
const SAMPLES: usize = 1024;
/// An overflow or an idle slot changes the admitted part by this much of itself.
const STEP: f64 = 0.01;
/// Between an empty and a full queue, the admitted part varies by this much of itself.
const SWING: f64 = 0.15;
/// Until the queue is this full, a level that is too low by chance refuses no higher priority and nothing begun.
const NEARLY_FULL: f64 = 0.75;
const LEAST_PART: f64 = 0.001;

#[derive(Debug)]
pub(super) struct Level {
    /// The same ranks: the oldest first, and in order.
    recent: VecDeque<Rank>,
    sorted: Vec<Rank>,
    /// The part that is admitted while the queue is half full.
    part: f64,
    /// Admitted since the last overflow. A backlog that is cut down says nothing of the level.
    has_admitted: bool,
}

/// The queue that an arrival meets.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    /// From 0 to 1.
    pub fullness: f64,
    /// Nothing waits, and there is a slot.
    pub is_idle: bool,
}

impl Level {
    /// So many times the capacity arrives.
    pub fn new(overload: f64) -> Self {
        let part = (1.0 / overload).clamp(LEAST_PART, 1.0);
        Self { recent: VecDeque::new(), sorted: Vec::new(), part, has_admitted: false }
    }

    pub fn admits(&mut self, rank: Rank, queue: Queue) -> bool {
        self.sample(rank);
        let part = self.part * (1.0 + SWING * (0.5 - queue.fullness));
        let highest = self.sorted.get((part * self.sorted.len() as f64) as usize);
        let is_favoured = rank.progress == Progress::Begun
            || self.sorted.last().is_some_and(|last| rank.priority < last.priority);
        let is_within =
            highest.is_none_or(|it| rank <= *it) || (is_favoured && queue.fullness < NEARLY_FULL);
        if queue.is_idle && !is_within {
            self.part = (self.part * (1.0 + STEP)).min(1.0);
        }
        self.has_admitted |= is_within;
        is_within || queue.is_idle
    }

    pub fn overflowed(&mut self) {
        if std::mem::take(&mut self.has_admitted) {
            self.part = (self.part / (1.0 + STEP)).max(LEAST_PART);
        }
    }

    fn sample(&mut self, rank: Rank) {
        if self.recent.len() == SAMPLES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.sorted.remove(self.sorted.partition_point(|it| *it < oldest));
        }
        self.recent.push_back(rank);
        self.sorted.insert(self.sorted.partition_point(|it| *it < rank), rank);
    }
}
