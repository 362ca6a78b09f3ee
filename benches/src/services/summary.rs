//! Many runs, and how they fared.

use std::ops::Range;
use std::sync::Mutex;
use std::{fmt, thread};

use super::engine;
use super::judge::{Finding, judge};
use super::scenario::{Expect, Scenario};

#[derive(Default)]
pub struct Summary {
    pub runs: usize,
    /// A line for each run that failed.
    pub failures: Vec<String>,
    /// Of each flooded bottleneck, as a part of its capacity.
    goodputs: Vec<f64>,
    /// Runs in which the routes beside a flood lost over 1% of their requests.
    pub bystanders_harmed: usize,
    /// Healthy runs in which over 0.1% were refused.
    pub wrongly_refused: usize,
}

impl Summary {
    /// Runs the scenario that `draw` gives for each seed, on all cores.
    pub fn of(seeds: Range<u64>, draw: impl Fn(u64) -> Scenario + Sync) -> Self {
        let (seeds, summary) = (Mutex::new(seeds), Mutex::new(Self::default()));
        let work = || {
            while let Some(seed) = seeds.lock().ok().and_then(|mut it| it.next()) {
                let scenario = draw(seed);
                let findings =
                    judge(&scenario, |has_layer| engine::run(&scenario, seed, has_layer));
                let mut summary = summary.lock().expect("the simulation does not panic");
                summary.add(format!("seed {seed}, {}", scenario.name), &findings);
            }
        };
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            (0..cores).for_each(|_| drop(scope.spawn(work)));
        });
        summary.into_inner().expect("the simulation does not panic")
    }

    fn add(&mut self, name: String, findings: &[Finding]) {
        self.runs += 1;
        let failed =
            Vec::from_iter(findings.iter().filter(|it| !it.is_met()).map(|it| it.to_string()));
        if !failed.is_empty() {
            self.failures.push(format!("{name}: {}", failed.join("; ")));
        }
        let (mut is_harmed, mut is_refused) = (false, false);
        for finding in findings {
            let tally = finding.tally;
            match finding.expect {
                Expect::Protected { .. } => self.goodputs.push(tally.goodput),
                Expect::Spared => is_harmed |= !finding.is_met(),
                Expect::Unharmed | Expect::Recovered => is_refused |= tally.refused > 0.001,
            }
        }
        self.bystanders_harmed += usize::from(is_harmed);
        self.wrongly_refused += usize::from(is_refused);
    }

    pub fn passed(&self) -> f64 {
        1.0 - self.failures.len() as f64 / self.runs as f64
    }

    pub fn median_goodput(&self) -> Option<f64> {
        let mut all = self.goodputs.clone();
        all.sort_by(f64::total_cmp);
        all.get(all.len() / 2).copied()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(f, "  {failure}"))?;
        write!(f, "{:.1}% of {} runs pass", 100.0 * self.passed(), self.runs)?;
        if let Some(goodput) = self.median_goodput() {
            write!(f, "; median goodput {:.1}%", 100.0 * goodput)?;
        }
        let Self { bystanders_harmed, wrongly_refused, .. } = self;
        write!(
            f,
            "; bystanders lose over 1% in {bystanders_harmed}; healthy traffic is refused in {wrongly_refused}"
        )
    }
}
