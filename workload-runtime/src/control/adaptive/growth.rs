//! Tells a backlog that keeps growing while throughput does not. It needs no usual latency.
//!
//! Time is cut into steps, each of which ends when the backlog has grown by a clear amount. So it goes
//! by counts, and works alike for any service time and any degree of overload. A dependency that gets
//! slower makes latency jump once, and a launch raises throughput. An overload does neither.

use std::collections::VecDeque;

use super::baseline::log_of;
use super::measure::Mean;

/// A step is at least this part of the backlog, so that a few steps double it.
const STEP: f64 = 0.3;
/// It is also at least this many standard deviations of a backlog that only varies by chance.
const STEP_DEVIATIONS: f64 = 1.3;
/// With fewer answers in a step, its latency is chance.
const LEAST_ANSWERS: f64 = 4.0;
/// Two steps can be a single jump, and more than six lie too far back.
const FEWEST_STEPS: usize = 3;
const MOST_STEPS: usize = 6;
/// A small pool that is merely busy reaches a backlog of this size now and then.
const LEAST_BACKLOG: f64 = 28.0;
/// Latency must have risen by this factor, and by this many seconds, which jitter does not reach.
const LEAST_FACTOR: f64 = 1.8;
const LEAST_RISE: f64 = 0.03;
/// No step may have a greater part of that rise, or it was a jump.
const MOST_IN_ONE_STEP: f64 = 0.7;
/// Throughput that has risen by less than this factor is flat, within the noise of a few steps.
const FLAT: f64 = 1.3;

#[derive(Clone, Copy, Debug, Default)]
struct Step {
    began: f64,
    backlog: f64,
    log_latency: Mean,
}

#[derive(Debug, Default)]
pub(super) struct Growth {
    /// The oldest first.
    past: VecDeque<Step>,
    current: Step,
}

impl Growth {
    pub fn answered(&mut self, latency: f64, count: f64) {
        self.current.log_latency.add_weighted(log_of(latency), count);
    }

    pub fn restart(&mut self, backlog: f64, now: f64) {
        self.past.clear();
        self.current = Step { began: now, backlog, ..Step::default() };
    }

    /// Whether the step that ends now completes the evidence.
    pub fn review(&mut self, backlog: f64, now: f64) -> bool {
        let last = self.current.backlog;
        let step = (STEP * last).max(STEP_DEVIATIONS * last.sqrt()).max(3.0);
        if backlog == 0.0 || backlog < last - STEP_DEVIATIONS * step {
            self.restart(backlog, now);
        }
        if backlog < last + step || self.current.log_latency.count() < LEAST_ANSWERS {
            return false;
        }
        if self.past.len() == MOST_STEPS {
            self.past.pop_front();
        }
        let next = Step { began: now, backlog, ..Step::default() };
        self.past.push_back(std::mem::replace(&mut self.current, next));
        let steps = &*self.past.make_contiguous();
        let mut latest = (FEWEST_STEPS..=steps.len()).map(|count| &steps[steps.len() - count..]);
        backlog >= LEAST_BACKLOG && latest.any(|steps| latency_climbs(steps) && is_flat(steps, now))
    }
}

fn latency_climbs(steps: &[Step]) -> bool {
    let (first, last) = (steps[0].log_latency.get(), steps[steps.len() - 1].log_latency.get());
    let is_gradual = |pair: &[Step]| {
        let rise = pair[1].log_latency.get() - pair[0].log_latency.get();
        (-0.1..MOST_IN_ONE_STEP * (last - first)).contains(&rise)
    };
    last - first > LEAST_FACTOR.ln()
        && last.exp() > first.exp() + LEAST_RISE
        && steps.windows(2).all(is_gradual)
}

fn is_flat(steps: &[Step], now: f64) -> bool {
    let (early, late) = steps.split_at(steps.len() / 2);
    let throughput = |steps: &[Step], until: f64| {
        steps.iter().map(|it| it.log_latency.count()).sum::<f64>() / (until - steps[0].began)
    };
    throughput(late, now) < FLAT * throughput(early, late[0].began)
}
