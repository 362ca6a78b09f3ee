//! Producers and probes that the modules share.
//!
//! The pipeline `p` is alone in the default lane, so `set_max_running` says exactly how many
//! threads a test has.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ThreadId};

use workload::{
    AdaptiveExecutionStrategy, Builder, ErrorKind, InvocationType, Job, Pipeline, PipelineSettings,
    Producer, StrategyCounts, WorkloadManager, is_non_blocking,
};
use workload_tests::{assert_at_rest, eventually, poll_once};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Pc,
    Pic,
    Pec,
    Epc,
}

/// One entry for each job that the strategy has handled, in the order of `Mode`.
pub fn modes(strategy: &AdaptiveExecutionStrategy) -> Vec<Mode> {
    let StrategyCounts { pc, pic, pec, epc, .. } = strategy.counts();
    let counts = [(Mode::Pc, pc), (Mode::Pic, pic), (Mode::Pec, pec), (Mode::Epc, epc)];
    counts.into_iter().flat_map(|(mode, count)| (0..count).map(move |_| mode)).collect()
}

pub fn build(
    builder: Builder,
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> (WorkloadManager, Pipeline) {
    let manager = builder.add_pipeline("p", set).build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    (manager, pipeline)
}

/// Produces these jobs, and is dry from then on.
pub fn listed(jobs: impl IntoIterator<Item = Job>) -> impl Producer {
    let mut jobs = Vec::from_iter(jobs).into_iter();
    move || jobs.next()
}

/// Produces what has been sent so far.
pub fn fed() -> (Sender<Job>, impl Producer) {
    let (feed, jobs) = channel();
    (feed, move || jobs.try_recv().ok())
}

/// How a job found itself running.
#[derive(Debug, PartialEq)]
pub struct Ran {
    pub thread: ThreadId,
    pub non_blocking: bool,
}

impl Ran {
    pub fn here() -> Self {
        Self { thread: thread::current().id(), non_blocking: is_non_blocking() }
    }
}

pub fn probe(invocation: InvocationType) -> (Job, Receiver<Ran>) {
    let (report, ran) = channel();
    (Job::new(invocation, move || report.send(Ran::here()).unwrap()), ran)
}

pub fn with_errors(job: Job) -> (Job, Receiver<ErrorKind>) {
    let (report, errors) = channel();
    (job.on_error(move |error| report.send(error.kind()).unwrap()), errors)
}

/// Holds a slot, and no thread, until it is dropped.
pub fn take_slot(pipeline: &Pipeline) -> impl Sized + use<> {
    let mut holder = Box::pin(pipeline.run(std::future::pending::<()>()));
    assert!(poll_once(&mut holder).is_pending());
    holder
}

/// Waits until the default lane has no work, and checks that the pipeline's figures add up.
#[track_caller]
pub fn settle(manager: &WorkloadManager, pipeline: &Pipeline) {
    eventually(|| manager.default_lane().active() == 0);
    assert_at_rest(&pipeline.stats());
}
