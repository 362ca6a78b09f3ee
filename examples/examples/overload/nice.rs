//! What the OS priority of `CpuIntense` gains and costs: add `-- nice` to the command.

use std::io;

use axum::http::Method;
use workload::http::WorkloadLayer;
use workload::{Lane, WorkloadManager};
use workload_examples::load::Traffic;

use crate::trial::{self, Trial};
use crate::{LIGHT_PER_SECOND, OVERLOAD, protected, table};

const LEVELS: [(&str, u8); 4] = [("nice 0", 0), ("nice 3", 3), ("nice 5", 5), ("nice 10", 10)];
/// For each CPU. With their clients, this many keep it busy.
const FLOOD_PER_SECOND: f64 = 5500.0;

pub fn compare(capacity: f64) -> io::Result<()> {
    let flood = FLOOD_PER_SECOND * crate::work::cpus() as f64;
    for (heavy, light) in [(OVERLOAD * capacity, LIGHT_PER_SECOND), (capacity / 3.0, flood)] {
        println!("\nOffered: {heavy:.0} log-ins and {light:.0} light requests a second.");
        let traffic = [
            Traffic::new(Method::POST, "/login", heavy).body("correct horse"),
            Traffic::new(Method::GET, "/profile", light),
        ];
        let mut trials = LEVELS.into_iter().map(start).collect::<io::Result<Vec<_>>>()?;
        trial::take_turns(&mut trials, &traffic);
        table::print_heading();
        trials.iter().for_each(|trial| table::print_trial(trial, capacity));
    }
    Ok(())
}

fn start((name, nice): (&'static str, u8)) -> io::Result<Trial> {
    let builder = WorkloadManager::builder().lane(Lane::CpuIntense, |lane| lane.nice(nice));
    let manager = builder.build().map_err(io::Error::other)?;
    Trial::start(name, protected::routes().layer(WorkloadLayer::with_manager(&manager)))
}
