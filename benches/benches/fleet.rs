//! The fleet's protocol in simulated time: real managers and the real script, over a faulty network.
//!
//! `cargo bench --bench fleet`

use workload_benches::simulation::Faults;
use workload_benches::simulation::fleet::{Fleet, Tally};

const SEED: u64 = 1000;
const SECONDS: f64 = 10.0;

fn row(name: &str, used: f64, most: f64, tally: &Tally) {
    let served = 100.0 * (1.0 - tally.refused as f64 / tally.offered as f64);
    let (calls, busy) = (tally.store_calls as f64, tally.store_time.as_secs_f64());
    println!(
        "{name:<46}{served:>7.1}%{:>7.1}%{most:>7.0}{:>9.0}{:>11.4}{:>9.1}%",
        100.0 * used,
        calls / SECONDS,
        calls / tally.offered as f64,
        100.0 * busy / SECONDS,
    );
}

fn main() {
    let faulty = Faults { lost: 0.01, repeated: 0.01, late: 0.01, ..Faults::NONE };
    println!("`most` is the most calls at once, or the most starts beyond a rate in any span.");
    println!("`script` is the part of one core that the script took, without a server's own work.");
    for (title, faults) in
        [("No faults", Faults::NONE), ("1% each lost, repeated and late", faulty)]
    {
        println!("\n{title:<46}  served    used   most  calls/s  a request    script");
        for (slots, replicas, load) in [
            (200, 10, 0.7),
            (200, 10, 3.0),
            (5, 50, 0.7),
            (5, 50, 3.0),
            (100, 1000, 0.7),
            (100, 1000, 3.0),
            (5000, 1000, 0.7),
            (5000, 1000, 3.0),
        ] {
            let mut fleet =
                Fleet::new(SEED, replicas, |it| it.max_concurrent(slots).fleet_floor(0));
            (fleet.latency, fleet.network.faults) =
                (if replicas < 1000 { 0.02 } else { 0.1 }, faults);
            fleet.offer(load * slots as f64 / fleet.latency).run(2.0);
            let tally = fleet.run(SECONDS);
            let name =
                format!("{slots} slots, {replicas} replicas, {} ms, {load}×", fleet.latency * 1e3);
            row(&name, tally.in_use / slots as f64, tally.most_in_use as f64, &tally);
        }
        for (rate, replicas, load) in
            [(500, 10, 0.5), (500, 10, 1.2), (500, 10, 3.0), (10_000, 1000, 2.0)]
        {
            let mut fleet =
                Fleet::new(SEED, replicas, |it| it.rate(&*format!("{rate}/s")).fleet_floor(0));
            fleet.network.faults = faults;
            fleet.offer(0.3 * load * f64::from(rate)).loads[0] += 0.7 * load * f64::from(rate);
            fleet.run(3.0);
            let tally = fleet.run(SECONDS);
            let used = tally.starts.len() as f64 / SECONDS / f64::from(rate);
            row(
                &format!("{rate}/s, {replicas} replicas, {load}×, 70% on one"),
                used,
                tally.excess_over(rate.into()),
                &tally,
            );
        }
    }
}
