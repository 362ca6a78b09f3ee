//! The simulated backend.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// What a backend does with more calls than it has servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// They wait in order, as for a connection pool.
    Queueing,
    /// They all run, more slowly, as threads on too few cores do.
    TimeSharing,
}

/// Servers that work through calls. Times are in service times.
pub(super) struct Backend {
    contention: Contention,
    servers: usize,
    /// The service that a call running since the start would have had.
    progress: f64,
    /// By the `progress` at which each ends. Positive floats sort as their bits do.
    running: BinaryHeap<Reverse<(u64, usize)>>,
    waiting: VecDeque<(usize, f64)>,
}

impl Backend {
    pub fn new(contention: Contention) -> Self {
        let (running, waiting) = Default::default();
        Self { contention, servers: 1, progress: 0.0, running, waiting }
    }

    pub fn resize(&mut self, servers: usize) {
        self.servers = servers;
        self.fill();
    }

    pub fn call(&mut self, key: usize, work: f64) {
        self.waiting.push_back((key, work));
        self.fill();
    }

    pub fn busy_servers(&self) -> usize {
        self.running.len().min(self.servers)
    }

    pub fn time_to_next_end(&self) -> f64 {
        self.running.peek().map_or(f64::INFINITY, |Reverse((end, _))| {
            (f64::from_bits(*end) - self.progress).max(0.0) / self.speed()
        })
    }

    pub fn advance(&mut self, elapsed: f64) {
        self.progress += elapsed * self.speed();
    }

    pub fn end_next(&mut self) -> usize {
        let Reverse((_, key)) = self.running.pop().expect("a call is running");
        self.fill();
        key
    }

    fn speed(&self) -> f64 {
        self.servers as f64 / self.running.len().max(self.servers) as f64
    }

    fn fill(&mut self) {
        while (self.contention == Contention::TimeSharing || self.running.len() < self.servers)
            && let Some((key, work)) = self.waiting.pop_front()
        {
            self.running.push(Reverse(((self.progress + work).to_bits(), key)));
        }
    }
}
