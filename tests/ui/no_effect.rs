use workload::{elastic_workload, pipeline_config, static_workload};

#[pipeline_config(default, max_per_tenant = 2)]
struct NotFair;

#[pipeline_config(queue = Unqueued, max_queue_depth = 8)]
struct DepthOfNoQueue;

#[pipeline_config(queue = Unqueued, when_full = DropOldest)]
struct DropFromNoQueue;

#[pipeline_config(max_queue_depth = 0, when_full = DropOldest)]
struct DropFromEmptyQueue;

#[elastic_workload(overload_if = Option::is_none)]
struct NoResultToJudge;

#[static_workload(clone_self)]
fn no_receiver() {}

impl NotFair {
    #[static_workload(clone_self)]
    async fn may_borrow(&self) {}
}

fn main() {}
