//! Which series there are, and their values in a snapshot.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use workload_runtime::snapshot::{
    LaneSnapshot, PipelineSnapshot, Snapshot, StrategySnapshot, WorkloadSnapshot,
};
use workload_runtime::{FleetStats, Share, StoreState};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

type Label = (&'static str, Arc<str>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Series {
    pub(super) name: &'static str,
    pub(super) labels: Vec<Label>,
}

/// Wide enough to add up limits of `usize::MAX`.
pub(super) type Values = HashMap<Series, u128>;

/// A name, a description, and how to read it.
type Definition<Of, Value> = (&'static str, &'static str, fn(&Of) -> Value);
type Times = Vec<(Duration, u64)>;

#[rustfmt::skip]
const LANE_GAUGES: [Definition<LaneSnapshot, usize>; 4] = [
    ("workload_lane_running", "Closures running in the lane.", |it| it.running),
    ("workload_lane_queued", "Closures waiting in the lane.", |it| it.pending),
    ("workload_lane_limit", "The most closures that the lane runs at once.", |it| it.max_running),
    ("workload_lane_threads", "The lane's OS threads, idle ones included.", |it| it.threads),
];

#[rustfmt::skip]
const PIPELINE_GAUGES: [Definition<PipelineSnapshot, usize>; 8] = [
    ("workload_pipeline_running", "The pipeline's slots in use.", |it| it.stats.running),
    ("workload_pipeline_queued", "Work in the pipeline's queue.", |it| it.stats.queued),
    ("workload_pipeline_limit", "The pipeline's slots.", |it| it.stats.limit),
    ("workload_pipeline_threads", "Lane threads that the pipeline uses.", |it| it.stats.threads),
    ("workload_pipeline_queue_limit", "The pipeline's max_queue_depth.", |it| it.max_queue_depth),
    ("workload_pipeline_blocked", "Submissions waiting for queue room.", |it| it.stats.blocked),
    ("workload_pipeline_overloaded", "1 while it refuses work, or has no room for more.", |it| it.overloaded.into()),
    ("workload_pipeline_limited_routes", "Routes that the adaptive layer limits, up to 10.", |it| it.limited_routes.len()),
];

#[rustfmt::skip]
const WORKLOAD_GAUGES: [Definition<WorkloadSnapshot, usize>; 6] = [
    ("workload_running", "The workload's slots in use.", |it| it.stats.running),
    ("workload_queued", "The workload's work in the queue.", |it| it.stats.queued),
    ("workload_threads", "Lane threads that the workload uses.", |it| it.stats.threads),
    ("workload_cost", "The cost of the workload's running work.", |it| it.stats.cost as usize),
    ("workload_open_breakers", "The open breakers of the workload and its partitions.", |it| it.open_breakers),
    ("workload_partitions", "The partitions that the workload remembers.", |it| it.partitions),
];

#[rustfmt::skip]
const FLEET_GAUGES: [Definition<FleetStats, usize>; 2] = [
    ("workload_fleet_replicas", "The replicas that hold or want the item's limits.", |it| it.replicas),
    ("workload_fleet_store_lost", "1 while the fleet's store does not answer.", |it| (it.store == StoreState::Lost).into()),
];

#[rustfmt::skip]
const SHARE_GAUGES: [Definition<Share, f64>; 3] = [
    ("workload_fleet_share", "This replica's share of a limit.", |it| it.own),
    ("workload_fleet_held", "What all replicas hold of a limit.", |it| it.total),
    ("workload_fleet_limit", "The limit of the whole fleet.", |it| it.limit),
];

/// A workload that is named as its pipeline shares its series with the work submitted to that. Their limits do not add up,
/// so this one is the workload's.
const LIMIT: (&str, &str) = ("workload_limit", "The workload's fixed or elastic limit.");
/// It is a ratio, so several managers give their mean. None does while its capacity is unknown.
pub(super) const LOAD: (&str, &str) = ("workload_pipeline_load", "Demand over capacity.");

/// Gauges are kept in millionths, so that their sums stay exact.
pub(super) const GAUGE_UNIT: u128 = 1_000_000;

type TimesOf = fn(&WorkloadSnapshot) -> &Times;

const HISTOGRAMS: [(&str, &str, TimesOf); 3] = [
    ("workload_wait_seconds", "Time from submission to start.", |it| &it.wait_times),
    ("workload_run_seconds", "Time from start to end.", |it| &it.run_times),
    ("workload_executor_delay_seconds", "Time from a future's slot to its poll.", |it| {
        &it.executor_delays
    }),
];

const SUBMITTED: (&str, &str) = ("workload_submitted_total", "Submissions, accepted or not.");
const OUTCOMES: (&str, &str) = ("workload_outcomes_total", "Submissions by how they ended.");
const OBSERVED: (&str, &str) = ("workload_observed_total", "What observed limits would have done.");
const RETRIES: (&str, &str) =
    ("workload_retries_total", "Retries that the budget allowed or denied.");
const REQUESTS: (&str, &str) = (
    "workload_route_requests_total",
    "Requests for a route of the adaptive layer that have ended.",
);
const REFUSALS: (&str, &str) =
    ("workload_route_refusals_total", "Those of a route's requests that were refused.");
const JOBS: (&str, &str) = ("workload_strategy_jobs_total", "A strategy's jobs by mode.");

/// Each name, with its kind and its description.
pub(super) fn descriptions() -> impl Iterator<Item = (Kind, &'static str, &'static str)> {
    let lanes = LANE_GAUGES.iter().map(|it| (it.0, it.1));
    let pipelines = PIPELINE_GAUGES.iter().map(|it| (it.0, it.1));
    let workloads = WORKLOAD_GAUGES.iter().map(|it| (it.0, it.1));
    let fleets = FLEET_GAUGES
        .iter()
        .map(|it| (it.0, it.1))
        .chain(SHARE_GAUGES.iter().map(|it| (it.0, it.1)));
    let gauges = lanes
        .chain(pipelines)
        .chain(workloads)
        .chain(fleets)
        .chain([LIMIT, LOAD])
        .map(|it| (Kind::Gauge, it.0, it.1));
    gauges
        .chain(
            [SUBMITTED, OUTCOMES, OBSERVED, RETRIES, REQUESTS, REFUSALS, JOBS]
                .map(|it| (Kind::Counter, it.0, it.1)),
        )
        .chain(HISTOGRAMS.map(|it| (Kind::Histogram, it.0, it.1)))
}

/// The places of a pipeline in its lane and of a workload in that, with its series. The labels
/// alone would not do, since a workload may be named as its pipeline is.
pub(super) type TimesKey = ([usize; 2], Series);

#[derive(Default)]
pub(super) struct Reading<'a> {
    pub(super) counters: Values,
    pub(super) gauges: Values,
    pub(super) times: Vec<(TimesKey, &'a Times)>,
}

pub(super) fn read(snapshot: &Snapshot) -> Reading<'_> {
    let mut reading = Reading::default();
    for lane in &snapshot.lanes {
        let labels = with(&[], "lane", &lane.lane.to_string());
        reading.gauges(&LANE_GAUGES, &labels, lane);
        for (place, pipeline) in lane.pipelines_in_use() {
            reading.pipeline(place, &with(&labels, "pipeline", &pipeline.name), pipeline);
        }
    }
    snapshot.strategies.iter().for_each(|strategy| reading.strategy(strategy));
    reading
}

impl<'a> Reading<'a> {
    fn pipeline(&mut self, place: usize, labels: &[Label], pipeline: &'a PipelineSnapshot) {
        self.gauges(&PIPELINE_GAUGES, labels, pipeline);
        if let Some(load) = pipeline.stats.load {
            add(&mut self.gauges, LOAD.0, labels.to_vec(), in_gauge_units(load));
        }
        for route in &pipeline.routes {
            for ((name, _), count) in [(REQUESTS, route.requests), (REFUSALS, route.refused)] {
                add(&mut self.counters, name, with(labels, "route", &route.name), count.into());
            }
        }
        for (index, workload) in pipeline.workloads.iter().enumerate() {
            let labels = with(labels, "workload", &workload.name);
            self.workload([place, index], &labels, workload);
            self.gauges.insert(
                Series { name: LIMIT.0, labels: labels.clone() },
                workload.stats.limit as u128 * GAUGE_UNIT,
            );
            let stats = &workload.stats;
            let would = [
                ("wait", stats.would_wait),
                ("refuse", stats.would_refuse),
                ("time_out", stats.would_time_out),
            ];
            for (what, count) in
                would.into_iter().filter(|it| it.1 > 0 || pipeline.observed || workload.observed)
            {
                add(&mut self.counters, OBSERVED.0, with(&labels, "would", what), count.into());
            }
            let (kind, item) =
                if index == 0 { ("pipeline", &pipeline.stats) } else { ("workload", stats) };
            item.fleet.inspect(|fleet| self.fleet(&with(&labels, "of", kind), fleet));
        }
    }

    fn fleet(&mut self, labels: &[Label], fleet: &FleetStats) {
        self.gauges(&FLEET_GAUGES, labels, fleet);
        for (limit, share) in fleet.shares() {
            for (name, _, value) in SHARE_GAUGES {
                add(
                    &mut self.gauges,
                    name,
                    with(labels, "limit", limit),
                    in_gauge_units(value(&share)),
                );
            }
        }
    }

    fn workload(&mut self, place: [usize; 2], labels: &[Label], workload: &'a WorkloadSnapshot) {
        self.gauges(&WORKLOAD_GAUGES, labels, workload);
        add(&mut self.counters, SUBMITTED.0, labels.to_vec(), workload.stats.submitted.into());
        for &(outcome, count) in &workload.outcomes {
            add(&mut self.counters, OUTCOMES.0, with(labels, "outcome", outcome), count.into());
        }
        let retries =
            [("allowed", workload.stats.retries), ("denied", workload.stats.retries_denied)];
        for (budget, count) in retries.into_iter().filter(|it| it.1 > 0 || workload.retry > 0) {
            add(&mut self.counters, RETRIES.0, with(labels, "budget", budget), count.into());
        }
        for (name, _, times) in HISTOGRAMS {
            self.times.push(((place, Series { name, labels: labels.to_vec() }), times(workload)));
        }
    }

    fn strategy(&mut self, strategy: &StrategySnapshot) {
        let labels = with(&with(&[], "pipeline", &strategy.pipeline), "strategy", &strategy.name);
        for (mode, count) in strategy.modes() {
            add(&mut self.counters, JOBS.0, with(&labels, "mode", mode), count.into());
        }
    }

    fn gauges<Of>(&mut self, gauges: &[Definition<Of, usize>], labels: &[Label], of: &Of) {
        for (name, _, value) in gauges {
            add(&mut self.gauges, name, labels.to_vec(), value(of) as u128 * GAUGE_UNIT);
        }
    }
}

fn in_gauge_units(value: f64) -> u128 {
    (value * GAUGE_UNIT as f64).round() as u128
}

fn add(values: &mut Values, name: &'static str, labels: Vec<Label>, value: u128) {
    *values.entry(Series { name, labels }).or_default() += value;
}

fn with(labels: &[Label], key: &'static str, value: &str) -> Vec<Label> {
    labels.iter().cloned().chain([(key, value.into())]).collect()
}
