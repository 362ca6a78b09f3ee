//! The global manager reads the process's environment, and a private one does not.

use std::process::Command;
use std::{env, fs};

use workload::{WorkloadManager, pipeline_config};

#[pipeline_config(max_concurrent = 1, max_queue_depth = 1)]
struct Reports;

const IS_CHILD: &str = "GLOBAL_ENVIRONMENT_CHILD";

/// A process cannot safely set its own variables, so the test runs itself again with them.
#[test]
fn only_the_global_manager_reads_the_variables() {
    if env::var_os(IS_CHILD).is_some() {
        return in_the_child();
    }
    let folder = tempfile::tempdir().unwrap();
    let text = "[pipeline.Reports]\nmax_concurrent = 2\nmax_queue_depth = 20\n";
    fs::write(folder.path().join("workload.toml"), text).unwrap();
    let child = Command::new(env::current_exe().unwrap())
        .current_dir(folder.path())
        .env(IS_CHILD, "1")
        .env("WORKLOAD_CONFIG", "workload.toml")
        .env("WORKLOAD_PIPELINE_REPORTS_MAX_CONCURRENT", "3")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && report.contains("1 passed"), "{report}");
}

fn in_the_child() {
    let limits = |manager: &WorkloadManager| {
        let stats = manager.pipeline::<Reports>().stats();
        (stats.limit, stats.room)
    };
    assert_eq!(limits(workload::manager()), (3, 20));
    assert_eq!(limits(&WorkloadManager::builder().build().unwrap()), (1, 1));

    // A relative path keeps the meaning that it had at start-up.
    fs::write("workload.toml", "pipeline.Reports.max_queue_depth = 30").unwrap();
    env::set_current_dir("..").unwrap();
    workload::manager().reload().unwrap();
    assert_eq!(limits(workload::manager()), (3, 30));
}
