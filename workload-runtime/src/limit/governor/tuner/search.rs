//! Finding the backend's capacity, at start-up and after a change.

use super::{Estimate, Evidence, LIKELY, Phase, RELIEF, Reading, SURE, Tuner, is_shock};

const FULL_STEP: f64 = 2.0;
/// A doubling that raises latency by less than this began on the plateau.
const PLATEAU: f64 = 1.55;
/// The part of the backend's roughly known capacity at which a baseline is refined.
const WELL_UNDER: f64 = 0.7;
/// A reading with this part of another's throughput filled the backend as well.
const AS_GOOD: f64 = 0.85;
/// A climb that ends this far over the anchor may have passed over a faster backend.
const FAR: f64 = 1.5;
/// Between dips, a trusted baseline rises by this factor or not at all.
const CLEARLY_SLOWER: f64 = 2.0;
/// A search from above this many calls at once goes down first. If the backend is overloaded
/// already, doubling takes long and does harm. If it is not, the detour is short.
const HIGH_START: f64 = 48.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Descent {
    /// The cruising level that a surprise has ended. `None` if a search is only retracing its steps.
    from: Option<f64>,
    /// The latency before the last halving.
    above: f64,
    /// The lowest reading that has turned out to be over capacity.
    full: Option<Reading>,
}

impl Descent {
    fn under(latency: f64) -> Self {
        Self { from: None, above: latency, full: None }
    }
}

impl Tuner {
    pub(super) fn begin_search(&mut self, reading: &Reading) {
        self.baseline = Some(reading.latency);
        if reading.is_pressed() && reading.in_flight > HIGH_START && self.can_shrink() {
            self.halve(reading.in_flight, Descent::under(f64::INFINITY));
        } else {
            self.begin_climb(reading, FULL_STEP);
        }
    }

    pub(super) fn begin_descent(&mut self, reading: &Reading) {
        self.may_descend = false;
        // This reading may span a change, so the next cannot be compared with it.
        let from = Some(self.anchor.max(self.level));
        self.halve(reading.in_flight, Descent { from, ..Descent::under(f64::INFINITY) });
    }

    fn halve(&mut self, level: f64, descent: Descent) {
        self.enter(Phase::Descend(descent), level / FULL_STEP);
    }

    pub(super) fn descend(&mut self, reading: &Reading, baseline: Estimate, descent: Descent) {
        let Descent { from, above, full } = descent;
        let latency = reading.latency;
        let shift = latency.errors_above(baseline);
        let is_trusted = self.evidence == Evidence::Refined;
        if is_trusted && (-LIKELY..1.5).contains(&shift) {
            let throughput =
                self.last.map_or(0.0, |last| last.throughput()).max(reading.throughput());
            self.may_descend = true;
            return self
                .settle((throughput * self.aim(baseline.value)).min(self.level * FULL_STEP));
        }
        if latency.value * RELIEF < above && self.can_shrink() {
            let relieved = self.last.filter(|_| above.is_finite());
            let is_as_good = |lower: &Reading| {
                full.is_none_or(|full| lower.throughput() > full.throughput() * AS_GOOD)
            };
            let full = relieved.filter(is_as_good).or(full);
            return self.halve(reading.in_flight, Descent { from, above: latency.value, full });
        }
        if is_trusted && (1.0..CLEARLY_SLOWER).contains(&(latency.value / baseline.value)) {
            // Other replicas, settling after the same shock, would look the same. A dip will tell.
            return self.settle(self.level * FULL_STEP);
        }
        if latency.value > baseline.value * RELIEF {
            self.ceiling = self.ceiling.or(from);
        }
        self.baseline = Some(latency);
        if let (Some(full), None) = (full, from) {
            // The way down has shown the capacity, so there is no need to climb back to it.
            self.evidence = Evidence::Plateau;
            let capacity = full.in_flight.min(full.throughput() * latency.value);
            return self.enter(Phase::Refine { full }, capacity * WELL_UNDER);
        }
        self.evidence = if self.can_shrink() { Evidence::None } else { Evidence::Plateau };
        self.begin_climb(reading, FULL_STEP);
    }

    pub(super) fn begin_climb(&mut self, reading: &Reading, step: f64) {
        let step = step.min(self.target() / reading.latency.value);
        if reading.is_pressed() && step > 1.0 && !self.is_wary() {
            self.enter(Phase::Climb { step }, (self.level * step).max(self.limit() as f64 + 1.0));
        } else {
            self.settle(self.level);
        }
    }

    pub(super) fn climb(&mut self, reading: &Reading, baseline: Estimate, step: f64) {
        let latency = reading.latency;
        let rise = latency.value / baseline.value;
        if self.evidence == Evidence::None && rise < PLATEAU {
            self.evidence = Evidence::Plateau;
        }
        if !reading.is_pressed() {
            return self.settle(self.level);
        }
        let is_trusted = self.evidence == Evidence::Refined;
        let at_worst = baseline.times(self.headroom() * step);
        if is_trusted && self.may_descend && is_shock(latency, at_worst, SURE) {
            return self.begin_descent(reading);
        }
        if latency.value < self.full_at(baseline, step) && self.can_grow() {
            if !is_trusted && latency.errors_above(baseline) < 1.5 {
                self.baseline = Some(baseline.updated_by(latency));
            }
            return self.begin_climb(reading, (step * step).clamp(1.25, FULL_STEP));
        }
        let throughput = reading.throughput();
        let capacity = self.level.min(throughput * baseline.value);
        match self.evidence {
            Evidence::None => {
                let full = Some(*reading);
                self.halve(capacity, Descent { full, ..Descent::under(baseline.value) });
            }
            Evidence::Refined if capacity < self.anchor * FAR => {
                let wanted = throughput * self.aim(baseline.value);
                self.settle(wanted.min(self.level).max(self.level / step));
            }
            _ => self.enter(Phase::Refine { full: *reading }, capacity * WELL_UNDER),
        }
    }

    pub(super) fn refine(&mut self, reading: &Reading, baseline: Estimate, full: &Reading) {
        let latency = reading.latency;
        let was_loaded =
            latency.errors_above(baseline) < -2.0 && latency.value * 1.15 < baseline.value;
        if was_loaded && reading.is_pressed() {
            self.evidence = Evidence::None;
            return self.halve(self.level, Descent::under(latency.value));
        }
        // Other replicas may be loading the backend now, so a trusted baseline can only fall.
        let refined = baseline.updated_by(latency);
        let baseline = if self.evidence == Evidence::Refined && refined.value > baseline.value {
            baseline
        } else {
            refined
        };
        self.baseline = Some(baseline);
        self.evidence = Evidence::Refined;
        if full.latency.value < self.aim(baseline.value) && full.in_flight < self.highest() - 1.0 {
            // The rough baseline was too low, and ended the climb early.
            self.set_level(full.in_flight);
            self.anchor = self.level;
            return self.begin_climb(reading, FULL_STEP);
        }
        self.settle((full.throughput() * self.aim(baseline.value)).min(full.in_flight));
    }

    /// The latency that ends a climb: the aim or, while the baseline is rough, one between what
    /// the step gives with room and without.
    pub(super) fn full_at(&self, baseline: Estimate, step: f64) -> f64 {
        let leeway = if self.evidence == Evidence::Refined { 1.0 } else { step.sqrt() };
        (baseline.value * self.headroom().max(leeway)).min(self.target())
    }
}
