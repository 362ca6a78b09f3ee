//! Whether a run meets what its scenario expects.

use std::fmt;

use super::scenario::{Capacity, Expect, Outcome, Record, Scenario};

/// The requests that count towards one expectation, within the scenario's window.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Answers in time: as a part of the capacity if that is expected, and else a second.
    pub goodput: f64,
    /// Parts of those that were sent.
    pub refused: f64,
    pub timed_out: f64,
    /// Of the served requests.
    pub p50: f64,
    pub p99: f64,
}

impl Tally {
    fn of(scenario: &Scenario, expectation: usize, records: &[Record]) -> Self {
        let window = &scenario.window;
        let is_judged =
            |it: &&Record| scenario.traffic[it.request.traffic].judged_by == Some(expectation);
        let judged = || records.iter().filter(is_judged);
        let sent = Vec::from_iter(judged().filter(|it| window.contains(&it.request.sent)));
        let with = |outcome| sent.iter().filter(move |it| it.outcome == outcome);
        let part = |outcome| with(outcome).count() as f64 / sent.len().max(1) as f64;
        let mut times = Vec::from_iter(with(Outcome::Served).map(|it| it.ended - it.request.sent));
        times.sort_by(f64::total_cmp);
        let at = |rank: f64| times.get((times.len() as f64 * rank) as usize).map_or(0.0, |it| *it);
        let worth = |it: &Record| match scenario.expectations[expectation] {
            Expect::Protected { capacity: Capacity::Requests(rate), .. } => 1.0 / rate,
            Expect::Protected { capacity: Capacity::Of(resource), .. } => {
                it.request.use_of(resource) / scenario.resources[resource].size() as f64
            }
            _ => 1.0,
        };
        let served =
            judged().filter(|it| it.outcome == Outcome::Served && window.contains(&it.ended));
        Self {
            goodput: served.map(worth).sum::<f64>() / (window.end - window.start),
            refused: part(Outcome::Refused),
            timed_out: part(Outcome::TimedOut),
            p50: at(0.5),
            p99: at(0.99),
        }
    }
}

/// How one expectation fared.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub expect: Expect,
    pub tally: Tally,
    /// The same with no layer. Only healthy runs have it.
    pub unprotected: Tally,
}

impl Finding {
    pub fn is_met(&self) -> bool {
        let (Tally { goodput, refused, timed_out, p50, p99 }, bare) =
            (self.tally, self.unprotected);
        match self.expect {
            Expect::Unharmed => {
                refused + timed_out <= bare.timed_out + 0.001
                    && p99 <= 2.0 * bare.p99 + 0.1
                    && goodput >= 0.9 * bare.goodput
            }
            Expect::Recovered => refused + timed_out <= 0.001,
            Expect::Spared => refused + timed_out <= 0.01,
            Expect::Protected { p50: most, .. } => {
                goodput >= 0.8 && timed_out <= 0.05 && p50 <= most
            }
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { goodput, refused, timed_out, p50, p99 } = self.tally;
        write!(f, "{:.1}% refused, {:.1}% timed out", 100.0 * refused, 100.0 * timed_out)?;
        match self.expect {
            Expect::Unharmed => write!(f, ", p99 {p99:.3} s against {:.3}", self.unprotected.p99),
            Expect::Recovered => write!(f, " afterwards"),
            Expect::Spared => write!(f, " beside the flood"),
            Expect::Protected { p50: most, .. } => {
                write!(f, ", goodput {:.0}%, p50 {p50:.3} s of {most:.3}", 100.0 * goodput)
            }
        }
    }
}

/// `run` is told whether to use the layer.
pub fn judge(scenario: &Scenario, run: impl Fn(bool) -> Vec<Record>) -> Vec<Finding> {
    let is_healthy = scenario.expectations.iter().any(|it| matches!(it, Expect::Unharmed));
    let (records, unprotected) = (run(true), if is_healthy { run(false) } else { Vec::new() });
    let find = |(place, expect): (usize, &Expect)| Finding {
        expect: *expect,
        tally: Tally::of(scenario, place, &records),
        unprotected: Tally::of(scenario, place, &unprotected),
    };
    scenario.expectations.iter().enumerate().map(find).collect()
}
