//! The compiler gives up on types that are 128 deep. This compiles only while an attribute adds few.

use std::io;

use workload::{Pipeline, WorkloadManager, static_workload};

macro_rules! chain {
    ($last:ident) => {
        #[static_workload(lane = BestEffort, map_err)]
        #[tracing::instrument]
        async fn $last(pipeline: Pipeline) -> io::Result<u32> {
            Ok(pipeline.run(async { 1 }).await?)
        }
    };
    ($first:ident $next:ident $($rest:ident)*) => {
        chain!($next $($rest)*);

        #[static_workload(lane = BestEffort, map_err)]
        #[tracing::instrument]
        async fn $first(pipeline: Pipeline) -> io::Result<u32> {
            Ok($next(pipeline).await? + 1)
        }
    };
}

chain!(first second third fourth fifth sixth seventh eighth);

#[tokio::test]
async fn eight_instrumented_functions_can_call_each_other_in_a_spawned_task() {
    let manager = WorkloadManager::builder().add_pipeline("p", |p| p).build().unwrap();
    let task = manager.scope_future(first(manager.pipeline_named("p").unwrap()));
    assert_eq!(tokio::spawn(task).await.unwrap().unwrap(), 8);
}
