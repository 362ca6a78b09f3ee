//! How much of a limit a replica could use.

use super::usage::RateUsage;
use super::{QUICK_RENEWAL, Resource, Usage};
use crate::clock::Nanos;

/// After this long with no work, a replica gives everything back.
const IDLE: Nanos = 10_000_000_000;
/// The seconds over which arrivals are averaged, and in which it wants to have cleared its queue.
const MEMORY: f64 = 1.0;
const CLEARING: f64 = 0.05;
/// Calls come at random, so a rate that only just suffices makes them wait.
const RATE_HEADROOM: f64 = 2.0;

#[derive(Default)]
pub(super) struct Demand {
    /// Of this period and the last.
    peaks: [usize; 2],
    refusals: [usize; 2],
    period_began: Nanos,
    /// Arrivals a second, in calls and in the resource's units.
    calls: f64,
    units: f64,
    read_at: Nanos,
    busy_at: Option<Nanos>,
}

impl Demand {
    pub(super) fn add(&mut self, now: Nanos, resource: Resource, usage: &Usage) {
        let recent = &usage.recent;
        self.peaks[0] = self.peaks[0].max(recent.peak);
        self.refusals[0] += recent.refused;
        if now - self.period_began >= QUICK_RENEWAL {
            self.peaks = [usage.in_use + usage.waiting, self.peaks[0]];
            (self.refusals, self.period_began) = ([0, self.refusals[0]], now);
        }
        let kept =
            (-((now - std::mem::replace(&mut self.read_at, now)) as f64) * 1e-9 / MEMORY).exp();
        let units = if resource == Resource::CostRate { recent.cost } else { recent.calls as f64 };
        self.calls = kept * self.calls + recent.calls as f64 / MEMORY;
        self.units = kept * self.units + units / MEMORY;
        if recent.calls + usage.waiting + usage.in_use > 0 {
            self.busy_at = Some(now);
        }
    }

    pub(super) fn is_idle(&self, now: Nanos) -> bool {
        self.busy_at.is_none_or(|at| now - at > IDLE)
    }

    /// Work that could not wait counts for a while, or an item with no queue would never get a slot.
    pub(super) fn present(&self, usage: &Usage) -> f64 {
        (usage.in_use + usage.waiting + self.refusals[0].max(self.refusals[1])) as f64
    }

    pub(super) fn peak(&self) -> f64 {
        (self.peaks[0].max(self.peaks[1]) + self.refusals[0].max(self.refusals[1])) as f64
    }

    pub(super) fn peak_with_headroom(&self) -> f64 {
        (1.25 * self.peak()).floor()
    }

    /// In units a second.
    pub(super) fn arrivals(&self, now: Nanos) -> f64 {
        if self.is_idle(now) { 0.0 } else { self.units.max(self.calls) }
    }

    pub(super) fn rate(&self, now: Nanos, usage: &RateUsage) -> f64 {
        let (waiting, debt) = (usage.waiting.max(usage.calls as f64), -usage.bucket.level(now));
        RATE_HEADROOM * (self.arrivals(now) + debt.max(0.0) / MEMORY + waiting / CLEARING)
    }

    pub(super) fn units_per_call(&self) -> f64 {
        (self.units / self.calls).max(1.0)
    }

    pub(super) fn calls_to_double(&self) -> usize {
        (self.calls * MEMORY) as usize
    }
}
