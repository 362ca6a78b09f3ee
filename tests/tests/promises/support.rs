//! Set-ups that most of these tests share.

use std::future::{Pending, pending};
use std::task::Poll;
use std::time::Duration;

use workload::{
    Builder, Error, ErrorKind, ManualClock, Pipeline, PipelineSettings, QueueDiscipline, Run,
    Settings, Task, WorkloadManager,
};
use workload_tests::{Gate, PATIENCE, block_on, poll_once};

pub const SECOND: Duration = Duration::from_secs(1);
pub const NANOSECOND: Duration = Duration::from_nanos(1);

/// `AdaptiveLifo` sheds what waits, so a test that goes through these needs a stopped clock.
pub const QUEUES: [QueueDiscipline; 4] = [
    QueueDiscipline::Fifo,
    QueueDiscipline::Priority,
    QueueDiscipline::Fair,
    QueueDiscipline::AdaptiveLifo,
];

/// A builder with a pipeline named `p`.
pub fn builder(set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> Builder {
    workload_tests::checked_builder().add_pipeline("p", set)
}

pub fn build(builder: Builder) -> (WorkloadManager, Pipeline) {
    let manager = builder.build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    (manager, pipeline)
}

pub fn on_manual_clock(
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> (WorkloadManager, Pipeline, ManualClock) {
    let clock = ManualClock::new();
    let (manager, pipeline) = build(builder(set).clock(&clock));
    (manager, pipeline, clock)
}

pub fn retune(manager: &WorkloadManager, set: impl FnOnce(PipelineSettings) -> PipelineSettings) {
    manager.retune(Settings::new().pipeline("p", set)).unwrap();
}

/// A future that has been submitted, and keeps its slot or its place until it is dropped.
#[track_caller]
pub fn occupy(pipeline: &Pipeline) -> Run<Pending<()>> {
    submitted(pipeline.run(pending()))
}

#[track_caller]
pub fn submitted<F: Future + Unpin>(mut future: F) -> F {
    assert!(poll_once(&mut future).is_pending());
    future
}

/// Closures that have started, and run until the gate opens.
pub struct Stuck {
    pub gate: Gate,
    tasks: Vec<Task<()>>,
}

impl Stuck {
    #[track_caller]
    pub fn new(pipeline: &Pipeline, count: usize) -> Self {
        let gate = Gate::new();
        let tasks = (0..count).map(|_| pipeline.spawn(gate.job())).collect();
        gate.await_arrivals(count);
        Self { gate, tasks }
    }

    #[track_caller]
    pub fn finish(self) {
        self.gate.open();
        finish_all(self.tasks);
    }
}

#[track_caller]
pub fn finish_all<T>(work: impl IntoIterator<Item: Future<Output = Result<T, Error>>>) {
    for work in work {
        block_on(work).unwrap();
    }
}

/// How the work has failed already.
#[track_caller]
pub fn failure<T>(work: &mut (impl Future<Output = Result<T, Error>> + Unpin)) -> ErrorKind {
    match poll_once(work) {
        Poll::Ready(result) => workload_tests::kind(result),
        Poll::Pending => panic!("the work has no outcome yet"),
    }
}

/// Slots in use, and work in the queue.
pub fn load(pipeline: &Pipeline) -> (usize, usize) {
    let stats = pipeline.stats();
    (stats.running, stats.queued)
}

/// Shuts down, which waits for every handler and hook too.
#[track_caller]
pub fn drain(manager: &WorkloadManager) {
    let report = block_on(manager.shutdown(PATIENCE));
    assert!(report.is_clean(), "{report}");
}

pub fn never_runs() {
    unreachable!("this work should not have started");
}

/// A panic that prints nothing.
pub fn boom() {
    std::panic::resume_unwind(Box::new("boom"));
}
