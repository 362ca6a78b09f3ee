//! A builder can become the global manager once. It has a process to itself.

use std::ptr;

use workload::{WorkloadManager, pipeline_config, static_workload};

#[pipeline_config(max_concurrent = 3)]
struct Reports;

#[static_workload(pipeline = Reports)]
fn render() {}

#[test]
fn the_first_good_builder_wins_and_the_next_is_told_so() {
    let limited = |to| WorkloadManager::builder().pipeline("Reports", |it| it.max_concurrent(to));
    assert!(limited(0).init().unwrap_err().to_string().contains("must be above zero"));
    let global = limited(5).init().unwrap();
    assert!(ptr::eq(global, workload::manager()));

    let (error, line) = (limited(9).init().unwrap_err().to_string(), line!());
    let expected = format!("{}:{line}: the global manager exists already", file!());
    assert!(error.contains(&expected), "{error}");

    render().wait().unwrap();
    let stats = global.pipeline::<Reports>().stats();
    assert_eq!((stats.submitted, stats.limit), (1, 5));
}
