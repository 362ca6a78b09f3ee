use workload::{elastic_workload, pipeline_config, static_workload};

#[pipeline_config(default)]
struct Api;

#[static_workload]
fn plain() -> u8 {
    "one"
}

#[elastic_workload]
async fn asynchronous() -> u8 {
    "one"
}

fn main() {}
