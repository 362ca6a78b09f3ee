//! What a scenario is. Times are in seconds.

use std::ops::Range;

use fastrand::Rng;

use crate::random::exponential;

/// Something that handlers share, and that can become a bottleneck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// So many connections. A caller that leaves frees its own.
    Pool(usize),
    /// A server with so many workers, which finishes a call even if its caller has left.
    Remote(usize),
    /// The executor's only thread.
    Executor,
    /// `spawn_blocking`: up to 512 threads that share so many cores, and finish abandoned work too.
    Blocking(usize),
}

impl Resource {
    /// The seconds of work that it does in one second.
    pub fn size(self) -> usize {
        match self {
            Self::Pool(size) | Self::Remote(size) | Self::Blocking(size) => size,
            Self::Executor => 1,
        }
    }
}

/// One step of a handler.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Awaits a dependency of unlimited capacity.
    Wait(f64),
    /// Uses one of the scenario's resources.
    Use { resource: usize, time: f64 },
    /// Answers with a 500.
    Fail,
}

pub type Steps = Vec<Step>;
/// Draws the route and the steps of a request that is sent at a given time.
pub type DrawRequest = Box<dyn Fn(f64, &mut Rng) -> (usize, Steps) + Send + Sync>;

pub enum Arrivals {
    /// At random, at a rate that depends on the time.
    Open(Box<dyn Fn(f64) -> f64 + Send + Sync>),
    /// `size` at once, every `period` from `from`.
    Bursts { size: usize, from: f64, period: f64 },
    /// Each client sends its next request when it has an answer.
    Closed { clients: usize, from: f64 },
}

/// One stream of requests.
pub struct Traffic {
    pub arrivals: Arrivals,
    pub request: DrawRequest,
    /// How long its clients wait for an answer.
    pub patience: f64,
    /// Which of the scenario's expectations it counts towards.
    pub judged_by: Option<usize>,
}

/// What a bottleneck can do in a second.
#[derive(Clone, Copy, Debug)]
pub enum Capacity {
    Requests(f64),
    /// All the time of this resource. Serving only the cheap requests does not reach that sooner.
    Of(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Expect {
    /// Requests fare as they do with no layer.
    Unharmed,
    /// Nothing is lost.
    Recovered,
    /// Beside a flood, 99% are served.
    Spared,
    /// It serves most of the capacity, few time out, and the median latency is within `p50`.
    Protected { capacity: Capacity, p50: f64 },
}

pub struct Scenario {
    pub name: String,
    pub routes: usize,
    pub resources: Vec<Resource>,
    pub traffic: Vec<Traffic>,
    /// Requests that are sent in this span are judged. None is sent after it.
    pub window: Range<f64>,
    pub expectations: Vec<Expect>,
    /// How often a client tries again, 10 ms after a refusal or a time-out.
    pub retries: u32,
    pub stalls: Option<Stalls>,
    /// Processes that each have a layer of their own, and share the resources.
    pub replicas: usize,
}

/// The process stops for `length` in every `period`.
#[derive(Clone, Copy, Debug)]
pub struct Stalls {
    pub from: f64,
    pub period: f64,
    pub length: f64,
}

#[derive(Clone)]
pub struct Request {
    pub sent: f64,
    pub traffic: usize,
    pub route: usize,
    pub steps: Steps,
    retries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Served,
    Refused,
    TimedOut,
    /// The handler's own error.
    Failed,
}

/// What became of a request.
pub struct Record {
    pub request: Request,
    pub ended: f64,
    pub outcome: Outcome,
}

impl Request {
    /// The time for which it uses a resource.
    pub fn use_of(&self, resource: usize) -> f64 {
        let time = |step: &Step| match *step {
            Step::Use { resource: used, time } if used == resource => time,
            _ => 0.0,
        };
        self.steps.iter().map(time).sum()
    }
}

impl Scenario {
    fn request(&self, traffic: usize, sent: f64, random: &mut Rng) -> Request {
        let (route, steps) = (self.traffic[traffic].request)(sent, random);
        Request { sent, traffic, route, steps, retries: self.retries }
    }

    /// The requests that depend on no answer, in order.
    pub fn plan(&self, random: &mut Rng) -> Vec<Request> {
        let mut all = Vec::new();
        for (index, traffic) in self.traffic.iter().enumerate() {
            let times = traffic.arrivals.times(self.window.end, random);
            all.extend(times.into_iter().map(|sent| self.request(index, sent, random)));
        }
        all.sort_by(|a, b| a.sent.total_cmp(&b.sent));
        all
    }

    /// About how many requests it has.
    pub fn size(&self) -> f64 {
        let length = self.window.end;
        let count = |traffic: &Traffic| match &traffic.arrivals {
            Arrivals::Open(rate) => {
                (0..100).map(|it| rate(f64::from(it) * length / 100.0)).sum::<f64>() * length
                    / 100.0
            }
            Arrivals::Bursts { size, period, .. } => *size as f64 * length / period,
            // That depends on the answers. A hundred each is typical.
            Arrivals::Closed { clients, .. } => 100.0 * *clients as f64,
        };
        self.traffic.iter().map(count).sum::<f64>() * f64::from(self.retries + 1)
    }

    /// When its client gives up.
    pub fn deadline(&self, request: &Request) -> f64 {
        request.sent + self.traffic[request.traffic].patience
    }

    /// What a client sends next.
    pub fn follow_up(&self, last: &Record, random: &mut Rng) -> Option<Request> {
        let (request, is_served) = (&last.request, last.outcome == Outcome::Served);
        let sent = last.ended + if is_served { 0.0002 } else { 0.01 };
        let next = if !is_served && request.retries > 0 {
            Request { sent, retries: request.retries - 1, ..request.clone() }
        } else if let Arrivals::Closed { .. } = self.traffic[request.traffic].arrivals {
            self.request(request.traffic, sent, random)
        } else {
            return None;
        };
        (sent < self.window.end).then_some(next)
    }
}

impl Arrivals {
    fn times(&self, until: f64, random: &mut Rng) -> Vec<f64> {
        match *self {
            Self::Open(ref rate) => {
                // The rate is taken as constant within each slice.
                const SLICES: usize = 20_000;
                let (slice, mut times) = (until / SLICES as f64, Vec::new());
                let mut owed = exponential(random);
                for began in (0..SLICES).map(|number| number as f64 * slice) {
                    let expected = rate(began + slice / 2.0) * slice;
                    while owed < expected {
                        times.push(began + slice * owed / expected);
                        owed += exponential(random);
                    }
                    owed -= expected;
                }
                times
            }
            Self::Bursts { size, from, period } => {
                let starts = (0..).map(|number| from + f64::from(number) * period);
                let burst = |start| (0..size).map(move |place| start + place as f64 * 1e-5);
                starts.take_while(|start| *start < until).flat_map(burst).collect()
            }
            Self::Closed { clients, from } => {
                (0..clients).map(|_| from + 0.05 * random.f64()).collect()
            }
        }
    }
}
