//! The decisions: from one reading to the next limit.

mod cruise;
mod dip;
mod recent;
mod search;

use super::tally::Estimate;
use super::window::Reading;
use crate::limit::Bounds;
use dip::Dip;
use recent::Recent;
use search::Descent;

// The standard errors at which a window ends. Big steps need less precision than small ones.
const ROUGH: f64 = 0.11;
const STEADY: f64 = 0.068;
const FINE: f64 = 0.06;
/// The headroom, less 1, for which `FINE` is enough.
const FINE_HEADROOM: f64 = 0.32;
/// A difference of this many standard errors is not chance.
const SURE: f64 = 3.3;
/// Enough where the test is made once, or where a false alarm costs little.
const LIKELY: f64 = 2.2;
/// Latency that is this many times what it should be means that the backend has changed.
const SHOCK: f64 = 1.4;
/// Halving the limit has helped if latency fell by this factor.
const RELIEF: f64 = 1.3;
/// Leaves room for noise under `target_latency`.
const TARGET_MARGIN: f64 = 0.92;

#[derive(Clone, Copy, Debug)]
enum Phase {
    Cruise,
    Dip(Dip),
    Descend(Descent),
    /// `step` is the factor by which the level last grew.
    Climb {
        step: f64,
    },
    /// `full` is a reading from over capacity.
    Refine {
        full: Reading,
    },
}

/// What shows that the baseline is the latency of an unloaded backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Evidence {
    None,
    /// Latency was about the same at twice the limit.
    Plateau,
    /// It has been measured precisely, too.
    Refined,
}

#[derive(Debug)]
pub(super) struct Tuner {
    pub bounds: Bounds,
    phase: Phase,
    /// The limit outside dips, before rounding.
    level: f64,
    /// The level when the baseline was last checked.
    anchor: f64,
    /// Caps the level from a rise of the baseline until the next dip. The rise may be other
    /// replicas' load, and to grow on the strength of it would raise their baselines in turn.
    ceiling: Option<f64>,
    /// One unexplained surprise between dips is enough: replicas that kept searching would miss them.
    may_descend: bool,
    baseline: Option<Estimate>,
    evidence: Evidence,
    last: Option<Reading>,
    recent: Option<Recent>,
    /// Standard errors by which successive windows have been under the aim.
    slack: f64,
    /// How many cruising windows in a row have shown a queue in the backend.
    queue_signs: u32,
    /// In mean latencies.
    wary_for: f64,
}

impl Default for Tuner {
    fn default() -> Self {
        Self {
            bounds: Bounds::new(1, usize::MAX, None),
            phase: Phase::Climb { step: 1.0 },
            level: 1.0,
            anchor: 0.0,
            ceiling: None,
            may_descend: true,
            baseline: None,
            evidence: Evidence::None,
            last: None,
            recent: None,
            slack: 0.0,
            queue_signs: 0,
            wary_for: 0.0,
        }
    }
}

impl Tuner {
    pub fn limit(&self) -> usize {
        let level = if let Phase::Dip(dip) = self.phase { dip.level } else { self.level };
        self.bounds.clamp(level.round() as usize)
    }

    pub fn recent_latency(&self) -> Option<f64> {
        self.recent.map(|recent| recent.mean)
    }

    pub fn is_cruising(&self) -> bool {
        matches!(self.phase, Phase::Cruise)
    }

    /// Whether the reading is likely to show the backend without a queue.
    pub fn is_unloaded(&self, reading: &Reading) -> bool {
        matches!(self.phase, Phase::Refine { .. } | Phase::Dip(_)) || !reading.is_pressed()
    }

    /// `usual` stands in for the baseline until there is one.
    pub fn looks_like_a_timeout(&self, latency: f64, usual: f64) -> bool {
        latency > 2.0 * self.skew() * self.aim(self.baseline.map_or(usual, |it| it.value))
    }

    pub fn can_decide(&self, reading: &Reading) -> bool {
        match (self.phase, self.baseline) {
            (Phase::Cruise, Some(baseline)) => {
                let aim = Estimate::new(self.aim(baseline.value), 0.0);
                let is_off = reading.latency.errors_above(aim).abs() > SURE;
                reading.is_within(if is_off { f64::INFINITY } else { STEADY })
            }
            (Phase::Dip(dip), Some(baseline)) => dip.can_decide(reading, baseline),
            (Phase::Refine { .. }, _) => reading.is_within(self.precision()),
            (Phase::Climb { step }, Some(baseline)) => {
                let full = Estimate::new(self.full_at(baseline, step), 0.0);
                let is_clear = reading.latency.errors_above(full).abs() > 1.0;
                reading.is_within(if is_clear { ROUGH } else { STEADY })
            }
            _ => reading.is_within(ROUGH),
        }
    }

    pub fn decide(&mut self, reading: &Reading) {
        let latency = reading.latency;
        self.wary_for = (self.wary_for - reading.length()).max(0.0);
        self.recent.take_if(|recent| recent.is_outdated_by(reading));
        if let (Phase::Dip(dip), Some(baseline)) = (self.phase, self.baseline) {
            self.recent.get_or_insert_with(|| Recent::after(None, reading));
            return self.deepen(dip, reading, baseline);
        }
        self.recent = Some(Recent::after(self.recent, reading));
        match (self.phase, self.baseline) {
            (Phase::Dip(_), _) | (_, None) => self.begin_search(reading),
            (Phase::Cruise | Phase::Climb { .. }, Some(baseline))
                if reading.is_pressed()
                    && self.evidence == Evidence::Refined
                    && self.may_descend
                    && is_faster(latency, baseline) =>
            {
                self.begin_descent(reading);
            }
            (Phase::Cruise, Some(baseline)) => self.cruise(reading, baseline),
            (Phase::Climb { step }, Some(baseline)) => self.climb(reading, baseline, step),
            (Phase::Descend(descent), Some(baseline)) => self.descend(reading, baseline, descent),
            (Phase::Refine { full }, Some(baseline)) => {
                self.refine(reading, baseline, &full);
            }
        }
        self.last = Some(*reading);
    }

    pub fn set_level(&mut self, level: f64) {
        self.level = level.min(self.highest()).max(self.bounds.clamp(0) as f64);
    }

    fn enter(&mut self, phase: Phase, level: f64) {
        self.phase = phase;
        self.set_level(level);
    }

    fn settle(&mut self, level: f64) {
        self.enter(Phase::Cruise, level);
        self.anchor = self.level;
        self.slack = 0.0;
    }

    fn highest(&self) -> f64 {
        self.ceiling.unwrap_or(f64::INFINITY).min(self.bounds.max as f64)
    }

    fn can_grow(&self) -> bool {
        self.level.round() < self.highest().round()
    }

    fn can_shrink(&self) -> bool {
        self.limit() > self.bounds.clamp(0)
    }

    /// The latency to hold, over the baseline. It shrinks as the limit grows, so that of replicas
    /// that see the same latency, those with small shares gain on those with large ones.
    fn headroom(&self) -> f64 {
        1.2 + 0.4 / self.level.sqrt()
    }

    /// What a baseline is refined to. A small limit gives few samples, but its headroom forgives more.
    fn precision(&self) -> f64 {
        FINE * ((self.headroom() - 1.0) / FINE_HEADROOM).powi(2)
    }

    fn aim(&self, baseline: f64) -> f64 {
        (baseline * self.headroom()).min(self.target())
    }

    /// The typical latency at which the mean meets `target_latency`.
    fn target(&self) -> f64 {
        let mean = self.bounds.target_latency.map_or(f64::INFINITY, |it| it.as_secs_f64());
        mean * TARGET_MARGIN / self.skew()
    }

    fn skew(&self) -> f64 {
        self.recent.map_or(1.0, |recent| recent.skew)
    }
}

fn is_faster(latency: Estimate, baseline: Estimate) -> bool {
    latency.value * RELIEF < baseline.value && latency.errors_above(baseline) < -LIKELY
}

fn is_shock(latency: Estimate, usual: Estimate, errors: f64) -> bool {
    latency.value > usual.value * SHOCK && latency.errors_above(usual) > errors
}
