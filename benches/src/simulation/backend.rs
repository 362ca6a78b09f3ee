//! The simulated backend.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// How service times are distributed. Each has a mean of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Always the same.
    Constant,
    /// Log-normal with σ = 1: one call in a hundred takes ten times the median.
    LogNormal,
    /// Nine calls in ten are quick, and the tenth takes eleven times as long.
    TwoHumped,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 3] = [Self::Constant, Self::LogNormal, Self::TwoHumped];

    pub(super) fn draw(self, random: &mut fastrand::Rng) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::LogNormal => {
                let radius = (2.0 * exponential(random)).sqrt();
                (radius * (std::f64::consts::TAU * random.f64()).cos() - 0.5).exp()
            }
            Self::TwoHumped => {
                let hump = if random.u8(..10) == 0 { 5.5 } else { 0.5 };
                hump * (0.8 + 0.4 * random.f64())
            }
        }
    }
}

pub(super) fn exponential(random: &mut fastrand::Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// What a backend does with more calls than it has servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// They wait in order, as for a connection pool.
    Queueing,
    /// They all run, more slowly, as threads on too few cores do.
    TimeSharing,
}

/// Servers that work through calls. Times are in seconds.
pub(super) struct Backend {
    contention: Contention,
    servers: usize,
    /// The service that a call running since the start would have had.
    progress: f64,
    /// By the `progress` at which each ends. Positive floats sort as their bits do.
    running: BinaryHeap<Reverse<(u64, u32)>>,
    waiting: VecDeque<(u32, f64)>,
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

    pub fn call(&mut self, key: u32, work: f64) {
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

    pub fn end_next(&mut self) -> u32 {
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
