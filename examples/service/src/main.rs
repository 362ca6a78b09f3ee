//! A small shop, set up as for production: product pages, logins, orders in SQLite, and carriers.
//!
//! `cargo run --release --example service -- --load 60` floods it for a minute, while you watch the
//! dashboard. `docs/operating.md` is the guide.

mod accounts;
mod catalog;
mod database;
mod failure;
mod operations;
mod orders;
mod partner;
mod rollout;
mod shipping;
mod traffic;

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{BoxError, Router};
use tokio::net::TcpListener;
use workload::http::WorkloadLayer;
use workload::{CallContext, WorkloadManager};

use crate::database::Store;
use crate::shipping::Carrier;

const USAGE: &str = "usage: service [--port NUMBER] [--load SECONDS | --rollout]
  --port  where to listen on 127.0.0.1: 3000 unless given, any free port if 0
  --load  send the service more than it can take, for this long
  --rollout  observe poor numbers, take the advice, and compare it with a sweep (two minutes)";

/// How long work may take to end after Ctrl-C or `SIGTERM`.
const GRACE: Duration = Duration::from_secs(5);

struct Options {
    port: u16,
    load: Option<Duration>,
    rollout: bool,
}

fn options() -> Result<Options, lexopt::Error> {
    use lexopt::prelude::*;
    let (mut options, mut parser) =
        (Options { port: 3000, load: None, rollout: false }, lexopt::Parser::from_env());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("port") => options.port = parser.value()?.parse()?,
            Long("load") => options.load = Some(Duration::from_secs(parser.value()?.parse()?)),
            Long("rollout") => options.rollout = true,
            Long("help") | Short('h') => {
                println!("{USAGE}");
                std::process::exit(0);
            }
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(options)
}

fn main() -> ExitCode {
    let options = options().map_err(|error| format!("{error}\n{USAGE}").into());
    let Err(error) = options.and_then(run) else { return ExitCode::SUCCESS };
    eprintln!("service: {error}");
    ExitCode::FAILURE
}

#[tokio::main]
async fn run(Options { port, load, rollout }: Options) -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/service.toml");
    let manager = WorkloadManager::builder().config_file(file).init()?;

    let shop = shop(Store::with_sample_data()?, Carrier::at(partner::start().await?));
    // Merged outside the layer, so that they answer however overloaded the shop is.
    let app = shop.merge(operations::routes(manager)?);
    #[cfg(unix)]
    operations::reload_on_hangup(manager)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| format!("port {port}: {error}; try another --port"))?;
    let address = listener.local_addr()?;
    println!("Dashboard: http://{address}/admin/workload\nMetrics:   http://{address}/metrics");
    if let Some(duration) = load {
        std::thread::spawn(move || traffic::offer(address.port(), duration));
    }
    if rollout {
        tokio::spawn(axum::serve(listener, app).into_future());
        return tokio::task::spawn_blocking(move || rollout::run(address.port(), manager)).await?;
    }
    serve_until_stopped(listener, app, manager).await
}

fn shop(store: Store, carrier: Carrier) -> Router {
    Router::new()
        .route("/login", post(accounts::login))
        .route("/orders", get(orders::list))
        .route("/reports/revenue", get(orders::report))
        .with_state(store)
        .route("/shipping/{grams}", get(shipping::price).with_state(carrier.clone()))
        .route("/parcels/{carrier}", get(shipping::parcel).with_state(carrier))
        .route("/products/{id}", get(catalog::product))
        .layer(WorkloadLayer::new().adaptive().context(tenant))
}

/// A real shop takes the tenant from a verified token, not from the client's word.
fn tenant(head: &Parts) -> CallContext {
    let tenant = head.headers.get("x-tenant").and_then(|value| value.to_str().ok());
    CallContext::new().with_tenant(tenant.unwrap_or("guest"))
}

/// The server stops first, because requests that it has accepted may still submit work.
async fn serve_until_stopped(
    listener: TcpListener,
    app: Router,
    manager: &WorkloadManager,
) -> Result<(), BoxError> {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());
    operations::stop_signal().await?;
    drop(stop);
    if tokio::time::timeout(GRACE, server).await.is_err() {
        tracing::warn!("some connections are still open");
    }
    let report = manager.shutdown(GRACE).await;
    if !report.is_clean() {
        return Err(report.to_string().into());
    }
    println!("Stopped: all accepted work has ended.");
    Ok(())
}
