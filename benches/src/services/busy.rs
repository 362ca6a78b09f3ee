//! The random services, in a process that is so busy that its layer counts requests for each thread.

use super::scenario::{Arrivals, Scenario, Step, Traffic};

/// Requests a second.
const RATE: f64 = 8_000.0;
/// Longer scenarios would have too many requests.
const LONGEST: f64 = 60.0;

/// The first short scenario of those that the seed stands for, with one more route that only waits.
pub fn draw(seed: u64, of: fn(u64) -> Scenario) -> Scenario {
    let is_short = |it: &Scenario| it.window.end <= LONGEST;
    let mut scenario = (seed * 1000..).map(of).find(is_short).expect("seeds do not run out");
    let route = scenario.routes;
    scenario.routes += 1;
    scenario.traffic.push(Traffic {
        arrivals: Arrivals::Open(Box::new(|_| RATE)),
        request: Box::new(move |_, _| (route, vec![Step::Wait(0.001)])),
        patience: 30.0,
        judged_by: None,
    });
    scenario
}
