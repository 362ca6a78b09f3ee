use workload::{pipeline_config, static_workload, workload_mapping};

#[pipeline_config]
struct Api;

#[static_workload(pipeline = Api)]
struct Exports;

#[workload_mapping(routes = ["/a"])]
struct NoTarget;

#[workload_mapping(pipeline = Api, workload = Exports, routes = ["/b"])]
struct TwoTargets;

#[workload_mapping(pipeline = Api)]
fn nothing_mapped() {}

fn main() {}
