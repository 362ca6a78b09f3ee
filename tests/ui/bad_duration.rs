use workload::{elastic_workload, pipeline_config};

#[pipeline_config(max_latency = "250")]
struct NoUnit;

#[pipeline_config(max_latency = "soon")]
struct NoNumber;

#[pipeline_config(keep_alive = 60)]
struct Unquoted;

#[pipeline_config(max_latency = "0ms")]
struct Zero;

#[elastic_workload(pipeline = Zero, target_latency = std::time::Duration::ZERO)]
struct ConstantZero;

#[pipeline_config(max_latency = "1 30s")]
struct TwoNumbers;

#[pipeline_config(max_latency = "18446744073709551615s 1000000000ns")]
struct Overflowing;

fn main() {}
