//! The fleet's protocol in simulated time, with real managers and the store's real script.

use workload::{Settings, StoreState};
use workload_benches::simulation::fleet::Fleet;
use workload_benches::simulation::targets::{SETTLING, STEADY};
use workload_benches::simulation::{Faults, Scenario, Shape, cases, shares};

const SEED: u64 = 2000;
const LEASE: f64 = 3.0;
const FAULTY: Faults = Faults { lost: 0.02, repeated: 0.05, late: 0.02, ..Faults::NONE };

/// Calls take 100 ms, and there are twice as many as the slots serve.
fn overloaded(slots: usize, replicas: usize) -> Fleet {
    let mut fleet = Fleet::new(SEED, replicas, |it| it.max_concurrent(slots));
    fleet.latency = 0.1;
    fleet.offer(20.0 * slots as f64).run(1.0);
    fleet
}

fn store(fleet: &Fleet, replica: usize) -> StoreState {
    fleet.manager(replica).workload_named("call").unwrap().stats().fleet.unwrap().store
}

#[track_caller]
fn assert_full(fleet: &mut Fleet, slots: usize) {
    let tally = fleet.run(1.0);
    assert!(
        tally.most_in_use <= slots && tally.in_use >= 0.95 * slots as f64,
        "{} {}",
        tally.most_in_use,
        tally.in_use
    );
}

#[test]
fn slots_are_used_in_full_with_few_calls_and_follow_the_load() {
    let mut fleet = overloaded(203, 10);
    let tally = fleet.offer(6000.0).run(3.0);
    assert!(
        tally.most_in_use == 203 && tally.store_calls * 100 < tally.offered as u64,
        "{}",
        tally.store_calls
    );
    fleet.offer(200.0).loads[0] = 5000.0;
    assert!(fleet.run(1.0).most_in_use <= 203);
    assert!(fleet.run(1.0).started_by(0) > 1400);
}

#[test]
fn healthy_traffic_loses_nothing() {
    for (slots, replicas) in [(5, 50), (12, 3), (60, 10)] {
        let mut fleet = Fleet::new(SEED, replicas, |it| it.max_concurrent(slots));
        let tally = fleet.offer(0.7 * 50.0 * slots as f64).run(4.0);
        assert!(tally.most_in_use <= slots && tally.refused == 0, "{slots}: {}", tally.refused);
    }
    let mut fleet = Fleet::new(SEED, 10, |it| it.rate("500/s"));
    fleet.offer(50.0).loads[0] = 200.0;
    assert_eq!(fleet.run(5.0).refused, 0);
}

#[test]
fn five_slots_go_round_fifty_replicas_even_with_no_hints() {
    for has_hints in [true, false] {
        let mut fleet = Fleet::new(SEED, 50, |it| it.max_concurrent(5));
        fleet.network.faults.has_hints = has_hints;
        let tally = fleet.offer(750.0).run(5.0);
        assert!(tally.most_in_use <= 5 && (0..50).all(|replica| tally.started_by(replica) > 0));
        assert!(!has_hints || tally.in_use >= 0.85 * 5.0, "{}", tally.in_use);
    }
}

#[test]
fn an_idle_fleet_makes_no_calls() {
    let mut fleet = Fleet::new(SEED, 3, |it| it.max_concurrent(30).rate("1000/s").elastic());
    assert_eq!(fleet.run(60.0).store_calls, 0);
    assert_eq!(fleet.offer(100.0).run(2.0).refused, 0);
    fleet.offer(0.0).run(15.0);
    assert_eq!(fleet.run(60.0).store_calls, 0);
}

/// Several faults in a row cut a replica off for a lease. It keeps its share, which the store also gives to others.
/// This goes by the messages that the network has delivered, and not by what a replica says of itself.
#[derive(Clone, Default)]
struct Outage {
    share: usize,
    excused_until: f64,
}

impl Outage {
    const STEP: f64 = 0.25;
    /// The store forgets a replica after this long.
    const FORGOTTEN: f64 = 2.5;
    /// One that is back needs a renewal to hear of that, and its calls must end.
    const RECOVERY: f64 = 0.75;

    /// The slots by which it may raise the total in the next step.
    fn follow(&mut self, fleet: &Fleet, replica: usize) -> usize {
        let (contact, step_ends) = (fleet.network.contact(replica), fleet.now() + Self::STEP);
        if contact.share > 0.0 && step_ends >= contact.at + Self::FORGOTTEN {
            (self.share, self.excused_until) = (contact.share as usize, step_ends + Self::RECOVERY);
        }
        if fleet.now() < self.excused_until { self.share } else { 0 }
    }
}

#[test]
fn the_total_holds_though_messages_are_lost_late_and_repeated() {
    for (seed, slots, replicas) in [(0, 40, 7), (1, 4, 30), (2, 100, 1000)] {
        let mut fleet =
            Fleet::new(SEED + seed, replicas, |it| it.max_concurrent(slots).fleet_floor(0));
        (fleet.latency, fleet.network.faults) = (0.2, FAULTY);
        let mut outages = vec![Outage::default(); replicas];
        for load in [3.0, 0.5, 2.0] {
            fleet.offer(load * 2.5 * slots as f64).loads[seed as usize] +=
                load * 2.5 * slots as f64;
            let (mut in_use, steps) = (0.0, 16);
            for _ in 0..steps {
                let excused: usize = (0..replicas).map(|it| outages[it].follow(&fleet, it)).sum();
                let tally = fleet.run(Outage::STEP);
                assert!(tally.most_in_use <= slots + excused, "{seed}: {}", tally.most_in_use);
                in_use += tally.in_use / f64::from(steps);
            }
            assert!(in_use > 0.2 * slots as f64, "{seed}: {in_use}");
        }
        // Nothing has leaked.
        fleet.network.faults = Faults::NONE;
        fleet.offer(0.0).run(15.0);
        fleet.loads[0] = 20.0 * slots as f64;
        fleet.run(1.0);
        assert_full(&mut fleet, slots);
    }
}

#[test]
fn a_rate_holds_its_bound_and_refused_calls_use_none_of_it() {
    let mut fleet = Fleet::new(SEED, 10, |it| it.rate("200/s"));
    fleet.offer(300.0).loads[0] += 900.0;
    for rate in [200.0, 500.0] {
        let settings = Settings::new().workload("call", |it| it.rate(&*format!("{rate}/s")));
        (0..10).for_each(|replica| fleet.manager(replica).retune(settings.clone()).unwrap());
        assert!(fleet.run(2.0).excess_over(rate) <= 10.0);
        let tally = fleet.run(4.0);
        assert!(
            tally.excess_over(rate) <= 10.0 && tally.starts.len() as f64 >= 0.95 * 4.0 * rate,
            "{}",
            tally.starts.len()
        );
    }
}

#[test]
fn the_lowest_limit_holds_and_a_pause_stops_only_its_own_replica() {
    let mut fleet = overloaded(40, 4);
    for (limit, expected) in [(20, 20), (0, 40), (100, 40)] {
        fleet
            .manager(0)
            .retune(Settings::new().workload("call", |it| it.max_concurrent(limit)))
            .unwrap();
        fleet.run(1.0);
        assert_full(&mut fleet, expected);
    }
}

#[test]
fn a_stopped_replicas_slots_return_and_it_starts_nothing_on_them() {
    let mut fleet = overloaded(40, 4);
    fleet.stop(0);
    assert!(fleet.run(LEASE).most_in_use <= 40);
    assert_full(&mut fleet, 40);
    fleet.loads[0] = 20_000.0;
    fleet.resume(0);
    let tally = fleet.run(1.0);
    assert!(tally.most_in_use <= 40 && tally.started_by(0) > 0, "{}", tally.most_in_use);
}

#[test]
fn in_an_outage_replicas_keep_their_shares_and_take_no_more() {
    let mut fleet = overloaded(40, 4);
    fleet.network.cut_off = 0..4;
    for _ in 0..6 {
        assert_full(&mut fleet, 40);
    }
    assert_eq!(store(&fleet, 0), StoreState::Lost);
    // The first to come back finds the others' leases ended.
    fleet.network.cut_off = 1..4;
    assert_full(&mut fleet, 40);
    fleet.network.cut_off = 0..0;
    for _ in 0..4 {
        assert_full(&mut fleet, 40);
    }
    assert_eq!(store(&fleet, 0), StoreState::Connected);
}

#[test]
fn a_replica_that_is_cut_off_adds_at_most_its_share() {
    let mut fleet = overloaded(40, 4);
    fleet.network.cut_off = 0..1;
    assert_eq!(fleet.run(5.0).most_in_use, 50);
    fleet.network.cut_off = 0..0;
    fleet.run(2.0);
    assert_full(&mut fleet, 40);
}

#[test]
fn a_store_that_is_flushed_or_stale_grants_no_slot_twice() {
    let faults = [(true, 0.9), (true, 1.33), (false, 0.9), (false, 4.0)];
    // With a floor, idle replicas may take the whole limit before the store has heard from the holder.
    for ((is_flushed, age), (floor, most)) in
        faults.into_iter().flat_map(|it| [(it, (0, 40)), (it, (1, 80))])
    {
        let mut fleet = Fleet::new(SEED, 4, |it| it.max_concurrent(40).fleet_floor(floor));
        fleet.latency = 0.1;
        fleet.offer(800.0).run(1.0);
        let backup = fleet.network.backup();
        fleet.loads = vec![800.0, 0.0, 0.0, 0.0];
        fleet.run(age);
        fleet.network.restore((!is_flushed).then_some(backup));
        assert!(fleet.offer(800.0).run(0.7).most_in_use <= most, "{is_flushed} {age}");
        assert!(fleet.run(LEASE + 0.3).most_in_use <= 40 + 3 * floor, "{is_flushed} {age}");
        assert_full(&mut fleet, 40);
    }
}

#[test]
fn a_stale_store_does_not_raise_the_total_of_a_busy_fleet() {
    for seed in [2, 19, 24, 37] {
        let mut fleet = Fleet::new(SEED + seed, 10, |it| it.max_concurrent(200));
        fleet.latency = 0.1;
        fleet.offer(4000.0).run(3.0);
        let backup = fleet.network.backup();
        fleet.offer(400.0).loads[0] += 3600.0;
        fleet.run(0.3 + 0.04 * seed as f64);
        fleet.network.restore(Some(backup));
        let most = fleet.offer(4000.0).run(LEASE + 0.3).most_in_use;
        assert!(most <= 200, "{seed}: {most}");
        assert_full(&mut fleet, 200);
    }
}

#[test]
fn one_elastic_limit_needs_no_common_clock_and_gives_equal_shares() {
    let mut scenario = cases::steady(SEED, Shape::LogNormal, 20.0, 900);
    scenario.timeline.iter_mut().for_each(|it| it.servers *= 10);
    let record = Scenario { replicas: 10, skew: 60.0, is_fleet: true, ..scenario }.run();
    let (score, shares) = (record.score(SETTLING..), shares(&record.replicas));
    assert!(
        score.meets(STEADY) && shares.iter().all(|it| (it - 1.0).abs() <= 0.2),
        "{score:?} {shares:?}"
    );
}

#[test]
fn an_observed_limit_asks_for_its_share_and_foresees_no_refusal_of_healthy_traffic() {
    let mut fleet = Fleet::new(SEED, 3, |it| it.max_concurrent(60).rate("5000/s").observe(true));
    fleet.offer(600.0).run(3.0);
    let stats = fleet.manager(0).workload_named("call").unwrap().stats();
    assert!(stats.would_refuse == 0 && stats.limit > 4, "{stats:?}");
}

#[test]
fn a_shutdown_ends_though_work_is_stuck_and_the_store_is_silent() {
    let mut fleet = overloaded(40, 4);
    fleet.latency = 1000.0;
    fleet.run(1.0);
    fleet.network.cut_off = 0..4;
    let mut shutdown = fleet.manager(0).shutdown(std::time::Duration::from_millis(100));
    fleet.run(LEASE);
    assert!(futures_util::FutureExt::now_or_never(&mut shutdown).is_some());
}

#[test]
fn a_rate_of_cost_is_shared_too() {
    let mut fleet = Fleet::new(SEED, 4, |it| it.cost_rate("200/s"));
    fleet.offer(1000.0).run(2.0);
    let tally = fleet.run(4.0);
    assert!(tally.excess_over(200.0) <= 4.0 && tally.starts.len() >= 760, "{}", tally.starts.len());
}

#[test]
fn without_the_store_each_replica_takes_its_floor() {
    for floor in [0, 3] {
        let mut fleet = Fleet::new(SEED, 4, |it| it.max_concurrent(40).fleet_floor(floor));
        fleet.network.cut_off = 0..4;
        assert_eq!(fleet.offer(2000.0).run(3.0).most_in_use, 4 * floor);
    }
}
