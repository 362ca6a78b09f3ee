use workload::{elastic_workload, pipeline_config, static_workload};

const NONE: usize = 0;

#[pipeline_config(core_threads = 2, max_concurrent = 0)]
struct Literal;

#[pipeline_config(core_threads = NONE)]
struct Constant;

#[static_workload(pipeline = Literal, weight = 0)]
fn weightless() {}

#[elastic_workload(pipeline = Literal, min_concurrent = 0)]
fn floorless() {}

fn main() {}
