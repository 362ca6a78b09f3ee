//! The resources of a simulated service, and its timers. Times are in seconds.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use super::scenario::Resource;

/// As tokio's blocking pool has.
const MOST_THREADS: usize = 512;

pub(super) fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

pub(super) enum State {
    Pool(Arc<Semaphore>),
    /// When each worker is free.
    Remote(Vec<f64>),
    Executor,
    Blocking(SharedCores),
}

impl State {
    pub(super) fn new(resource: Resource) -> Self {
        match resource {
            Resource::Pool(size) => Self::Pool(Arc::new(Semaphore::new(size))),
            Resource::Remote(size) => Self::Remote(vec![0.0; size]),
            Resource::Executor => Self::Executor,
            Resource::Blocking(cores) => {
                Self::Blocking(SharedCores { cores: cores as f64, ..SharedCores::default() })
            }
        }
    }
}

/// Threads that take equal turns on some cores. A job ends when `progress` reaches its key.
#[derive(Default)]
pub(super) struct SharedCores {
    cores: f64,
    at: f64,
    progress: f64,
    jobs: u64,
    running: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    waiting: VecDeque<(f64, oneshot::Sender<()>)>,
}

impl SharedCores {
    fn speed(&self) -> f64 {
        (self.cores / self.running.len() as f64).min(1.0)
    }

    pub(super) fn next_end(&self) -> f64 {
        let end = |key: &(u64, u64)| {
            self.at + (key.0 as f64 * 1e-9 - self.progress).max(0.0) / self.speed()
        };
        self.running.keys().next().map_or(f64::INFINITY, end)
    }

    pub(super) fn add(&mut self, work: f64, done: oneshot::Sender<()>, now: f64) {
        self.run_until(now);
        self.waiting.push_back((work, done));
        self.run_until(now);
    }

    pub(super) fn run_until(&mut self, now: f64) {
        loop {
            while self.running.len() < MOST_THREADS
                && let Some((work, done)) = self.waiting.pop_front()
            {
                self.jobs += 1;
                self.running.insert((nanos(self.progress + work), self.jobs), done);
            }
            let end = self.next_end();
            self.progress += (end.min(now) - self.at) * self.speed();
            self.at = end.min(now);
            if end > now {
                return;
            }
            self.running.pop_first().map(|(_, done)| done.send(()));
        }
    }
}
