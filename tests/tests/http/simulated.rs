//! Clients and servers on one thread, in simulated time.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;
use workload::ManualClock;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Runs a test with this clock and tokio's moving together.
pub fn simulate<T>(clock: &ManualClock, test: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let (runtime, clock) =
        (builder.enable_time().start_paused(true).build().unwrap(), clock.clone());
    runtime.spawn(async move {
        loop {
            sleep(ms(1)).await;
            clock.advance(ms(1));
        }
    });
    runtime.block_on(test)
}

/// Makes so many calls, at random times and whether or not the earlier ones have ended.
pub async fn offer<F: Future<Output: Send> + Send + 'static>(
    seed: u64,
    count: usize,
    per_second: f64,
    mut call: impl FnMut(usize) -> F,
) -> Vec<F::Output> {
    let (mut random, mut at) = (Rng::with_seed(seed), 0.0);
    let tasks = (0..count).map(|number| {
        at -= (1.0 - random.f64()).ln() / per_second;
        let (wait, call) = (sleep(Duration::from_secs_f64(at)), call(number));
        tokio::spawn(async { (wait.await, call.await).1 })
    });
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}
