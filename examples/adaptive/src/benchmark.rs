//! Every framework under every load, beside the best semaphores that a sweep finds.
//!
//! The server has one core and its framework's default settings. The clients have the other core. Hashes
//! reuse their memory, so its peak follows their number and not the allocator. Failed requests count as
//! timed out, and those in the layer's queue as in flight.

use std::error::Error;
use std::ops::Range;

use crate::routes::{Bottleneck, ROUTES};
use crate::servers::{Framework, Protection};
use crate::trial::{Flooded, Load, Machine, Outcome, Trial, percent};

/// The ordinary load before a flood, the flood, and its start, which is not judged.
const BEFORE: f64 = 4.0;
const FLOOD: f64 = 10.0;
const SETTLING: f64 = 3.0;
const HEALTHY: f64 = 30.0;

fn flood(routes: Flooded, factor: f64, begins: f64) -> (Load, Range<f64>) {
    let load = Load::Flood { routes, factor, during: begins..begins + FLOOD };
    (load, begins + SETTLING..begins + FLOOD)
}

/// For each bottleneck, the permits that give the most goodput to clients that wait for a second.
fn sweep(machine: Machine) -> Result<[usize; 3], Box<dyn Error>> {
    let mut best = [(0, 0.0); 3];
    for factor in [1, 2, 4, 8] {
        let permits = Bottleneck::ALL.map(|it| factor * it.size());
        let (load, span) = flood(Flooded::All, 3.0, 0.0);
        let (framework, protection) = (Framework::Axum, Protection::Semaphores(permits));
        let outcome =
            machine.run(&Trial { framework, protection, load, length: span.end, patience: 1.0 })?;
        for (place, bottleneck) in Bottleneck::ALL.into_iter().enumerate() {
            let goodput = outcome.goodput(bottleneck, &span);
            if goodput > best[place].1 {
                best[place] = (permits[place], goodput);
            }
        }
    }
    Ok(best.map(|(permits, _)| permits))
}

/// Finds the peer's permits, and prints the head of the table.
fn begin_floods(machine: Machine) -> Result<[usize; 3], Box<dyn Error>> {
    let permits = sweep(machine)?;
    println!("The peer has {permits:?} permits for {:?}.\n", Bottleneck::ALL);
    println!(
        "| Case | Goodput | Timed out | Light routes | In flight | Memory |\n|---|---|---|---|---|---|"
    );
    Ok(permits)
}

/// `chosen` are words that a row's name must have.
pub fn run(machine: Machine, chosen: &[String]) -> Result<(), Box<dyn Error>> {
    let is_chosen = |name: &str| chosen.iter().all(|word| name.split(' ').any(|it| it == word));
    let mut peer_permits = None;
    let floods = [Flooded::One("search"), Flooded::One("login"), Flooded::All];
    for &framework in Framework::ALL {
        for (routes, factor) in floods.into_iter().flat_map(|it| [(it, 3.0), (it, 10.0)]) {
            let target = if let Flooded::One(name) = routes { name } else { "all" };
            for patience in [1.0, 30.0] {
                let row = |(onset, begins)| {
                    (format!("{framework:?} {target} {factor}x {onset} {patience}s"), begins)
                };
                let rows = [("step", BEFORE), ("start-up", 0.0)].map(row);
                let rows = Vec::from_iter(rows.into_iter().filter(|(name, _)| is_chosen(name)));
                if rows.is_empty() {
                    continue;
                }
                let permits = match peer_permits {
                    Some(permits) => permits,
                    None => *peer_permits.insert(begin_floods(machine)?),
                };
                let machine = machine.measure_again();
                let run = |protection, begins| {
                    let (load, span) = flood(routes, factor, begins);
                    let trial = Trial { framework, protection, load, length: span.end, patience };
                    machine.run(&trial).map(|outcome| (outcome, span))
                };
                let peer = run(Protection::Semaphores(permits), 0.0)?;
                for (name, begins) in rows {
                    print_flood(&name, routes, &run(Protection::OneLine, begins)?, &peer);
                }
            }
        }
    }
    println!("\n| Case | Core busy | Refused | p99 | With no protection |\n|---|---|---|---|---|");
    for &framework in Framework::ALL {
        for (load, is_calibrated) in [("healthy", true), ("nearly-full", false)] {
            let name = format!("{framework:?} {load}");
            if is_chosen(&name) {
                let machine = machine.measure_again();
                let cpu = if is_calibrated { calibrate(machine, framework)? } else { 1.0 };
                print_busy(&name, machine, framework, cpu)?;
            }
        }
    }
    Ok(())
}

type Judged = (Outcome, Range<f64>);

/// Goodput is that of the worst of the flooded bottlenecks, and like memory a ratio to the peer's.
/// What is in flight is in seconds of arrivals.
fn print_flood(name: &str, routes: Flooded, (own, span): &Judged, (peer, its_span): &Judged) {
    let flooded =
        ROUTES.iter().filter(|it| routes == Flooded::All || routes == Flooded::One(it.name));
    let ratio = |it| own.goodput(it, span) / peer.goodput(it, its_span);
    let goodput = flooded.filter_map(|it| it.needs).map(ratio).fold(f64::INFINITY, f64::min);
    let arrivals = own.tally(|_| true, span).sent() as f64 / (span.end - span.start);
    println!(
        "| {name} | {} | {} | {} | {:.2} s | {:.1}× |",
        percent(goodput),
        percent(own.timed_out(span)),
        percent(own.light_served(span)),
        own.log.most_in_flight() as f64 / arrivals,
        own.peak_memory.zip(peer.peak_memory).map_or(f64::NAN, |(own, peer)| own / peer),
    );
}

fn busy(framework: Framework, protection: Protection, cpu: f64, length: f64) -> Trial {
    Trial { framework, protection, load: Load::Busy { cpu }, length, patience: 30.0 }
}

/// The part of the hashes with which an unprotected server's core is busy for 70% of the time.
fn calibrate(machine: Machine, framework: Framework) -> Result<f64, Box<dyn Error>> {
    const TRIED: f64 = 0.8;
    let outcome = machine.run(&busy(framework, Protection::None, TRIED, FLOOD))?;
    Ok(outcome.core_use.map_or(TRIED, |used| TRIED * 0.7 / used))
}

/// The core's use is that with no protection.
fn print_busy(
    name: &str,
    machine: Machine,
    framework: Framework,
    cpu: f64,
) -> Result<(), Box<dyn Error>> {
    let run = |protection| machine.run(&busy(framework, protection, cpu, HEALTHY));
    let outcomes = [run(Protection::OneLine)?, run(Protection::None)?];
    let core_use = percent(outcomes[1].core_use.unwrap_or(f64::NAN));
    let [own, bare] = outcomes.map(|it| it.tally(|_| true, &(0.0..HEALTHY)));
    let [p99, bare_p99] = [&own, &bare].map(|it| it.latency(99.0).unwrap_or_default().as_millis());
    let refused = percent(own.refused as f64 / own.sent() as f64);
    println!("| {name} | {core_use} | {refused} | {p99} ms | {bare_p99} ms |");
    Ok(())
}
