//! A burst of 300 blocking messages, sent through lanes and with a thread per message:
//! `cargo run --release --example burst`.
//!
//! Either way, each of ten destinations takes one call at a time, a job keeps every CPU busy, and
//! an agent on one thread is sent an event every millisecond.
//! Handling an event takes the agent one step of that job.

mod lanes;
mod scenario;
mod threads;

use scenario::Scenario;

fn main() -> Result<(), workload::ConfigError> {
    println!("{}", scenario::HEADING);
    let scenario = Scenario::new();
    println!("{}", threads::run(&scenario).row("thread per message", &scenario));
    let scenario = Scenario::new();
    println!("{}", lanes::run(&scenario)?.row("lanes", &scenario));
    Ok(())
}
