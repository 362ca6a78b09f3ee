//! Short versions of the simulation benchmark.

use workload_benches::simulation::cases::{self, ALONE, SETTLING, SHARED};
use workload_benches::simulation::{Contention, Limiter, Scenario, Shape, shares};
use workload_runtime::QueueDiscipline;

const SEED: u64 = 2000;

fn assert_settles(scenario: Scenario) {
    for (index, phase) in scenario.run().phases.iter().enumerate() {
        let (score, time) = (phase.score_from(SETTLING), phase.settling_time(ALONE));
        assert!(score.meets(ALONE), "phase {index}: {score:?} in {scenario:?}");
        assert!(time <= SETTLING, "phase {index}: settled in {time} in {scenario:?}");
    }
}

fn steady(length: usize) -> Scenario {
    cases::steady(0.1, length, Shape::LogNormal, SEED)
}

#[test]
fn the_simulator_agrees_with_queueing_theory() {
    for contention in [Contention::Queueing, Contention::TimeSharing] {
        for shape in Shape::ALL {
            let run = |limit| {
                let limiter = Limiter::Fixed(limit);
                Scenario { limiter, contention, shape, ..steady(1000) }.run()
            };
            let (half, double) = (run(8), run(32));
            let served = double.sources[0].served as f64;
            assert!((served / 16_000.0 - 1.0).abs() < 0.04, "{shape:?} has another mean");
            let (half, double) = (half.phases[0].score_from(50), double.phases[0].score_from(50));
            assert!((half.goodput - 0.5).abs() < 0.001 && (half.latency - 1.0).abs() < 0.001);
            assert!((double.goodput - 1.0).abs() < 0.001 && (double.latency - 2.0).abs() < 0.02);
        }
    }
}

#[test]
fn a_seed_fixes_the_result() {
    let accounts = |seed| Scenario { seed, ..steady(300) }.run().sources;
    assert_eq!(accounts(1), accounts(1));
    assert_ne!(accounts(1), accounts(2));
}

#[test]
fn the_limit_follows_a_changing_backend() {
    for (shape, service_time) in Shape::ALL.into_iter().zip([0.001, 0.03, 1.0]) {
        assert_settles(cases::changing_backend(service_time, shape, SEED));
    }
}

#[test]
fn the_limit_recovers_from_an_overloaded_start() {
    for shape in Shape::ALL {
        for contention in [Contention::Queueing, Contention::TimeSharing] {
            assert_settles(Scenario { contention, ..cases::overloaded_start(0.1, shape, SEED) });
        }
        assert_settles(cases::small_backend(0.1, shape, SEED));
    }
}

#[test]
fn the_limit_does_not_drift_as_gradient2_does() {
    let last_third =
        |limiter| Scenario { limiter, ..steady(9000) }.run().phases[0].score_from(6000);
    assert!(last_third(Limiter::Elastic).meets(ALONE));
    assert!(last_third(Limiter::Gradient2).latency > 5.0);
}

#[test]
fn ten_replicas_with_different_clocks_share_a_backend() {
    let score = cases::ten_replicas(steady(5000)).run().phases[0].score_from(3000);
    assert!(score.meets(SHARED), "{score:?}");
}

#[test]
fn nothing_is_refused_at_half_load() {
    for shape in Shape::ALL {
        for (servers, length) in [(16, 3000), (160, 300)] {
            let mut scenario = cases::half_load(cases::steady(0.001, length, shape, SEED));
            scenario.phases[0].servers = servers;
            let account = scenario.run().sources[0];
            assert!(account.served > 20_000);
            assert_eq!(account.refused, 0, "{shape:?} on {servers} servers");
        }
    }
}

/// In each of these runs, a dip falls due soon after the climb has let the backlog through.
#[test]
fn the_burst_that_ends_a_cold_start_causes_no_dip() {
    for (shape, seed) in [(Shape::Constant, 44), (Shape::TwoHumped, 53), (Shape::TwoHumped, 89)] {
        let mut scenario = cases::half_load(cases::steady(0.001, 400, shape, seed));
        scenario.phases[0].servers = 160;
        assert_eq!(scenario.run().sources[0].refused, 0, "{shape:?}, seed {seed}");
    }
}

#[test]
fn a_noisy_tenant_leaves_the_others_their_shares() {
    for (traffic, cost, length) in [(100.0, 1.0, 600), (1.0, 20.0, 3000)] {
        let shares = shares(&cases::noisy_tenant(steady(length), traffic, cost).run().sources);
        assert!(shares[..4].iter().all(|share| (share - 1.0).abs() <= 0.1), "{shares:?}");
    }
}

#[test]
fn the_top_priority_succeeds() {
    let sources = cases::priorities(steady(1500)).run().sources;
    assert!(sources[0].success() >= 0.99, "{sources:?}");
}

#[test]
fn adaptive_lifo_keeps_goodput_where_fifo_collapses() {
    let goodput =
        |queue| cases::impatient_clients(steady(2000), queue).run().phases[0].score_from(0).goodput;
    assert!(goodput(QueueDiscipline::AdaptiveLifo) >= 0.95);
    assert!(goodput(QueueDiscipline::Fifo) < 0.1);
}
