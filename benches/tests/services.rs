//! A short run of the simulated services. `--bench services` is the long one.

use workload_benches::services::{Scenario, Summary, flooded, healthy, listed};

/// The first so many seeds whose scenarios are small enough for a debug build.
fn small(draw: fn(u64) -> Scenario, count: usize) -> Summary {
    let is_small = |seed: &u64| draw(*seed).size() < 8_000.0;
    let seeds = Vec::from_iter((2_000_000..).filter(is_small).take(count));
    Summary::of(0..count as u64, |place| draw(seeds[place as usize]))
}

#[test]
fn the_listed_scenarios_pass() {
    let summary = small(listed::draw, 20);
    assert!(summary.passed() >= 0.98, "{summary}");
}

#[test]
fn most_random_floods_are_protected() {
    let summary = small(flooded::draw, 20);
    assert!(summary.passed() >= 0.5 && summary.median_goodput() >= Some(0.9), "{summary}");
}

#[test]
fn most_random_healthy_services_are_unharmed() {
    let summary = small(healthy::draw, 20);
    assert!(summary.passed() >= 0.95, "{summary}");
}
