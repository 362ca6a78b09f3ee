//! What `stats()` counts.

use std::future::pending;

use workload::{Stats, WorkloadManager};
use workload_tests::{assert_at_rest, block_on};

use crate::support::*;

fn outcomes(stats: &Stats) -> [u64; 5] {
    [stats.completed, stats.rejected, stats.expired, stats.cancelled, stats.panicked]
}

#[test]
fn each_outcome_has_its_own_count() {
    let (_, pipeline, clock) =
        on_manual_clock(|p| p.max_concurrent(1).max_queue_depth(3).max_latency(SECOND));
    finish_all([pipeline.spawn(|| ())]);
    (0..5).for_each(|_| assert!(block_on(pipeline.spawn(boom)).is_err()));
    let holder = occupy(&pipeline);
    (0..3).for_each(|_| assert!(pipeline.spawn(never_runs).cancel()));
    (0..5).for_each(|_| pipeline.execute(drop, never_runs));
    let busy = pipeline.stats();
    assert_eq!((busy.running, busy.queued, busy.limit, busy.room, busy.threads), (1, 3, 1, 0, 0));
    clock.advance(SECOND);
    drop(holder);
    assert_eq!(outcomes(&pipeline.stats()), [1, 2, 3, 4, 5]);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn asking_is_not_submitting() {
    let (_, pipeline, _) = on_manual_clock(|p| p.max_concurrent(1).max_queue_depth(0));
    let _holder = occupy(&pipeline);
    let before = pipeline.stats();
    assert!(pipeline.is_overloaded());
    assert_eq!(pipeline.stats(), before);
}

#[test]
fn a_pipelines_figures_include_its_workloads() {
    let manager = WorkloadManager::builder()
        .add_pipeline("p", |p| p.max_concurrent(5))
        .add_workload("w", |w| w.pipeline("p").max_concurrent(1))
        .build()
        .unwrap();
    let (pipeline, workload) =
        (manager.pipeline_named("p").unwrap(), manager.workload_named("w").unwrap());
    let _own = occupy(&pipeline);
    let _its = [(); 3].map(|()| submitted(workload.run(pending::<()>())));
    let figures = |stats: Stats| (stats.running, stats.queued, stats.limit, stats.submitted);
    assert_eq!(figures(workload.stats()), (1, 2, 1, 3));
    assert_eq!(figures(pipeline.stats()), (2, 2, 5, 4));
}

#[test]
fn wait_and_run_times_are_recent_and_close() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1));
    let stuck = Stuck::new(&pipeline, 1);
    let slow = clock.clone();
    let second = pipeline.spawn(move || slow.advance(5 * SECOND));
    clock.advance(2 * SECOND);
    stuck.finish();
    finish_all([second]);
    let stats = pipeline.stats();
    for (measured, seconds) in
        [(stats.wait_time.max, 2.0), (stats.run_time.p50, 2.0), (stats.run_time.max, 5.0)]
    {
        assert!((seconds..seconds * 1.07).contains(&measured.as_secs_f64()), "{stats:?}");
    }
    clock.advance(60 * SECOND);
    assert_eq!(pipeline.stats().run_time, Default::default());
}
