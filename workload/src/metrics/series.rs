//! Which series there are, and their values in a snapshot.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Key, Label, Recorder, Unit};
use workload_runtime::private::{
    LaneSnapshot, PipelineSnapshot, Snapshot, StrategySnapshot, WorkloadSnapshot,
};

use super::ledger::{Kind, Values};

/// A name, a description, and how to read it.
type Series<Of, Value> = (&'static str, &'static str, fn(&Of) -> Value);
type Times = Vec<(Duration, u64)>;

#[rustfmt::skip]
const LANE_GAUGES: [Series<LaneSnapshot, usize>; 4] = [
    ("workload_lane_running", "Closures running in the lane.", |it| it.running),
    ("workload_lane_queued", "Closures waiting in the lane.", |it| it.pending),
    ("workload_lane_limit", "The most closures that the lane runs at once.", |it| it.max_running),
    ("workload_lane_threads", "The lane's OS threads, idle ones included.", |it| it.threads),
];

#[rustfmt::skip]
const PIPELINE_GAUGES: [Series<PipelineSnapshot, usize>; 7] = [
    ("workload_pipeline_running", "The pipeline's slots in use.", |it| it.stats.running),
    ("workload_pipeline_queued", "Work in the pipeline's queue.", |it| it.stats.queued),
    ("workload_pipeline_limit", "The pipeline's slots.", |it| it.stats.limit),
    ("workload_pipeline_threads", "Lane threads that the pipeline uses.", |it| it.stats.threads),
    ("workload_pipeline_queue_limit", "The pipeline's max_queue_depth.", |it| it.max_queue_depth),
    ("workload_pipeline_blocked", "Submissions waiting for queue room.", |it| it.stats.blocked),
    ("workload_pipeline_overloaded", "1 if new work finds no room.", |it| it.overloaded.into()),
];

#[rustfmt::skip]
const WORKLOAD_GAUGES: [Series<WorkloadSnapshot, usize>; 4] = [
    ("workload_running", "The workload's slots in use.", |it| it.stats.running),
    ("workload_queued", "The workload's work in the queue.", |it| it.stats.queued),
    ("workload_limit", "The workload's fixed or elastic limit.", |it| it.stats.limit),
    ("workload_threads", "Lane threads that the workload uses.", |it| it.stats.threads),
];

type TimesOf = fn(&WorkloadSnapshot) -> &Times;

const HISTOGRAMS: [(&str, &str, TimesOf); 2] = [
    ("workload_wait_seconds", "Time from submission to start.", |it| &it.wait_times),
    ("workload_run_seconds", "Time from start to end.", |it| &it.run_times),
];

const SUBMITTED: (&str, &str) = ("workload_submitted_total", "Submissions, accepted or not.");
const OUTCOMES: (&str, &str) = ("workload_outcomes_total", "Submissions by how they ended.");
const JOBS: (&str, &str) = ("workload_strategy_jobs_total", "A strategy's jobs by mode.");

pub(super) fn describe(recorder: &dyn Recorder) {
    describe_gauges(recorder, &LANE_GAUGES);
    describe_gauges(recorder, &PIPELINE_GAUGES);
    describe_gauges(recorder, &WORKLOAD_GAUGES);
    for (name, help) in [SUBMITTED, OUTCOMES, JOBS] {
        recorder.describe_counter(name.into(), None, help.into());
    }
    for (name, help, _) in HISTOGRAMS {
        recorder.describe_histogram(name.into(), Some(Unit::Seconds), help.into());
    }
}

fn describe_gauges<Of>(recorder: &dyn Recorder, gauges: &[Series<Of, usize>]) {
    for &(name, help, _) in gauges {
        recorder.describe_gauge(name.into(), None, help.into());
    }
}

/// The places of a pipeline in its lane and of a workload in that, with its series. The labels
/// alone would not do, since a workload may be named as its pipeline is.
pub(super) type TimesKey = ([usize; 2], Key);

#[derive(Default)]
pub(super) struct Reading<'a> {
    pub(super) values: Values,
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
        for (index, workload) in pipeline.workloads.iter().enumerate() {
            self.workload([place, index], &with(labels, "workload", &workload.name), workload);
        }
    }

    fn workload(&mut self, place: [usize; 2], labels: &[Label], workload: &'a WorkloadSnapshot) {
        self.gauges(&WORKLOAD_GAUGES, labels, workload);
        self.add(Kind::Counter, SUBMITTED.0, labels.to_vec(), workload.stats.submitted);
        for &(outcome, count) in &workload.outcomes {
            self.add(Kind::Counter, OUTCOMES.0, with(labels, "outcome", outcome), count);
        }
        for (name, _, times) in HISTOGRAMS {
            self.times.push(((place, Key::from_parts(name, labels.to_vec())), times(workload)));
        }
    }

    fn strategy(&mut self, strategy: &StrategySnapshot) {
        let labels = with(&with(&[], "pipeline", &strategy.pipeline), "strategy", &strategy.name);
        for (mode, count) in strategy.modes() {
            self.add(Kind::Counter, JOBS.0, with(&labels, "mode", mode), count);
        }
    }

    fn gauges<Of>(&mut self, gauges: &[Series<Of, usize>], labels: &[Label], of: &Of) {
        for (name, _, value) in gauges {
            self.add(Kind::Gauge, name, labels.to_vec(), value(of) as u64);
        }
    }

    fn add(&mut self, kind: Kind, name: &'static str, labels: Vec<Label>, value: u64) {
        *self.values.entry((kind, Key::from_parts(name, labels))).or_default() += u128::from(value);
    }
}

fn with(labels: &[Label], key: &'static str, value: &str) -> Vec<Label> {
    labels.iter().cloned().chain([Label::new(key, Arc::<str>::from(value))]).collect()
}
