//! A million partitions, and a million tenants, each seen once.

use std::error::Error;
use std::time::Instant;

use workload::{CallContext, static_workload};

use crate::memory;

#[static_workload(lane = BestEffort, rate = "1000/s", breaker, partition = name)]
async fn by_partition(name: &str) {}

#[static_workload(lane = BestEffort, rate_per_tenant = "1000/s")]
async fn by_tenant() {}

async fn in_fifths(
    call: impl AsyncFn(&str) -> Result<(), workload::Error>,
) -> Result<(), Box<dyn Error>> {
    const CALLS: u32 = 200_000;
    let before = memory::in_use();
    for fifth in 0..5 {
        let began = Instant::now();
        for number in 0..CALLS {
            call(&(fifth * CALLS + number).to_string()).await?;
        }
        print!("  {:.1?} {:.1} MiB", began.elapsed() / CALLS, memory::in_use() - before);
    }
    println!();
    Ok(())
}

pub async fn a_million() -> Result<(), Box<dyn Error>> {
    println!("A million partitions: the time for a call, and the heap's growth, in each fifth");
    in_fifths(by_partition).await?;
    println!("A million tenants");
    in_fifths(async |name| CallContext::new().with_tenant(name).scope_future(by_tenant()).await)
        .await
}
