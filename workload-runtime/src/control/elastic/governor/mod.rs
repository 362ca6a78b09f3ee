//! The default algorithm. It lowers the limit only when an experiment shows that load is the cause.
//!
//! A slower backend and a fuller one look alike, so latency alone decides nothing. The *cost* of a
//! call is the slot time spent for each success. Past a backend's capacity, it grows in proportion
//! to the work in flight. Below it, it does not depend on that work at all.
//!
//! | Part | Does |
//! |---|---|
//! | `window` | measures cost, throughput and saturation over a few latencies |
//! | `steering` | keeps the limit *open*, far ahead of demand, or *holds* it at a level |
//! | `dip` | lowers the limit for a moment, and measures the cost without the load |
//! | `distress` | puts a ceiling on the limit while calls time out or report overload |
//!
//! An open limit makes a dip when the cost has risen a long way and stayed there. If the cost does
//! not fall, the limit stays open. If it does, throughput × the lower cost is the capacity, and the
//! limit is held a little above that. Short, regular dips keep that level true. It opens again
//! when demand is met.
//!
//! Lengths are in latencies and samples, so nothing depends on the scale of the work.

mod dip;
mod distress;
mod steering;
#[cfg(test)]
mod tests;
mod window;

use super::{LimitAlgorithm, Sample};
use dip::{Dip, Kind, Plan};
use distress::Distress;
pub(crate) use distress::{ASSUMED_LATENCY, SLOW};
use steering::Steering;
use window::{FULL_WEIGHT, Window};

/// The part of `target_latency` that the limit aims at.
const TARGET_MARGIN: f64 = 0.97;

#[derive(Debug)]
pub(super) struct Governor {
    steering: Steering,
    window: Window,
    plan: Option<Plan>,
    dip: Option<Dip>,
    distress: Distress,
    /// The most that `target_latency` allows.
    target_ceiling: f64,
    previous: Option<Sample>,
    clock_offset: f64,
}

impl Governor {
    pub fn new(limit: usize) -> Self {
        Self {
            steering: Steering::new(limit),
            window: Window::default(),
            plan: None,
            dip: None,
            distress: Distress::default(),
            target_ceiling: f64::INFINITY,
            previous: None,
            clock_offset: 0.0,
        }
    }

    /// The level that its own last dip has found, while it holds one.
    pub fn found_level(&self) -> Option<f64> {
        self.steering.found_level()
    }

    #[inline]
    pub fn is_calm(&self) -> bool {
        self.distress.is_calm()
    }

    /// Takes over its part of what all replicas have found. It holds from the next sample.
    pub fn follow_fleet(&mut self, level: Option<f64>, clock_offset: f64) {
        self.clock_offset = clock_offset;
        if let Some(level) = level.filter(|_| self.dip.is_none()) {
            self.steering.move_level(level);
        }
    }

    fn measure(&mut self, sample: &Sample, previous: &Sample) {
        let now = sample.now.as_secs_f64();
        if let Some(dip) = &mut self.dip {
            if let Some(finding) = dip.record(sample, previous) {
                self.steering.conclude(&finding, sample);
                (self.dip, self.window) = (None, self.steering.recent().next(1.0));
            }
        } else if let Some(plan) = self.plan.take_if(|plan| now >= plan.begins) {
            if matches!(plan.kind, Kind::Search { .. }) && self.window.covers(FULL_WEIGHT, 0.0) {
                self.steering.await_search(&self.window);
            }
            self.dip = Some(Dip::begin(plan, self.steering.recent(), sample));
        } else {
            self.window.add(sample, previous);
            if self.steering.is_ready(&self.window, sample) {
                let window = self.window;
                self.window.clear();
                if matches!(self.plan, Some(Plan { kind: Kind::Search { .. }, .. })) {
                    return self.steering.await_search(&window);
                }
                let kind = self.steering.steer(&window, sample);
                self.window = self.steering.recent().next(1.0);
                self.aim_at_target(&window, sample);
                // Under a lower ceiling, a dip would take that ceiling for the capacity.
                let kind = kind.filter(|_| self.target_ceiling >= self.steering.limit());
                self.plan = kind
                    .map(|kind| Plan::new(kind, now, self.clock_offset, self.steering.recent()));
            }
        }
    }

    fn aim_at_target(&mut self, window: &Window, sample: &Sample) {
        let target = sample.bounds.target_latency.map_or(f64::INFINITY, |it| it.as_secs_f64());
        let room = TARGET_MARGIN * target / window.mean_latency();
        let from = if room < 1.0 { window.in_flight() } else { self.target_ceiling };
        self.target_ceiling = (from * room).max(1.0);
    }
}

impl LimitAlgorithm for Governor {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        let began = sample.now.saturating_sub(sample.latency);
        let previous = self.previous.replace(*sample);
        self.measure(sample, &previous.unwrap_or(Sample { now: began, in_flight: 0, ..*sample }));
        let known = [self.steering.recent(), &self.window];
        if self.distress.record(sample, known.into_iter().find(|it| it.successes() > 0.0)) {
            // What was measured in the distress says nothing about the time after it.
            (self.window, self.plan, self.dip) = (self.steering.recent().next(1.0), None, None);
        }
        let limit = self.dip.as_ref().map_or(self.steering.limit(), Dip::limit);
        (limit + 0.5).min(self.distress.ceiling()).min(self.target_ceiling) as usize
    }
}
