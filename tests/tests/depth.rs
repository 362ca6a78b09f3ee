//! The compiler gives up on types that are 128 deep. This compiles only while an attribute adds few.
//! It is a crate of its own, since the compiler remembers what other code has made it prove.

use std::io;

use workload::static_workload;

macro_rules! chain {
    ($last:ident) => {
        #[static_workload(lane = BestEffort, map_err)]
        #[tracing::instrument]
        async fn $last() -> io::Result<u32> {
            Ok(1)
        }
    };
    ($first:ident $next:ident $($rest:ident)*) => {
        chain!($next $($rest)*);

        #[static_workload(lane = BestEffort, map_err)]
        #[tracing::instrument]
        async fn $first() -> io::Result<u32> {
            Ok($next().await? + 1)
        }
    };
}

chain!(first second third fourth fifth sixth seventh eighth);

#[tokio::test]
async fn eight_instrumented_functions_can_call_each_other_in_a_spawned_task() {
    assert_eq!(tokio::spawn(first()).await.unwrap().unwrap(), 8);
}
