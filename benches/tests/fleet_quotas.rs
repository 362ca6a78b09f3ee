//! A fleet's rates, and its start, in simulated time. A replica that is stopped for good is a process that has ended.

use fastrand::Rng;
use futures_util::FutureExt;
use workload::{ErrorKind, IncidentKind, Outcome, Settings, WorkloadSettings};
use workload_benches::simulation::Faults;
use workload_benches::simulation::fleet::{Fleet, Tally};

const SEED: u64 = 3000;
const LEASE: f64 = 3.0;
const FIRST_SCRIPT: &str = include_str!("fixtures/first_exchange.lua");

fn seeds() -> std::ops::Range<u64> {
    SEED..SEED + std::env::var("FLEET_SEEDS").map_or(12, |it| it.parse().unwrap())
}

/// Each process makes so many calls and ends without a shutdown. Returns how many of each started.
fn in_turn(fleet: &mut Fleet, processes: usize, calls: usize, life: f64) -> Vec<usize> {
    let live = |replica| {
        let started = fleet.call(replica, calls).run(life).starts.len();
        fleet.stop(replica);
        started
    };
    (0..processes).map(live).collect()
}

#[test]
fn a_quota_and_its_burst_outlive_a_process() {
    let mut fleet = Fleet::new(SEED, 4, |it| it.rate("100/day").burst(100));
    assert_eq!(in_turn(&mut fleet, 4, 40, 5.0), [40, 40, 20, 0]);
    let mut fleet = Fleet::new(SEED, 20, |it| it.rate("6/min"));
    assert_eq!(in_turn(&mut fleet, 20, 1, 0.02).iter().sum::<usize>(), 1);
    let mut fleet = Fleet::new(SEED, 20, |it| it.cost_rate("6/min"));
    assert_eq!(in_turn(&mut fleet, 20, 1, 0.02).iter().sum::<usize>(), 1);
}

#[test]
fn a_slow_rate_holds_for_the_fleet_and_is_used() {
    let mut fleet = Fleet::new(SEED, 4, |it| it.rate("1/30s"));
    assert_eq!(fleet.offer(40.0).run(10.0).starts.len(), 1);
    assert_eq!(fleet.run(90.0).starts.len(), 3);
}

#[test]
fn a_replica_that_cannot_start_its_work_keeps_no_quota_from_the_others() {
    let mut fleet = Fleet::new(SEED, 2, |it| it.rate("100/day").burst(100));
    let settings = Settings::new().pipeline("Backend", |it| it.max_concurrent(0).max_latency(None));
    fleet.manager(0).retune(settings).unwrap();
    fleet.call(0, 90).run(2.0);
    assert_eq!(fleet.call(1, 99).run(1.0).starts.len(), 99);
}

#[test]
fn calls_that_only_try_are_served_under_a_slow_rate() {
    let mut fleet = Fleet::new(SEED, 1, |it| it.rate("1/s"));
    let workload = fleet.manager(0).workload_named("call").unwrap();
    let served = (0..20).filter(|_| {
        fleet.wake(0);
        let is_served = workload.try_acquire().is_ok();
        fleet.wake(0);
        fleet.run(2.0);
        is_served
    });
    assert_eq!(served.count(), 19);
}

#[test]
fn a_store_that_answers_slowly_is_paid_for_what_replicas_took_on_their_floors() {
    let mut fleet = Fleet::new(SEED, 4, |it| it.rate("10/day").burst(10));
    fleet.network.faults.delay = 0.075;
    let started = (0..40).map(|turn| fleet.call(turn % 4, 1).run(4.0).starts.len()).sum::<usize>();
    assert!((10..10 + 4).contains(&started), "{started}");
}

#[test]
fn partitions_have_their_own_slots_and_breakers_and_share_the_rate() {
    let mut fleet =
        Fleet::new(SEED, 1, |it| it.max_concurrent(4).rate("100/day").burst(30).breaker(true));
    let workload = fleet.manager(0).workload_named("call").unwrap();
    fleet.wake(0);
    let mut acquire = |host: &str| {
        let mut permit = Box::pin(workload.with_partition(host).acquire());
        let mut poll = || {
            let polled = permit.as_mut().now_or_never();
            fleet.wake(0);
            fleet.run(0.02);
            fleet.wake(0);
            polled
        };
        std::iter::repeat_with(&mut poll).flatten().next().unwrap().map_err(|it| it.kind())
    };
    let hung = [(); 5].map(|()| acquire("hangs"));
    assert_eq!(hung.each_ref().map(Result::is_ok), [true, true, true, true, false]);
    (0..20).for_each(|_| acquire("fails").unwrap().report(Outcome::Failure));
    assert_eq!(acquire("fails").err(), Some(ErrorKind::BreakerOpen));
    assert_eq!((0..10).filter(|_| acquire("healthy").is_ok()).count(), 30 - 4 - 20);
}

/// Any rate and burst, with loads that move.
#[test]
fn no_span_has_more_starts_than_the_bound() {
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        let (replicas, rate) = (random.usize(1..12), 300_f64.powf(random.f64()).round());
        let burst = if random.bool() { 1 } else { (rate * 5.0 * random.f64()) as u32 + 1 };
        let mut fleet =
            Fleet::new(seed, replicas, |it| it.rate(&*format!("{rate}/s")).burst(burst));
        let mut all = Tally::default();
        for load in [5.0, 0.0, 0.3, 3.0, 3.0] {
            fleet.offer(load * rate / 2.0).loads[random.usize(..replicas)] += load * rate / 2.0;
            let tally = fleet.run(4.0);
            let is_used = tally.starts.len() as f64 >= 0.85 * 4.0 * rate - 2.0 || rate < 5.0;
            assert!(
                load < 1.0 || is_used,
                "{seed}: {rate} {burst} {replicas}: {}",
                tally.starts.len()
            );
            all.starts.extend(tally.starts);
        }
        let bound =
            f64::from(burst) + if rate < 10.0 { (0.25 * rate).ceil() } else { replicas as f64 };
        assert!(
            all.excess_over(rate) <= bound,
            "{seed}: {rate} {burst} {replicas}: {}",
            all.excess_over(rate)
        );
    }
}

#[test]
fn a_burst_is_there_for_any_one_replica() {
    for (rate, burst) in [("100/s", 50), ("10/s", 200), ("1/h", 30)] {
        let mut fleet = Fleet::new(SEED, 5, |it| it.rate(rate).burst(burst));
        let tally = fleet.call(3, burst as usize).run(1.0);
        assert_eq!((tally.starts.len(), tally.refused), (burst as usize, 0), "{rate}");
    }
}

#[test]
fn without_the_store_a_rate_is_not_multiplied() {
    for (was_busy, loads) in [(true, [4.0; 4]), (true, [12.0, 1.0, 1.0, 1.0]), (false, [4.0; 4])] {
        let mut fleet = Fleet::new(SEED, 4, |it| it.rate("60/min"));
        fleet.loads = loads.to_vec();
        fleet.run(if was_busy { 5.0 } else { 0.0 });
        fleet.network.cut_off = 0..4;
        let started = fleet.run(20.0).starts.len();
        assert!((15..=24).contains(&started), "{was_busy} {loads:?}: {started}");
    }
}

/// The limits serve 500 calls a second.
fn limits(kind: u64) -> impl Fn(WorkloadSettings) -> WorkloadSettings {
    move |it| match kind % 4 {
        0 => it.max_concurrent(10),
        1 => it.rate("500/s"),
        2 => it.rate("500/s").burst(2000),
        _ => it.cost_rate("500/s").max_concurrent(10),
    }
}

#[test]
fn a_store_that_is_new_or_has_forgotten_refuses_no_healthy_traffic() {
    for seed in seeds() {
        let replicas = Rng::with_seed(seed).usize(1..8);
        let mut fleet = Fleet::unstarted(seed, replicas, limits(seed));
        let incidents =
            |fleet: &Fleet| Vec::from_iter((0..replicas).flat_map(|it| fleet.incidents(it)));
        assert_eq!(fleet.offer(200.0).run(4.0).refused, 0, "{seed}: new");
        fleet.offer(0.0).run(15.0);
        fleet.network.restore(None);
        assert_eq!(fleet.offer(200.0).run(4.0).refused, 0, "{seed}: restarted");
        assert_eq!(incidents(&fleet), []);
        for _ in 0..60 {
            fleet.network.restore(None);
            assert_eq!(fleet.run(0.1).refused, 0, "{seed}: evicted");
        }
        assert!(incidents(&fleet).contains(&IncidentKind::Misconfigured), "{seed}");
    }
}

#[test]
fn with_no_floor_nothing_starts_until_the_store_has_learnt() {
    for kind in 0..4 {
        let mut fleet = Fleet::unstarted(SEED, 3, |it| limits(kind)(it).fleet_floor(0));
        assert_eq!(fleet.offer(200.0).run(2.4).starts.len(), 0);
        fleet.run(1.0);
        assert_eq!(fleet.run(1.0).refused, 0);
    }
}

#[test]
fn a_store_that_keeps_forgetting_does_not_renew_a_quota() {
    let mut fleet = Fleet::new(SEED, 1, |it| it.rate("100/day").burst(100));
    let started =
        (0..50).map(|_| (fleet.network.restore(None), fleet.offer(50.0).run(0.2).starts.len()).1);
    assert_eq!(started.sum::<usize>(), 100);
}

#[test]
fn no_call_expires_while_an_idle_replica_waits_for_a_frozen_store() {
    for kind in 0..4 {
        let mut fleet = Fleet::new(SEED, 1, limits(kind));
        fleet.offer(20.0).run(1.0);
        fleet.offer(0.0).run(15.0);
        fleet.network.cut_off = 0..1;
        for _ in 0..5 {
            let tally = fleet.call(0, 1).run(1.0);
            assert_eq!((tally.starts.len(), tally.refused), (1, 0), "{kind}");
        }
    }
}

#[test]
fn processes_that_end_without_a_shutdown_hold_up_the_next_for_a_lease_at_most() {
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        // Each ends once it has been served, or while it still waits.
        let (slots, life) = (random.usize(1..12), 0.01 + 0.18 * random.f64());
        let mut fleet =
            Fleet::new(seed, 41, |it| it.max_concurrent(slots).fleet_floor(seed as usize % 2));
        fleet.latency = 0.005;
        let (calls, mut starts) = (random.usize(1..4), vec![LEASE]);
        for replica in 0..40 {
            starts.extend(fleet.call(replica, calls).run(life).starts.iter().map(|it| it.0));
            fleet.stop(replica);
        }
        fleet.loads[40] = 100.0;
        starts.push(fleet.run(LEASE).starts[0].0);
        let longest = starts.windows(2).map(|it| it[1] - it[0]).fold(0.0, f64::max);
        assert!(longest <= LEASE, "{seed}: {slots} slots, {life} s: {longest}");
    }
}

#[test]
fn a_late_copy_of_a_call_takes_nothing_after_a_release() {
    let mut fleet = Fleet::new(SEED, 2, |it| it.max_concurrent(4));
    fleet.loads[0] = 1000.0;
    fleet.run(1.0);
    let call = fleet.network.last_call(0);
    fleet.offer(0.0).run(12.0);
    fleet.repeat(0, call);
    fleet.latency = 1.0;
    assert_eq!(fleet.run(0.01).store_calls, 1);
    assert_eq!(fleet.call(1, 4).run(0.1).starts.len(), 4);
}

#[test]
fn a_faulty_network_gives_no_token_twice() {
    for seed in seeds() {
        let mut fleet = Fleet::new(seed, 5, |it| it.rate("200/day").burst(200).fleet_floor(0));
        fleet.network.faults = Faults { lost: 0.02, repeated: 0.2, late: 0.05, ..Faults::NONE };
        let started = fleet.offer(50.0).run(30.0).starts.len();
        assert!((150..=200).contains(&started), "{seed}: {started}");
    }
}

#[test]
fn the_first_release_shares_a_fleet_with_this_one_through_a_deploy_and_a_rollback() {
    for kind in 0..2 {
        let mut fleet = Fleet::unstarted(SEED, 4, limits(kind));
        (0..4).for_each(|replica| fleet.network.set_script(replica, Some(FIRST_SCRIPT)));
        fleet.offer(1500.0).run(LEASE + 1.0);
        for (script, replica) in
            [None, Some(FIRST_SCRIPT)].into_iter().flat_map(|it| (0..4).map(move |at| (it, at)))
        {
            fleet.network.set_script(replica, script);
            let tally = fleet.run(2.0);
            let holds = [tally.most_in_use <= 10, tally.excess_over(500.0) <= 5.0][kind as usize];
            assert!(
                holds && (0..4).all(|it| tally.started_by(it) > 180),
                "{kind} {replica}: {}",
                tally.starts.len()
            );
        }
    }
}

#[test]
fn a_metered_rate_leaves_the_first_release_its_shares_and_takes_the_rest() {
    let mut fleet = Fleet::new(SEED, 2, |it| it.rate("20/s").burst(40));
    fleet.network.set_script(0, Some(FIRST_SCRIPT));
    fleet.offer(200.0).run(5.0);
    let share =
        fleet.manager(0).workload_named("call").unwrap().stats().fleet.unwrap().rate.unwrap().own;
    let rest = fleet.run(10.0).started_by(1) as f64 / 10.0;
    assert!(share > 5.0 && rest > 5.0 && rest < 15.0, "{share} {rest}");
}
