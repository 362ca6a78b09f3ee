//! Chains of simulated services: `cargo bench -p workload-benches --bench chains`.
//!
//! Words choose among the cases. A range such as `0..50` chooses the seeds.

use std::ops::Range;

use workload_benches::chains::{CASES, Summary};

/// No constant of the library was chosen on these.
const SEEDS: Range<u64> = 4_000_000..4_000_100;

fn main() {
    let range = |word: &String| {
        let (from, to) = word.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    let words = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let (seeds, names) = (
        words.iter().find_map(range),
        Vec::from_iter(words.iter().filter(|it| range(it).is_none())),
    );
    for (name, case) in
        CASES.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name))
    {
        println!("## {name}\n{}", Summary::of(case, seeds.clone().unwrap_or(SEEDS)));
    }
}
