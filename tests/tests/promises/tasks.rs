//! The life of a `Task`.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use workload::{Error, ErrorKind, Pipeline, Task, WorkloadManager};
use workload_tests::{Errors, Gate, Poller, assert_at_rest, block_on, kind, receive};

use crate::support::*;

/// One slot, one place in the queue, and the errors that nobody observed.
fn watched() -> (WorkloadManager, Pipeline, Errors) {
    let unobserved = Errors::default();
    let builder = builder(|p| p.max_concurrent(1).max_queue_depth(1));
    let (manager, pipeline) = build(builder.on_unobserved_error(unobserved.hook()));
    (manager, pipeline, unobserved)
}

fn unobserved_kinds(manager: &WorkloadManager, unobserved: &Errors) -> Vec<ErrorKind> {
    drain(manager);
    unobserved.drain().iter().map(Error::kind).collect()
}

#[test]
fn tasks_and_errors_can_go_anywhere() {
    fn is_portable<T: Send + Sync + Unpin + 'static>() {}
    is_portable::<(Task<std::cell::Cell<u8>>, Error, Pipeline, WorkloadManager)>();
    let (_, pipeline, _) = watched();
    let error: Box<dyn std::error::Error + Send + Sync> =
        pipeline.spawn(boom).wait().unwrap_err().into();
    assert_eq!(error.to_string(), r#"work in pipeline "p" panicked: "boom""#);
}

#[test]
fn a_task_wakes_its_latest_poller() {
    let ((_, pipeline, _), gate) = (watched(), Gate::new());
    let (mut task, [old, new]) = (pipeline.spawn(gate.job()), [Poller::new(), Poller::new()]);
    assert!(old.poll(&mut task).is_pending() && new.poll(&mut task).is_pending());
    gate.open();
    new.await_wake();
    assert!(!old.is_woken());
    task.wait().unwrap();
}

#[test]
fn cancelling_withdraws_a_queued_closure_and_drops_it_at_once() {
    let (manager, pipeline, unobserved) = watched();
    let (holder, owned) = (occupy(&pipeline), Arc::new(()));
    let captured = Arc::clone(&owned);
    let task = pipeline.spawn(move || drop(captured));
    assert!(task.cancel());
    assert!(!task.cancel());
    assert_eq!((Arc::strong_count(&owned), load(&pipeline)), (1, (1, 0)));
    assert_eq!(kind(task.wait()), ErrorKind::Cancelled);
    assert!(pipeline.spawn(never_runs).cancel());
    drop(holder);
    assert_eq!(unobserved_kinds(&manager, &unobserved), []);
}

#[test]
fn cancelling_a_running_closure_only_tells_it() {
    let ((_, pipeline, _), gate) = (watched(), Gate::new());
    let pass = gate.job();
    let task = pipeline.spawn(move || {
        let before = workload::caller_is_gone();
        pass();
        (before, workload::caller_is_gone())
    });
    gate.await_arrivals(1);
    assert!(!task.cancel());
    gate.open();
    assert_eq!(task.wait().unwrap(), (false, true));
}

#[test]
fn cancelling_an_ended_task_touches_no_other() {
    let (_, pipeline, _) = watched();
    let ended = pipeline.spawn(|| 7);
    finish_all([pipeline.spawn(|| ())]);
    let (holder, queued) = (occupy(&pipeline), pipeline.spawn(|| ()));
    assert!(!ended.cancel());
    drop(holder);
    finish_all([queued]);
    assert_eq!(ended.wait().unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_time_out_withdraws_the_task_silently() {
    let (manager, pipeline, unobserved) = watched();
    let holder = occupy(&pipeline);
    assert!(tokio::time::timeout(SECOND, pipeline.spawn(never_runs)).await.is_err());
    assert_eq!((load(&pipeline), pipeline.stats().cancelled), ((1, 0), 1));
    drop(holder);
    assert_eq!(unobserved_kinds(&manager, &unobserved), []);
}

#[test]
fn a_task_that_is_dropped_unawaited_or_detached_runs_anyway() {
    let leave: [fn(Task<()>); 3] = [drop, Task::detach, |task| submitted(task).detach()];
    for leave in leave {
        let (_, pipeline, _) = watched();
        let (holder, (note, caller_is_gone)) = (occupy(&pipeline), mpsc::channel());
        leave(pipeline.spawn(move || note.send(workload::caller_is_gone()).unwrap()));
        drop(holder);
        assert!(!receive(&caller_is_gone));
    }
}

#[test]
fn the_hook_hears_once_of_each_error_that_nobody_awaited() {
    let (manager, pipeline, unobserved) = watched();
    let failed_already = pipeline.spawn(boom);
    finish_all([pipeline.spawn(|| ())]);
    drop(failed_already);
    assert_eq!(unobserved.next().0.kind(), ErrorKind::Panicked);

    let holder = occupy(&pipeline);
    pipeline.spawn(never_runs).detach();
    drop(pipeline.spawn(never_runs));
    assert_eq!(unobserved.next().0.kind(), ErrorKind::Rejected);
    retune(&manager, |p| p.max_latency(Duration::from_nanos(1)));
    drop(holder);
    assert_eq!(unobserved_kinds(&manager, &unobserved), [ErrorKind::Expired]);
}

#[test]
fn the_hook_does_not_hear_of_an_error_that_was_returned() {
    let (manager, pipeline, unobserved) = watched();
    assert_eq!(kind(pipeline.spawn(boom).wait()), ErrorKind::Panicked);
    assert_eq!(kind(block_on(pipeline.spawn(boom))), ErrorKind::Panicked);
    assert_eq!(unobserved_kinds(&manager, &unobserved), []);
}

#[test]
fn a_panic_after_the_caller_gave_up_is_not_lost() {
    let ((manager, pipeline, unobserved), gate) = (watched(), Gate::new());
    let pass = gate.job();
    let task = submitted(pipeline.spawn(move || (pass(), boom())));
    gate.await_arrivals(1);
    drop(task);
    gate.open();
    assert_eq!(unobserved_kinds(&manager, &unobserved), [ErrorKind::Panicked]);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_result_that_nobody_takes_is_dropped() {
    let ((manager, pipeline, _), value) = (watched(), Arc::new(()));
    let [detached, unread] = [(); 2].map(|()| Arc::clone(&value));
    pipeline.spawn(move || detached).detach();
    let task = pipeline.spawn(move || unread);
    drain(&manager);
    assert_eq!(Arc::strong_count(&value), 2);
    drop(task);
    assert_eq!(Arc::strong_count(&value), 1);
}
