//! The pipelines and helpers that the modules share.

use std::pin::pin;

use futures_util::poll;
use workload::{Error, ErrorKind, Pipeline, Stats, WorkloadManager, pipeline_config};
use workload_tests::Gate;

/// Takes the workloads that name no pipeline.
#[pipeline_config(default, max_concurrent = 16)]
pub struct Roomy;

/// Refuses all else while one piece of work runs.
#[pipeline_config(max_concurrent = 1, queue = Unqueued)]
pub struct Single;

#[derive(Debug, PartialEq)]
pub enum ApiError {
    Own,
    Refused(ErrorKind),
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::Refused(error.kind())
    }
}

pub fn manager() -> WorkloadManager {
    workload_tests::checked_builder().build().unwrap()
}

pub fn stats_of(manager: &WorkloadManager, workload: &str) -> Stats {
    manager.workload_named(workload).unwrap().stats()
}

/// Takes one of the pipeline's slots, until the gate is opened.
pub fn occupy(pipeline: &Pipeline) -> Gate {
    let gate = Gate::new();
    pipeline.spawn(gate.job()).detach();
    gate.await_arrivals(1);
    gate
}

/// Is pending at its first poll only.
pub async fn yield_once() {
    let mut has_yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return std::task::Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await
}

/// Awaits work of `Single` that yields once, and checks that it has the slot just for that long.
pub async fn assert_holds_a_slot<T>(work: impl Future<Output = T>) -> T {
    let manager = manager();
    let running = || manager.pipeline::<Single>().stats().running;
    let mut work = pin!(manager.scope_future(work));
    assert_eq!(running(), 0);
    assert!(poll!(&mut work).is_pending());
    assert_eq!(running(), 1);
    let output = work.await;
    assert_eq!(running(), 0);
    output
}
