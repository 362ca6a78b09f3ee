//! The rank up to which a bottleneck admits the requests of a chain, while it must refuse some.
//!
//! A short queue refuses whatever finds it full, so a request that needs several calls seldom gets them all. Here a
//! longer queue absorbs chance, and refusals go by a *level* that moves slowly. It is set as the part of the recent
//! arrivals that is admitted. That falls when the queue overflows, and rises when it runs empty.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::chain::{Progress, Rank};

/// The level is a quantile of the ranks of so many arrivals, and is worked out anew after the second number.
const SAMPLES: usize = 1024;
const STALE_AFTER: usize = 8;
/// An overflow or an idle slot changes the admitted part by this much of itself.
const STEP: f64 = 0.01;
/// Between an empty and a full queue, the admitted part varies by this much of itself.
const SWING: f64 = 0.15;
/// Until the queue is this full, a level that is too low by chance refuses no higher priority and nothing begun.
const NEARLY_FULL: f64 = 0.75;
const LEAST_PART: f64 = 0.001;

#[derive(Debug)]
pub(super) struct Level {
    recent: VecDeque<Rank>,
    /// The part that is admitted while the queue is half full.
    part: f64,
    /// `None` admits all.
    highest: Option<Rank>,
    arrivals_since: usize,
    /// Admitted since the last overflow. A backlog that is cut down says nothing of the level.
    has_admitted: bool,
    lowest_priority: Reverse<i32>,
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
        Self {
            recent: VecDeque::new(),
            part,
            highest: None,
            arrivals_since: 0,
            has_admitted: false,
            lowest_priority: Reverse(i32::MAX),
        }
    }

    pub fn admits(&mut self, rank: Rank, queue: Queue) -> bool {
        self.recent.truncate(SAMPLES - 1);
        self.recent.push_front(rank);
        self.arrivals_since += 1;
        if self.arrivals_since >= STALE_AFTER {
            self.review(queue.fullness);
        }
        let is_favoured = rank.priority < self.lowest_priority || rank.progress == Progress::Begun;
        let is_within = self.highest.is_none_or(|it| rank <= it)
            || (is_favoured && queue.fullness < NEARLY_FULL);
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

    fn review(&mut self, fullness: f64) {
        let part = self.part * (1.0 + SWING * (0.5 - fullness));
        let (mut ranks, place) =
            (Vec::from(self.recent.clone()), (part * self.recent.len() as f64) as usize);
        self.highest = (place < ranks.len()).then(|| *ranks.select_nth_unstable(place).1);
        self.lowest_priority = ranks.iter().map(|it| it.priority).fold(Reverse(i32::MAX), Ord::max);
        self.arrivals_since = 0;
    }
}
