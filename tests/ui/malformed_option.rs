use workload::{pipeline_config, static_workload};

#[pipeline_config(max_concurrent = 2, max_concurrent = 3)]
struct Repeated;

#[pipeline_config(max_concurrent)]
struct NoValue;

#[pipeline_config(default = true)]
struct FlagWithValue;

#[pipeline_config(core_threads = 1 max_concurrent = 2)]
struct NoComma;

#[pipeline_config("reports")]
struct NoName;

#[pipeline_config(name = "")]
struct EmptyName;

#[static_workload(pipeline = "Repeated")]
fn quoted_pipeline() {}

#[pipeline_config(max_concurrent = "8", max_queue_depth = -1)]
struct TwoMistakes;

fn main() {}
