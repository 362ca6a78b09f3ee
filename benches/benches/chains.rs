//! Chains of simulated services: `cargo bench -p workload-benches --bench chains`.
//!
//! Words choose among the cases. A range such as `0..50` chooses the seeds.

use std::ops::Range;

use workload_benches::{chains::CASES, seeds};

/// No constant of the library was chosen on these.
const SEEDS: Range<u64> = 4_000_000..4_000_100;

fn main() {
    seeds::run(&CASES, SEEDS);
}
