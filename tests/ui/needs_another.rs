use workload::{pipeline_config, static_workload};

#[pipeline_config(rate = "50")]
struct NoSpan;

#[pipeline_config(burst = 5)]
struct NoRate;

#[pipeline_config]
struct Calls;

#[static_workload(breaker_open_for = "1s")]
fn no_breaker() {}

#[static_workload(lane = WillBlock, pipeline = Calls)]
fn two_pipelines() {}

#[static_workload(pipeline = Calls, max_latency = "1s")]
fn not_its_pipeline() {}

#[static_workload(cost = 5)]
struct NoArguments;

#[static_workload(cost = name)]
fn not_a_number(name: String) {}

#[static_workload(partition = id)]
fn anything_with_display_is_fine(id: f64) {}

#[static_workload(fleet, partition = host)]
fn shared_hosts(host: String) {}

#[pipeline_config(fleet_floor = 2)]
struct NoFleet;

fn main() {}
