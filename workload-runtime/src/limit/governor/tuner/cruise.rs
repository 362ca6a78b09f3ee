//! Steering, while the backend stays much the same.

use super::{Estimate, Evidence, FINE, Reading, SHOCK, SURE, Tuner, is_faster, is_shock};

/// Latency this near the aim moves nothing, so no single sample can.
const DEAD_BAND: f64 = 0.03;
/// Under this saturation the limit is above demand.
const NEEDED: f64 = 0.02;
/// Steering alone takes the level no lower than this part of its anchor. Latency that stays high
/// even there may be a slower backend, which no limit cures.
const FLOOR: f64 = 0.7;
/// Standard errors of slack that each window forgives, and that together start a climb.
const SLACK_FORGIVEN: f64 = 1.6;
const SLACK_TO_CLIMB: f64 = 1.7;
const BACK_OFF: f64 = 0.8;
/// For this many mean latencies after overload outcomes, the level grows by small steps only.
const WARY_FOR: f64 = 24.0;
const WARY_STEP: f64 = 1.05;

impl Tuner {
    /// Answers a run of overload outcomes.
    pub fn back_off(&mut self) {
        self.wary_for = WARY_FOR;
        self.settle((self.limit() as f64 * BACK_OFF).floor());
    }

    pub(super) fn is_wary(&self) -> bool {
        self.wary_for > 0.0
    }

    pub(super) fn cruise(&mut self, reading: &Reading, baseline: Estimate) {
        let latency = reading.latency;
        let shift = latency.errors_above(baseline);
        self.queue_signs = if shift > SURE { self.queue_signs.saturating_add(1) } else { 0 };
        if self.evidence != Evidence::Refined && latency.value < self.target() {
            if !reading.is_pressed() {
                return self.refine_idly(baseline.updated_by(latency));
            }
            if self.ceiling.is_none() && !self.is_wary() {
                // Demand has caught up with a search that it had cut short.
                return self.begin_climb(reading, 2.0);
            }
        }
        if is_shock(latency, baseline.times(self.headroom()), SURE) && self.may_descend {
            return self.begin_descent(reading);
        }
        // Under pressure a trusted baseline waits for a descent, which a rough one never gets.
        let may_fall = !reading.is_pressed() || self.evidence != Evidence::Refined;
        // Left to stand, a burst that got into the baseline would deepen the next dip for nothing.
        let is_idly_faster = !reading.is_pressed() && shift < -SURE;
        if is_idly_faster || (may_fall && is_faster(latency, baseline)) {
            self.baseline = Some(baseline.updated_by(latency));
        }
        let room = self.aim(baseline.value) / latency.value;
        self.slack = (self.slack + room.ln() / latency.error.max(0.05) - SLACK_FORGIVEN).max(0.0);
        // Half of the way, which averages the noise of several windows.
        let wanted = self.limit() as f64 * room.clamp(1.0 / SHOCK, self.headroom());
        let steered = (self.level * wanted).sqrt();

        if latency.value > self.target() {
            self.settle(steered.min(self.level));
        } else if room.ln().abs() < DEAD_BAND.max(latency.error / 2.0) {
            // Near enough.
        } else if room < 1.0 {
            self.set_level(steered.max(self.anchor * FLOOR).min(self.level));
        } else if reading.saturation < NEEDED {
            self.slack = 0.0;
        } else if self.is_wary() {
            self.set_level(self.level * room.min(WARY_STEP));
        } else if self.slack > SLACK_TO_CLIMB && reading.is_pressed() && self.can_grow() {
            self.begin_climb(reading, 1.25);
        } else {
            self.set_level(steered.max(self.level));
        }
    }

    /// While demand is met, a baseline can be refined at no cost.
    fn refine_idly(&mut self, baseline: Estimate) {
        self.baseline = Some(baseline);
        if baseline.error < FINE * 0.6 {
            self.evidence = Evidence::Refined;
        }
    }
}
