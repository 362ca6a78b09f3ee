use std::io;

use workload::static_workload;

struct Connection;

#[static_workload(lane = WillBlock, retry = 2)]
fn plain() -> io::Result<()> {
    Ok(())
}

#[static_workload(lane = BestEffort, retry = 2)]
async fn no_result() {}

#[static_workload(lane = BestEffort, retry = 2)]
async fn not_a_result() -> u32 {
    0
}

#[static_workload(lane = BestEffort, retry = 2)]
async fn not_clone(_connection: Connection) -> io::Result<()> {
    Ok(())
}

#[static_workload(lane = BestEffort, retry_if = Result::is_err)]
async fn no_retry() -> io::Result<()> {
    Ok(())
}

#[static_workload(lane = BestEffort, retry = 2, retry_if = Result::is_err)]
struct NoResults;

#[static_workload(lane = BestEffort, retry = 2, retry_budget = 150)]
struct OverAHundred;

fn main() {}
