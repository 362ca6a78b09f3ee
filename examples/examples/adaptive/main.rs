//! One line protects an async server: `cargo run --release --example adaptive`.
//!
//! A real axum server, on a core of its own, goes from 0.7 times its capacity to three times, and back.
//! It does so with no protection, with two other limiters, and with `WorkloadLayer::new().adaptive()`.
//! The run takes about a minute, and ends with a plot in `adaptive.svg`.
//!
//! `-- benchmark` runs every shape of handler over both protocols, in about ten minutes. Further words
//! choose among them, as in `-- benchmark Pool Http2`.

mod benchmark;
mod plot;
mod server;
mod setups;
mod shapes;
mod timeline;

use std::error::Error;

use workload_examples::load::Protocol;

use crate::server::Site;
use crate::setups::Setup;
use crate::shapes::Shape;

const PLOT: &str = "adaptive.svg";

fn main() -> Result<(), Box<dyn Error>> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean little. Add --release.");
    }
    // Both ends of every connection are in this process.
    rlimit::increase_nofile_limit(u64::MAX)?;
    server::pin_clients();
    shapes::calibrate();
    let words = Vec::from_iter(std::env::args().skip(1));
    match words.split_first() {
        None => demonstrate(),
        Some((first, chosen)) if first == "benchmark" => benchmark::run(chosen),
        Some((other, _)) => {
            Err(format!("unknown argument {other:?}; give none, or `benchmark`").into())
        }
    }
}

fn demonstrate() -> Result<(), Box<dyn Error>> {
    let site = Site { shape: Shape::Compute, protocol: Protocol::Http1, threads: 1 };
    println!("Each request computes for 2 ms on the executor. Clients give up after 250 ms.");
    println!("The load is 0.7 times the capacity, then 3 times, then 0.7 again.\n");
    println!("{:32}{:-^24}  {:-^48}", "", " at 0.7x ", " at 3x, from 2 s after the step ");
    let row = |name: &str, cells: [String; 6]| {
        let [refused, calm_p99, served, shed, timed_out, p99] = cells;
        println!(
            "{name:32}{refused:>12}{calm_p99:>12}  {served:>12}{shed:>12}{timed_out:>12}{p99:>12}"
        );
    };
    row("set-up", ["refused", "p99", "served", "refused", "timed out", "p99"].map(str::to_owned));
    let mut logs = Vec::new();
    for setup in
        [Setup::Adaptive, Setup::Unprotected, Setup::TowerLimit(32), Setup::TowerResilience]
    {
        let log = site.run(setup, &timeline::step(site), timeline::END)?;
        let (calm, flood) = (log.tally(0, timeline::CALM), log.tally(0, timeline::FLOOD));
        row(
            &setup.to_string(),
            [
                benchmark::percent(calm.refused, calm.sent()),
                benchmark::p99(&calm),
                format!("{:.0}/s", timeline::goodput(&log, timeline::FLOOD)),
                benchmark::percent(flood.refused, flood.sent()),
                benchmark::percent(flood.timed_out + flood.failed, flood.sent()),
                benchmark::p99(&flood),
            ],
        );
        logs.push((setup.to_string(), log));
    }
    std::fs::write(PLOT, plot::draw(&logs)?)
        .map_err(|error| format!("cannot write {PLOT}: {error}"))?;
    println!("\nThe plot is in {PLOT}.");
    Ok(())
}
