//! Every shape, beside no protection, the best fixed limit and another adaptive limiter.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Range;
use std::time::Instant;

use workload_examples::load::{Log, Protocol, Tally};

use crate::server::Site;
use crate::setups::Setup;
use crate::shapes::Shape;
use crate::timeline::{self, AFTER, CALM, COLD_END, COLD_FLOOD, END, FLOOD};

/// The peers need no time to settle, so their floods are short.
const PEER_END: f64 = 2.5;
const PEER_FLOOD: Range<f64> = 0.5..PEER_END - 0.25;

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn p99(tally: &Tally) -> String {
    tally.latency(99.0).map_or("-".to_owned(), |it| format!("{:.0} ms", it.as_secs_f64() * 1000.0))
}

/// `chosen` are words that a case's name must all have.
pub fn run(chosen: &[String]) -> Result<(), Box<dyn Error>> {
    let is_chosen = |name: &str| chosen.iter().all(|word| name.split(' ').any(|it| it == word));
    let mut has_run = false;
    for (protocol, threads) in [(Protocol::Http1, 1), (Protocol::Http2, 1), (Protocol::Http1, 2)] {
        for shape in Shape::ALL {
            let name = format!("{shape:?} {protocol:?} threads={threads}");
            if is_chosen(&name) {
                println!("\n{name}");
                compare(Site { shape, protocol, threads })?;
                has_run = true;
            }
        }
    }
    if is_chosen("Empty") {
        return Ok(empty_handler()?);
    }
    let advice =
        || format!("no case has the words {chosen:?}; the shapes are {:?} and Empty", Shape::ALL);
    has_run.then_some(()).ok_or_else(|| advice().into())
}

fn compare(site: Site) -> io::Result<()> {
    let flood = timeline::flood(site);
    let sweep: &[usize] =
        if site.shape == Shape::SlowDependency { &[48, 64, 80] } else { &[16, 24, 48] };
    let mut fixed = Vec::new();
    for setup in sweep.iter().map(|slots| Setup::Fixed(*slots)) {
        fixed.push((timeline::goodput(&site.run(setup, &flood, PEER_END)?, PEER_FLOOD), setup));
    }
    let (best, setup) =
        fixed.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a sweep");
    println!("  best fixed limit    {best:.0}/s ({setup})");
    let row = |name: &str, log: &Log, kinds: &[usize], seconds: Range<f64>| {
        let mut all = Tally::default();
        kinds.iter().for_each(|kind| all.absorb(&log.tally(*kind, seconds.clone())));
        let goodput = all.served as f64 / (seconds.end - seconds.start);
        let lost = percent(all.timed_out + all.failed, all.sent());
        print!(
            "  {name:20}{:.0}% of that, {lost} timed out, p99 {}",
            100.0 * goodput / best,
            p99(&all)
        );
        let served =
            |kind| Some(log.tally(kind, seconds.clone())).map(|it| percent(it.served, it.sent()));
        if site.shape == Shape::CheapBesideDear {
            print!(", cheap served {}", served(1).unwrap_or_default());
        }
        if let [_, urgent] = kinds {
            print!(", urgent served {}", served(*urgent).unwrap_or_default());
        }
        println!();
    };
    row("no protection", &site.run(Setup::Unprotected, &flood, PEER_END)?, &[0], PEER_FLOOD);
    row("tower-resilience", &site.run(Setup::TowerResilience, &flood, COLD_END)?, &[0], COLD_FLOOD);
    let with_urgent = timeline::flood_with_urgent(site);
    let cold = site.run(Setup::AdaptiveWithPriorities, &with_urgent, COLD_END)?;
    row("adaptive, from cold", &cold, &[0, with_urgent.len() - 1], COLD_FLOOD);
    let log = site.run(Setup::Adaptive, &timeline::step(site), END)?;
    row("adaptive, a step", &log, &[0], FLOOD);
    let (calm, after) = (log.tally(0, CALM), log.tally(0, AFTER));
    let unprotected = site.run(Setup::Unprotected, &timeline::step(site), CALM.end)?.tally(0, CALM);
    println!(
        "  at 0.7x             {} of {} refused, p99 {} against {}; {} refused from 2 s after the flood",
        calm.refused,
        calm.sent(),
        p99(&calm),
        p99(&unprotected),
        after.refused
    );
    Ok(())
}

/// 32 connections each have one request in flight. The set-ups take turns.
fn empty_handler() -> io::Result<()> {
    let site = Site { shape: Shape::Compute, protocol: Protocol::Http1, threads: 1 };
    let servers = [site.start(Setup::Unprotected)?, site.start(Setup::Adaptive)?];
    let mut rounds = Vec::new();
    for _ in 0..41 {
        let (without, with) = (peak_throughput(servers[0].1)?, peak_throughput(servers[1].1)?);
        rounds.push((with / without, without));
    }
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, without) = rounds[rounds.len() / 2];
    println!(
        "\nAn empty handler: {:.1}% of the {without:.0} requests a second without the layer",
        100.0 * ratio
    );
    Ok(())
}

/// Bare sockets, so that the server is the bottleneck.
fn peak_throughput(port: u16) -> io::Result<f64> {
    const CONNECTIONS: usize = 32;
    const ROUNDS: usize = 200;
    const REQUEST: &[u8] = b"GET /empty HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let connect = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    let mut sockets = (0..CONNECTIONS).map(connect).collect::<io::Result<Vec<_>>>()?;
    sockets.iter_mut().try_for_each(|socket| socket.write_all(REQUEST))?;
    let (began, mut head) = (Instant::now(), [0; 512]);
    for _ in 0..ROUNDS {
        for socket in &mut sockets {
            let length = socket.read(&mut head)?;
            assert!(head.starts_with(b"HTTP/1.1 200") && head[..length].ends_with(b"\r\n\r\n"));
            socket.write_all(REQUEST)?;
        }
    }
    Ok((CONNECTIONS * ROUNDS) as f64 / began.elapsed().as_secs_f64())
}
