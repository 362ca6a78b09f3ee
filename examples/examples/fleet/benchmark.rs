//! The fleet's targets, with real processes and a real store, as counted at the backend.

use std::time::Duration;

use axum::BoxError;
use workload_examples::store::Server;

use crate::proxy::Route;
use crate::site::{Seen, Site};

const SLOW_CALL: Duration = Duration::from_millis(100);
const QUICK_CALL: Duration = Duration::from_millis(20);

pub async fn run(only: &[&str]) -> Result<(), BoxError> {
    let is_chosen = |name| only.is_empty() || only.contains(&name);
    if is_chosen("slots") {
        slots().await?;
    }
    if is_chosen("scarce") {
        scarce().await?;
    }
    if is_chosen("rate") {
        rate().await?;
    }
    if is_chosen("faults") {
        faults().await?;
    }
    Ok(())
}

fn script_calls(store: &Server) -> Result<f64, BoxError> {
    let text: String = store.command("INFO commandstats")?;
    let calls =
        text.split_once("cmdstat_evalsha:calls=").and_then(|(_, rest)| rest.split(',').next());
    Ok(calls.unwrap_or("0").parse()?)
}

async fn measure(site: &Site, name: &str, slots: f64) -> Result<Seen, BoxError> {
    site.watch(2.0).await;
    let (before, seen) = (script_calls(&site.store)?, site.watch(10.0).await);
    let offered = (seen.starts().count() + seen.refused) as f64;
    println!(
        "{name}: at most {}, {:.1}% in use, {:.2}% served, {:.4} store calls a request",
        seen.most,
        100.0 * seen.mean / slots,
        100.0 * seen.starts().count() as f64 / offered,
        (script_calls(&site.store)? - before) / offered,
    );
    Ok(seen)
}

/// The end of the last tenth of a second in which the backend never had this many calls at once.
fn recovery(seen: &Seen, slots: usize) -> f64 {
    let windows = seen.changes.chunk_by(|a, b| (a.at * 10.0) as u64 == (b.at * 10.0) as u64);
    let short = windows.rev().find(|window| window.iter().all(|it| it.in_use < slots));
    short.map_or(0.0, |window| window[window.len() - 1].at - seen.began)
}

async fn slots() -> Result<(), BoxError> {
    let site = Site::start(10, ("MAX_CONCURRENT", "200"), SLOW_CALL).await?;
    site.offer(1400.0);
    measure(&site, "200 slots, 10 replicas, 100 ms, 0.7×", 200.0).await?;
    site.offer(6000.0);
    measure(&site, "200 slots, 10 replicas, 100 ms, 3×", 200.0).await?;
    for load in [3.0, 0.9] {
        site.offer(load * 2000.0);
        site.watch(2.0).await;
        site.offer_skewed(load * 2000.0, 0.9);
        let seen = site.watch(4.0).await;
        let in_use = |from: f64, length: f64| {
            let within =
                seen.starts().filter(|it| (from..from + length).contains(&(it.at - seen.began)));
            within.filter(|it| it.replica == 0).count() as f64 * 0.1 / length
        };
        let settled = in_use(2.0, 2.0);
        let taken =
            (0..20).map(|step| f64::from(step) / 10.0).find(|at| in_use(*at, 0.1) >= 0.9 * settled);
        println!(
            "At {load}×, nine tenths move to one: it has 90% of its {settled:.0} slots after {:.1} s; at most {}",
            taken.unwrap_or(2.0) + 0.1,
            seen.most
        );
    }
    Ok(())
}

async fn scarce() -> Result<(), BoxError> {
    let site = Site::start(50, ("MAX_CONCURRENT", "5"), QUICK_CALL).await?;
    site.offer(175.0);
    measure(&site, "5 slots, 50 replicas, 20 ms, 0.7×", 5.0).await?;
    site.offer(750.0);
    let seen = measure(&site, "5 slots, 50 replicas, 20 ms, 3×", 5.0).await?;
    let counts = (0..50).map(|replica| seen.starts().filter(|it| it.replica == replica).count());
    println!(
        "  each replica started {:?} to {:?} calls",
        counts.clone().min().unwrap_or(0),
        counts.max().unwrap_or(0)
    );
    Ok(())
}

async fn rate() -> Result<(), BoxError> {
    let site = Site::start(10, ("RATE", "500/s"), QUICK_CALL).await?;
    for (load, part) in [(0.5, 0.7), (1.2, 0.7), (3.0, 0.7), (3.0, 0.9)] {
        site.offer_skewed(load * 500.0, part);
        site.watch(3.0).await;
        let (seen, mut least, mut excess) = (site.watch(10.0).await, f64::MAX, 0.0_f64);
        for (count, start) in seen.starts().enumerate() {
            least = least.min(count as f64 - 500.0 * start.at);
            excess = excess.max(count as f64 + 1.0 - 500.0 * (start.at + 0.01) - least);
        }
        let used = seen.starts().count() as f64 / 50.0;
        println!(
            "500/s, 10 replicas, {load}×, {part} of it on one: {used:.1}% used, {} refused, {excess:.1} beyond the rate in the worst span (10 allowed)",
            seen.refused
        );
    }
    Ok(())
}

async fn faults() -> Result<(), BoxError> {
    let mut site = Site::start_with(10, ("MAX_CONCURRENT", "200"), SLOW_CALL, true).await?;
    site.offer(4000.0);
    site.watch(2.0).await;
    let report = |name: &str, stages: &[Seen]| {
        let describe = |it: &Seen| {
            format!(
                "at most {}, {:.0} on average, full after {:.1} s",
                it.most,
                it.mean,
                recovery(it, 195)
            )
        };
        println!("{name:<28}{}", Vec::from_iter(stages.iter().map(describe)).join("; then "));
    };
    let route = |site: &Site, proxies: usize, to: u16, delay: u64| {
        for proxy in &site.proxies[..proxies] {
            proxy.route.send_replace(Route { to, delay: Duration::from_secs(delay) });
        }
    };
    let port = site.store.port();

    site.signal(1, "STOP");
    let stopped = site.watch(4.0).await;
    site.signal(1, "CONT");
    report("SIGSTOP of a replica", &[stopped, site.watch(2.0).await]);

    site.store.signal("STOP");
    let stopped = site.watch(4.0).await;
    site.store.signal("CONT");
    report("The store is stopped", &[stopped, site.watch(4.0).await]);

    route(&site, 2, port, 2);
    let slowed = site.watch(5.0).await;
    route(&site, 2, port, 0);
    report("It is slowed to 2 s", &[slowed, site.watch(4.0).await]);

    site.store.command::<()>("FLUSHALL")?;
    report("It is flushed", &[site.watch(4.0).await]);

    site.store.restart()?;
    report("It is restarted", &[site.watch(4.0).await]);

    route(&site, 1, port, 3600);
    let cut_off = site.watch(5.0).await;
    route(&site, 1, port, 0);
    report("One replica is cut off", &[cut_off, site.watch(3.0).await]);

    let stale = Server::start(&format!("replicaof 127.0.0.1 {port}"))?;
    site.watch(2.0).await;
    stale.command::<()>("REPLICAOF NO ONE")?;
    site.offer_skewed(4000.0, 0.9);
    site.watch(1.0).await;
    route(&site, 2, stale.port(), 0);
    site.offer(4000.0);
    report("A stale replica is promoted", &[site.watch(5.0).await]);

    site.signal(1, "KILL");
    report("kill -9 of a replica", &[site.watch(4.0).await]);
    Ok(())
}
