//! Short versions of the simulation benchmark.

use workload::QueueDiscipline;
use workload_benches::simulation::targets::{HARMLESS, SETTLING, STEADY, Target};
use workload_benches::simulation::{Contention, Limiter, Scenario, Shape, cases, shares};

const SEED: u64 = 2000;

#[test]
fn the_simulator_agrees_with_queueing_theory() {
    for contention in [Contention::Queueing, Contention::TimeSharing] {
        for shape in Shape::ALL {
            let scenario = Scenario { contention, ..cases::steady(SEED, shape, 3.0, 500) };
            let [half, double] = [8, 32].map(|limit| scenario.with(Limiter::Fixed(limit)).run());
            let served = double.sources[0].served as f64;
            assert!((served / 8000.0 - 1.0).abs() < 0.06, "{shape:?} has another mean");
            let (half, double) = (half.score(50..), double.score(50..));
            assert!((half.goodput - 0.5).abs() < 0.001 && (half.latency - 1.0).abs() < 0.001);
            assert!((double.goodput - 1.0).abs() < 0.001 && (double.latency - 2.0).abs() < 0.04);
        }
    }
}

#[test]
fn a_seed_fixes_the_result() {
    let accounts = |seed| cases::steady(seed, Shape::LogNormal, 3.0, 200).run().sources;
    assert_eq!(accounts(1), accounts(1));
    assert_ne!(accounts(1), accounts(2));
}

/// The benchmark finds 94% to 100% of each kind met. The seeds are the first that were tried.
#[test]
fn random_scenarios_of_each_kind_meet_their_target() {
    const SEEDS: usize = 6;
    let met = Target::ALL.map(|target| {
        let figures = (SEED..).take(SEEDS).map(|seed| target.draw(seed, 1).judge(Limiter::Elastic));
        figures.filter(|figure| figure.is_met()).count()
    });
    let in_all = met.iter().sum::<usize>() as f64 / (SEEDS * met.len()) as f64;
    assert!(met.iter().all(|count| *count >= 5) && in_all >= 0.93, "{met:?}");
}

#[test]
fn healthy_backends_lose_nothing_to_drift() {
    for scenario in [
        cases::swinging_cache(SEED, 120.0),
        cases::slower_for_good(SEED, 1000.0, 0.03),
        cases::slower_for_good(SEED, 100.0, 0.3),
        cases::wandering(SEED, 60.0),
        cases::early_leavers(SEED, 100.0),
    ] {
        let refused = scenario.run().refused(..);
        assert!(refused <= HARMLESS, "{refused} of calls of {} s", scenario.service_time);
    }
}

#[test]
fn nor_do_healthy_routes_behind_the_adaptive_layer() {
    for seed in SEED..SEED + 4 {
        let figure = Target::ALL[0].draw(seed, 1).judge(Limiter::Adaptive);
        assert!(figure.is_met(), "{seed}: {figure:?}");
    }
}

#[test]
fn instant_preflights_do_not_pass_for_the_backends_latency() {
    let record = cases::preflights(SEED).run();
    assert!(record.score(SETTLING..1500).meets(STEADY), "{:?}", record.score(SETTLING..1500));
    assert_eq!(record.refused(1530..), 0.0);
}

#[test]
fn nothing_is_refused_thirty_service_times_after_an_outage() {
    let last = cases::outage(SEED).run().last_refusal();
    assert!((200..=250).contains(&last), "{last}");
}

#[test]
fn latency_does_not_drift_as_with_gradient2() {
    let scenario = cases::steady(SEED, Shape::LogNormal, 3.0, 6000);
    assert!(scenario.run().score(4000..).meets(STEADY));
    assert!(scenario.with(Limiter::Gradient2).run().score(4000..).latency > 5.0);
}

#[test]
fn ten_replicas_share_a_backend_and_keep_its_goodput_whatever_their_clocks_say() {
    let score = |skew| {
        let mut scenario = cases::steady(SEED, Shape::LogNormal, 20.0, 900);
        scenario.timeline.iter_mut().for_each(|it| it.servers *= 10);
        Scenario { replicas: 10, skew, ..scenario }.run().score(SETTLING..)
    };
    let (together, apart) = (score(0.01), score(60.0));
    assert!(together.meets(STEADY) && apart.goodput >= STEADY.goodput, "{together:?} {apart:?}");
}

#[test]
fn a_noisy_tenant_leaves_the_others_their_shares() {
    for (traffic, cost, length) in [(100.0, 1.0, 600), (1.0, 20.0, 3000)] {
        let record = cases::noisy_tenant(SEED, Shape::LogNormal, length, traffic, cost).run();
        let shares = shares(&record.sources);
        assert!(shares[..4].iter().all(|share| (share - 1.0).abs() <= 0.1), "{shares:?}");
    }
}

#[test]
fn the_top_priority_succeeds() {
    let sources = cases::priorities(SEED, Shape::LogNormal, 1500).run().sources;
    assert!(sources[0].success() >= 0.99, "{sources:?}");
}

#[test]
fn adaptive_lifo_keeps_goodput_where_fifo_collapses() {
    let scenario = cases::impatient_clients(SEED, Shape::LogNormal, 2000);
    assert!(scenario.run().score(..).goodput >= 0.93);
    assert!(Scenario { queue: QueueDiscipline::Fifo, ..scenario }.run().score(..).goodput < 0.1);
}
