//! The program that the tests configure, and what they share.

use std::fmt::Debug;
use std::fs;
use std::future::{Pending, pending};
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use tempfile::TempDir;
use workload::{
    Builder, ConfigError, Pipeline, RequestType, Run, WorkloadManager, elastic_workload,
    pipeline_config, static_workload, workload_mapping,
};
use workload_tests::poll_once;

pub const REPORTS_LINE: u32 = line!() + 1;
#[pipeline_config(lane = WillBlock, max_concurrent = 2, max_queue_depth = 8, max_latency = "1h")]
pub struct Reports;

#[pipeline_config(default, max_concurrent = 40)]
pub struct PartnerCalls;

#[static_workload(pipeline = Reports)]
pub fn render() {}

#[elastic_workload(min_concurrent = 2, retry = 0)]
pub async fn quote() -> std::io::Result<()> {
    Ok(())
}

#[workload_mapping(pipeline = Reports, routes = ["/reports"], keys = ["nightly"])]
fn _report_traffic() {}

pub const SECOND: Duration = Duration::from_secs(1);

pub fn builder() -> Builder {
    WorkloadManager::builder()
}

/// A configuration file named `workload.toml`.
pub struct File {
    pub folder: TempDir,
}

impl File {
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        let file = Self { folder: tempfile::tempdir().unwrap() };
        file.write(content);
        file
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("workload.toml")
    }

    pub fn write(&self, content: impl AsRef<[u8]>) {
        fs::write(self.path(), content).unwrap();
    }

    pub fn builder(&self) -> Builder {
        builder().config_file(self.path())
    }
}

pub fn from_file(content: impl AsRef<[u8]>) -> Result<WorkloadManager, ConfigError> {
    File::new(content).builder().build()
}

pub fn from_variables(variables: &[(&str, &str)]) -> Result<WorkloadManager, ConfigError> {
    builder().environment(variables.iter().copied()).build()
}

/// There are just these problems, in this order, each with the given words in it.
#[track_caller]
pub fn assert_problems(result: Result<impl Debug, ConfigError>, expected: &[&str]) {
    let error = result.expect_err(&format!("expected {expected:#?}"));
    let are_alike = error.problems().zip(expected).all(|(problem, words)| problem.contains(words));
    assert!(are_alike && error.problems().count() == expected.len(), "{error}\n{expected:#?}");
}

/// The effective configuration, without its origins.
pub fn effective(manager: &WorkloadManager) -> toml::Table {
    manager.effective_config().parse().unwrap()
}

/// The name of the pipeline that takes a route such as `/a`, or a key.
pub fn destination(manager: &WorkloadManager, name: &str) -> Option<String> {
    let request =
        if name.starts_with('/') { RequestType::http("GET", name) } else { RequestType::key(name) };
    let result = manager.submit(&request, || std::panic::resume_unwind(Box::new(()))).wait();
    result.unwrap_err().pipeline().map(str::to_owned)
}

pub type Held = Pin<Box<Run<Pending<()>>>>;

/// Submits futures that never end, so they keep their slots or places until they are dropped.
/// Returns those that were accepted.
pub fn offer(count: usize, run: impl Fn(Pending<()>) -> Run<Pending<()>>) -> Vec<Held> {
    let mut held: Vec<_> = (0..count).map(|_| Box::pin(run(pending()))).collect();
    held.retain_mut(|it| poll_once(it).is_pending());
    held
}

pub fn hold(pipeline: &Pipeline, count: usize) -> Vec<Held> {
    offer(count, |work| pipeline.run(work))
}

/// How much runs and how much waits.
pub fn load(pipeline: &Pipeline) -> (usize, usize) {
    let stats = pipeline.stats();
    (stats.running, stats.queued)
}

/// The load of `Reports` when it is offered more than it takes.
pub fn capacity(manager: &WorkloadManager) -> (usize, usize) {
    let reports = manager.pipeline::<Reports>();
    let _held = hold(&reports, 100);
    load(&reports)
}
