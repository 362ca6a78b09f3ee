//! Scenarios that each show one way to go wrong. `healthy/` must lose nothing, `flood/` must be
//! protected, and `after/` must be healthy again after trouble.

use std::ops::Range;

use fastrand::Rng;

use super::scenario::Step::{Fail, Wait};
use super::scenario::{
    Arrivals, Capacity, Expect, Resource, Scenario, Stalls, Step, Steps, Traffic,
};
use crate::random::{about, exponential, log_normal};

trait Rate: Fn(f64) -> f64 + Send + Sync + 'static {}
impl<F: Fn(f64) -> f64 + Send + Sync + 'static> Rate for F {}
trait Handler: Fn(f64, &mut Rng) -> Steps + Send + Sync + 'static {}
impl<F: Fn(f64, &mut Rng) -> Steps + Send + Sync + 'static> Handler for F {}

fn resources(pool: usize) -> Vec<Resource> {
    vec![Resource::Pool(pool), Resource::Remote(pool), Resource::Executor, Resource::Blocking(2)]
}

/// A step on the resource at this place in `resources`.
fn on<const RESOURCE: usize>(time: f64) -> Step {
    Step::Use { resource: RESOURCE, time }
}

type Kind = fn(f64) -> Step;
const POOL: Kind = on::<0>;
const REMOTE: Kind = on::<1>;
const COMPUTE: Kind = on::<2>;

/// Four kinds of handler that each serve 200 requests a second, with the time of one.
const KINDS: [(&str, Kind, f64); 4] = [
    ("pool", POOL, 0.05),
    ("remote", REMOTE, 0.05),
    ("cpu", COMPUTE, 0.005),
    ("blocking", on::<3>, 0.01),
];

fn over(routes: Range<usize>, arrivals: Arrivals, handler: impl Handler) -> Traffic {
    let request = move |at, random: &mut Rng| (random.usize(routes.clone()), handler(at, random));
    Traffic { arrivals, request: Box::new(request), patience: 10.0, judged_by: Some(0) }
}

fn open(rate: impl Rate, handler: impl Handler) -> Traffic {
    over(0..1, Arrivals::Open(Box::new(rate)), handler)
}

/// One step of about this length.
fn each(step: Kind, time: f64) -> impl Handler + Copy {
    move |_: f64, random: &mut Rng| vec![step(about(random, time))]
}

/// From half the capacity to `factor` times it, at 20 s.
fn step_up(capacity: f64, factor: f64) -> impl Rate {
    move |at| capacity * if at < 20.0 { 0.5 } else { factor }
}

fn healthy(name: &str, window: Range<f64>, traffic: Vec<Traffic>) -> Scenario {
    Scenario {
        name: format!("healthy/{name}"),
        routes: 1,
        resources: resources(10),
        traffic,
        window,
        expectations: vec![Expect::Unharmed],
        retries: 0,
        stalls: None,
        replicas: 1,
    }
}

fn after(name: &str, window: Range<f64>, traffic: Vec<Traffic>) -> Scenario {
    let (name, expectations) = (format!("after/{name}"), vec![Expect::Recovered]);
    Scenario { name, expectations, ..healthy("", window, traffic) }
}

/// A served request should take no more than five times `time`, and 200 ms.
fn flood(
    name: &str,
    window: Range<f64>,
    (capacity, time): (f64, f64),
    traffic: Vec<Traffic>,
) -> Scenario {
    let expect =
        Expect::Protected { capacity: Capacity::Requests(capacity), p50: 5.0 * time + 0.2 };
    let (name, expectations) = (format!("flood/{name}"), vec![expect]);
    Scenario { name, expectations, ..healthy("", window, traffic) }.patience(5.0)
}

impl Scenario {
    fn patience(mut self, patience: f64) -> Self {
        self.traffic.iter_mut().for_each(|traffic| traffic.patience = patience);
        self
    }

    fn pool(self, size: usize) -> Self {
        Self { resources: resources(size), ..self }
    }
}

pub const COUNT: u64 = 187;

/// Each in turn.
pub fn draw(seed: u64) -> Scenario {
    let mut all = all();
    assert_eq!(all.len() as u64, COUNT);
    all.swap_remove((seed % COUNT) as usize)
}

/// Two, four or eight replicas share a backend of 40 servers, which a step or a ramp floods.
pub fn replicated(seed: u64) -> Scenario {
    let replicas = 2 << (seed % 3);
    let (kind, step, time) = KINDS[(seed / 3 % 2) as usize];
    let (onset, length) = [("step", 0.001), ("ramp", 15.0)][(seed / 6 % 2) as usize];
    let rate = move |at: f64| 400.0 + 2000.0 * ((at - 10.0) / length).clamp(0.0, 1.0);
    let (name, traffic) =
        (format!("{onset}-{replicas}-{kind}"), vec![open(rate, each(step, time))]);
    let window = 15.0 + length..45.0 + length;
    Scenario { replicas, ..flood(&name, window, (800.0, time), traffic).pool(40) }
}

pub fn all() -> Vec<Scenario> {
    let mut all = Vec::new();
    varied_latencies(&mut all);
    changing_dependencies(&mut all);
    busy_services(&mut all);
    KINDS.into_iter().for_each(|kind| floods_of(kind, &mut all));
    other_floods(&mut all);
    all
}

fn varied_latencies(all: &mut Vec<Scenario>) {
    type Latency = fn(f64, &mut Rng) -> f64;
    let shapes: [(&str, f64, Latency); 8] = [
        ("lognormal1", 60.0, |_, it| log_normal(it, 0.05, 1.0)),
        ("lognormal2", 60.0, |_, it| log_normal(it, 0.02, 2.0).min(20.0)),
        // A cache: 2 ms for a hit, 500 ms for a miss.
        ("cache-10%", 60.0, |_, it| if it.f64() < 0.1 { about(it, 0.5) } else { 0.002 }),
        ("cache-50%", 60.0, |_, it| if it.bool() { about(it, 0.5) } else { 0.002 }),
        // One upload in twenty takes 2 to 10 s.
        ("uploads", 60.0, |_, it| match it.f64() < 0.05 {
            true => 2.0 + 8.0 * it.f64(),
            false => about(it, 0.02),
        }),
        ("cold-start", 30.0, |at, it| (2.0 - at).max(0.0) + about(it, 0.02)),
        // The latency is another one every two seconds.
        ("wobble", 60.0, |at, it| about(it, 0.03 + 0.2 * Rng::with_seed(at as u64 / 2).f64())),
        // It takes 400 ms instead of 20 for one second in five.
        ("spikes", 60.0, |at, it| about(it, if at % 5.0 > 4.0 { 0.4 } else { 0.02 })),
    ];
    for rate in [20.0, 200.0, 1000.0] {
        for (name, length, latency) in shapes {
            let traffic = open(move |_| rate, move |at, it: &mut Rng| vec![Wait(latency(at, it))]);
            let name = format!("{name}-{rate}rps");
            all.push(healthy(&name, 0.0..length, vec![traffic]).patience(30.0));
        }
    }
}

fn changing_dependencies(all: &mut Vec<Scenario>) {
    for (time, factor) in [(0.02, 5.0), (0.1, 5.0), (0.4, 5.0), (0.02, 50.0)] {
        let handler = move |at: f64, random: &mut Rng| {
            vec![Wait(about(random, if at < 10.0 { time } else { factor * time }))]
        };
        let name = format!("step-{}ms-{factor}x", time * 1e3);
        all.push(healthy(&name, 10.0..40.0, vec![open(|_| 200.0, handler)]).patience(5.0));
    }
    // Part of the calls fail after the handler's own time-out of 1 s. Load is not the cause.
    for part in [0.1, 0.3, 0.6, 0.9] {
        let handler = move |at: f64, random: &mut Rng| match at > 10.0 && random.f64() < part {
            true => vec![Wait(1.0), Fail],
            false => vec![Wait(about(random, 0.02))],
        };
        let name = format!("shard-down-{}%", part * 100.0);
        all.push(healthy(&name, 10.0..40.0, vec![open(|_| 200.0, handler)]).patience(5.0));
    }
    let outage = |at: f64, random: &mut Rng| {
        vec![Wait(if (10.0..20.0).contains(&at) { 100.0 } else { about(random, 0.02) })]
    };
    all.push(after("outage", 22.0..40.0, vec![open(|_| 200.0, outage)]).patience(2.0));
}

fn busy_services(all: &mut Vec<Scenario>) {
    for (name, period, length) in
        [("gc", 2.0, 0.1), ("sigstop", 5.0, 0.3), ("sigstop-1s", 1.0, 0.3), ("quota", 0.1, 0.06)]
    {
        let handler = |_: f64, random: &mut Rng| vec![POOL(about(random, 0.02)), COMPUTE(0.0005)];
        let scenario =
            healthy(&format!("stall-{name}"), 10.0..60.0, vec![open(|_| 300.0, handler)]);
        all.push(Scenario {
            stalls: Some(Stalls { from: 10.0, period, length }),
            ..scenario.pool(50)
        });
    }
    for (kind, step, time) in KINDS.into_iter().chain([("wait", Wait as Kind, 0.05)]) {
        let handler = each(step, time);
        let named = |name, window, traffic| healthy(&format!("{name}-{kind}"), window, traffic);
        let bursts = over(0..1, Arrivals::Bursts { size: 500, from: 10.0, period: 10.0 }, handler);
        all.push(named("fan-out", 10.0..60.0, vec![open(|_| 40.0, handler), bursts]));
        let closed = over(0..1, Arrivals::Closed { clients: 200, from: 10.0 }, handler);
        all.push(named("closed", 10.0..60.0, vec![open(|_| 20.0, handler), closed]).patience(5.0));
        all.push(named("diurnal", 0.0..300.0, vec![open(|at| 10.0 + 0.5 * at, handler)]));
        let varied = move |_: f64, random: &mut Rng| vec![step(time * exponential(random))];
        all.push(named("busy-85%", 0.0..120.0, vec![open(|_| 170.0, varied)]));
    }
    // A pool of 20 at 60%, where one query in fifty takes 2 s.
    let mixed = |_: f64, random: &mut Rng| {
        vec![POOL(if random.f64() < 0.02 { 2.0 } else { about(random, 0.02) })]
    };
    all.push(healthy("pool-heavy-tail", 0.0..120.0, vec![open(|_| 200.0, mixed)]).pool(20));
}

fn floods_of((kind, step, time): (&str, Kind, f64), all: &mut Vec<Scenario>) {
    let handler = each(step, time);
    let one = |name: &str, window, rate: Box<dyn Rate>| {
        flood(name, window, (200.0, time), vec![open(rate, handler)])
    };
    for patience in [0.25, 1.0, 5.0, 30.0] {
        let mut add = |name: &str, window, rate| {
            all.push(one(&format!("{name}-{kind}-t{patience}"), window, rate).patience(patience));
        };
        add("3x", 25.0..50.0, Box::new(step_up(200.0, 3.0)));
        add("startup", 10.0..40.0, Box::new(|_| 600.0));
        // From half the capacity to three times it, between 10 s and 70 s.
        add(
            "ramp",
            30.0..80.0,
            Box::new(|at| 100.0 + 500.0 * ((at - 10.0) / 60.0).clamp(0.0, 1.0)),
        );
    }
    for factor in [1.05, 1.2, 5.0, 7.0, 10.0, 30.0] {
        let window = if factor < 2.0 { 40.0..80.0 } else { 25.0..40.0 };
        all.push(one(&format!("{factor}x-{kind}"), window, Box::new(step_up(200.0, factor))));
    }
    for routes in [2, 5, 10, 50, 200] {
        let traffic = over(0..routes, Arrivals::Open(Box::new(step_up(200.0, 3.0))), handler);
        let name = format!("routes{routes}-{kind}");
        all.push(Scenario { routes, ..flood(&name, 30.0..60.0, (200.0, time), vec![traffic]) });
    }
    let storm = one(&format!("retries-{kind}"), 25.0..50.0, Box::new(step_up(200.0, 2.0)));
    all.push(Scenario { retries: 3, ..storm.patience(1.0) });
    // Three times the capacity for 5 s in every 15. The last one is judged.
    let waves = |at: f64| if at % 15.0 > 10.0 { 600.0 } else { 100.0 };
    all.push(one(&format!("repeated-{kind}"), 87.0..90.0, Box::new(waves)).patience(1.0));
    // A flood from 20 s to 40 s. Then the load is 0.7 times the capacity.
    for (name, factor, patience, retries) in
        [("3x", 3.0, 5.0, 0), ("10x", 10.0, 1.0, 0), ("retries", 3.0, 1.0, 3)]
    {
        let rate = move |at: f64| if (20.0..40.0).contains(&at) { 200.0 * factor } else { 140.0 };
        let scenario = after(&format!("{name}-{kind}"), 45.0..70.0, vec![open(rate, handler)]);
        all.push(Scenario { retries, ..scenario.patience(patience) });
    }
    // A light route of its own, beside a flooded one.
    let light = |_: f64, _: &mut Rng| vec![Wait(0.005), COMPUTE(0.0001)];
    let light = over(1..2, Arrivals::Open(Box::new(|_| 50.0)), light);
    let heavy = Traffic { judged_by: None, ..open(step_up(200.0, 3.0), handler) };
    let scenario =
        flood(&format!("bystander-{kind}"), 25.0..50.0, (50.0, 0.005), vec![heavy, light]);
    all.push(Scenario { routes: 2, ..scenario.patience(1.0) });
}

fn other_floods(all: &mut Vec<Scenario>) {
    let mut pooled = |name: String, size: usize, time: f64, patience| {
        let capacity = size as f64 / time;
        let traffic = open(step_up(capacity, 3.0), each(POOL, time));
        let scenario = flood(&name, 50.0..140.0, (capacity, time), vec![traffic]);
        all.push(scenario.pool(size).patience(patience));
    };
    for time in [0.2, 0.5, 1.0, 1.5, 1.9, 3.0] {
        pooled(format!("slow-{time}s"), 50, time, 30.0);
    }
    for (size, time) in [(4, 0.1), (2, 0.2), (4, 1.0)] {
        pooled(format!("low-{}rps", size as f64 / time), size, time, 10.0);
    }
    // The load stays, and the queries get five times slower.
    for (kind, step) in [("pool", POOL), ("remote", REMOTE)] {
        let handler = move |at: f64, random: &mut Rng| {
            vec![step(about(random, if at < 20.0 { 0.05 } else { 0.25 }))]
        };
        let traffic = vec![open(|_| 120.0, handler)];
        all.push(flood(&format!("brownout-{kind}"), 30.0..60.0, (40.0, 0.25), traffic));
    }
    // Queries of varied length.
    for sigma in [1.0_f64, 1.5] {
        let median = 0.05 / (sigma * sigma / 2.0).exp();
        let handler = move |_: f64, random: &mut Rng| vec![POOL(log_normal(random, median, sigma))];
        let traffic = vec![open(step_up(200.0, 3.0), handler)];
        all.push(flood(&format!("varied-sigma{sigma}"), 25.0..80.0, (200.0, 0.05), traffic));
    }
}
