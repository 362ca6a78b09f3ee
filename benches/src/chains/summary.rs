//! One case over many seeds.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

use super::{Case, Measure, Report};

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
