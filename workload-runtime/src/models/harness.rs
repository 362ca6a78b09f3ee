//! What the models share.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

use loom::sync::{Condvar, Mutex};
use loom::thread::JoinHandle;

use super::thread;
use crate::task::block_on;
use crate::{Builder, Lane, ManualClock, Pipeline, PipelineSettings, Stats, WorkloadManager};

/// Runs `model` in every order that has at most this many preemptions, or as many as
/// `LOOM_MAX_PREEMPTIONS` says.
///
/// Loom allows a model three threads beside its own, the callback pool's included, ended or not.
pub(crate) fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.max_branches = 10_000;
    let (model, orders) = (Arc::new(model), Count::default());
    let counted = orders.clone();
    checker.check(move || {
        counted.add();
        let model = Arc::clone(&model);
        // Loom's first thread has a stack of a fixed, small size.
        spawn(move || model());
    });
    println!("{} orders", orders.get());
}

/// Like `check`, for a race whose winner the model returns. Each side must win in some order, or
/// the race was never run.
pub(crate) fn check_both_ways(
    preemptions: usize,
    model: impl Fn() -> bool + Send + Sync + 'static,
) {
    let wins = [Count::default(), Count::default()];
    let counted = wins.clone();
    check(preemptions, move || _ = counted[usize::from(model())].add());
    assert!(wins.iter().all(|count| count.get() > 0), "one side always won");
}

pub(crate) fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().spawn(body).unwrap()
}

/// A builder whose manager reads neither the real time nor the CPU count.
pub(crate) fn builder(clock: &ManualClock) -> Builder {
    let builder = WorkloadManager::builder().clock(clock);
    Lane::ALL.into_iter().fold(builder, |builder, lane| builder.lane(lane, |it| it.max_running(8)))
}

/// A manager with one pipeline, in the `BestEffort` lane.
pub(crate) fn one_pipeline(
    clock: &ManualClock,
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> (WorkloadManager, Pipeline) {
    let manager = builder(clock).add_pipeline("p", set).build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    (manager, pipeline)
}

pub(crate) fn wait<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    block_on(|waker| future.as_mut().poll(&mut Context::from_waker(waker)))
}

pub(crate) fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Takes a slot, and no thread, until the result is dropped.
pub(crate) fn hold_slot(pipeline: &Pipeline) -> impl Send + 'static + use<> {
    let mut holder = pipeline.run(std::future::pending::<()>());
    assert!(poll_once(&mut holder).is_pending());
    holder
}

/// Checks that nothing runs or waits, and that each submission has had one outcome.
#[track_caller]
pub(crate) fn at_rest(pipeline: &Pipeline) -> Stats {
    let stats = pipeline.stats();
    let Stats { running, queued, blocked, threads, .. } = stats;
    let Stats { completed, rejected, expired, cancelled, panicked, .. } = stats;
    assert_eq!((running, queued, blocked, threads), (0, 0, 0, 0));
    assert_eq!(stats.submitted, completed + rejected + expired + cancelled + panicked);
    stats
}

/// A counter that loom does not see, so that counting adds no orders and hides no race.
#[derive(Clone)]
pub(crate) struct Count(&'static AtomicUsize);

impl Default for Count {
    fn default() -> Self {
        Self(Box::leak(Box::default()))
    }
}

impl Count {
    /// Returns the new count.
    pub(crate) fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// A closure that adds one. It has no destructor, so refusing it takes no callback thread.
    pub(crate) fn job(&self) -> impl FnOnce() + Send + 'static + use<> {
        let count = self.clone();
        move || _ = count.add()
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// Closed until it is opened, and open from then on.
#[derive(Clone, Default)]
pub(crate) struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub(crate) fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// A closure that waits.
    pub(crate) fn job(&self) -> impl FnOnce() + Send + 'static + use<> {
        let latch = self.clone();
        move || latch.wait()
    }

    pub(crate) fn wait(&self) {
        let mut open = self.0.0.lock().unwrap();
        while !*open {
            open = self.0.1.wait(open).unwrap();
        }
    }
}
