//! One limit over several processes, while replicas and the store are killed.
//!
//! `cargo run --release --features fleet --example fleet` plots what the backend sees, in half a minute.
//! Add `-- benchmark` for the figures of `docs/fleet.md`. It needs `valkey-server` or `redis-server`.

mod backend;
mod benchmark;
mod plot;
mod proxy;
mod replica;
mod site;

use std::process::ExitCode;
use std::time::Duration;

use axum::BoxError;
use site::Site;

fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = runtime.expect("the OS gives it a poller").block_on(async {
        match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
            [] => demonstrate().await,
            ["benchmark", only @ ..] => benchmark::run(only).await,
            ["replica", port, number] => replica::run(port.parse()?, number.parse()?).await,
            _ => Err("usage: fleet [benchmark [slots|scarce|rate|faults]...]".into()),
        }
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("fleet: {error}");
    ExitCode::FAILURE
}

async fn demonstrate() -> Result<(), BoxError> {
    const SLOTS: usize = 60;
    println!("Six replicas share {SLOTS} slots, and are offered three times what those serve.");
    let mut site =
        Site::start(6, ("MAX_CONCURRENT", &SLOTS.to_string()), Duration::from_millis(100)).await?;
    site.offer(1800.0);
    type Event = (&'static str, fn(&mut Site));
    let events: [Event; 7] = [
        ("even load", |_| {}),
        ("load moves to one", |site| site.offer_skewed(1800.0, 0.9)),
        ("even load", |site| site.offer(1800.0)),
        ("kill -9 two replicas", |site| (4..6).for_each(|it| site.signal(it, "KILL"))),
        ("kill -9 the store", |site| site.store.kill()),
        ("new, empty store", |site| site.store.restart().expect("it has started before")),
        ("one shuts down", |site| site.shut_down(3)),
    ];
    let mut marks = Vec::new();
    for (name, event) in events {
        event(&mut site);
        let seen = site.watch(4.5).await;
        println!(
            "{name:<22} at most {:>3} calls at once, {:>5.1} on average",
            seen.most, seen.mean
        );
        marks.push((seen.began, name));
    }
    plot::draw("fleet.svg", &site.backend.history(), &marks, SLOTS)?;
    println!("The plot is in fleet.svg");
    Ok(())
}
