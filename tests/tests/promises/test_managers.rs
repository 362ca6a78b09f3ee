//! Scoped and inline managers, which let users test their own code.

use std::thread;

use workload::{ErrorKind, ManualClock, WorkloadManager, pipeline_config, static_workload};
use workload_tests::{Errors, assert_at_rest, block_on};

use crate::support::*;

// Every manager of this binary has it, so it keeps to a lane whose threads no test counts.
#[pipeline_config(lane = WellBehaved, max_concurrent = 1)]
struct Annotated;

#[static_workload(pipeline = Annotated)]
fn count_down(n: u32) -> u32 {
    if n == 0 { 0 } else { count_down(n - 1).wait().unwrap() + 1 }
}

#[static_workload(pipeline = Annotated)]
async fn relay(n: u32) -> u32 {
    count_down(n).await.unwrap()
}

fn private() -> WorkloadManager {
    WorkloadManager::builder().build().unwrap()
}

fn completed(manager: &WorkloadManager) -> u64 {
    manager.pipeline::<Annotated>().stats().completed
}

#[test]
fn a_scope_is_inherited_by_nested_work_and_the_innermost_wins() {
    let (outer, inner) = (private(), private());
    outer.scope(|| {
        assert_eq!(inner.scope(|| count_down(4)).wait().unwrap(), 4);
        assert_eq!(count_down(1).wait().unwrap(), 1);
    });
    assert_eq!([&outer, &inner, workload::manager()].map(completed), [2, 5, 0]);
}

#[test]
fn a_scope_ends_with_a_panic() {
    let (outer, inner) = (private(), private());
    outer.scope(|| {
        let body = std::panic::AssertUnwindSafe(|| inner.scope(boom));
        assert!(std::panic::catch_unwind(body).is_err());
        count_down(0).wait().unwrap();
    });
    assert_eq!([&outer, &inner].map(completed), [1, 0]);
}

#[test]
fn a_scoped_future_keeps_its_manager_on_any_thread() {
    let manager = private();
    let holder = occupy(&manager.pipeline::<Annotated>());
    let future = submitted(Box::pin(manager.scope_future(relay(2))));
    drop(holder);
    assert_eq!(thread::spawn(|| block_on(future)).join().unwrap().unwrap(), 2);
    assert_eq!(completed(&manager), 4);
}

#[test]
fn an_inline_manager_runs_closures_on_the_submitter_with_no_thread() {
    let (builder, os) = workload_tests::Os::under(builder(|p| p).inline());
    let ((manager, pipeline), errors) = (build(builder), Errors::default());
    let task = pipeline.spawn(|| thread::current().id());
    assert_eq!(pipeline.stats().completed, 1);
    assert_eq!(task.wait().unwrap(), thread::current().id());
    assert_eq!(manager.scope(|| count_down(5)).wait().unwrap(), 5);
    pipeline.execute(errors.handler(), boom);
    assert_eq!(errors.drain().len(), 1);
    assert_eq!(os.threads_asked_for(), 0);
}

#[test]
fn limits_queues_and_expiry_work_inline() {
    let (clock, errors) = (ManualClock::new(), Errors::default());
    let builder = builder(|p| p.max_concurrent(1).max_queue_depth(10_000).max_latency(SECOND));
    let (_, pipeline) = build(builder.inline().clock(&clock));
    let holder = occupy(&pipeline);
    pipeline.execute(errors.handler(), never_runs);
    clock.advance(SECOND);
    (0..10_001).for_each(|_| pipeline.execute(errors.handler(), || ()));
    let kinds: Vec<_> = errors.drain().iter().map(workload::Error::kind).collect();
    assert_eq!(kinds, [ErrorKind::Expired, ErrorKind::Rejected]);
    drop(holder);
    assert_eq!(pipeline.stats().completed, 10_000);
    assert_at_rest(&pipeline.stats());
}
