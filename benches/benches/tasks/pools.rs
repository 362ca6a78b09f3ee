//! The contestants, each with the same number of workers and room for a whole round.

use crossbeam_channel::Sender;
use tokio::runtime::Runtime;
use workload::{Builder, Lane, RequestType, WorkloadManager};

use crate::measure::Countdown;

/// Tasks per round.
pub const TASKS: usize = 100_000;

pub const REQUEST: RequestType<'static> = RequestType::http("POST", "/api/reports/7");

pub fn builder(workers: usize) -> Builder {
    WorkloadManager::builder().add_pipeline("bench", |pipeline| {
        let pipeline = pipeline.lane(Lane::WillBlock).routes(["POST /api/reports"]);
        pipeline.max_concurrent(workers).max_queue_depth(TASKS)
    })
}

pub fn manager(workers: usize) -> WorkloadManager {
    builder(workers).build().unwrap()
}

/// Routed, limited and counted, as in a service.
pub fn execute(manager: &WorkloadManager, countdown: &'static Countdown) {
    manager.execute(&REQUEST, |error| panic!("{error}"), move || countdown.tick());
}

pub fn tokio(workers: usize) -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(workers)
        .build()
        .unwrap()
}

/// A runtime for tasks, on two threads.
pub fn executor() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

pub fn spawn_blocking(runtime: &Runtime, countdown: &'static Countdown) {
    drop(runtime.spawn_blocking(move || countdown.tick()));
}

pub fn rayon(workers: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap()
}

pub fn channel(workers: usize) -> Sender<Box<dyn FnOnce() + Send>> {
    let (sender, receiver) = crossbeam_channel::bounded::<Box<dyn FnOnce() + Send>>(TASKS);
    for receiver in std::iter::repeat_n(receiver, workers) {
        std::thread::spawn(move || receiver.iter().for_each(|job| job()));
    }
    sender
}
