//! An elastic workload finds the right limit for a backend that slows down, shrinks and recovers.
//!
//! ```text
//! cargo run --example elastic [FILE.svg]
//! ```
//!
//! It runs for 48 seconds against a backend of its own on loopback, and then plots the limit, the
//! latency and the goodput.

mod backend;
mod plot;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backend::{Client, PHASE_LENGTH, PHASES};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};
use workload::{elastic_workload, pipeline_config};

const CALLS_PER_MILLISECOND: usize = 2;
const POINT_LENGTH: Duration = Duration::from_millis(250);

#[pipeline_config(max_concurrent = 200, queue = AdaptiveLifo)]
struct Database;

/// Nothing here says how much the backend can take.
#[elastic_workload(pipeline = Database)]
async fn query(client: &Client) -> io::Result<Duration> {
    let began = Instant::now();
    client.call().await?;
    Ok(began.elapsed())
}

/// What happened in one `POINT_LENGTH`.
struct Point {
    seconds: f64,
    limit: f64,
    latency_ms: f64,
    answers_per_second: f64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "elastic.svg".into());
    let unwritable = |error: io::Error| format!("cannot write the plot to {path}: {error}");
    // Before the run, so that a bad path costs no wait.
    let mut file = std::fs::File::create(&path).map_err(unwritable)?;

    let began = Instant::now();
    let client = Arc::new(backend::start(began).await?);
    let (answered, mut answers) = mpsc::unbounded_channel();
    tokio::spawn(offer_load(client, answered));

    let workload = workload::manager().workload_named("query")?;
    let mut ticks = interval_at(began + POINT_LENGTH, POINT_LENGTH);
    let mut points = Vec::new();
    println!("{:<22}{:>7}{:>12}{:>10}", "backend", "limit", "latency", "goodput");
    for phase in PHASES {
        let count = PHASE_LENGTH.div_duration_f64(POINT_LENGTH) as usize;
        for _ in 0..count {
            let seconds = (ticks.tick().await - began).as_secs_f64();
            let latencies: Vec<Duration> =
                std::iter::from_fn(|| answers.try_recv().ok()).collect::<io::Result<_>>()?;
            let total: Duration = latencies.iter().sum();
            points.push(Point {
                seconds,
                limit: workload.stats().limit as f64,
                latency_ms: total.as_secs_f64() * 1000.0 / latencies.len().max(1) as f64,
                answers_per_second: latencies.len() as f64 / POINT_LENGTH.as_secs_f64(),
            });
        }
        summarise(&phase, &points[points.len() - count / 2..]);
    }
    io::Write::write_all(&mut file, plot::draw(&points)?.as_bytes()).map_err(unwritable)?;
    println!("Figures are for the second half of each phase. The plot is in {path}.");
    Ok(())
}

/// Sends at a steady rate, whatever becomes of the calls. Refusals are the point, and are dropped.
async fn offer_load(client: Arc<Client>, answered: mpsc::UnboundedSender<io::Result<Duration>>) {
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    while !answered.is_closed() {
        ticks.tick().await;
        for _ in 0..CALLS_PER_MILLISECOND {
            let (client, answered) = (Arc::clone(&client), answered.clone());
            tokio::spawn(async move { answered.send(query(&client).await.ok()?).ok() });
        }
    }
}

fn summarise(phase: &backend::Phase, points: &[Point]) {
    let mean = |of: fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    println!(
        "{:<22}{:>7.1}{:>11.2}×{:>9.1}%",
        phase.to_string(),
        mean(|point| point.limit),
        mean(|point| point.latency_ms) / phase.service_ms,
        mean(|point| point.answers_per_second) / phase.capacity() * 100.0,
    );
}
