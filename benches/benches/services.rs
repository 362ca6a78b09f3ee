//! The adaptive layer in front of simulated services: `cargo bench -p workload-benches --bench services`.
//!
//! Words choose among `listed`, `flooded`, `healthy`, `replicated` and `busy`. A range such as `0..50` chooses the seeds.
//!
//! A random service has 1 to 200 routes, service times from 2 ms to 30 s, and one or two bottlenecks. Some
//! have busy routes that need neither, or long polls. A flood comes as a step, as a ramp, from start-up, or
//! from a backend that slows.

use std::ops::Range;

use workload_benches::services::{Summary, busy, flooded, healthy, listed};

/// No constant of the layer was chosen on these.
const SEEDS: Range<u64> = 1_000_000..1_000_400;

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let range = |word: &String| {
        let (from, to) = word.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    let (seeds, names) =
        (words.iter().find_map(range), words.iter().filter(|it| range(it).is_none()));
    let is_chosen = |name: &str| names.clone().count() == 0 || names.clone().any(|it| it == name);
    let random = || seeds.clone().unwrap_or(SEEDS);
    let each =
        |count: u64, times: u64| seeds.clone().unwrap_or(SEEDS.start..SEEDS.start + count * times);
    if is_chosen("listed") {
        println!("{}: listed\n", Summary::of(each(listed::COUNT, 5), listed::draw));
    }
    if is_chosen("replicated") {
        println!("{}: replicated\n", Summary::of(each(1, 60), listed::replicated));
    }
    if is_chosen("flooded") {
        println!("{}: flooded\n", Summary::of(random(), flooded::draw));
    }
    if is_chosen("healthy") {
        println!("{}: healthy\n", Summary::of(random(), healthy::draw));
    }
    if is_chosen("busy") {
        let of = |draw| Summary::of(each(1, 40), move |seed| busy::draw(seed, draw));
        println!("{}: busy, flooded\n", of(flooded::draw as fn(_) -> _));
        println!("{}: busy, healthy\n", of(healthy::draw));
    }
}
