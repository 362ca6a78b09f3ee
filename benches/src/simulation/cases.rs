//! The scenarios that the benchmark reports and the tests check, with their targets.

use workload_runtime::QueueDiscipline;

use super::{Phase, Scenario, Score, Shape, Source};

/// For a replica that has the backend to itself.
pub const ALONE: Score = Score { goodput: 0.95, latency: 1.5 };
/// For ten replicas that share one.
pub const SHARED: Score = Score { goodput: 0.90, latency: 2.0 };
/// Service times that a limit has to settle in.
pub const SETTLING: usize = 300;

/// 16 servers, then 4, then 32, then 16 that are three times slower, then 16 as at first.
pub fn changing_backend(service_time: f64, shape: Shape, seed: u64) -> Scenario {
    let phases = [(16, 1.0), (4, 1.0), (32, 1.0), (16, 3.0), (16, 1.0)].map(|(servers, slower)| {
        Phase { servers, service_time: service_time * slower, length: 2000 }
    });
    Scenario::overload(phases.into(), shape, seed)
}

/// 16 servers that never change, for `length` service times.
pub fn steady(service_time: f64, length: usize, shape: Shape, seed: u64) -> Scenario {
    Scenario::overload(vec![Phase { servers: 16, service_time, length }], shape, seed)
}

/// The first limit is ten times what the backend can serve, so no early sample is unloaded.
pub fn overloaded_start(service_time: f64, shape: Shape, seed: u64) -> Scenario {
    Scenario { initial: Some(160), ..steady(service_time, 2000, shape, seed) }
}

/// The default first limit is five times what the backend can serve.
pub fn small_backend(service_time: f64, shape: Shape, seed: u64) -> Scenario {
    Scenario::overload(vec![Phase { servers: 4, service_time, length: 2000 }], shape, seed)
}

/// Ten times the replicas and servers. Clocks differ by up to 60 ms, and each replica starts 50
/// service times after the last, so that the later ones never see an idle backend.
pub fn ten_replicas(mut scenario: Scenario) -> Scenario {
    scenario.phases.iter_mut().for_each(|phase| phase.servers *= 10);
    Scenario { replicas: 10, skew: 0.03, stagger: 50.0, ..scenario }
}

/// Half of what the backend can do, from a cold start.
pub fn half_load(scenario: Scenario) -> Scenario {
    Scenario { sources: vec![Source::at_load(0.5)], ..scenario }
}

/// Four tenants that each want a little more than a fifth of the backend, and then a fifth tenant
/// that sends `traffic` times as many requests, each `cost` times as long.
pub fn noisy_tenant(scenario: Scenario, traffic: f64, cost: f64) -> Scenario {
    let mut sources = vec![Source::at_load(0.25); 4];
    sources.push(Source { cost, ..Source::at_load(0.25 * traffic * cost) });
    Scenario { sources, queue: QueueDiscipline::Fair, ..scenario }
}

/// Three priorities at 3× overload. The first is the highest, and needs 80% of the backend.
pub fn priorities(scenario: Scenario) -> Scenario {
    let sources = [(0.8, 2), (1.1, 1), (1.1, 0)]
        .map(|(load, priority)| Source { priority, ..Source::at_load(load) });
    Scenario { sources: sources.into(), queue: QueueDiscipline::Priority, ..scenario }
}

/// Clients that leave after 30 service times.
pub fn impatient_clients(scenario: Scenario, queue: QueueDiscipline) -> Scenario {
    Scenario { patience: 30.0, queue, ..scenario }
}
