//! `init()` returns the report that `manager()` panics with. It has a process to itself.

use std::panic;

use workload::{RequestType, WorkloadManager, pipeline_config};

#[pipeline_config(default)]
struct Ours;

#[pipeline_config(default)]
struct Theirs;

#[test]
fn a_bad_configuration_is_reported_until_a_builder_mends_it() {
    let report = workload::init().unwrap_err().to_string();
    assert!(report.contains("both the default pipeline"), "{report}");
    assert_eq!(workload::init().unwrap_err().to_string(), report);
    let panic = panic::catch_unwind(|| drop(workload::manager().clone())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&report));

    WorkloadManager::builder().default_pipeline("Theirs").init().unwrap();
    let global = workload::init().unwrap();
    global.submit(&RequestType::key("any"), || ()).wait().unwrap();
    assert_eq!(global.pipeline::<Ours>().stats().submitted, 0);
    assert_eq!(global.pipeline::<Theirs>().stats().submitted, 1);
}
