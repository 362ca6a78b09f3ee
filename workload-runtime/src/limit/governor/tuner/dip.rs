//! Checking the baseline, at a time when every replica does.

use super::{Estimate, Evidence, Phase, RELIEF, ROUGH, Reading, SURE, Tuner, is_shock};
use crate::limit::governor::schedule::Slot;

/// The part of the backend's capacity at which a dip runs.
const UNLOADED: f64 = 0.78;
/// A dip that finds latency this many times under the baseline may not have reached the bottom.
const SUSPECT: f64 = 1.12;
/// A baseline that changes by this factor has moved, and not merely been refined.
const MOVED: f64 = 1.1;
/// A dip under a demand that is met can overflow the queue, so one slow window is too little reason.
const QUEUE_SIGNS: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dip {
    pub level: f64,
    slot: Slot,
    /// The highest seen before or during the dip.
    throughput: f64,
    /// The latency before the last halving, while the dip is still going deeper.
    above: Option<f64>,
}

impl Dip {
    pub fn can_decide(&self, reading: &Reading, baseline: Estimate) -> bool {
        match self.above {
            Some(_) => reading.is_within(ROUGH),
            None => {
                let is_lower = reading.latency.value * SUSPECT < baseline.value;
                is_lower && reading.is_ample() && reading.latency.errors_above(baseline) < -SURE
            }
        }
    }
}

impl Tuner {
    pub fn dip_in_progress(&self) -> Option<Slot> {
        if let Phase::Dip(dip) = self.phase { Some(dip.slot) } else { None }
    }

    /// A dip that was planned for far slower calls ends with the next one that suits today's.
    pub fn end_dip_by(&mut self, next: Slot) {
        if let Phase::Dip(dip) = &mut self.phase {
            dip.slot.end = dip.slot.end.min(next.end);
        }
    }

    pub fn is_deepening(&self) -> bool {
        matches!(self.phase, Phase::Dip(Dip { above: Some(_), .. }))
    }

    /// Returns whether the dip takes place. With demand met and no sign of a queue in the backend,
    /// it only listens.
    pub fn begin_dip(&mut self, slot: Slot) -> bool {
        let (Phase::Cruise, Some(last)) = (self.phase, self.last) else { return false };
        let level = if last.is_pressed() {
            self.unloaded(self.level)
        } else if self.queue_signs >= QUEUE_SIGNS {
            self.unloaded(last.in_flight)
        } else {
            self.level
        };
        self.phase = Phase::Dip(Dip { level, slot, throughput: last.throughput(), above: None });
        true
    }

    /// The baseline had load in it. Halves until latency stops falling, and then waits out the slot
    /// under capacity, so as not to spoil what other replicas are measuring.
    pub(super) fn deepen(&mut self, mut dip: Dip, reading: &Reading, baseline: Estimate) {
        let latency = reading.latency;
        dip.throughput = dip.throughput.max(reading.throughput());
        let baseline = baseline.updated_by(latency);
        self.baseline = Some(baseline);
        let falling = dip.above.is_none_or(|above| latency.value * RELIEF < above);
        dip.above = (falling && self.can_shrink()).then_some(latency.value);
        if reading.is_pressed() {
            self.set_level(self.level.min(dip.throughput * self.aim(baseline.value)));
        }
        dip.level = match dip.above {
            Some(_) => reading.in_flight / 2.0,
            None if reading.is_pressed() => self.unloaded(self.level),
            None => self.level,
        };
        self.phase = Phase::Dip(dip);
    }

    /// Returns whether cruising goes on as before.
    pub fn end_dip(&mut self, reading: Option<Reading>) -> bool {
        self.phase = Phase::Cruise;
        self.anchor = self.level;
        let (Some(reading), Some(old)) = (reading, self.baseline) else {
            return true;
        };
        self.ceiling = None;
        // A rise may be a change during the dip, unless a descent has already met it.
        if std::mem::replace(&mut self.may_descend, true) && is_shock(reading.latency, old, SURE) {
            self.begin_descent(&reading);
            return false;
        }
        let new = old.updated_by(reading.latency);
        self.baseline = Some(new);
        let rose = new.value > old.value * MOVED;
        self.ceiling = rose.then_some(self.level * MOVED);
        self.evidence = if rose { Evidence::Plateau } else { Evidence::Refined };
        if reading.is_pressed() {
            self.set_level(self.level * (new.value / old.value).min(1.0));
            self.anchor = self.level;
        }
        (new.value / old.value).ln().abs() < MOVED.ln()
    }

    fn unloaded(&self, level: f64) -> f64 {
        level / self.headroom() * UNLOADED
    }
}
