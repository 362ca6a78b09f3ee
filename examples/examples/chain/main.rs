//! Three tiers in processes of their own, through floods and a slow backend.
//!
//! `cargo run --release --features reqwest --example chain` runs them three times, for 90 seconds each: `unprotected`,
//! with ordinary `retries`, and with `internal` layers. One of those words chooses one. `tiers.rs` has the lines.

mod plot;
mod process;
mod schedule;
mod stock;
mod tiers;
mod trial;

use std::process::ExitCode;

use axum::BoxError;
use tiers::Protection;
use trial::Trial;

const USAGE: &str = "usage: chain [unprotected|retries|internal]...";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["serve", tier, protection, next] => serve(tier, protection, next),
        [] => demonstrate(&Protection::ALL.map(|(_, name)| name)),
        chosen => demonstrate(chosen),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("chain: {error}");
    ExitCode::FAILURE
}

fn named(name: &str) -> Result<(Protection, &'static str), BoxError> {
    Ok(Protection::ALL.into_iter().find(|it| it.1 == name).ok_or(USAGE)?)
}

fn serve(tier: &str, protection: &str, next: &str) -> Result<(), BoxError> {
    let ((protection, _), next) = (named(protection)?, next.parse()?);
    process::serve(|| match tier {
        "shop" => tiers::shop(protection, next),
        "orders" => tiers::orders(protection, next),
        _ => tiers::stock(protection),
    })
}

fn demonstrate(chosen: &[&str]) -> Result<(), BoxError> {
    let chosen = chosen.iter().map(|it| named(it)).collect::<Result<Vec<_>, _>>()?;
    // Over HTTP/1.1, each request in flight has a connection. The tiers inherit this.
    rlimit::increase_nofile_limit(65_536)?;
    println!(
        "A page makes four calls to the last tier, which can serve {} pages a second.",
        schedule::CAPACITY
    );
    let trials = chosen.into_iter().map(|(_, name)| Trial::run(name).inspect(Trial::print));
    plot::draw("chain.svg", &trials.collect::<Result<Vec<_>, _>>()?)?;
    println!("\nThe plot is in chain.svg");
    Ok(())
}
