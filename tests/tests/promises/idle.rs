//! Promise 10: no thread before first use. `tests/idle.rs` watches a whole process for wake-ups.

use std::future::ready;
use std::sync::mpsc;
use std::time::Duration;

use workload::{Lane, RequestType};
use workload_tests::{Gate, Os, eventually, receive};

use crate::support::*;

#[test]
fn no_thread_starts_until_a_closure_needs_one() {
    let (builder, os) = Os::under(
        builder(|p| p.core_threads(4).max_latency(SECOND).keys(["k"]))
            .lane(Lane::BestEffort, |lane| lane.watchdog(SECOND)),
    );
    let (manager, pipeline) = build(builder);
    assert!(!manager.is_pipeline_overloaded(&RequestType::key("k")));
    retune(&manager, |p| p.max_concurrent(8));
    manager.dump();
    finish_all([pipeline.run(ready(()))]);
    assert_eq!(os.threads_asked_for(), 0);

    finish_all([pipeline.spawn(|| ())]);
    assert_eq!(manager.lane(Lane::BestEffort).peak_threads(), 1);
}

#[test]
fn an_unused_manager_shuts_down_without_a_thread() {
    let (builder, os) = Os::under(builder(|p| p));
    drain(&build(builder).0);
    assert_eq!(os.threads_asked_for(), 0);
}

#[test]
fn threads_retire_after_keep_alive_and_start_again() {
    let (manager, pipeline) = build(builder(|p| p.keep_alive(Duration::from_millis(1))));
    for _ in 0..3 {
        Stuck::new(&pipeline, 3).finish();
        eventually(|| manager.lane(Lane::BestEffort).threads() == 0);
    }
}

#[test]
fn a_thread_that_finds_its_closure_gone_retires_as_soon() {
    let (asked, thread_is_asked_for) = mpsc::channel();
    let slow_os = Gate::new();
    let pass = slow_os.clone();
    let gate = std::sync::Arc::new(move || {
        let _ = asked.send(());
        pass.pass();
        Ok(())
    });
    let builder = builder(|p| p.max_concurrent(1).keep_alive(Duration::from_millis(1)));
    let (manager, pipeline) = build(workload_runtime::testing::with_thread_gate(builder, gate));
    let (holder, task) = (occupy(&pipeline), pipeline.spawn(|| ()));
    let starter = std::thread::spawn(|| drop(holder));
    receive(&thread_is_asked_for);
    assert!(task.cancel());
    slow_os.open();
    starter.join().unwrap();
    let began = std::time::Instant::now();
    eventually(|| manager.lane(Lane::BestEffort).threads() == 0);
    assert!(began.elapsed() < 50 * SECOND, "it stayed for the default keep_alive");
}

#[test]
fn a_dropped_manager_finishes_its_work_and_ends_its_threads() {
    let (note, stopped) = mpsc::channel();
    let (manager, pipeline) = build(
        builder(|p| p.max_concurrent(1).keep_alive(3600 * SECOND))
            .lane(Lane::BestEffort, |l| l.on_thread_stop(move || _ = note.send(()))),
    );
    let (stuck, queued) = (Stuck::new(&pipeline, 1), pipeline.spawn(|| ()));
    drop((manager, pipeline));
    stuck.finish();
    finish_all([queued]);
    receive(&stopped);
}
