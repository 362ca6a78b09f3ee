use workload::{pipeline_config, static_workload};

const FLOAT: f64 = 2.0;

#[pipeline_config(core_threads = 1, max_concurrent = FLOAT)]
struct WrongType;

struct Service;

impl Service {
    const LIMIT: usize = 2;

    #[static_workload(pipeline = WrongType, max_concurrent = Self::LIMIT)]
    fn through_self() {}
}

fn main() {}
