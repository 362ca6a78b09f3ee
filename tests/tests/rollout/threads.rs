//! Closures that arrive at the pipeline `p`, and wait for its lane's three threads.

use std::collections::VecDeque;

use workload::{CallContext, Lane, PipelineSettings, WorkloadManager};
use workload_tests::driver::{Driver, Form};

use crate::traffic::ms;

/// The clock's step, and the time of a closure, in milliseconds. So the threads serve 25 a second.
const STEP: u64 = 20;
const RUN: u64 = 120;

pub struct Threads {
    pub driver: Driver,
    now: u64,
    /// When each closure that runs will end.
    ends: VecDeque<u64>,
}

impl Threads {
    pub fn new(set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> Self {
        let builder = WorkloadManager::builder().lane(Lane::WillBlock, |it| it.max_running(3));
        let builder = workload_runtime::testing::without_integrations(
            builder.add_pipeline("p", |p| set(p.lane(Lane::WillBlock))),
        );
        Self { driver: Driver::new(Form::Closure, builder, "p"), now: 0, ends: VecDeque::new() }
    }

    /// Evenly. Each has this many milliseconds until its deadline.
    pub fn offer(&mut self, per_second: u64, seconds: u64, patience: Option<u64>) {
        for step in 0..seconds * 1000 / STEP {
            let due = |step| step * STEP * per_second / 1000;
            for _ in due(step)..due(step + 1) {
                let deadline = patience.map(|it| self.driver.clock.now() + ms(it));
                self.driver.submit(
                    "call",
                    deadline.into_iter().fold(CallContext::new(), CallContext::with_deadline),
                );
            }
            self.ends.resize(self.driver.running().len(), self.now + RUN);
            self.now += STEP;
            self.driver.advance(ms(STEP));
            while self.ends.front().is_some_and(|end| *end <= self.now) {
                self.ends.pop_front();
                self.driver.finish_one();
            }
            self.ends.resize(self.driver.running().len(), self.now + RUN);
        }
    }
}
