//! Scenarios with fixed figures, which the benchmark reports and the tests check.

use std::f64::consts::TAU;

use fastrand::Rng;
use workload::QueueDiscipline;

use super::{Conditions, Health, Scenario, Shape, Source, drift};

/// A backend of unlimited capacity, whose every refusal is needless.
fn healthy(seed: u64, per_second: f64, service_time: f64, seconds: f64) -> Scenario {
    let conditions = Conditions::new(Conditions::UNLIMITED, per_second * service_time);
    let timeline = vec![conditions; (seconds / service_time) as usize];
    Scenario::new(seed, service_time, Shape::Constant, timeline)
}

/// Hits of 1 ms and misses of 200 ms. The hit rate swings between 70% and 90% for a minute, and
/// then stays at 80%.
pub fn swinging_cache(seed: u64, seconds: f64) -> Scenario {
    let mut scenario = healthy(seed, 600.0, 0.2, seconds);
    for (tick, it) in scenario.timeline.iter_mut().enumerate() {
        it.hit_rate = 0.8 + if tick < 300 { 0.1 * (TAU * tick as f64 / 100.0).sin() } else { 0.0 };
    }
    scenario
}

/// After 1,000 service times, calls become half as slow again for good.
pub fn slower_for_good(seed: u64, per_second: f64, service_time: f64) -> Scenario {
    let mut scenario = healthy(seed, per_second, service_time, 2000.0 * service_time);
    scenario.timeline[1000..].iter_mut().for_each(|it| it.slowness = 1.5);
    scenario
}

/// Calls of 50 ms, wandering by 20% with a memory of 5 s.
pub fn wandering(seed: u64, seconds: f64) -> Scenario {
    let mut scenario = healthy(seed, 600.0, 0.05, seconds);
    drift::wander(&mut scenario.timeline, &mut Rng::with_seed(seed), 0.2, 100.0);
    scenario
}

/// Calls of 100 ms, and a quarter of the callers leave after 50 ms.
pub fn early_leavers(seed: u64, seconds: f64) -> Scenario {
    let mut scenario = healthy(seed, 300.0, 0.1, seconds);
    scenario.timeline.iter_mut().for_each(|it| it.leavers = 0.25);
    scenario
}

/// 16 servers of 100 ms behind CORS preflights: 1,500 service times at 1.1× load, then 500 at half.
pub fn preflights(seed: u64) -> Scenario {
    let mut scenario =
        Scenario { has_preflights: true, ..steady(seed, Shape::Constant, 1.1, 2000) };
    scenario.timeline[1500..].iter_mut().for_each(|it| it.rate /= 2.0);
    scenario
}

/// Calls of 500 ms hang from 100 service times to 220.
pub fn outage(seed: u64) -> Scenario {
    let mut scenario = healthy(seed, 100.0, 0.5, 250.0);
    scenario.timeline[100..220].iter_mut().for_each(|it| it.health = Health::Hanging);
    scenario
}

/// 16 servers of 100 ms that never change, for `length` service times.
pub fn steady(seed: u64, shape: Shape, load: f64, length: usize) -> Scenario {
    Scenario::new(seed, 0.1, shape, vec![Conditions::new(16, 16.0 * load); length])
}

/// The same backend, where only the queue's depth bounds a wait.
fn queued(seed: u64, shape: Shape, length: usize, queue: QueueDiscipline) -> Scenario {
    Scenario { max_latency: None, queue, ..steady(seed, shape, 1.0, length) }
}

/// Four tenants that each want a little more than a fifth of the backend, and then a fifth tenant
/// that sends `traffic` times as many requests, each `cost` times as long.
pub fn noisy_tenant(seed: u64, shape: Shape, length: usize, traffic: f64, cost: f64) -> Scenario {
    let mut sources = vec![Source::at_load(0.25); 4];
    sources.push(Source { cost, ..Source::at_load(0.25 * traffic * cost) });
    Scenario { sources, ..queued(seed, shape, length, QueueDiscipline::Fair) }
}

/// Three priorities at 3× overload. The first is the highest, and needs 80% of the backend.
pub fn priorities(seed: u64, shape: Shape, length: usize) -> Scenario {
    let sources = [(0.8, 2), (1.1, 1), (1.1, 0)]
        .map(|(load, priority)| Source { priority, ..Source::at_load(load) });
    Scenario { sources: sources.into(), ..queued(seed, shape, length, QueueDiscipline::Priority) }
}

/// 3× overload from clients that leave after 30 service times.
pub fn impatient_clients(seed: u64, shape: Shape, length: usize) -> Scenario {
    let scenario = queued(seed, shape, length, QueueDiscipline::AdaptiveLifo);
    Scenario { patience: 30.0, sources: vec![Source::at_load(3.0)], ..scenario }
}
