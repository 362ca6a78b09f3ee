//! Plays the carrier's API on loopback: twelve quotes at a time, with a queue that has no end.
//! Of the carriers that it tracks, `flaky` fails one call in twenty, and `down` all.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

static SERVERS: Semaphore = Semaphore::const_new(12);

pub async fn start() -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let api =
        Router::new().route("/rates/{grams}", get(cents)).route("/parcels/{carrier}", get(parcel));
    tokio::spawn(axum::serve(listener, api).into_future());
    Ok(address)
}

async fn cents(Path(grams): Path<u32>) -> String {
    let _server = SERVERS.acquire().await;
    tokio::time::sleep(Duration::from_millis(150)).await;
    (450 + grams / 10).to_string()
}

async fn parcel(Path(carrier): Path<String>) -> Result<&'static str, StatusCode> {
    static FLAKY_CALLS: AtomicU32 = AtomicU32::new(0);
    tokio::time::sleep(Duration::from_millis(10)).await;
    let fails = carrier == "down"
        || (carrier == "flaky" && FLAKY_CALLS.fetch_add(1, Ordering::Relaxed).is_multiple_of(20));
    if fails { Err(StatusCode::INTERNAL_SERVER_ERROR) } else { Ok("on its way") }
}
