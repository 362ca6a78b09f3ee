//! One run: a load on a new server, and what became of it. Times are in seconds.

use std::error::Error;
use std::ops::Range;
use std::time::Duration;

use axum::http::Method;
use workload_examples::load::{Generator, Log, Tally, Traffic};

use crate::process::Server;
use crate::routes::{Bottleneck, LIGHT, ROUTES, Route};
use crate::servers::{Framework, Protection};
use crate::shop::Hashing;

/// Ordinary load, as a part of each bottleneck's capacity.
const ORDINARY: f64 = 0.5;
/// Requests a second to the route that needs nothing.
const SETTINGS: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flooded {
    /// The route with this name.
    One(&'static str),
    /// All but the light routes.
    All,
}

#[derive(Clone, Debug)]
pub enum Load {
    /// During this span, `factor` times the capacity. It is ordinary before and after.
    Flood { routes: Flooded, factor: f64, during: Range<f64> },
    /// 0.7 times the capacity, with a burst of 1.6 for a tenth of each second. The hashes are `cpu` times
    /// that, since the server needs its core for other work too.
    Busy { cpu: f64 },
}

impl Load {
    /// What the route asks of its bottleneck, as a part of the capacity.
    fn of(&self, route: &Route, at: f64) -> f64 {
        match self {
            Self::Busy { cpu } => {
                let part = if route.needs == Some(Bottleneck::Cpu) { *cpu } else { 1.0 };
                part * route.share * if (0.5..0.6).contains(&at.fract()) { 1.6 } else { 0.6 }
            }
            Self::Flood { routes, factor, during } => match routes {
                _ if !during.contains(&at) || LIGHT.contains(&route.name) => route.share * ORDINARY,
                Flooded::All => route.share * factor,
                Flooded::One(name) if *name == route.name => {
                    route.share * ORDINARY + factor - ORDINARY
                }
                Flooded::One(_) => route.share * ORDINARY,
            },
        }
    }
}

/// What all runs have in common.
#[derive(Clone, Copy)]
pub struct Machine {
    core: usize,
    hashing: Hashing,
    hash_seconds: f64,
}

pub struct Trial {
    pub framework: Framework,
    pub protection: Protection,
    pub load: Load,
    pub length: f64,
    /// How long clients wait.
    pub patience: f64,
}

pub struct Outcome {
    machine: Machine,
    pub log: Log,
    pub peak_memory: Option<f64>,
    /// The part of the trial's length for which the server's core was busy.
    pub core_use: Option<f64>,
}

impl Machine {
    pub fn measure(core: usize, hashing: Hashing) -> Self {
        Self { core, hashing, hash_seconds: hashing.seconds() }
    }

    /// The speed of a shared machine drifts during a long run.
    pub fn measure_again(self) -> Self {
        Self::measure(self.core, self.hashing)
    }

    /// The part of its bottleneck's capacity that one request a second takes.
    fn cost(&self, route: &Route) -> Option<f64> {
        let bottleneck = route.needs?;
        // A tokio timer is about a millisecond late.
        let seconds =
            if bottleneck == Bottleneck::Cpu { self.hash_seconds } else { route.seconds + 0.001 };
        Some(seconds / bottleneck.size() as f64)
    }

    fn traffic(self, route: &'static Route, trial: &Trial) -> Traffic {
        let load = trial.load.clone();
        let rate = move |at| self.cost(route).map_or(SETTINGS, |cost| load.of(route, at) / cost);
        let tenths = (0..(10.0 * trial.length) as u32).map(|tenth| f64::from(tenth) / 10.0 + 0.05);
        let peak = tenths.map(&rate).fold(0.0, f64::max);
        let traffic = match trial.framework.is_grpc() {
            true => Traffic::new(Method::POST, &format!("/shop.Shop/{}", route.name), peak)
                .header("content-type", "application/grpc")
                .body([0; 5].as_slice()),
            false => Traffic::new(Method::GET, &format!("/{}/7", route.name), peak),
        };
        traffic.varying(move |at| rate(at) / peak)
    }

    pub fn run(self, trial: &Trial) -> Result<Outcome, Box<dyn Error>> {
        let server = Server::start(self.core, trial.framework, trial.protection, self.hashing)?;
        let patience = Duration::from_secs_f64(trial.patience);
        let clients = Generator::speaking(trial.framework.protocol(), server.port, patience)?;
        let traffic = ROUTES.each_ref().map(|route| self.traffic(route, trial));
        let log = clients.record(&traffic, Duration::from_secs_f64(trial.length));
        let core_use = server.cpu_seconds().map(|it| it / trial.length);
        Ok(Outcome { machine: self, log, peak_memory: server.peak_memory(), core_use })
    }
}

impl Outcome {
    /// Of the requests that were sent in a span.
    pub fn tally(&self, is_chosen: impl Fn(&Route) -> bool, span: &Range<f64>) -> Tally {
        let mut all = Tally::default();
        for (place, _) in ROUTES.iter().enumerate().filter(|(_, route)| is_chosen(route)) {
            all.absorb(&self.log.tally(place, span.clone()));
        }
        all
    }

    /// The part of a bottleneck's time that went into answers that came in time.
    pub fn goodput(&self, bottleneck: Bottleneck, span: &Range<f64>) -> f64 {
        let used = |(place, route): (usize, &Route)| {
            let cost = self.machine.cost(route).filter(|_| route.needs == Some(bottleneck))?;
            Some(cost * self.log.served(place, span) as f64)
        };
        ROUTES.iter().enumerate().filter_map(used).sum::<f64>() / (span.end - span.start)
    }

    /// The part of the worse-off light route's requests that were served.
    pub fn light_served(&self, span: &Range<f64>) -> f64 {
        let served = |name| {
            let tally = self.tally(|route| route.name == name, span);
            tally.served as f64 / tally.sent() as f64
        };
        LIGHT.into_iter().map(served).fold(1.0, f64::min)
    }

    /// The part of all requests that got no answer in time.
    pub fn timed_out(&self, span: &Range<f64>) -> f64 {
        let all = self.tally(|_| true, span);
        (all.timed_out + all.failed) as f64 / all.sent() as f64
    }
}

pub fn percent(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}
