use workload::{elastic_workload, pipeline_config, static_workload};

#[pipeline_config(lane = CpuIntense)]
struct Hashing;

#[static_workload(pipeline = Hashing)]
async fn asynchronous() {}

#[elastic_workload(pipeline = Hashing)]
fn returns_future() -> impl Future<Output = u8> {
    std::future::ready(1)
}

fn main() {}
