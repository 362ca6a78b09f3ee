//! Five kinds of handler. None of them knows of any limit.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use tokio::sync::Semaphore;
use tokio::time::sleep;

const COMPUTE: Duration = Duration::from_millis(2);
const CONNECTIONS: usize = 16;
const QUERY: Duration = Duration::from_millis(20);
const DEPENDENCY_SERVERS: usize = 48;
const DEPENDENCY_MILLIS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It computes for 2 ms, and never awaits.
    Compute,
    /// It awaits for 30 ms first.
    AwaitThenCompute,
    /// It holds one of 16 connections for 20 ms.
    Pool,
    /// It calls a service with 48 servers, which take 80 to 120 ms and finish abandoned calls too.
    SlowDependency,
    /// As `Compute`, beside a route that awaits for a millisecond.
    CheapBesideDear,
}

impl Shape {
    pub const ALL: [Self; 5] = [
        Self::Compute,
        Self::AwaitThenCompute,
        Self::Pool,
        Self::SlowDependency,
        Self::CheapBesideDear,
    ];

    /// In requests a second, on one core. A tokio timer is about a millisecond late.
    pub fn capacity(self) -> f64 {
        match self {
            Self::Pool => CONNECTIONS as f64 / (QUERY.as_secs_f64() + 0.001),
            Self::SlowDependency => {
                DEPENDENCY_SERVERS as f64 * 1000.0 / (DEPENDENCY_MILLIS + 1) as f64
            }
            // The server needs about a twentieth more for HTTP.
            _ => 0.95 / COMPUTE.as_secs_f64(),
        }
    }

    pub fn app(self) -> Router {
        let size = if self == Self::Pool { CONNECTIONS } else { DEPENDENCY_SERVERS };
        let backend = Arc::new(Semaphore::new(size));
        let dear = async move || match self {
            Self::Compute | Self::CheapBesideDear => compute(*STEPS),
            Self::AwaitThenCompute => {
                sleep(Duration::from_millis(30)).await;
                compute(*STEPS);
            }
            Self::Pool => occupy(backend, QUERY).await,
            Self::SlowDependency => {
                let millis = fastrand::u64(DEPENDENCY_MILLIS * 4 / 5..=DEPENDENCY_MILLIS * 6 / 5);
                drop(tokio::spawn(occupy(backend, Duration::from_millis(millis))).await);
            }
        };
        Router::new()
            .route("/dear", get(dear))
            .route("/cheap", get(async || sleep(Duration::from_millis(1)).await))
            .route("/empty", get(async || ()))
    }
}

async fn occupy(backend: Arc<Semaphore>, time: Duration) {
    let _server = backend.acquire().await;
    sleep(time).await;
}

/// A fixed amount of work, so that a thread that loses its core gets none of it for free.
fn compute(steps: u64) {
    (0..steps)
        .fold(1_u64, |state, step| black_box(state.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ step));
}

static STEPS: LazyLock<u64> = LazyLock::new(|| {
    const TRIED: u64 = 2_000_000;
    let mut times = [(); 101].map(|()| {
        let began = Instant::now();
        compute(TRIED);
        began.elapsed()
    });
    times.sort();
    (TRIED as f64 * COMPUTE.div_duration_f64(times[times.len() / 2])) as u64
});

pub fn calibrate() {
    LazyLock::force(&STEPS);
}
