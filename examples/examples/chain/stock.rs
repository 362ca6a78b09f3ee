//! The last tier, which follows the schedule from its first call. Its work goes on when a caller has left.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use axum::Router;
use axum::extract::{RawQuery, Request};
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::get;
use tokio::sync::Semaphore;

use crate::schedule::{CALL_TIME, Stock, WORKERS, phase_at};

/// What the last tier has seen.
#[derive(Default)]
pub struct Record {
    /// In each second, before any limit.
    pub calls: Vec<u32>,
    /// The longest after its user's deadline that a call has started, in seconds.
    pub latest_start: f64,
}

pub static RECORD: LazyLock<Mutex<Record>> = LazyLock::new(Mutex::default);
static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
static POOL: Semaphore = Semaphore::const_new(WORKERS);

pub fn epoch_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

fn record(change: impl FnOnce(&mut Record)) {
    change(&mut RECORD.lock().expect("nothing panics under it"));
}

fn state() -> Stock {
    phase_at(BEGAN.elapsed().as_secs_f64()).stock
}

pub fn router(protect: impl FnOnce(Router) -> Router) -> Router {
    let count = async |request: Request| {
        let second = BEGAN.elapsed().as_secs() as usize;
        record(|it| {
            it.calls.resize(it.calls.len().max(second + 1), 0);
            it.calls[second] += u32::from(request.uri().path() == "/item");
        });
        request
    };
    protect(Router::new().route("/item", get(item)).route("/version", get(async || "1")))
        .layer(map_request(count))
}

async fn item(RawQuery(deadline): RawQuery) -> StatusCode {
    if let Some(deadline) = deadline.and_then(|it| it.parse::<f64>().ok()) {
        record(|it| it.latest_start = it.latest_start.max(epoch_seconds() - deadline));
    }
    if matches!(state(), Stock::Failing(part) if fastrand::f64() < part) {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    let work = tokio::spawn(async {
        let _worker = POOL.acquire().await;
        let slowdown = if let Stock::Slow(times) = state() { times } else { 1.0 };
        // tokio's timers are a millisecond late, on average.
        let time = CALL_TIME * slowdown * (0.5 + fastrand::f64()) - 0.001;
        tokio::time::sleep(Duration::from_secs_f64(time)).await;
    });
    work.await.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK)
}
