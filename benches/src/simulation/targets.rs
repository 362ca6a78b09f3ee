//! What an elastic limit is held to, each on scenarios that are drawn at random from a seed.

use fastrand::Rng;

use super::{Conditions, Contention, Drift, Health, Limiter, Scenario, Score, Shape};
use crate::random::{log_uniform, pick, uniform};

/// The most that may be refused of healthy traffic, beyond what is with no limit.
pub const HARMLESS: f64 = 0.005;
/// For steady overload.
pub const STEADY: Score = Score { goodput: 0.95, latency: 1.5 };
/// For overload with drifts.
pub const DRIFTING: Score = Score { goodput: 0.93, latency: 2.0 };
/// Service times that a limit has to settle in, at the start and after a change of capacity.
pub const SETTLING: usize = 500;
/// Service times over which a settled limit is judged.
const JUDGED: usize = 2000;

/// A kind of scenario, with its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Unlimited capacity, with up to three drifts: [`HARMLESS`], from a cold start.
    Healthy,
    /// 1.1 to 5 times the capacity: [`STEADY`].
    Overloaded,
    /// The same with up to two drifts: [`DRIFTING`].
    Drifting,
    /// Overloaded, and then the capacity falls fourfold: [`STEADY`].
    CapacityFalls,
    /// The capacity rises fourfold, and is still overloaded: [`STEADY`].
    CapacityRises,
    /// Hangs, refusals or errors end: nothing is refused after 30 service times, or 2 s.
    OutageEnds,
    /// Traffic falls, or capacity returns: the same.
    OverloadEnds,
}

/// The result of one scenario.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// The part of the requests refused, beyond what is with no limit.
    Harm(f64),
    /// Once settled, and its target.
    Score(Score, Score),
    /// Service times from the end of the trouble to the last refusal, over those allowed.
    Recovery(f64),
}

impl Figure {
    /// Whether it meets its target.
    pub fn is_met(self) -> bool {
        match self {
            Self::Harm(harm) => harm <= HARMLESS,
            Self::Score(score, target) => score.meets(target),
            Self::Recovery(part) => part <= 1.0,
        }
    }
}

/// A scenario, and how to judge it.
#[derive(Clone, Debug)]
pub struct Trial {
    /// What is run.
    pub scenario: Scenario,
    /// Those that it was drawn with.
    pub drifts: Vec<Drift>,
    target: Target,
    /// When the capacity changes or the trouble ends.
    change: usize,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 7] = [
        Self::Healthy,
        Self::Overloaded,
        Self::Drifting,
        Self::CapacityFalls,
        Self::CapacityRises,
        Self::OutageEnds,
        Self::OverloadEnds,
    ];

    /// Draws a service time of 1 ms to 1 s, a shape, and 12 to 40 servers for each replica.
    pub fn draw(self, seed: u64, replicas: usize) -> Trial {
        let random = &mut Rng::with_seed(seed ^ ((self as u64 + 1) << 32));
        let (service_time, shape) = (log_uniform(random, 0.001..1.0), pick(random, &Shape::ALL));
        let servers = (log_uniform(random, 12.0..40.0) as usize) * replicas;
        let at = |servers, load| Conditions::new(servers, servers as f64 * load);
        let overloaded = at(servers, log_uniform(random, 1.1..5.0));
        let (before, change) = (random.usize(..300), random.usize(600..1000));
        let switch = |first, then, length| [vec![first; change], vec![then; length]].concat();
        let after_trouble = recovery_time(service_time) + 300;
        let mut drifts = Vec::new();
        let timeline = match self {
            Self::Healthy => {
                let rate = log_uniform(random, 2.0..60.0) * replicas as f64;
                let mut timeline = vec![Conditions::new(Conditions::UNLIMITED, rate); 3000];
                drifts = add_drifts(&mut timeline, random, 3);
                timeline
            }
            Self::Overloaded => {
                [vec![at(servers, 0.5); before], vec![overloaded; SETTLING + JUDGED]].concat()
            }
            Self::Drifting => {
                let mut timeline = vec![overloaded; SETTLING + JUDGED];
                drifts = add_drifts(&mut timeline, random, 2);
                timeline.iter_mut().for_each(|it| it.rate *= it.load().clamp(1.1, 5.0) / it.load());
                timeline
            }
            Self::CapacityFalls => {
                let large = at(4 * servers, uniform(random, 1.1..1.25));
                switch(large, Conditions { servers, ..large }, SETTLING + JUDGED)
            }
            Self::CapacityRises => {
                let large = at(4 * servers, uniform(random, 1.1..1.25));
                switch(Conditions { servers, ..large }, large, SETTLING + JUDGED)
            }
            Self::OutageEnds => {
                let calm = at(servers, uniform(random, 0.2..0.7));
                let mut timeline = switch(calm, calm, after_trouble);
                let health = pick(random, &[Health::Hanging, Health::Refusing, Health::Failing]);
                timeline[before..change].iter_mut().for_each(|it| it.health = health);
                timeline
            }
            Self::OverloadEnds => {
                let load = uniform(random, 0.3..0.7);
                let restored =
                    Conditions { servers: (overloaded.rate / load) as usize, ..overloaded };
                let calm = pick(random, &[at(servers, load), restored]);
                let mut timeline = switch(overloaded, calm, after_trouble);
                timeline[..before].fill(calm);
                timeline
            }
        };
        let scenario = Scenario {
            replicas,
            contention: pick(random, &[Contention::Queueing, Contention::TimeSharing]),
            max_concurrent: pick(random, &[400, 1000]),
            ..Scenario::new(seed, service_time, shape, timeline)
        };
        let change = match self {
            Self::Healthy | Self::Drifting => 0,
            Self::Overloaded => before,
            _ => change,
        };
        Trial { scenario, drifts, target: self, change }
    }
}

impl Trial {
    /// Runs it with that limit.
    pub fn judge(&self, limiter: Limiter) -> Figure {
        let record = self.scenario.with(limiter).run();
        let settled = self.change + SETTLING..;
        match self.target {
            Target::Healthy if record.refused(..) == 0.0 => Figure::Harm(0.0),
            Target::Healthy => {
                Figure::Harm(record.refused(..) - self.scenario.unlimited().run().refused(..))
            }
            Target::Drifting => Figure::Score(record.score(settled), DRIFTING),
            Target::Overloaded | Target::CapacityFalls | Target::CapacityRises => {
                Figure::Score(record.score(settled), STEADY)
            }
            Target::OutageEnds | Target::OverloadEnds => {
                let taken = record.last_refusal().saturating_sub(self.change);
                Figure::Recovery(taken as f64 / recovery_time(self.scenario.service_time) as f64)
            }
        }
    }
}

/// In service times.
fn recovery_time(service_time: f64) -> usize {
    ((2.0 / service_time) as usize).max(30)
}

fn add_drifts(timeline: &mut [Conditions], random: &mut Rng, most: usize) -> Vec<Drift> {
    let mut drifts = Drift::ALL.to_vec();
    random.shuffle(&mut drifts);
    drifts.truncate(random.usize(1..=most));
    drifts.iter().for_each(|drift| drift.apply(timeline, random));
    drifts
}
