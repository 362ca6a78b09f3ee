//! `manager()` builds the global manager at first use. It has a process to itself.

use std::sync::Barrier;
use std::{ptr, thread};

use workload::{WorkloadManager, pipeline_config, static_workload};

#[pipeline_config(max_concurrent = 3)]
struct Reports;

#[static_workload(pipeline = Reports)]
fn render() -> u8 {
    7
}

#[test]
fn racing_first_uses_share_one_manager() {
    let start = Barrier::new(8);
    let first_use = || {
        start.wait();
        assert_eq!(render().wait().unwrap(), 7);
        workload::manager()
    };
    let seen = thread::scope(|scope| [(); 8].map(|()| scope.spawn(first_use)).map(|it| it.join()));
    let global = workload::init().unwrap();
    assert!(seen.into_iter().all(|it| ptr::eq(it.unwrap(), global)));
    let stats = global.pipeline::<Reports>().stats();
    assert_eq!((stats.submitted, stats.limit), (8, 3));

    // A private manager takes nothing from it, and it is too late to build another.
    let private = WorkloadManager::builder().build().unwrap();
    private.scope(|| render().wait()).unwrap();
    assert_eq!(WorkloadManager::current().pipeline::<Reports>().stats().submitted, 8);
    let error = WorkloadManager::builder().init().unwrap_err().to_string();
    assert!(error.contains("exists already"), "{error}");
}
