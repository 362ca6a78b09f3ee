//! What a pipeline's profile says of its capacity. Times are in seconds.

use crate::config::{PipelinePlan, Quotas};
use crate::report::snapshot::PipelineSnapshot;
use crate::report::{Level, Profile};

/// It takes this many completed calls to say anything.
pub(super) const LEAST_CALLS: u64 = 200;
/// Levels are taken together until they have lasted this long, and have this many ends.
const LEAST_LENGTH: u64 = 1_000_000_000;
const LEAST_ENDS: u64 = 48;
/// A pipeline is full when arrivals outrun it by this factor, and calls cost `SLOWED` times the usual.
const OUTRUN: f64 = 1.15;
const SLOWED: f64 = 2.0;

pub(super) struct Estimate {
    /// The most calls a second that it has kept up.
    pub(super) throughput: f64,
    /// The slot time of a call with little else running.
    pub(super) run_time: f64,
    pub(super) most_in_flight: f64,
    pub(super) has_seen_calm: bool,
    pub(super) bottleneck: Bottleneck,
    /// After how long callers have left during overloads.
    pub(super) patience: Option<f64>,
}

#[derive(PartialEq)]
pub(super) enum Bottleneck {
    /// It has kept up with all demand.
    Unseen,
    /// More work at once only made each call slower.
    Backend,
    Threads,
    /// Demand outran it while calls were as quick as ever, so a limit held it back.
    Limit,
}

/// `threads` is the most that it can get, if it uses any.
pub(super) fn estimate(profile: &Profile, threads: Option<usize>) -> Option<Estimate> {
    let (levels, calm) =
        (profile.levels(), Some(profile.calm()).filter(|it| it.completed >= LEAST_ENDS));
    let groups = groups(&levels);
    let cost = |it: &Level| it.slot_time as f64 * 1e-9 / it.completed.max(1) as f64;
    let throughput = |it: &Level| it.completed as f64 * 1e9 / it.length as f64;
    let serving = groups.iter().filter(|it| it.completed >= LEAST_ENDS / 2);
    let best = serving.clone().map(throughput).reduce(f64::max)?;
    // At the lowest levels, a period may have been low only because its calls were of a quick kind.
    let typical = serving.clone().filter(|it| throughput(it) >= 0.4 * best);
    let run_time = typical.chain(&calm).map(cost).reduce(f64::min)?;
    let outrun = groups.iter().filter(|it| it.arrived as f64 > OUTRUN * it.completed as f64);
    let lacks_threads =
        |it: &Level| threads.is_some_and(|most| it.concurrency() >= 0.75 * most as f64);
    let is_flooded = |it: &&Level| it.arrived as f64 * 1e9 / it.length as f64 > OUTRUN * best;
    let flooded = outrun.filter(is_flooded);
    let bottleneck = if flooded.clone().any(lacks_threads) {
        Bottleneck::Threads
    } else if flooded.clone().any(|it| cost(it) >= SLOWED * run_time) {
        Bottleneck::Backend
    } else if flooded.clone().next().is_some() {
        Bottleneck::Limit
    } else {
        Bottleneck::Unseen
    };
    let (left, after) =
        flooded.fold((0, 0.0), |sum, it| (sum.0 + it.left, sum.1 + it.left_after as f64));
    Some(Estimate {
        throughput: best,
        run_time,
        most_in_flight: levels.last()?.concurrency(),
        has_seen_calm: calm.is_some(),
        bottleneck,
        patience: (left >= LEAST_ENDS).then(|| after * 1e-9 / left as f64),
    })
}

/// Joins neighbouring levels, so that none is so short as to be chance.
fn groups(profile: &[Level]) -> Vec<Level> {
    let (mut groups, mut open) = (Vec::new(), Level::default());
    for level in profile {
        open.add(level);
        if open.length >= LEAST_LENGTH && open.completed + open.left >= LEAST_ENDS {
            groups.push(std::mem::take(&mut open));
        }
    }
    groups
}

/// The most calls a second that its rates allow.
pub(super) fn most_per_second(plan: &PipelinePlan, pipeline: &PipelineSnapshot) -> f64 {
    let rate = |quotas: Quotas| quotas.rate.map_or(f64::INFINITY, |rate| rate.per_second());
    let in_use = pipeline.workloads.iter().filter(|it| it.stats.submitted > 0);
    rate(plan.quotas).min(in_use.map(|it| rate(it.quotas)).sum())
}
