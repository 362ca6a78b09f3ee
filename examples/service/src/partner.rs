//! Plays the carrier's API on loopback: twelve quotes at a time, with a queue that has no end.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

static SERVERS: Semaphore = Semaphore::const_new(12);

pub async fn start() -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let api = Router::new().route("/rates/{grams}", get(cents));
    tokio::spawn(axum::serve(listener, api).into_future());
    Ok(address)
}

async fn cents(Path(grams): Path<u32>) -> String {
    let _server = SERVERS.acquire().await;
    tokio::time::sleep(Duration::from_millis(150)).await;
    (450 + grams / 10).to_string()
}
