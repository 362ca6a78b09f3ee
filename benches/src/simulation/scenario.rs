//! What to simulate. Times are in service times, unless a field says otherwise.

use std::time::Duration;

use workload::QueueDiscipline;

use super::{Contention, Limiter, Shape};

/// How the backend answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It works.
    Up,
    /// It takes calls, and goes on with them when the stall is over.
    Stalled,
    /// It loses calls, and their callers give up with an error.
    Hanging,
    /// It says at once that it is overloaded.
    Refusing,
    /// It returns an error at once.
    Failing,
}

/// The backend and the traffic during one service time.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// How many calls the backend serves at once.
    pub servers: usize,
    /// How it answers.
    pub health: Health,
    /// Its mean service time now.
    pub slowness: f64,
    /// Requests in this service time, over all replicas, for a source with a `load` of 1.
    pub rate: f64,
    /// The part of the calls that a cache answers, in a two-hundredth of a service time.
    pub hit_rate: f64,
    /// The part of the callers that leave after half a service time.
    pub leavers: f64,
}

impl Conditions {
    /// More servers than any limit lets calls through.
    pub const UNLIMITED: usize = 1_000_000;

    /// A backend that works at its usual speed.
    pub fn new(servers: usize, rate: f64) -> Self {
        Self { servers, health: Health::Up, slowness: 1.0, rate, hit_rate: 0.0, leavers: 0.0 }
    }

    /// The work that is offered, over the backend's capacity.
    pub fn load(&self) -> f64 {
        self.rate * (1.0 - self.hit_rate) * self.slowness / self.servers as f64
    }
}

/// A Poisson stream of requests, spread evenly over the replicas. Each is a tenant of its own.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The work that it offers, as a multiple of [`Conditions::rate`].
    pub load: f64,
    /// Its mean service time.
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
    /// One service time, in seconds.
    pub service_time: f64,
    /// One entry for each service time of the run.
    pub timeline: Vec<Conditions>,
    /// The distribution of service times.
    pub shape: Shape,
    /// What the backend does when it is full.
    pub contention: Contention,
    /// The traffic.
    pub sources: Vec<Source>,
    /// Whether each request is an instant call followed by the real one, as with CORS.
    pub has_preflights: bool,
    /// When a client has left, unnoticed, so that its answer is wasted.
    pub patience: f64,
    /// How many processes share the backend, each with a manager.
    pub replicas: usize,
    /// Their clocks are up to this many seconds apart.
    pub skew: f64,
    /// Whether they share their limit through a store.
    pub is_fleet: bool,
    /// Each replica's limit.
    pub limiter: Limiter,
    /// The pipeline's option.
    pub max_concurrent: usize,
    /// The pipeline's option.
    pub max_latency: Option<Duration>,
    /// The pipeline's option. The queue has the default depth.
    pub queue: QueueDiscipline,
}

impl Scenario {
    /// One replica with the default limit and queue, 200 slots and a `max_latency` of 100 ms.
    pub fn new(seed: u64, service_time: f64, shape: Shape, timeline: Vec<Conditions>) -> Self {
        Self {
            seed,
            service_time,
            timeline,
            shape,
            contention: Contention::Queueing,
            sources: vec![Source::at_load(1.0)],
            has_preflights: false,
            patience: f64::INFINITY,
            replicas: 1,
            skew: 0.0,
            is_fleet: false,
            limiter: Limiter::Elastic,
            max_concurrent: 200,
            max_latency: Some(Duration::from_millis(100)),
            queue: QueueDiscipline::Fifo,
        }
    }

    /// The same run with another limit. The same requests arrive.
    pub fn with(&self, limiter: Limiter) -> Self {
        Self { limiter, ..self.clone() }
    }

    /// The same run with only the pipeline's limit.
    pub fn unlimited(&self) -> Self {
        self.with(Limiter::Fixed(self.max_concurrent))
    }
}
