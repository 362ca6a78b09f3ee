//! A partner that allows 50 calls a second, and hangs on one in fifty.

use std::error::Error;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use tokio::time::sleep;
use workload::{ErrorKind, elastic_workload};

use crate::traffic::{Call, offer, post, serve, successes};

#[elastic_workload(lane = BestEffort, rate = "50/s", max_latency = "200ms", timeout = "500ms", breaker, map_err)]
async fn quote(partner: SocketAddr) -> io::Result<()> {
    post(partner, Vec::new()).await
}

const QUOTA: f64 = 50.0;
/// The partner counts with a token bucket of this size.
const BUCKET: f64 = 5.0;

struct Partner {
    began: Instant,
    /// It hangs on every call.
    outage: Range<Duration>,
    tokens: f64,
    refilled: Instant,
    admitted: u32,
    over_quota: u32,
}

impl Partner {
    async fn start(outage: Range<Duration>) -> io::Result<(SocketAddr, Arc<Mutex<Self>>)> {
        let began = Instant::now();
        let partner =
            Self { began, outage, tokens: BUCKET, refilled: began, admitted: 0, over_quota: 0 };
        let partner = Arc::new(Mutex::new(partner));
        let shared = Arc::clone(&partner);
        let answer = async move || {
            let Some(status) = shared.lock().unwrap().judge() else { return pending().await };
            sleep(Duration::from_millis(fastrand::u64(20..60))).await;
            status
        };
        Ok((serve(Router::new().fallback(answer)).await?, partner))
    }

    /// `None` hangs.
    fn judge(&mut self) -> Option<StatusCode> {
        let since = std::mem::replace(&mut self.refilled, Instant::now());
        self.tokens = (self.tokens + since.elapsed().as_secs_f64() * QUOTA).min(BUCKET);
        if self.tokens < 1.0 {
            self.over_quota += 1;
            return Some(StatusCode::TOO_MANY_REQUESTS);
        }
        (self.tokens, self.admitted) = (self.tokens - 1.0, self.admitted + 1);
        let hangs = self.admitted.is_multiple_of(50) || self.outage.contains(&self.began.elapsed());
        (!hangs).then_some(StatusCode::OK)
    }
}

pub async fn at_twice_its_quota() -> Result<(), Box<dyn Error>> {
    let (address, partner) = Partner::start(Range::default()).await?;
    let calls = offer(2.0 * QUOTA, Duration::from_secs(20), || quote(address)).await;
    println!("A partner at twice its quota, for 20 s");
    println!("  {} calls succeeded, of a possible {}", successes(&calls), 20.0 * QUOTA);
    println!("  the partner answered {} with a 429", partner.lock().unwrap().over_quota);
    Ok(())
}

pub async fn through_an_outage() -> Result<(), Box<dyn Error>> {
    let seconds = Duration::from_secs;
    let (address, _) = Partner::start(seconds(3)..seconds(10)).await?;
    let calls = offer(2.0 * QUOTA, seconds(19), || quote(address)).await;
    let refused = || calls.iter().filter(|call| call.refusal() == Some(ErrorKind::BreakerOpen));
    let opened = refused().map(|call| call.sent + call.took).min().ok_or("it never opened")?;
    let slowest = refused().filter(|call| call.sent > opened).map(|call| call.took).max();
    let in_second = |second| move |call: &&Call| call.sent.as_secs() == second;
    let served = (0..19).map(|second| successes(calls.iter().filter(in_second(second))));
    println!("The same partner hangs on every call from second 3 to second 10");
    println!(
        "  the breaker opened at {opened:.1?}, and then refused within {:.1?}",
        slowest.unwrap_or_default()
    );
    println!("  successes in each second: {:?}", Vec::from_iter(served));
    Ok(())
}
