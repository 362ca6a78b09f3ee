//! An elastic workload leaves a healthy backend alone, and finds the limit of an overloaded one.
//!
//! ```text
//! cargo run --example elastic [FILE.svg]
//! ```
//!
//! It runs for 64 seconds against backends of its own on loopback, and then plots the limit, the
//! latency and the goodput of each.

mod backend;
mod plot;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backend::{Case, Client, HEALTHY, OVERLOADED, PHASE_LENGTH, Phase};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};
use workload::{Outcome, Workload, elastic_workload, pipeline_config};

const POINT_LENGTH: Duration = Duration::from_millis(250);

#[pipeline_config(max_concurrent = 200, max_latency = "100ms")]
struct Database;

/// Nothing here says how much either backend can take.
#[elastic_workload(pipeline = Database)]
struct Healthy;

#[elastic_workload(pipeline = Database)]
struct Overloaded;

/// The latency of an answer, or a refusal.
type Reply = Result<io::Result<Duration>, workload::Error>;

/// What happened in one `POINT_LENGTH`.
struct Point {
    seconds: f64,
    limit: f64,
    latency_ms: f64,
    answers_per_second: f64,
    refused: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "elastic.svg".into());
    let unwritable = |error: io::Error| format!("cannot write the plot to {path}: {error}");
    // Before the run, so that a bad path costs no wait.
    let mut file = std::fs::File::create(&path).map_err(unwritable)?;

    let manager = workload::manager();
    let mut runs = Vec::new();
    for (case, name) in [(HEALTHY, "Healthy"), (OVERLOADED, "Overloaded")] {
        runs.push((case, run(case, manager.workload_named(name)?).await?));
    }
    io::Write::write_all(&mut file, plot::draw(&runs)?.as_bytes()).map_err(unwritable)?;
    println!("Refusals are for a whole phase, and the other figures for its second half.");
    println!("The plot is in {path}.");
    Ok(())
}

async fn run(case: Case, workload: Workload) -> io::Result<Vec<Point>> {
    let began = Instant::now();
    let client = Arc::new(backend::start(case.phases, began).await?);
    let (replied, mut replies) = mpsc::unbounded_channel();
    tokio::spawn(offer_load(case, workload.clone(), client, replied));

    let mut ticks = interval_at(began + POINT_LENGTH, POINT_LENGTH);
    let mut points = Vec::new();
    println!("{}:", case.name);
    println!("{:<22}{:>7}{:>12}{:>10}{:>10}", "", "limit", "latency", "goodput", "refused");
    for phase in case.phases {
        let count = PHASE_LENGTH.div_duration_f64(POINT_LENGTH) as usize;
        for _ in 0..count {
            let seconds = (ticks.tick().await - began).as_secs_f64();
            let replies: Vec<Reply> = std::iter::from_fn(|| replies.try_recv().ok()).collect();
            let refused = replies.iter().filter(|reply| reply.is_err()).count();
            let latencies: Vec<_> = replies.into_iter().flatten().collect::<io::Result<_>>()?;
            let total: Duration = latencies.iter().sum();
            points.push(Point {
                seconds,
                limit: workload.stats().limit as f64,
                latency_ms: total.as_secs_f64() * 1000.0 / latencies.len().max(1) as f64,
                answers_per_second: latencies.len() as f64 / POINT_LENGTH.as_secs_f64(),
                refused,
            });
        }
        summarise(&case, &phase, &points[points.len() - count..]);
    }
    println!();
    Ok(points)
}

/// Sends at a steady rate, whatever becomes of the calls.
async fn offer_load(
    case: Case,
    workload: Workload,
    client: Arc<Client>,
    replied: mpsc::UnboundedSender<Reply>,
) {
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    while !replied.is_closed() {
        ticks.tick().await;
        for _ in 0..case.calls_per_millisecond {
            let (call, replied) = (workload.run(query(Arc::clone(&client))), replied.clone());
            tokio::spawn(async move { replied.send(call.await).ok() });
        }
    }
}

async fn query(client: Arc<Client>) -> io::Result<Duration> {
    let began = Instant::now();
    client.call().await.inspect_err(|_| workload::report(Outcome::Failure))?;
    Ok(began.elapsed())
}

fn summarise(case: &Case, phase: &Phase, points: &[Point]) {
    let settled = &points[points.len() / 2..];
    let mean = |of: fn(&Point) -> f64| settled.iter().map(of).sum::<f64>() / settled.len() as f64;
    println!(
        "{:<22}{:>7.1}{:>11.2}×{:>9.1}%{:>10}",
        phase.to_string(),
        mean(|point| point.limit),
        mean(|point| point.latency_ms) / phase.service_ms,
        mean(|point| point.answers_per_second) / case.possible(phase) * 100.0,
        points.iter().map(|point| point.refused).sum::<usize>(),
    );
}
