//! What to simulate.

use workload_runtime::QueueDiscipline;

use super::{Contention, Limiter, Shape};

/// A stretch of time in which the backend stays the same.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    /// How many calls the backend serves at once.
    pub servers: usize,
    /// The mean service time, in seconds.
    pub service_time: f64,
    /// How long the phase lasts, in its service times.
    pub length: usize,
}

/// A Poisson stream of requests, spread evenly over the replicas. Each is a tenant of its own.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The work that it offers, over the backend's capacity.
    pub load: f64,
    /// Its mean service time, over the phase's.
    pub cost: f64,
    /// Its priority.
    pub priority: i32,
}

impl Source {
    /// Ordinary requests.
    pub fn at_load(load: f64) -> Self {
        Self { load, cost: 1.0, priority: 0 }
    }
}

/// Everything that a run depends on.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Seeds all randomness.
    pub seed: u64,
    /// The backend over time.
    pub phases: Vec<Phase>,
    /// The distribution of service times.
    pub shape: Shape,
    /// What the backend does when it is full.
    pub contention: Contention,
    /// The traffic.
    pub sources: Vec<Source>,
    /// How many processes share the backend, each with a limit and a queue.
    pub replicas: usize,
    /// Each replica's clock is off by up to this many seconds, either way.
    pub skew: f64,
    /// Service times between one replica's start and the next one's.
    pub stagger: f64,
    /// Each replica's limit.
    pub limiter: Limiter,
    /// The first limit, if not the limiter's own.
    pub initial: Option<usize>,
    /// Each replica's queue, which has the default depth.
    pub queue: QueueDiscipline,
    /// Service times after which a client has left, unnoticed, so that its answer is wasted.
    pub patience: f64,
}

impl Scenario {
    /// One replica with the default limit and queue, offered three times what the backend can do.
    pub fn overload(phases: Vec<Phase>, shape: Shape, seed: u64) -> Self {
        Self {
            seed,
            phases,
            shape,
            contention: Contention::Queueing,
            sources: vec![Source::at_load(3.0)],
            replicas: 1,
            skew: 0.0,
            stagger: 0.0,
            limiter: Limiter::Elastic,
            initial: None,
            queue: QueueDiscipline::Fifo,
            patience: f64::INFINITY,
        }
    }
}
