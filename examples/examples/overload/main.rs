//! A real axum server at three times its capacity: `cargo run --release --example overload`.
//!
//! `/login` is heavy on the CPU, and `/profile` is light but blocks. `protected.rs` is the server
//! with `workload`, and `peers.rs` has the set-ups that it is compared with.
//!
//! It first measures how many logins the CPUs can do. Requests then arrive at random, whether or not
//! earlier ones were answered.

mod nice;
mod peers;
mod protected;
mod table;
mod trial;
mod work;

use std::time::Duration;
use std::{env, io, process};

use axum::http::Method;
use workload_examples::load::Traffic;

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
    if env::args().any(|argument| argument == "nice") {
        return nice::compare(capacity);
    }
    println!("Offered: {offered:.0} log-ins and {LIGHT_PER_SECOND} light requests a second.");
    println!("Clients give up after {CLIENT_TIMEOUT:?}. Latencies are of served requests.");
    println!("This takes about 50 seconds.\n");
    let traffic = [
        Traffic::new(Method::POST, "/login", offered).body("correct horse"),
        Traffic::new(Method::GET, "/profile", LIGHT_PER_SECOND),
    ];

    table::print_heading();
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
        trials.iter().for_each(|trial| table::print_trial(trial, capacity));
    }
    // Dropping the servers would wait for that backlog.
    process::exit(0)
}
