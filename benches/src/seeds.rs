//! One case over many seeds.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

/// One figure of a run, and the values that pass.
#[derive(Clone, Debug)]
pub struct Measure {
    /// What it is.
    pub name: &'static str,
    /// In this run.
    pub value: f64,
    /// Whether that meets its target.
    pub passes: bool,
}

/// What one seed has given.
#[derive(Clone, Debug)]
pub struct Report {
    /// What was drawn.
    pub scenario: String,
    /// The same for each seed of a case.
    pub measures: Vec<Measure>,
}

/// Draws a scenario from a seed, and runs it.
pub type Case = fn(u64) -> Report;

pub(crate) fn at_least(name: &'static str, value: f64, least: f64) -> Measure {
    Measure { name, value, passes: value >= least }
}

pub(crate) fn at_most(name: &'static str, value: f64, most: f64) -> Measure {
    Measure { name, value, passes: value <= most }
}

/// What each seed has given.
pub struct Summary(Vec<(u64, Report)>);

impl Summary {
    /// Runs them on all cores.
    pub fn of(case: Case, seeds: Range<u64>) -> Self {
        Self(seeds.into_par_iter().map(|seed| (seed, case(seed))).collect())
    }

    /// The part of the seeds that meet all the case's targets.
    pub fn pass_rate(&self) -> f64 {
        self.0.iter().filter(|(_, it)| it.measures.iter().all(|it| it.passes)).count() as f64
            / self.0.len() as f64
    }
}

/// The seeds that fail, and then each measure.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (seed, Report { scenario, measures }) in
            self.0.iter().filter(|(_, it)| it.measures.iter().any(|it| !it.passes))
        {
            writeln!(
                f,
                "  seed {seed}: {:.3?} {scenario}",
                Vec::from_iter(measures.iter().map(|it| it.value))
            )?;
        }
        for (place, Measure { name, .. }) in
            self.0.iter().take(1).flat_map(|(_, it)| it.measures.iter().enumerate())
        {
            let mut all = Vec::from_iter(self.0.iter().map(|(_, it)| &it.measures[place]));
            all.sort_by(|a, b| a.value.total_cmp(&b.value));
            let (passed, [least, median, most]) = (
                all.iter().filter(|it| it.passes).count(),
                [0, all.len() / 2, all.len() - 1].map(|it| all[it].value),
            );
            writeln!(
                f,
                "{passed} of {} pass; median {median:.3}, from {least:.3} to {most:.3}: {name}",
                all.len()
            )?;
        }
        Ok(())
    }
}

/// A benchmark's `main`. Words on the command line choose among the cases, and a range such as `0..50` the seeds.
pub fn run(cases: &[(&str, Case)], default_seeds: Range<u64>) {
    let range = |word: &String| {
        let (from, to) = word.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    let words = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let seeds = words.iter().find_map(range).unwrap_or(default_seeds);
    let names = Vec::from_iter(words.iter().filter(|it| range(it).is_none()));
    for (name, case) in
        cases.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name))
    {
        println!("## {name}\n{}", Summary::of(*case, seeds.clone()));
    }
}
