//! Ten hosts behind one function.

use std::error::Error;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use futures_util::future::join_all;
use tokio::time::sleep;
use workload::static_workload;

use crate::traffic::{offer, post, serve, successes};

#[static_workload(lane = BestEffort, max_concurrent = 20, max_latency = "200ms", timeout = "1s", partition = host.to_string(), map_err)]
async fn notify(host: SocketAddr) -> io::Result<()> {
    post(host, Vec::new()).await
}

pub async fn one_of_ten_hangs() -> Result<(), Box<dyn Error>> {
    let mut hosts = vec![serve(Router::new().fallback(pending::<()>)).await?];
    for _ in 1..10 {
        hosts.push(serve(Router::new().fallback(|| sleep(Duration::from_millis(20)))).await?);
    }
    let traffic = |host| offer(100.0, Duration::from_secs(8), move || notify(host));
    let calls = join_all(hosts.into_iter().map(traffic)).await;
    let others = || calls[1..].iter().flatten();
    println!("One of ten hosts hangs");
    println!("  the others served {} of their {} calls", successes(others()), others().count());
    Ok(())
}
