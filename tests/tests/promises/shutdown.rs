//! Draining a manager.

use std::future::ready;
use std::time::{Duration, Instant};

use workload::{ErrorKind, Lane, WhenFull};
use workload_tests::{
    Gate, PATIENCE, Poller, assert_at_rest, block_on, eventually, kind, one_pipeline, poll_once,
};

use crate::support::*;

#[test]
fn it_refuses_new_work_and_drains_the_accepted() {
    let (manager, pipeline, _) = on_manual_clock(|p| p.max_concurrent(1));
    let stuck = Stuck::new(&pipeline, 1);
    let queued = [(); 3].map(|()| pipeline.spawn(|| ()));
    let shutdown = submitted(manager.shutdown(SECOND));
    assert_eq!(failure(&mut pipeline.spawn(never_runs)), ErrorKind::ShutDown);
    assert_eq!(failure(&mut pipeline.run(ready(()))), ErrorKind::ShutDown);
    stuck.finish();
    assert!(block_on(shutdown).is_clean());
    finish_all(queued);
    assert_at_rest(&pipeline.stats());
    eventually(|| manager.lane(Lane::BestEffort).threads() == 0);
}

#[test]
fn it_admits_nested_work_in_any_lane() {
    let (manager, pipeline) = build(builder(|p| p).add_pipeline("io", |p| p.lane(Lane::WillBlock)));
    let (io, outer, inner) = (manager.pipeline_named("io").unwrap(), Gate::new(), Gate::new());
    let (wait_for_shutdown, child) = (outer.job(), inner.job());
    let parent = pipeline.spawn(move || (wait_for_shutdown(), io.spawn(child)).1);
    let shutdown = manager.shutdown(PATIENCE);
    outer.open();
    let child = block_on(parent).unwrap();
    let shutdown = submitted(shutdown);
    inner.open();
    assert!(shutdown.wait().is_clean());
    finish_all([child]);
}

#[test]
fn a_stuck_job_is_named_when_the_time_is_up() {
    const ALLOWED: Duration = Duration::from_millis(100);
    let (manager, _) = build(builder(|p| p).add_workload("export", |w| w.pipeline("p")));
    let gate = Gate::new();
    let stuck = manager.workload_named("export").unwrap().spawn(gate.job());
    gate.await_arrivals(1);
    let began = Instant::now();
    let report = manager.shutdown(ALLOWED).wait();
    assert!(began.elapsed() >= ALLOWED);
    assert!(!report.is_clean());
    assert!(report.to_string().contains(r#""export" in "p""#), "{report}");
    gate.open();
    finish_all([stuck]);
}

#[test]
fn at_the_time_out_it_fails_what_is_queued_or_blocked() {
    let (manager, pipeline, clock) =
        on_manual_clock(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block));
    let stuck = Stuck::new(&pipeline, 1);
    let (mut queued, mut blocked_future) = (pipeline.spawn(never_runs), occupy(&pipeline));
    let inner = pipeline.clone();
    let blocked_thread = std::thread::spawn(move || inner.spawn(never_runs).wait());
    eventually(|| pipeline.stats().blocked == 2);

    let (poller, mut shutdown) = (Poller::new(), manager.shutdown(SECOND));
    assert!(poller.poll(&mut shutdown).is_pending());
    clock.advance(SECOND - NANOSECOND);
    assert!(!poller.is_woken());
    clock.advance(NANOSECOND);
    assert!(poller.is_woken());
    let report = shutdown.wait();
    assert_eq!((report.refused(), report.still_running().len()), (3, 1));
    assert_eq!([failure(&mut queued), failure(&mut blocked_future)], [ErrorKind::ShutDown; 2]);
    assert_eq!(kind(blocked_thread.join().unwrap()), ErrorKind::ShutDown);
    stuck.finish();
    assert_at_rest(&pipeline.stats());
}

#[test]
fn after_the_time_out_even_nested_work_is_refused() {
    let (manager, pipeline) = one_pipeline(|p| p);
    let nested = pipeline.run(async {
        manager.shutdown(Duration::ZERO).await;
        pipeline.spawn(never_runs).await
    });
    assert_eq!(kind(block_on(nested).unwrap()), ErrorKind::ShutDown);
}

#[test]
fn the_earliest_time_out_holds_and_everyone_gets_the_report() {
    let (manager, pipeline, clock) = on_manual_clock(|p| p);
    let _holder = occupy(&pipeline);
    let shutdowns = [Duration::MAX, SECOND, 9 * SECOND].map(|timeout| manager.shutdown(timeout));
    clock.advance(SECOND);
    for shutdown in shutdowns.into_iter().chain([manager.shutdown(SECOND)]) {
        assert_eq!(block_on(shutdown).still_running().len(), 1);
    }
}

#[test]
fn it_waits_for_error_handlers() {
    let ((manager, pipeline), gate) = (one_pipeline(|p| p), Gate::new());
    let slow = gate.job();
    pipeline.execute(move |_| slow(), boom);
    gate.await_arrivals(1);
    let shutdown = submitted(manager.shutdown(PATIENCE));
    gate.open();
    assert!(block_on(shutdown).is_clean());
}

#[test]
fn the_last_result_comes_before_the_report() {
    for round in 0..100 {
        let ((manager, pipeline), gate) = (one_pipeline(|p| p), Gate::new());
        let pass = gate.job();
        let mut task = pipeline.spawn(move || (pass(), (round % 4 == 0).then(boom)));
        let shutdown = manager.shutdown(PATIENCE);
        gate.open();
        assert!(block_on(shutdown).is_clean());
        assert!(poll_once(&mut task).is_ready());
    }
}
