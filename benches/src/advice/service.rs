//! One pipeline in front of a pool, and its callers. Times are in seconds.

use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, oneshot};
use workload::{Pipeline, Settings, WorkloadManager};

use crate::executor::{Executor, lock};
use crate::random::{Shape, exponential};

#[derive(Clone, Copy, Debug)]
pub(super) struct Pool {
    pub(super) size: usize,
    pub(super) shape: Shape,
    /// Whether work that has reached it goes on after its caller has left.
    pub(super) is_remote: bool,
}

/// Calls of one kind.
#[derive(Clone, Copy, Debug)]
pub(super) struct Callers {
    pub(super) arrivals: Arrivals,
    /// The mean time of a call in the pool, and how long a caller waits.
    pub(super) time: f64,
    pub(super) patience: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arrivals {
    /// At random. This part of the calls come in bursts, of up to so many.
    Open { per_second: f64, in_bursts: f64, burst: usize },
    /// So many clients each wait for an answer, and pause for a call's time after a refusal.
    Closed { clients: usize },
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) sent: usize,
    pub(super) refused: usize,
    /// In time, and before the traffic ended.
    pub(super) served: usize,
}

#[derive(Clone)]
pub(super) struct Service {
    pub(super) manager: WorkloadManager,
    pipeline: Pipeline,
    executor: Executor,
    pool: Pool,
    workers: Arc<Semaphore>,
}

impl Service {
    /// Its pipeline is named `p`.
    pub(super) fn new(pool: Pool, settings: impl IntoIterator<Item = Settings>, seed: u64) -> Self {
        let executor = Executor::new(seed);
        let builder =
            WorkloadManager::builder().inline().clock(executor.clock()).add_pipeline("p", |it| it);
        let builder = workload_runtime::testing::without_integrations(builder);
        let manager = settings
            .into_iter()
            .fold(builder, |it, more| it.settings(more))
            .build()
            .expect("the settings are valid");
        let pipeline = manager.pipeline_named("p").expect("it has been added");
        Self { manager, pipeline, executor, pool, workers: Arc::new(Semaphore::new(pool.size)) }
    }

    /// It returns when the last call has ended.
    pub(super) fn offer(&self, all: &[Callers], length: f64) -> Tally {
        let (tally, end) = (Arc::<Mutex<Tally>>::default(), self.executor.now() + length);
        for &callers in all {
            let source = Source { service: self.clone(), callers, tally: Arc::clone(&tally), end };
            match callers.arrivals {
                Arrivals::Open { per_second, in_bursts, burst } => {
                    let bursts = per_second * in_bursts / (burst as f64 + 1.0) * 2.0;
                    self.executor.spawn(source.clone().arrive(per_second * (1.0 - in_bursts), 1));
                    self.executor.spawn(source.arrive(bursts, burst));
                }
                Arrivals::Closed { clients } => {
                    (0..clients).for_each(|_| self.executor.spawn(source.clone().repeat()))
                }
            }
        }
        self.executor.run();
        *lock(&tally)
    }

    async fn work(&self, mean: f64) {
        let (Self { executor, workers, pool, .. }, (done, is_done)) =
            (self.clone(), oneshot::channel());
        let time = mean * executor.draw(|it| pool.shape.draw(it));
        let work = async move {
            let _worker = workers.acquire().await;
            executor.sleep(time).await;
            let _ = done.send(());
        };
        if pool.is_remote {
            self.executor.spawn(work)
        } else {
            work.await
        }
        let _ = is_done.await;
    }
}

#[derive(Clone)]
struct Source {
    service: Service,
    callers: Callers,
    tally: Arc<Mutex<Tally>>,
    end: f64,
}

impl Source {
    async fn arrive(self, per_second: f64, most_at_once: usize) {
        let executor = &self.service.executor;
        while let gap = executor.draw(exponential) / per_second
            && executor.now() + gap < self.end
        {
            executor.sleep(gap).await;
            for _ in 0..executor.draw(|it| it.usize(1..=most_at_once)) {
                let source = self.clone();
                executor.spawn(async move {
                    source.call().await;
                });
            }
        }
    }

    async fn repeat(self) {
        while self.service.executor.now() < self.end {
            if !self.call().await {
                self.service.executor.sleep(self.callers.time).await;
            }
        }
    }

    /// Says whether it was served.
    async fn call(&self) -> bool {
        let (Service { executor, pipeline, .. }, Callers { time, patience, .. }) =
            (&self.service, self.callers);
        let answer = executor.within(patience, pipeline.run(self.service.work(time))).await;
        let (mut tally, is_served) = (lock(&self.tally), matches!(answer, Some(Ok(()))));
        tally.sent += 1;
        tally.refused += usize::from(matches!(answer, Some(Err(_))));
        tally.served += usize::from(is_served && executor.now() < self.end);
        is_served
    }
}
