//! First come, first served until a queue stands (CoDel); then newest first, shedding the stale.
//!
//! Each class is judged alone, so a stuck workload gets no other workload's items shed.

use super::line::Line;
use super::run_time::RunTime;
use super::{Item, grown_to};

// CoDel's own constants are the floors: below them, waits are the operating system's noise.
const MIN_TARGET: u64 = 5_000_000;
const MIN_INTERVAL: u64 = 100_000_000;
const TARGET_IN_RUNS: u64 = 2;
const INTERVAL_IN_RUNS: u64 = 10;
/// Stands in until the first run ends. Long, so that a cold burst of slow work is not shed.
const ASSUMED_RUN: u64 = 250_000_000;
/// A line that loses this fraction of its length in an interval is a burst on its way out.
const DRAINING_DIVISOR: usize = 16;

#[derive(Debug, Default)]
pub(super) struct AdaptiveLifo {
    classes: Vec<Class>,
    /// Over all classes: an item waits for whatever holds the slots.
    run_time: RunTime,
    max_latency: Option<u64>,
}

#[derive(Debug, Default)]
struct Class {
    line: Line,
    health: Health,
}

#[derive(Clone, Copy, Debug, Default)]
enum Health {
    #[default]
    Healthy,
    /// The oldest item has been over the target ever `since`, when `len` items waited.
    Slow { since: u64, len: usize },
    /// Lasts for an interval after the oldest item was `last_over` the target.
    Congested { last_over: u64 },
}

#[derive(Clone, Copy)]
struct Timing {
    target: u64,
    interval: u64,
}

impl Timing {
    fn stale_after(self) -> u64 {
        self.target.saturating_mul(2)
    }
}

impl Class {
    fn is_congested(&self) -> bool {
        matches!(self.health, Health::Congested { .. })
    }

    fn health_at(&self, now: u64, Timing { target, interval }: Timing) -> Health {
        let over = self.line.oldest().is_some_and(|head| now.saturating_sub(head.since) >= target);
        let interval_passed = |since: u64| now.saturating_sub(since) >= interval;
        let slow_from_now = Health::Slow { since: now, len: self.line.len() };
        match self.health {
            Health::Congested { .. } if over => Health::Congested { last_over: now },
            Health::Congested { last_over } if !interval_passed(last_over) => self.health,
            _ if !over => Health::Healthy,
            Health::Slow { since, .. } if !interval_passed(since) => self.health,
            Health::Slow { len, .. } if self.line.len() >= len - len / DRAINING_DIVISOR => {
                Health::Congested { last_over: now }
            }
            _ => slow_from_now,
        }
    }
}

impl AdaptiveLifo {
    pub fn set_max_latency(&mut self, max_latency: Option<u64>) {
        self.max_latency = max_latency;
    }

    pub fn push(&mut self, item: &Item) {
        grown_to(&mut self.classes, item.class).line.push(item);
    }

    pub fn remove(&mut self, item: &Item) {
        let class = grown_to(&mut self.classes, item.class);
        class.line.remove(item.seq);
        if class.line.len() == 0 && !class.is_congested() {
            class.health = Health::Healthy;
        }
    }

    /// Healthy classes go first, oldest first. They become congested too if they ask for too much.
    pub fn peek(&mut self, now: u64, can_start: impl Fn(u32) -> bool) -> Option<u32> {
        self.review(now);
        let ready = || {
            let classes = (0..).zip(&self.classes);
            classes.filter(|(index, class)| class.line.len() > 0 && can_start(*index))
        };
        let healthy = ready().filter(|(_, class)| !class.is_congested());
        let oldest = healthy.filter_map(|(_, class)| class.line.oldest()).min_by_key(|e| e.seq);
        let newest = || ready().filter_map(|(_, c)| c.line.newest()).max_by_key(|e| e.seq);
        oldest.or_else(newest).map(|entry| entry.key)
    }

    pub fn started(&mut self, item: &Item) {
        // A line that service has emptied, unlike one that shedding has, is keeping up.
        let class = grown_to(&mut self.classes, item.class);
        if class.line.len() == 0 {
            class.health = Health::Healthy;
        }
    }

    pub fn finished(&mut self, ran: u64) {
        self.run_time.record(ran);
    }

    pub fn victim(&self, now: u64) -> Option<u32> {
        let timing = self.timing();
        self.classes
            .iter()
            .filter(|class| matches!(class.health_at(now, timing), Health::Congested { .. }))
            .filter_map(|class| class.line.oldest())
            .min_by_key(|entry| entry.seq)
            .map(|entry| entry.key)
    }

    pub fn stale(&mut self, now: u64) -> Option<u32> {
        let stale_after = self.review(now).stale_after();
        self.classes
            .iter()
            .filter(|class| class.is_congested())
            .filter_map(|class| class.line.oldest())
            .find(|entry| now.saturating_sub(entry.since) >= stale_after)
            .map(|entry| entry.key)
    }

    pub fn next_review(&self) -> Option<u64> {
        let timing = self.timing();
        let due = |class: &Class| {
            let arrived = class.line.oldest()?.since;
            Some(match class.health {
                Health::Healthy => arrived.saturating_add(timing.target),
                Health::Slow { since, .. } => since.saturating_add(timing.interval),
                Health::Congested { .. } => arrived.saturating_add(timing.stale_after()),
            })
        };
        self.classes.iter().filter_map(due).min()
    }

    /// A congested class counts in full: a refused caller should stay away while it clears.
    pub fn ahead_of(&self) -> usize {
        self.classes.iter().map(|class| class.line.len()).sum()
    }

    fn review(&mut self, now: u64) -> Timing {
        let timing = self.timing();
        for class in &mut self.classes {
            class.health = class.health_at(now, timing);
        }
        timing
    }

    fn timing(&self) -> Timing {
        let runs = |run: Option<u64>, count| run.unwrap_or(ASSUMED_RUN).saturating_mul(count);
        let target = runs(self.run_time.mean(), TARGET_IN_RUNS).max(MIN_TARGET);
        let interval = runs(self.run_time.mean_by_slot_time(), INTERVAL_IN_RUNS).max(MIN_INTERVAL);
        // Expiry caps every wait at `max_latency`, so a standing queue has to show well before it.
        let cap = self.max_latency.unwrap_or(u64::MAX);
        Timing { target: target.min(cap / 4).max(1), interval: interval.min(cap / 2).max(1) }
    }
}
