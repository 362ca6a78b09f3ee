//! What a pipeline's floods say of its capacity. Times are in seconds.

use crate::clock::seconds;
use crate::config::{PipelinePlan, Quotas};
use crate::report::snapshot::PipelineSnapshot;
use crate::report::{Call, Flood, Profile};

/// Calls have queued further on if they came to take this many times as long as the flood's first.
const SLOWED: f64 = 2.0;
/// Threads count as full at this part of them.
const FULL: f64 = 0.75;
/// Ordinary calls, of which far more are known, can raise the time of a flood's first ones by this factor. Beyond it,
/// the flood's are of a cheaper kind.
const MOST_CORRECTED: f64 = 2.0;

#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub(super) bottleneck: Bottleneck,
    /// The most calls a second that it has served.
    pub(super) throughput: f64,
    /// The time of such a call if it meets no queue, and how many are worked on at once.
    pub(super) run_time: f64,
    pub(super) at_once: f64,
    /// After how long callers have left.
    pub(super) patience: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bottleneck {
    /// More work at once only made each call slower.
    Backend,
    Threads,
    /// Demand outran it while calls were as quick as ever, so a limit held it back.
    Limit,
}

impl Capacity {
    /// By the flood that needed the most slots, since too few cost more than too many. `threads` is the most that the
    /// pipeline can get, if it uses any.
    pub(super) fn of(
        floods: impl Iterator<Item = Flood>,
        usual_run: Option<f64>,
        threads: Option<usize>,
    ) -> Option<Self> {
        let all = Vec::from_iter(floods.map(|it| Self::of_one(it, usual_run, threads)));
        let patience = all.iter().filter_map(|it| it.patience).reduce(f64::min);
        let rank = |it: &Self| (it.bottleneck != Bottleneck::Limit, (1e3 * it.at_once) as u64);
        all.into_iter().max_by_key(rank).map(|it| Self { patience, ..it })
    }

    fn of_one(flood: Flood, usual_run: Option<f64>, threads: Option<usize>) -> Self {
        let Flood { throughput, first_run, at_once, slowest_run, concurrency, patience } = flood;
        let bottleneck = if slowest_run >= SLOWED * first_run {
            Bottleneck::Backend
        } else if threads.is_some_and(|most| concurrency >= FULL * most as f64) {
            Bottleneck::Threads
        } else {
            Bottleneck::Limit
        };
        let run_time = usual_run.unwrap_or(0.0).min(MOST_CORRECTED * first_run).max(first_run);
        Self { bottleneck, throughput, run_time, at_once: at_once * run_time / first_run, patience }
    }
}

pub(super) fn mean_run(calls: &[Call]) -> Option<f64> {
    let time = calls.iter().map(|it| seconds(it.run())).sum::<f64>();
    (!calls.is_empty()).then(|| time / calls.len() as f64)
}

/// How many calls there have been for each that was not too brief for the profile.
pub(super) fn calls_per_kept(profile: &Profile, pipeline: &PipelineSnapshot) -> f64 {
    (pipeline.stats.completed as f64 / profile.kept_runs().max(1) as f64).max(1.0)
}

/// The most calls a second that its rates allow.
pub(super) fn most_per_second(plan: &PipelinePlan, pipeline: &PipelineSnapshot) -> f64 {
    let rate = |quotas: Quotas| quotas.rate.map_or(f64::INFINITY, |rate| rate.per_second());
    let in_use = pipeline.workloads.iter().filter(|it| it.stats.submitted > 0);
    rate(plan.quotas).min(in_use.map(|it| rate(it.quotas)).sum())
}
