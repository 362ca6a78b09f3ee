use workload::{elastic_workload, pipeline_config};

const CORE: usize = 8;

#[pipeline_config(core_threads = CORE, max_concurrent = 4)]
struct Threads;

#[pipeline_config(queue = Fair, max_per_tenant = 5, max_concurrent = 4)]
struct Tenants;

#[elastic_workload(pipeline = Threads, min_concurrent = 9, initial_concurrent = 3, max_concurrent = 4)]
fn floor_above_both() {}

#[elastic_workload(pipeline = Threads, initial_concurrent = 5, max_concurrent = 4)]
fn starts_too_high() {}

#[elastic_workload(pipeline = Threads, min_concurrent = 3, initial_concurrent = 2)]
fn starts_too_low() {}

fn main() {}
