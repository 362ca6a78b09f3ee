//! Uploads of 100 MiB and of 1 KiB, under one budget of memory.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures_util::StreamExt;
use tokio::time::sleep;
use workload::static_workload;

use crate::memory;
use crate::traffic::{offer, post, serve, successes};

#[static_workload(lane = BestEffort, max_queue_depth = 10_000, max_cost = 512 << 20, cost = size, map_err)]
async fn upload(store: SocketAddr, size: usize) -> io::Result<()> {
    post(store, vec![0; size]).await
}

pub async fn large_and_small() -> Result<(), Box<dyn Error>> {
    let receive = async |body: Body| {
        let chunks = body.into_data_stream().count().await;
        sleep(Duration::from_millis(if chunks > 2 { 500 } else { 5 })).await;
    };
    let (store, length) = (serve(Router::new().fallback(receive)).await?, Duration::from_secs(5));
    let large = offer(12.0, length, || upload(store, 100 << 20));
    let small = offer(200.0, length, || upload(store, 1 << 10));
    let ((large, small), heap) = memory::measure(async { tokio::join!(large, small) }).await;
    println!("More large uploads than a budget of 512 MiB can keep up with, and small ones");
    println!("  the heap grew by {heap:.0} MiB at most");
    for (name, calls) in [("large", large), ("small", small)] {
        let slowest = calls.iter().map(|call| call.took).max().unwrap_or_default();
        println!(
            "  {} of {} {name} ones were stored, in {slowest:.1?} at most",
            successes(&calls),
            calls.len()
        );
    }
    Ok(())
}
