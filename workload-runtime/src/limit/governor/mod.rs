//! The default algorithm: holds latency a little above that of the unloaded backend.
//!
//! Past a backend's capacity, latency grows in proportion to the limit. So once the unloaded
//! latency (the *baseline*) is known, one reading gives the right limit. The hard part is the
//! baseline, since a slower backend and a fuller one look alike. It is measured with the limit
//! lowered, and so cannot creep up with the load.
//!
//! | Phase | Does | Until |
//! |---|---|---|
//! | `Cruise` | steers towards the aim | latency surprises it, or a dip is due |
//! | `Dip` | runs just under capacity, to keep the baseline true | its slot on the wall clock ends |
//! | `Descend` | halves the limit | latency is back at the baseline, or stops falling |
//! | `Climb` | raises the limit ever faster | latency rises, or demand is met |
//! | `Refine` | runs just under capacity | a new baseline is precise |
//!
//! Windows are measured in precision, not in time, so nothing depends on the scale of the work.

mod distress;
mod schedule;
mod tally;
#[cfg(test)]
mod tests;
mod tuner;
mod window;

use super::{LimitAlgorithm, Outcome, Sample};
use distress::Distress;
use schedule::Slot;
use tally::Spread;
use tuner::Tuner;
use window::Window;

/// A manual clock can report no time at all, and latencies are divided by.
const LEAST_LATENCY: f64 = 1e-9;
/// What errors are compared with while nothing has succeeded, in seconds.
const ASSUMED_LATENCY: f64 = 0.1;
/// Most samples only add to sums. One in this many may lead to a decision.
const SAMPLES_PER_LOOK: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Governor {
    tuner: Tuner,
    window: Window,
    /// During a dip, the window that it interrupted. Between dips, what the last one gathered if
    /// that was too little to use.
    set_aside: Window,
    spread: Spread,
    distress: Distress,
    next_dip: Option<Slot>,
    slowest_success: Option<f64>,
    /// The last answer, to notice when something else has set the limit.
    limit: usize,
    samples: u32,
}

impl LimitAlgorithm for Governor {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        self.tuner.bounds = sample.bounds;
        if self.limit != sample.limit {
            if self.limit == 0 {
                self.window.skip_start(sample.in_flight);
            }
            self.limit = sample.limit;
            self.tuner.set_level(sample.limit as f64);
        }
        let latency = sample.latency.as_secs_f64().max(LEAST_LATENCY);
        let overloaded = match sample.outcome {
            Outcome::Success => false,
            Outcome::Failure => {
                let usual = self.slowest_success.unwrap_or(ASSUMED_LATENCY);
                self.tuner.looks_like_a_timeout(latency, usual)
            }
            Outcome::Overload => true,
        };
        if self.distress.record(sample, overloaded) {
            self.tuner.back_off();
            self.set_aside = Window::default();
            self.restart(sample);
        } else if sample.outcome == Outcome::Success {
            self.slowest_success = Some(latency.max(self.slowest_success.unwrap_or(0.0)));
            self.measure(sample, latency);
        }
        self.limit
    }
}

impl Governor {
    fn measure(&mut self, sample: &Sample, latency: f64) {
        let now = sample.now.as_secs_f64();
        match (self.tuner.dip_in_progress(), self.next_dip) {
            // Every replica sees latency fall, so they all stay on together until it stops.
            (Some(_), _) if self.tuner.is_deepening() => self.window.add(sample, latency),
            (Some(slot), _) if now >= slot.end => return self.end_dip(sample),
            (Some(slot), _) if !slot.is_quiet(now) => return self.window.pass_over(),
            (None, Some(slot)) if slot.contains(now) && self.tuner.begin_dip(slot) => {
                std::mem::swap(&mut self.window, &mut self.set_aside);
                return self.apply(sample);
            }
            // Other replicas' dips would pass for spare capacity.
            (None, Some(slot)) if slot.is_near(now) && self.tuner.is_cruising() => {
                return self.window.pass_over();
            }
            _ => self.window.add(sample, latency),
        }
        self.samples = self.samples.wrapping_add(1);
        if self.samples.is_multiple_of(SAMPLES_PER_LOOK)
            && let Some(reading) = self.window.reading(&self.spread)
            && self.tuner.can_decide(&reading)
        {
            // A queue adds to the mean and not to the variance, so it hides the spread.
            let latencies = &self.window.latencies;
            if self.tuner.is_unloaded(&reading) || self.spread.is_under(latencies) {
                self.spread.learn(latencies);
            }
            self.tuner.decide(&reading);
            if !self.tuner.is_cruising() {
                self.set_aside = Window::default();
            }
            self.restart(sample);
        }
    }

    fn end_dip(&mut self, sample: &Sample) {
        let reading = self.window.reading(&self.spread);
        if reading.is_some() {
            self.spread.learn(&std::mem::take(&mut self.window).latencies);
        }
        std::mem::swap(&mut self.window, &mut self.set_aside);
        if self.tuner.end_dip(reading) { self.apply(sample) } else { self.restart(sample) }
    }

    fn restart(&mut self, sample: &Sample) {
        self.window = Window::default();
        self.apply(sample);
    }

    /// Puts the tuner's limit into force.
    fn apply(&mut self, sample: &Sample) {
        self.limit = self.tuner.limit();
        self.window.skip_transition(sample.limit, self.limit, sample.in_flight, &self.spread);
        let (now, turnover) = (sample.now.as_secs_f64(), self.spread.turnover());
        self.next_dip = self.tuner.recent_latency().map(|mean| Slot::next(now, mean, turnover));
        if let Some(next) = self.next_dip {
            self.tuner.end_dip_by(next);
        }
    }
}
