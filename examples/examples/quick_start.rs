//! A bulkhead in two attributes, with no async runtime: `cargo run --example quick_start`.

use std::thread;
use std::time::Duration;

use workload::{pipeline_config, static_workload};

/// Two reports are made at once, four more may wait, and the rest are refused.
#[pipeline_config(lane = WillBlock, max_concurrent = 2, max_queue_depth = 4)]
struct Reports;

/// The call returns a `Task<String>` at once, and the body runs on one of the lane's threads.
#[static_workload(pipeline = Reports)]
fn render(id: u32) -> String {
    thread::sleep(Duration::from_millis(200));
    format!("report {id}")
}

fn main() {
    let tasks: Vec<_> = (1..=8).map(render).collect();
    for task in tasks {
        match task.wait() {
            Ok(report) => println!("{report} is ready"),
            Err(error) => println!("{error}"),
        }
    }

    let stats = workload::manager().pipeline::<Reports>().stats();
    println!("{} submitted, {} rejected", stats.submitted, stats.rejected);
}
