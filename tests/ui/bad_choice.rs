use workload::pipeline_config;

#[pipeline_config(lane = CpuIntensive)]
struct Misspelt;

#[pipeline_config(queue = "fifo")]
struct Quoted;

#[pipeline_config(lane = workload::Lane::WillBlock)]
struct WithPath;

#[pipeline_config(when_full = Panic)]
struct NothingLikeIt;

fn main() {}
