//! Random arrivals at the pipeline `p`, in front of a pool of servers, on a manual clock.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use workload::{Builder, ManualClock, Pipeline, Stats, Workload, WorkloadManager};
use workload_tests::poll_once;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The clock's step, in milliseconds.
const STEP: u64 = 2;

type Done = Rc<Cell<bool>>;

pub struct Traffic {
    pub manager: WorkloadManager,
    pub pipeline: Pipeline,
    /// It takes the calls in the pipeline's place.
    pub workload: Option<Workload>,
    /// How long a server takes, and how long a caller waits for its answer.
    pub service: u64,
    pub patience: u64,
    clock: ManualClock,
    now: u64,
    random: fastrand::Rng,
    calls: Vec<(u64, LocalBoxFuture<'static, ()>)>,
    servers: usize,
    backlog: Rc<RefCell<VecDeque<Done>>>,
    in_service: VecDeque<(u64, Done)>,
}

impl Traffic {
    /// At first, each server does 25 calls a second.
    pub fn new(builder: Builder, servers: usize) -> Self {
        let clock = ManualClock::new();
        let manager =
            workload_runtime::testing::without_integrations(builder).clock(&clock).build().unwrap();
        let (pipeline, random) =
            (manager.pipeline_named("p").unwrap(), fastrand::Rng::with_seed(7));
        let (calls, backlog, in_service) = Default::default();
        Self {
            manager,
            pipeline,
            workload: None,
            service: 40,
            patience: 1000,
            clock,
            now: 0,
            random,
            calls,
            servers,
            backlog,
            in_service,
        }
    }

    /// Returns the counts of this stretch alone.
    pub fn offer(&mut self, per_second: f64, seconds: u64) -> Stats {
        let before = self.pipeline.stats();
        for _ in 0..seconds * 1000 / STEP {
            self.now += STEP;
            self.clock.advance(ms(STEP));
            while self.in_service.front().is_some_and(|(end, _)| *end <= self.now) {
                self.in_service.pop_front().unwrap().1.set(true);
            }
            for _ in 0..8 {
                if self.random.f64() < per_second * STEP as f64 / 8000.0 {
                    self.arrive();
                }
            }
            self.calls.retain_mut(|(since, call)| {
                self.now - *since < self.patience && poll_once(call).is_pending()
            });
            while self.in_service.len() < self.servers
                && let Some(done) = self.backlog.borrow_mut().pop_front()
            {
                self.in_service.extend(
                    (Rc::strong_count(&done) > 1).then_some((self.now + self.service, done)),
                );
            }
        }
        let mut stats = self.pipeline.stats();
        stats.submitted -= before.submitted;
        stats.completed -= before.completed;
        stats.rejected = stats.rejected + stats.expired - before.rejected - before.expired;
        stats.would_refuse -= before.would_refuse;
        stats
    }

    pub fn arrive(&mut self) {
        let backlog = Rc::clone(&self.backlog);
        let work = async move {
            let done = Done::default();
            backlog.borrow_mut().push_back(Rc::clone(&done));
            poll_fn(|_| if done.get() { Poll::Ready(()) } else { Poll::Pending }).await;
        };
        let run = match &self.workload {
            Some(workload) => workload.run(work),
            None => self.pipeline.run(work),
        };
        self.calls.push((self.now, Box::pin(async { drop(run.await) })));
    }
}
