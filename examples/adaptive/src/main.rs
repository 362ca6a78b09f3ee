//! One line protects a whole service: `cargo run --release -p workload-adaptive --example adaptive`.
//!
//! A shop with a dozen routes goes from half of its capacity to three times, and back. It does so
//! with the one line, with a hand-made `Semaphore` on each bottleneck, and with no protection. The run
//! takes about a minute, and ends with a plot in `adaptive.svg`.
//!
//! `--features frameworks -- benchmark` runs every framework under every load.
//! Further words choose among its rows, as in `-- benchmark Tonic 10x`.

mod benchmark;
mod plot;
mod process;
mod routes;
mod servers;
mod shop;
mod trial;

use std::error::Error;
use std::ops::Range;

use crate::routes::Bottleneck;
use crate::servers::{Framework, Protection};
use crate::shop::Hashing;
use crate::trial::{Flooded, Load, Machine, Trial, percent};

const PLOT: &str = "adaptive.svg";
const FLOOD: Range<f64> = 4.0..14.0;
const JUDGED: Range<f64> = 7.0..14.0;
const LENGTH: f64 = 18.0;

fn main() -> Result<(), Box<dyn Error>> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let words = Vec::from_iter(std::env::args().skip(1));
    let machine = |hashing| {
        if cfg!(debug_assertions) {
            eprintln!("This is a debug build, so its figures mean little. Add --release.");
        }
        Machine::measure(process::pin_clients(), hashing)
    };
    match words.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        None => demonstrate(machine(Hashing::SMALL)),
        Some(("benchmark", chosen)) => benchmark::run(machine(Hashing::USUAL), chosen),
        Some(("serve", numbers)) => process::serve(numbers),
        Some((other, _)) => {
            Err(format!("unknown argument {other:?}; give none, or `benchmark`").into())
        }
    }
}

fn demonstrate(machine: Machine) -> Result<(), Box<dyn Error>> {
    println!(
        "A shop has three bottlenecks. Ten of its twelve routes get three times what it can do."
    );
    println!("Clients give up after a second. These figures count from 3 s into the flood.\n");
    let row = |name: &str, cells: [String; 6]| {
        println!("{name:16}{}", String::from_iter(cells.map(|cell| format!("{cell:>14}"))));
    };
    println!("{:16}{:-^42}", "", " time spent on useful work ");
    row(
        "",
        ["database", "CPU", "carrier", "timed out", "light served", "peak memory"]
            .map(String::from),
    );
    let mut outcomes = Vec::new();
    for (name, protection) in [
        ("the one line", Protection::OneLine),
        ("semaphores", Protection::Semaphores(Bottleneck::ALL.map(|it| 2 * it.size()))),
        ("no protection", Protection::None),
    ] {
        let load = Load::Flood { routes: Flooded::All, factor: 3.0, during: FLOOD };
        let trial =
            Trial { framework: Framework::Axum, protection, load, length: LENGTH, patience: 1.0 };
        let outcome = machine.run(&trial)?;
        let [database, cpu, carrier] =
            Bottleneck::ALL.map(|it| percent(outcome.goodput(it, &JUDGED)));
        let (timed_out, light) = (outcome.timed_out(&JUDGED), outcome.light_served(&JUDGED));
        let memory = outcome.peak_memory.map_or_else(String::new, |it| format!("{it:.0} MiB"));
        row(name, [database, cpu, carrier, percent(timed_out), percent(light), memory]);
        outcomes.push((name, outcome));
    }
    std::fs::write(PLOT, plot::draw(&outcomes, LENGTH)?)
        .map_err(|error| format!("cannot write {PLOT}: {error}"))?;
    println!("\nThe plot is in {PLOT}.");
    Ok(())
}
