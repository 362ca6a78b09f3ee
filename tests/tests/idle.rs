//! Promise 10, as the OS sees it. It watches every thread, so it has a process to itself.
#![cfg(target_os = "linux")]

use std::time::Duration;
use std::{fs, thread};

use workload::{ErrorKind, Lane, WorkloadManager};
use workload_tests::{Errors, Gate, eventually, library_threads};

/// For each of the library's threads, whether it sleeps and how often it has left a core.
fn activity() -> Vec<String> {
    let status = library_threads().into_iter().flat_map(|it| fs::read_to_string(it.join("status")));
    let is_telling = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
    status.map(|status| status.lines().filter(is_telling).collect()).collect()
}

#[test]
fn an_idle_manager_never_wakes() {
    let brief = Duration::from_millis(5);
    let manager = WorkloadManager::builder()
        .add_pipeline("p", |p| p.max_concurrent(1).max_latency(brief).keep_alive(Duration::MAX))
        .lane(Lane::BestEffort, |lane| lane.watchdog(brief))
        .on_incident(|_| ())
        .build()
        .unwrap();
    assert!(library_threads().is_empty());

    let (pipeline, gate, errors) =
        (manager.pipeline_named("p").unwrap(), Gate::new(), Errors::default());
    let stuck = pipeline.spawn(gate.job());
    pipeline.execute(errors.handler(), || ());
    assert_eq!(errors.next().0.kind(), ErrorKind::Expired);
    gate.open();
    stuck.wait().unwrap();

    // The timer and the handlers' threads end, and the worker sleeps on. Only time can show that.
    eventually(|| {
        let before = activity();
        thread::sleep(Duration::from_millis(1500));
        before.len() == 1 && before[0].contains("sleeping") && before == activity()
    });
}
