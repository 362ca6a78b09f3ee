//! What the tests share. The manual's pages are included here, so that their examples are tests.

pub mod driver;
mod gate;
mod manual;
mod probes;

use std::pin::Pin;
use std::sync::mpsc::Receiver;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

pub use gate::Gate;
pub use probes::*;
use workload::{Builder, Error, ErrorKind, Pipeline, PipelineSettings, Stats, WorkloadManager};
use workload_runtime::testing::{Testing, with_testing};

/// How long a test waits for what must happen before it calls that a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A builder whose manager checks the scheduler's invariants after every step.
pub fn checked_builder() -> Builder {
    let testing = Testing { checks_invariants: true, ..Testing::default() };
    with_testing(WorkloadManager::builder(), testing)
}

/// A private manager with one more pipeline, named `p`.
pub fn one_pipeline(
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> (WorkloadManager, Pipeline) {
    let manager = checked_builder().add_pipeline("p", set).build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    (manager, pipeline)
}

#[track_caller]
pub fn receive<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(PATIENCE).expect("nothing was sent")
}

/// For a state that another thread is sure to reach, but has no way to signal.
#[track_caller]
pub fn eventually(mut reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !reached() {
        assert!(began.elapsed() < PATIENCE, "the state was never reached");
        // On a busy machine, a yield would give away a whole time slice.
        std::thread::sleep(Duration::from_micros(20));
    }
}

pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
pub fn kind<T>(result: Result<T, Error>) -> ErrorKind {
    result.err().expect("the work should have failed").kind()
}

/// Checks that nothing runs or waits, and that each submission has had one outcome.
#[track_caller]
pub fn assert_at_rest(stats: &Stats) {
    let Stats { completed, rejected, expired, cancelled, panicked, timed_out, .. } = stats;
    assert_eq!(
        (stats.running, stats.queued, stats.blocked, stats.threads),
        (0, 0, 0, 0),
        "{stats:?}"
    );
    let outcomes = completed + rejected + expired + cancelled + panicked + timed_out;
    assert_eq!((stats.submitted, stats.cost), (outcomes, 0), "{stats:?}");
}

/// The number in an environment variable, for making a seeded test longer.
pub fn env_or(name: &str, default: u64) -> u64 {
    let Ok(text) = std::env::var(name) else { return default };
    text.replace('_', "").parse().unwrap_or_else(|_| panic!("{name} must be a number: {text:?}"))
}
