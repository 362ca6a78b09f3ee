//! Calls to other services, each protected by one attribute: `cargo run --release --example calls`.
//!
//! The other services are real servers on loopback. The run takes about a minute and a half. Words on
//! the command line choose cases, as in `-- quota outage`.

mod hosts;
mod memory;
mod messages;
mod names;
mod partner;
mod traffic;
mod uploads;

use std::error::Error;

use futures_util::future::LocalBoxFuture;

type Case = fn() -> LocalBoxFuture<'static, Result<(), Box<dyn Error>>>;

const CASES: [(&str, Case); 6] = [
    ("quota", || Box::pin(partner::at_twice_its_quota())),
    ("outage", || Box::pin(partner::through_an_outage())),
    ("hosts", || Box::pin(hosts::one_of_ten_hangs())),
    ("uploads", || Box::pin(uploads::large_and_small())),
    ("messages", || Box::pin(messages::consume())),
    ("names", || Box::pin(names::a_million())),
];

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    workload::init()?;
    let (chosen, names) = (Vec::from_iter(std::env::args().skip(1)), CASES.map(|(name, _)| name));
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        return Err(format!("there is no case {unknown:?}; the cases are {names:?}").into());
    }
    for (name, case) in CASES {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            case().await?;
            println!();
        }
    }
    Ok(())
}
