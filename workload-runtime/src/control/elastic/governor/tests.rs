use std::time::Duration;

use super::dip::{Kind, Plan};
use super::window::Window;
use crate::control::elastic::{Bounds, ElasticLimit, Sample};
use crate::judgement::Outcome;

const SERVICE: Duration = Duration::from_millis(10);

/// A limit in front of a backend with constant service times.
struct Rig {
    limit: ElasticLimit,
    now: Duration,
    servers: usize,
    service: Duration,
    demand: usize,
}

impl Rig {
    fn new(servers: usize) -> Self {
        Self::within(Bounds::new(1, 1000, None), servers)
    }

    fn within(bounds: Bounds, servers: usize) -> Self {
        let limit = ElasticLimit::new(bounds, None, None);
        let now = Duration::from_secs(1_800_000_000);
        Self { limit, now, servers, service: SERVICE, demand: usize::MAX }
    }

    fn settled(servers: usize) -> Self {
        let mut rig = Self::new(servers);
        rig.run(20_000);
        rig.leave_dip();
        rig
    }

    /// Runs on until a dip has just ended.
    fn leave_dip(&mut self) {
        while self.run(1)[0] >= self.servers {}
        while self.run(1)[0] < self.servers {}
    }

    fn in_flight(&self) -> usize {
        self.limit.limit().min(self.demand)
    }

    fn latency(&self) -> Duration {
        self.service * self.in_flight().max(self.servers) as u32 / self.servers as u32
    }

    fn finish(&mut self, latency: Duration, outcome: Outcome) -> usize {
        let in_flight = self.in_flight();
        self.now += self.latency() / in_flight as u32;
        self.limit.record(self.now, latency, outcome, in_flight, in_flight == self.limit.limit());
        self.limit.limit()
    }

    /// Returns the limit after each success.
    fn run(&mut self, calls: usize) -> Vec<usize> {
        (0..calls).map(|_| self.finish(self.latency(), Outcome::Success)).collect()
    }

    /// The median leaves out the dips.
    fn usual_limit(&mut self) -> usize {
        self.run(10_000);
        let mut limits = self.run(10_000);
        limits.sort_unstable();
        limits[limits.len() / 2]
    }
}

#[test]
fn settles_just_above_the_capacity_of_any_backend() {
    for servers in [1, 2, 3, 4, 7, 16, 50, 300] {
        let limit = Rig::new(servers).usual_limit();
        assert!((servers..=servers * 4 / 3 + 2).contains(&limit), "{limit} for {servers}");
    }
}

#[test]
fn tells_a_slower_backend_from_a_smaller_one() {
    let (mut slower, mut smaller) = (Rig::settled(24), Rig::settled(24));
    slower.service *= 3;
    smaller.servers /= 3;
    assert!((24..=36).contains(&slower.usual_limit()));
    assert!((8..=12).contains(&smaller.usual_limit()));
}

#[test]
fn follows_a_slowdown_too_mild_to_be_a_shock() {
    let mut rig = Rig::settled(24);
    rig.service = SERVICE * 3 / 2;
    rig.run(10_000);
    assert!((24..=36).contains(&rig.usual_limit()));
}

#[test]
fn a_dip_finds_a_change_that_left_latency_as_it_was() {
    let mut rig = Rig::settled(48);
    rig.service /= 4;
    rig.servers /= 4;
    assert!((12..=18).contains(&rig.usual_limit()));
}

#[test]
fn a_run_of_overload_outcomes_lowers_the_limit() {
    let mut rig = Rig::settled(16);
    let before = rig.limit.limit();
    let limits = [0; 3].map(|_| rig.finish(SERVICE, Outcome::Overload));
    assert_eq!(limits, [before, before, before * 4 / 5]);
}

#[test]
fn work_from_before_a_cut_does_not_cut_again() {
    let mut rig = Rig::settled(16);
    let before = rig.limit.limit();
    let limits: Vec<_> = (0..before).map(|_| rig.finish(SERVICE * 9, Outcome::Overload)).collect();
    assert_eq!(limits.last(), Some(&(before * 4 / 5)));
}

#[test]
fn the_odd_overload_outcome_costs_nothing() {
    let mut rig = Rig::settled(16);
    for _ in 0..500 {
        rig.finish(SERVICE, Outcome::Overload);
        rig.run(30);
    }
    rig.leave_dip();
    assert!(rig.limit.limit() >= 16);
}

#[test]
fn keeps_near_the_capacity_of_a_backend_that_refuses_at_once() {
    let mut rig = Rig::new(usize::from(u16::MAX));
    let mut limits: Vec<_> = (0..40_000)
        .map(|call| match call % rig.in_flight() {
            0..40 => rig.finish(SERVICE, Outcome::Success),
            _ => rig.finish(Duration::ZERO, Outcome::Overload),
        })
        .collect();
    limits.sort_unstable();
    assert!(limits[4_000] >= 30 && limits[36_000] <= 50, "{} {}", limits[4_000], limits[36_000]);
}

#[test]
fn falls_to_the_minimum_when_every_call_times_out_and_recovers() {
    let cases = [
        (Rig::new(16), Outcome::Overload),
        (Rig::new(16), Outcome::Failure),
        (Rig::settled(16), Outcome::Overload),
        (Rig::settled(16), Outcome::Failure),
    ];
    for (mut rig, outcome) in cases {
        let last = (0..300).map(|_| rig.finish(Duration::from_secs(1), outcome)).last();
        assert_eq!(last, Some(1), "{outcome:?}");
        assert!((16..=24).contains(&rig.usual_limit()), "{outcome:?}");
    }
}

#[test]
fn fast_errors_never_raise_the_limit() {
    for mut rig in [Rig::new(16), Rig::settled(16)] {
        let before = rig.limit.limit();
        assert!((0..10_000).all(|_| rig.finish(SERVICE / 100, Outcome::Failure) == before));
    }
}

#[test]
fn fast_errors_among_successes_do_not_pass_for_spare_capacity() {
    let mut rig = Rig::settled(16);
    for _ in 0..10_000 {
        rig.run(1);
        assert!(rig.finish(SERVICE / 100, Outcome::Failure) <= 24);
    }
}

#[test]
fn stays_under_the_target_latency() {
    let target = SERVICE * 23 / 20;
    let mut rig = Rig::within(Bounds::new(1, 1000, Some(target)), 100);
    let limit = rig.usual_limit();
    assert!((95..=115).contains(&limit), "{limit}");
}

#[test]
fn a_target_that_cannot_be_met_leaves_the_minimum() {
    let mut rig = Rig::within(Bounds::new(3, 1000, Some(SERVICE / 2)), 100);
    assert_eq!(rig.usual_limit(), 3);
}

#[test]
fn keeps_within_bounds_that_change() {
    let mut rig = Rig::within(Bounds::new(8, 30, None), 100);
    assert_eq!(rig.usual_limit(), 30);
    rig.limit.set_bounds(Bounds::new(8, 1000, None));
    assert!((100..=150).contains(&rig.usual_limit()));
    rig.servers = 2;
    assert!(rig.run(20_000).iter().all(|&limit| limit >= 8));
}

#[test]
fn recovers_from_any_nonsense() {
    let latencies = [Duration::ZERO, Duration::from_nanos(1), SERVICE, Duration::from_secs(60)];
    let outcomes = [Outcome::Success, Outcome::Success, Outcome::Failure, Outcome::Overload];
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(16);
        for _ in 0..30 {
            let (latency, outcome) = (latencies[random.usize(..4)], outcomes[random.usize(..4)]);
            let (in_flight, saturated) = (random.usize(..2000), random.bool());
            for _ in 0..random.usize(..2000) {
                rig.limit.record(rig.now, latency, outcome, in_flight, saturated);
                assert!((1..=1000).contains(&rig.limit.limit()), "seed {seed}");
            }
        }
        // A limit that has been opened to its maximum can wait long for its next check.
        let is_found = (0..100).any(|_| (16..=24).contains(&rig.usual_limit()));
        assert!(is_found, "seed {seed}: {}", rig.usual_limit());
    }
}

#[test]
fn a_dip_planned_during_an_incident_ends_soon_after_it() {
    for servers in [4, 16, 64] {
        let mut rig = Rig { service: Duration::from_secs(60), ..Rig::new(16) };
        let usual = rig.usual_limit();
        while rig.run(1)[0] > usual * 3 / 4 {}
        (rig.service, rig.servers) = (SERVICE, servers);
        // Until one of the old latencies has passed, only the quickest calls may have ended.
        let until = rig.now + Duration::from_secs(60);
        while rig.now < until {
            rig.run(100);
        }
        let limit = rig.usual_limit();
        assert!((servers..=servers * 3 / 2).contains(&limit), "{limit} for {servers}");
    }
}

#[test]
fn keeps_ahead_of_demand_whatever_latency_does() {
    let mut rig = Rig { demand: 5, ..Rig::new(100) };
    for slower in [1, 5, 1, 3, 5, 2] {
        (rig.service, rig.demand) = (SERVICE * slower, 5 * slower as usize);
        assert!(rig.run(5000).iter().all(|&limit| limit > rig.demand), "{slower}× slower");
    }
    rig.demand = usize::MAX;
    assert!((100..=150).contains(&rig.usual_limit()));
}

#[test]
fn one_fast_or_slow_sample_leaves_the_level() {
    for odd in [Duration::ZERO, SERVICE * 2] {
        for offset in 0..40 {
            let mut rig = Rig::settled(16);
            let level = rig.limit.limit();
            rig.run(offset * 3);
            rig.finish(odd, Outcome::Success);
            assert!(rig.run(100).iter().all(|&limit| limit == level), "{odd:?} {offset}");
        }
    }
}

#[test]
fn every_check_of_slow_calls_falls_on_one_of_quick_calls() {
    let next_check = |now: f64, latency: f64| {
        let latency = Duration::from_secs_f64(latency);
        let mut recent = Window::default();
        recent.add(&Sample::new(latency, latency, 1), &Sample::new(Duration::ZERO, latency, 1));
        Plan::new(Kind::Check, now, 0.0, &recent).begins
    };
    for latency in [0.02, 0.3, 7.0] {
        let slow = next_check(1_800_000_123.4, latency);
        assert_eq!(next_check(slow - 0.01, 0.001), slow);
    }
}
