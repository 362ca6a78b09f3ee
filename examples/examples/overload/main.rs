//! A real axum server at three times its capacity: `cargo run --release --example overload`.
//!
//! `/login` is heavy on the CPU, and `/profile` is light but blocks. `protected.rs` is the server
//! with `workload`, and `peers.rs` has the set-ups that it is compared with.

mod peers;
mod protected;
mod trial;
mod work;

use std::time::Duration;
use std::{io, process};

use axum::http::Method;
use workload_examples::load::{Tally, Traffic};

use crate::trial::{CLIENT_TIMEOUT, Trial};

const OVERLOAD: f64 = 3.0;
const LIGHT_PER_SECOND: f64 = 200.0;

fn main() -> io::Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean little. Add --release.");
    }
    // Both ends of every connection are in this process.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let capacity = work::measure_capacity(Duration::from_secs(2));
    let offered = OVERLOAD * capacity;
    println!("Capacity: {capacity:.0} log-ins a second on {} CPUs.", work::cpus());
    println!("Offered: {offered:.0} log-ins and {LIGHT_PER_SECOND} light requests a second.");
    println!("Clients give up after {CLIENT_TIMEOUT:?}. Latencies are of served requests.");
    println!("This takes about 50 seconds.\n");
    let traffic = [
        Traffic::new(Method::POST, "/login", offered).body("correct horse"),
        Traffic::new(Method::GET, "/profile", LIGHT_PER_SECOND),
    ];

    println!("{:28}{:-^50}  {:-^27}", "", " heavy: /login ", " light: /profile ");
    print_row("set-up", ["goodput", "refused", "lost", "p50 ms", "p99 ms", "served", "p50", "p99"]);
    let mut protected = [
        Trial::start("workload", protected::app())?,
        Trial::start("tower: load_shed + limit", peers::tower_limit())?,
        Trial::start("tower: the same + a queue", peers::tower_queue())?,
        Trial::start("tower-resilience bulkhead", peers::bulkhead())?,
        Trial::start("tower-resilience adaptive", peers::adaptive())?,
    ];
    // This one goes last and alone, because its backlog outlasts its turn.
    let mut unprotected = [Trial::start("plain spawn_blocking", peers::unprotected())?];
    for trials in [&mut protected[..], &mut unprotected] {
        trial::take_turns(trials, &traffic);
        trials.iter().for_each(|trial| print_trial(trial, capacity));
    }
    // Dropping the servers would wait for that backlog.
    process::exit(0)
}

fn print_trial(trial: &Trial, capacity: f64) {
    let [heavy, light] = &trial.tallies;
    let goodput = heavy.served as f64 / trial.elapsed.as_secs_f64();
    let cells = [
        format!("{goodput:.0}/s {:3.0}%", 100.0 * goodput / capacity),
        heavy.refused.to_string(),
        (heavy.timed_out + heavy.failed).to_string(),
        millis(heavy, 50.0),
        millis(heavy, 99.0),
        format!("{}/{}", light.served, light.sent()),
        millis(light, 50.0),
        millis(light, 99.0),
    ];
    print_row(trial.name, cells.each_ref().map(String::as_str));
}

fn millis(tally: &Tally, percentile: f64) -> String {
    let latency = tally.latency(percentile);
    latency.map_or("-".to_owned(), |it| format!("{:.1}", it.as_secs_f64() * 1000.0))
}

fn print_row(name: &str, cells: [&str; 8]) {
    print!("{name:28}");
    for (cell, width) in cells.iter().zip([14, 9, 9, 9, 9, 13, 8, 8]) {
        print!("{cell:>width$}");
    }
    println!();
}
