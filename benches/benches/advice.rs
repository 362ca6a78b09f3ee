//! The advice for simulated services: `cargo bench -p workload-benches --bench advice`.
//!
//! A range such as `0..50` chooses the seeds.

use std::ops::Range;

use workload_benches::{advice, seeds};

/// No constant of the library was chosen on these.
const SEEDS: Range<u64> = 5_000_000..5_000_200;

fn main() {
    seeds::run(&[("advice", advice::applied)], SEEDS);
}
