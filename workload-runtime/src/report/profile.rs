//! How a pipeline's throughput and latency have varied with the work that ran at once.

use crate::clock::Nanos;

/// A period is at least this long, and has at least this many ends.
const PERIOD: Nanos = 200_000_000;
const ENDS: u64 = 16;
/// Each level has √2 times the concurrency of the last, from a quarter of a slot.
const LEVELS: usize = 40;

#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    began: Nanos,
    ends: u64,
    period: Level,
    /// It is empty until a period has ended.
    levels: Vec<Level>,
    /// The periods in which it has kept pace with arrivals, as in the two before them.
    calm: Level,
    calm_in_a_row: u32,
}

/// Sums over the periods with about the same concurrency.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Level {
    pub(crate) length: Nanos,
    pub(crate) arrived: u64,
    pub(crate) completed: u64,
    pub(crate) slot_time: Nanos,
    /// The callers that stopped waiting, and after how long in all.
    pub(crate) left: u64,
    pub(crate) left_after: Nanos,
}

impl Level {
    pub(crate) fn concurrency(&self) -> f64 {
        self.slot_time as f64 / self.length as f64
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.length += other.length;
        self.arrived += other.arrived;
        self.completed += other.completed;
        self.slot_time = self.slot_time.saturating_add(other.slot_time);
        self.left += other.left;
        self.left_after = self.left_after.saturating_add(other.left_after);
    }
}

impl Profile {
    #[inline]
    pub(crate) fn arrived(&mut self, count: u64) {
        self.period.arrived += count;
    }

    #[inline]
    pub(crate) fn ran(&mut self, time: Nanos) {
        self.period.slot_time = self.period.slot_time.saturating_add(time);
    }

    #[inline]
    pub(crate) fn completed(&mut self, now: Nanos) {
        self.period.completed += 1;
        self.ended(now);
    }

    pub(crate) fn left(&mut self, after: Nanos, now: Nanos) {
        self.period.add(&Level { left: 1, left_after: after, ..Level::default() });
        self.ended(now);
    }

    #[inline]
    fn ended(&mut self, now: Nanos) {
        self.ends += 1;
        if self.ends >= ENDS && now - self.began >= PERIOD {
            self.end_period(now);
        }
    }

    #[cold]
    fn end_period(&mut self, now: Nanos) {
        let period = Level { length: now - self.began, ..std::mem::take(&mut self.period) };
        (self.began, self.ends) = (now, 0);
        let is_calm = period.arrived.abs_diff(period.completed) <= period.completed / 6 + 2;
        self.calm_in_a_row = if is_calm { self.calm_in_a_row.saturating_add(1) } else { 0 };
        if self.calm_in_a_row >= 3 {
            self.calm.add(&period);
        }
        self.levels.resize(LEVELS, Level::default());
        let place = (2.0 * (4.0 * period.concurrency()).log2()) as usize;
        self.levels[place.min(LEVELS - 1)].add(&period);
    }

    pub(crate) fn calm(&self) -> Level {
        self.calm
    }

    /// From the lowest concurrency to the highest.
    pub(crate) fn levels(&self) -> Vec<Level> {
        self.levels.iter().copied().filter(|level| level.length > 0).collect()
    }
}
