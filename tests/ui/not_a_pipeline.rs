use workload::{static_workload, workload_mapping};

struct Plain;

#[static_workload(pipeline = Plain)]
fn plain() {}

#[static_workload(pipeline = Plain)]
async fn asynchronous() {}

#[static_workload(pipeline = Missing)]
async fn misspelt() {}

#[workload_mapping(workload = Plain, keys = ["a"])]
struct Mapping;

fn main() {}
