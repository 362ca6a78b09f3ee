//! Services drawn at random, which are observed and then given the advice as it stands. Times are in seconds.

mod service;

use std::time::Duration;

use fastrand::Rng;
use workload::Settings;

use crate::random::{Shape, log_uniform, pick, uniform};
use crate::seeds::{Report, at_least, at_most};
use service::{Arrivals, Callers, Pool, Service};

/// Keep a run short: the pool serves at most the first number of calls a second, and gets at least the second.
const MOST_CAPACITY: f64 = 5000.0;
const LEAST_TRAFFIC: f64 = 10.0;
/// So many ordinary calls are observed, and so many fresh ones are judged.
const OBSERVED: f64 = 1500.0;
const JUDGED: f64 = 5000.0;
/// Callers that never give up.
const PATIENT: f64 = 1e6;

fn steady(per_second: f64) -> Arrivals {
    Arrivals::Open { per_second, in_bursts: 0.0, burst: 1 }
}

fn numbers(slots: usize, wait: f64, is_observed: bool) -> Settings {
    Settings::new().pipeline("p", |it| {
        it.max_concurrent(slots)
            .max_latency(Duration::from_secs_f64(wait))
            .max_queue_depth(2 * slots)
            .observe(is_observed)
    })
}

/// Ordinary traffic, a load test and the advice. Then fresh ordinary traffic, and a flood.
pub fn applied(seed: u64) -> Report {
    let random = &mut Rng::with_seed(seed);
    let size = log_uniform(random, 2.0..65.0).floor();
    let pool =
        Pool { size: size as usize, shape: pick(random, &Shape::ALL), is_remote: random.bool() };
    let time = log_uniform(random, (size / MOST_CAPACITY).max(0.001)..(size / 40.0).min(0.5));
    let per_second = (log_uniform(random, 0.02..0.7) * size / time).max(LEAST_TRAFFIC);
    let in_bursts = if random.bool() { uniform(random, 0.0..0.3) } else { 0.0 };
    let arrivals = Arrivals::Open { per_second, in_bursts, burst: random.usize(2..=3 * pool.size) };
    let ordinary = Callers { arrivals, time, patience: PATIENT };

    let dearer = if random.bool() { 1.0 } else { log_uniform(random, 0.5..30.0) };
    let dear = (dearer * time).min(size / 20.0).min(1.0);
    let patience = if random.u8(..3) == 0 {
        PATIENT
    } else {
        (log_uniform(random, 10.0..50.0) * dear.max(time)).max(0.25)
    };
    let flood =
        |times: f64| Callers { arrivals: steady(times * size / dear), time: dear, patience };
    let load_test = match random.u8(..4) {
        0 => Callers {
            arrivals: Arrivals::Closed { clients: random.usize(4..10) * pool.size + 16 },
            ..flood(1.0)
        },
        _ => flood(uniform(random, 1.5..5.0)),
    };
    let length = (20.0 * dear).max(5.0);

    let poor = numbers(pick(random, &[1, 8, 500]), 1.0, true);
    let observed = Service::new(pool, [poor.clone()], seed);
    observed.offer(&[ordinary], OBSERVED / per_second);
    observed.offer(&[ordinary, load_test], length);
    observed.offer(&[ordinary], uniform(random, 0.0..5.0));
    let advice = observed.manager.advice().to_string();

    let advised = [poor, toml::from_str(&advice).expect("it is a configuration")];
    let fresh = Service::new(pool, advised.clone(), !seed).offer(&[ordinary], JUDGED / per_second);
    let goodput = |settings: &[Settings]| {
        let service = Service::new(pool, settings.to_vec(), !seed);
        service.offer(&[flood(3.0)], (2.0 * length).max(1000.0 * dear / size)).served as f64
    };
    let best = [1, 2].map(|times| goodput(&[numbers(times * pool.size, 2.0 * dear, false)]));
    // Limits that stay observed refuse nothing, and protect nothing.
    let is_enforced = advice.contains("observe = false");
    let measures = vec![
        at_most("ordinary calls refused", fresh.refused as f64 / fresh.sent as f64, 0.001),
        at_least(
            "goodput, of the best",
            f64::from(is_enforced) * goodput(&advised) / best[0].max(best[1]),
            0.9,
        ),
    ];
    Report {
        scenario: format!("{pool:?}, {ordinary:.3?}, then {load_test:.3?}\n{advice}"),
        measures,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cheap_calls_that_queue_behind_a_load_test_do_not_hide_the_size_of_the_pool() {
        for size in [8, 12, 20, 32] {
            let pool = Pool { size, shape: Shape::Constant, is_remote: false };
            let ordinary =
                Callers { arrivals: steady(8.0 * size as f64), time: 0.05, patience: PATIENT };
            let arrivals = Arrivals::Closed { clients: 5 * size };
            let service = Service::new(pool, [numbers(1, 1.0, true)], 1);
            service.offer(&[ordinary], 5.0);
            service.offer(&[ordinary, Callers { arrivals, time: 0.5, ..ordinary }], 10.0);

            let advice = service.manager.advice().to_string();
            let file: toml::Table = advice.parse().unwrap();
            let slots = file.get("add_pipeline").and_then(|it| it["p"].get("max_concurrent"));
            let slots = slots.and_then(toml::Value::as_integer).unwrap_or(0) as usize;
            assert!((size..3 * size).contains(&slots), "{size}: {advice}");
        }
    }
}
