//! When the OS refuses a thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use workload::{Builder, ErrorKind, IncidentKind, ManualClock, Pipeline, WorkloadManager};
use workload_tests::{Errors, Gate, Os, assert_at_rest, block_on, kind, receive};

use crate::support::*;

fn under_os(builder: Builder) -> (WorkloadManager, Pipeline, Arc<Os>) {
    let (builder, os) = Os::under(builder);
    let (manager, pipeline) = build(builder);
    (manager, pipeline, os)
}

#[test]
fn with_no_worker_the_work_fails_and_the_next_submission_works() {
    let ((_, pipeline, os), errors) = (under_os(builder(|p| p)), Errors::default());
    os.refuse_threads(true);
    assert_eq!(kind(block_on(pipeline.spawn(never_runs))), ErrorKind::NoThread);
    pipeline.execute(errors.handler(), never_runs);
    assert_eq!(errors.next().0.kind(), ErrorKind::NoThread);
    os.refuse_threads(false);
    finish_all([pipeline.spawn(|| ())]);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_whole_queue_fails_in_turn() {
    let (_, pipeline, os) = under_os(builder(|p| p.max_concurrent(1).max_queue_depth(5000)));
    let holder = occupy(&pipeline);
    let tasks: Vec<_> = (0..5000).map(|_| pipeline.spawn(never_runs)).collect();
    os.refuse_threads(true);
    drop(holder);
    tasks.into_iter().for_each(|task| assert_eq!(kind(block_on(task)), ErrorKind::NoThread));
    assert_at_rest(&pipeline.stats());
}

#[test]
fn with_a_busy_worker_the_work_waits_briefly_for_it_or_for_a_new_thread() {
    let clock = ManualClock::new();
    let (_, pipeline, os) = under_os(builder(|p| p).clock(&clock));
    let stuck = Stuck::new(&pipeline, 1);
    os.refuse_threads(true);
    let gives_up = submitted(pipeline.spawn(never_runs));
    clock.advance(SECOND);
    assert_eq!(kind(block_on(gives_up)), ErrorKind::NoThread);

    clock.advance(SECOND);
    let gets_the_worker = submitted(pipeline.spawn(|| ()));
    stuck.gate.open();
    finish_all([gets_the_worker]);

    let stuck_again = Stuck::new(&pipeline, 1);
    let gets_a_new_thread = submitted(pipeline.spawn(|| ()));
    os.refuse_threads(false);
    clock.advance(SECOND);
    finish_all([gets_a_new_thread]);
    [stuck, stuck_again].into_iter().for_each(Stuck::finish);
}

#[test]
fn a_timer_without_a_thread_is_reported_and_catches_up() {
    let (note, incidents) = mpsc::channel();
    let (_, pipeline, os) = under_os(
        builder(|p| p.max_concurrent(1).max_latency(Duration::from_millis(5)))
            .on_incident(move |incident| _ = note.send(incident.kind())),
    );
    let _holder = occupy(&pipeline);
    os.refuse_threads(true);
    let late = pipeline.spawn(never_runs);
    assert_eq!(receive(&incidents), IncidentKind::NoTimer);
    os.refuse_threads(false);
    for task in [pipeline.spawn(never_runs), late] {
        assert_eq!(kind(block_on(task)), ErrorKind::Expired);
    }
}

#[test]
fn a_shutdown_without_a_timer_does_not_hang() {
    let (manager, pipeline, os) = under_os(builder(|p| p).on_incident(|_| ()));
    let _holder = occupy(&pipeline);
    os.refuse_threads(true);
    assert_eq!(block_on(manager.shutdown(SECOND)).still_running().len(), 1);
}

#[test]
fn a_closure_whose_thread_was_refused_goes_before_later_arrivals() {
    let clock = ManualClock::new();
    let (builder, os) = Os::under(workload_tests::checked_builder().clock(&clock));
    let manager = builder.add_pipeline("p", |it| it.max_concurrent(2)).build().unwrap();
    let (pipeline, gate) = (manager.pipeline_named("p").unwrap(), Gate::new());
    let first = pipeline.spawn(gate.job());
    gate.await_arrivals(1);
    os.refuse_threads(true);

    let (sender, started) = mpsc::channel();
    let spawn = |place| {
        let sender = sender.clone();
        pipeline.spawn(move || sender.send(place).unwrap())
    };
    let tasks: Vec<_> = (0..5).map(spawn).collect();
    gate.open();
    first.wait().unwrap();
    tasks.into_iter().for_each(|task| task.wait().unwrap());
    assert_eq!(started.try_iter().collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
}
