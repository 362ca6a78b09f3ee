//! One replica. Its limit and its store come from `WORKLOAD_*` variables. It ends with its backend.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::BoxError;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use workload::{WorkloadManager, static_workload};

#[derive(Clone)]
struct Connection {
    lines: mpsc::UnboundedSender<String>,
    calls: Arc<Mutex<HashMap<u64, oneshot::Sender<()>>>>,
}

#[static_workload(lane = BestEffort, max_latency = "200ms", fleet)]
async fn query(backend: &Connection, id: u64) {
    let (done, is_done) = oneshot::channel();
    backend.calls.lock().unwrap().insert(id, done);
    let _ = backend.lines.send(format!("call {id}\n"));
    let _ = is_done.await;
}

pub async fn run(port: u16, number: u64) -> Result<(), BoxError> {
    let manager = WorkloadManager::builder().on_incident(|_| {}).init()?;
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.into_split();
    let (lines, mut to_send) = mpsc::unbounded_channel();
    let (backend, mut orders) =
        (Connection { lines, calls: Arc::default() }, BufReader::new(reader).lines());
    backend.lines.send(format!("replica {number}\n"))?;

    let mut random = fastrand::Rng::with_seed(number);
    let (mut per_second, mut next, mut id) = (0.0, Instant::now(), 0);
    loop {
        tokio::select! {
            Some(line) = to_send.recv() => writer.write_all(line.as_bytes()).await?,
            () = sleep_until(next), if per_second > 0.0 => {
                // What would have arrived while the process was stopped is lost.
                next = next.max(Instant::now() - Duration::from_millis(50));
                next += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
                id += 1;
                let backend = backend.clone();
                tokio::spawn(async move {
                    if query(&backend, id).await.is_err() {
                        let _ = backend.lines.send("refused 1\n".to_owned());
                    }
                });
            }
            order = orders.next_line() => match order.ok().flatten().unwrap_or_default().split_once(' ') {
                Some(("done", id)) => drop(backend.calls.lock().unwrap().remove(&id.parse()?)),
                Some(("load", load)) => {
                    per_second = load.parse()?;
                    next = Instant::now() + Duration::from_secs_f64(random.f64() / per_second.max(1.0));
                }
                Some(("shut", _)) => drop(tokio::spawn(manager.shutdown(Duration::from_secs(5)))),
                _ => return Ok(()),
            },
        }
    }
}
