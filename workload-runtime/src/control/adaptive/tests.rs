//! The controller alone, in steps of a millisecond. `benches` has whole services behind the real layer.

use std::collections::VecDeque;

use super::growth::Growth;
use super::shedding::{Load, Shedding};
use super::*;

const STEP: f64 = 0.001;
const POOL: usize = 10;

/// Requests a second, and how long each takes, at a given time.
struct Traffic {
    /// Which of two it uses.
    pool: Option<usize>,
    rate: fn(f64) -> f64,
    latency: fn(f64) -> f64,
}

/// From half of the pool's capacity to three times it, at 10 s, if two routes have it.
const FLOOD: Traffic =
    Traffic { pool: Some(0), rate: |at| if at < 10.0 { 50.0 } else { 300.0 }, latency: |_| 0.05 };

struct Request {
    route: RouteKey,
    arrived: f64,
    started: f64,
    left: f64,
    pool: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    answered: usize,
    waited: usize,
    refused: usize,
}

struct Service {
    controller: Controller,
    random: fastrand::Rng,
    now: f64,
    waiting: VecDeque<Request>,
    running: Vec<Request>,
    changes: Vec<Change>,
}

impl Service {
    fn new(routes: usize, is_observed: bool) -> Self {
        let mut controller = Controller::new(is_observed);
        (0..routes).for_each(|route| controller.open(RouteKey(route), 0.0));
        let (random, waiting) = (fastrand::Rng::with_seed(7), VecDeque::new());
        Self { controller, random, now: 0.0, waiting, running: Vec::new(), changes: Vec::new() }
    }

    fn run(&mut self, traffic: &[Traffic], until: f64) -> Vec<Counts> {
        let mut counts = vec![Counts::default(); traffic.len()];
        while self.now < until {
            self.now += STEP;
            self.work(&mut counts);
            self.controller.review(self.now);
            self.arrive(traffic);
            self.dispatch(&mut counts);
            self.changes.extend(std::iter::from_fn(|| self.controller.next_change()));
            while self.controller.next_affected().is_some() {}
        }
        counts
    }

    fn work(&mut self, counts: &mut [Counts]) {
        let mut ahead = [0; 2];
        self.running.retain_mut(|it| {
            it.pool.into_iter().for_each(|pool| ahead[pool] += 1);
            it.left -= if it.pool.is_some_and(|pool| ahead[pool] > POOL) { 0.0 } else { STEP };
            if it.left <= 0.0 {
                let (started, waited) = (it.started, it.started - it.arrived);
                let end = End {
                    started,
                    waited,
                    fate: Fate::Answered,
                    time_allowed: None,
                    executor_delay: None,
                };
                self.controller.ended(it.route, end, self.now);
                counts[it.route.0].answered += 1;
            }
            it.left > 0.0
        });
    }

    fn arrive(&mut self, traffic: &[Traffic]) {
        let now = self.now;
        for (route, it) in (0..).map(RouteKey).zip(traffic) {
            if self.random.f64() < (it.rate)(now) * STEP {
                let left = (it.latency)(now) * (0.75 + 0.5 * self.random.f64());
                self.controller.arrived(route, now);
                self.controller.queued(route, 1);
                self.waiting.push_back(Request {
                    route,
                    arrived: now,
                    started: now,
                    left,
                    pool: it.pool,
                });
            }
        }
    }

    fn dispatch(&mut self, counts: &mut [Counts]) {
        let Self { controller, waiting, now, .. } = self;
        while let Some(first) = waiting.iter().find(|it| controller.has_room(it.route)) {
            let rank = |route: &RouteKey| controller.start_rank(*route);
            let ranked =
                controller.waiting_with(first.route).min_by(|a, b| rank(a).total_cmp(&rank(b)));
            let route = ranked.filter(|_| controller.order(first.route) == Order::Ranked);
            let place = waiting.iter().position(|it| it.route == route.unwrap_or(first.route));
            let request = waiting.remove(place.unwrap()).unwrap();
            controller.queued(request.route, -1);
            controller.started(request.route, *now);
            counts[request.route.0].waited += usize::from(request.arrived < *now);
            self.running.push(Request { started: *now, ..request });
        }
        while let Some(first) =
            waiting.iter().find(|it| controller.is_crowded(it.route, || Some(0), *now))
        {
            let by_rank = |a: &RouteKey, b: &RouteKey| {
                controller.refusal_rank(*a).total_cmp(&controller.refusal_rank(*b))
            };
            let route = controller.waiting_with(first.route).max_by(by_rank).unwrap();
            waiting.remove(waiting.iter().position(|it| it.route == route).unwrap());
            controller.queued(route, -1);
            controller.refused(route, 0, *now);
            counts[route.0].refused += 1;
        }
    }

    fn reasons(&self) -> Vec<ChangeReason> {
        self.changes.iter().map(|change| change.reason).collect()
    }
}

#[test]
fn routes_that_wait_for_one_pool_share_a_limit_and_the_others_never_wait() {
    let light = Traffic { pool: Some(0), rate: |_| 20.0, latency: |_| 0.005 };
    let busy = Traffic { pool: None, rate: |_| 500.0, latency: |_| 0.1 };
    let polls = Traffic { pool: None, rate: |_| 5.0, latency: |_| 30.0 };
    let (traffic, mut service) = ([FLOOD, FLOOD, light, busy, polls], Service::new(5, false));
    service.run(&traffic, 10.0);
    let (onset, counts) = (service.run(&traffic, 13.0), service.run(&traffic, 23.0));

    let limits = [0, 1].map(|route| service.controller.limit(RouteKey(route)).unwrap());
    assert!(limits[0] == limits[1] && limits[0] <= 3 * POOL, "{limits:?}");
    assert!(counts[..2].iter().all(|it| (850..1100).contains(&it.answered) && it.refused > 1500));
    assert_eq!(onset[2].refused + counts[2].refused, 0);
    assert_eq!([onset[3], onset[4], counts[3], counts[4]].map(|it| it.waited), [0; 4]);
}

#[test]
fn two_pools_that_fill_at_once_are_both_kept_busy() {
    let slow = Traffic {
        pool: Some(1),
        rate: |at| if at < 10.0 { 25.0 } else { 150.0 },
        latency: |_| 0.2,
    };
    let (traffic, mut service) = ([FLOOD, FLOOD, slow], Service::new(3, false));
    service.run(&traffic, 15.0);
    let counts = service.run(&traffic, 25.0);
    let answered = [counts[0].answered + counts[1].answered, counts[2].answered];
    assert!(answered[0] > 1800 && answered[1] > 450, "{answered:?}");
    assert!(service.running.len() + service.waiting.len() < 10 * POOL);
}

#[test]
fn a_route_whose_rate_has_not_risen_loses_at_most_a_hundredth_to_a_flood_of_its_pool() {
    let flood = Traffic { rate: |at| if at < 10.0 { 20.0 } else { 900.0 }, ..FLOOD };
    let (traffic, mut service) =
        ([flood, Traffic { rate: |_| 110.0, ..FLOOD }], Service::new(2, false));
    let counts = service.run(&traffic, 25.0);
    assert!(counts[0].refused > 10_000 && counts[1].refused < 17, "{}", counts[1].refused);
}

#[test]
fn a_light_route_is_served_once_a_flood_from_start_up_has_settled() {
    let flood = || Traffic { rate: |_| 200.0, ..FLOOD };
    let light = Traffic { pool: Some(0), rate: |_| 20.0, latency: |_| 0.005 };
    let (traffic, mut service) =
        ([light, flood(), flood(), flood(), flood()], Service::new(5, false));
    service.run(&traffic, 3.0);
    let counts = service.run(&traffic, 20.0);
    assert!(counts[1].refused > 2000 && counts[0].refused == 0, "{}", counts[0].refused);
}

#[test]
fn every_start_goes_by_rank_while_a_backlog_is_far_over_the_limit() {
    let flood = [Traffic { rate: |at| if at < 10.0 { 50.0 } else { 900.0 }, ..FLOOD }];
    let (mut service, route, mut orders) = (Service::new(1, false), RouteKey(0), Vec::new());
    while service.now < 12.0 && service.run(&flood, service.now + STEP)[0].refused == 0 {
        let limit = service.controller.limit(route).unwrap_or(usize::MAX);
        if service.running.len() / 3 > limit {
            orders.push(service.controller.order(route));
        }
    }
    assert!(orders.len() > 100, "{}", orders.len());
    assert!(orders.iter().all(|it| *it == Order::Ranked));
}

#[test]
fn a_slower_pool_refuses_nothing_until_its_limit_has_held_steady() {
    let latency = |at| if at < 10.0 { 0.05 } else { 0.25 };
    let traffic = [Traffic { rate: |_| 120.0, latency, ..FLOOD }];
    let (mut service, mut limits) = (Service::new(1, false), Vec::new());
    while service.run(&traffic, service.now + STEP)[0].refused == 0 {
        assert!(service.now < 30.0);
        limits.extend(service.controller.limit(RouteKey(0)));
    }
    // Three latencies are at least 750 steps.
    let last = &limits[limits.len() - 750..];
    let (least, most) = (last.iter().min().unwrap(), last.iter().max().unwrap());
    assert!(2 * most <= 3 * least, "{least} to {most}");
}

#[test]
fn one_early_answer_does_not_hide_a_flood_from_start_up() {
    let latency = |at| if at < 0.02 { 0.03 } else { 10.0 };
    let mut service = Service::new(1, false);
    let counts = service.run(&[Traffic { pool: None, rate: |_| 150.0, latency }], 0.5);
    assert!(counts[0].answered > 0);
    assert_eq!(service.reasons().first(), Some(&ChangeReason::Backlog));
}

#[test]
fn a_pool_that_gets_slower_keeps_its_size() {
    let latency = |at| if at < 10.0 { 0.05 } else { 0.25 };
    let (traffic, mut service) =
        ([Traffic { rate: |_| 120.0, latency, ..FLOOD }], Service::new(1, false));
    service.run(&traffic, 20.0);
    let counts = service.run(&traffic, 30.0);
    assert!(counts[0].answered > 360 && counts[0].refused > 700, "{}", counts[0].answered);
    assert!((POOL..=3 * POOL).contains(&service.controller.limit(RouteKey(0)).unwrap()));
}

#[test]
fn a_short_overload_loses_less_than_its_excess() {
    let rate = |at| if (10.0..13.0).contains(&at) { 320.0 } else { 100.0 };
    let counts = Service::new(1, false).run(&[Traffic { rate, ..FLOOD }], 25.0);
    // 360 more arrive than it can serve meanwhile.
    assert!(counts[0].refused < 270, "{}", counts[0].refused);
}

#[test]
fn an_overload_that_has_passed_before_the_limit_is_found_loses_nothing() {
    let traffic = [Traffic { rate: |at| if at < 1.0 { 400.0 } else { 175.0 }, ..FLOOD }];
    for seed in 0..10 {
        let mut service = Service::new(1, false);
        service.random.seed(seed);
        assert_eq!(service.run(&traffic, 8.0)[0].refused, 0, "seed {seed}");
    }
}

#[test]
fn requests_that_hang_do_not_stop_their_route() {
    let latency = |at| if (15.0..16.0).contains(&at) { 1e9 } else { 0.05 };
    let rate = |at| if (10.0..16.0).contains(&at) { 600.0 } else { 100.0 };
    let (traffic, mut service) = ([Traffic { rate, latency, ..FLOOD }], Service::new(1, false));
    service.run(&traffic, 17.0);
    assert!(service.running.len() >= service.controller.limit(RouteKey(0)).unwrap());
    // The pool is mended, but they are never answered.
    service.running.iter_mut().for_each(|it| it.pool = None);
    service.run(&traffic, 25.0);
    let counts = service.run(&traffic, 30.0);
    assert!(counts[0].answered > 450 && counts[0].refused == 0, "{}", counts[0].answered);
}

#[test]
fn each_change_follows_on_the_last_and_the_limit_goes_after_the_flood() {
    let rate = |at| if (10.0..15.0).contains(&at) { 600.0 } else { 100.0 };
    let mut service = Service::new(1, false);
    service.run(&[Traffic { rate, ..FLOOD }], 22.0);
    let reasons = service.reasons();
    assert!(
        matches!(
            reasons[..],
            [ChangeReason::Backlog, .., ChangeReason::Measured, ChangeReason::Unneeded]
        ),
        "{reasons:?}"
    );
    assert!(service.changes.windows(2).all(|pair| pair[0].to == pair[1].from));
    assert_eq!((service.changes[0].from, service.controller.limit(RouteKey(0))), (None, None));
    assert!(service.controller.usual_latency(RouteKey(0)) < 0.07);
    // Had it learned the flood's latency as the usual one, the next would get a far higher limit.
    service.run(&[Traffic { rate: |_| 600.0, ..FLOOD }], 24.0);
    assert!(service.controller.limit(RouteKey(0)).unwrap() <= 3 * POOL);
}

#[test]
fn a_dependency_that_gets_slower_starts_no_experiment() {
    let latency = |at| if at < 10.0 { 0.04 } else { 0.4 };
    let mut service = Service::new(1, false);
    service.run(&[Traffic { pool: None, rate: |_| 200.0, latency }], 30.0);
    assert_eq!(service.reasons(), []);
}

#[test]
fn a_launch_that_slows_its_dependency_is_tried_and_loses_nothing() {
    let rate = |at| if at < 10.0 { 40.0 } else { 400.0 };
    let latency = |at| if at < 10.0 { 0.04 } else { 0.4 };
    let mut service = Service::new(1, false);
    let counts = service.run(&[Traffic { pool: None, rate, latency }], 30.0);
    let reasons = service.reasons();
    assert!(matches!(reasons[..], [ChangeReason::Backlog, .., ChangeReason::Unneeded]));
    let dip = service.changes.iter().position(|it| it.to.is_some() && it.to < it.from).unwrap();
    assert!(reasons[dip..].contains(&ChangeReason::Room), "{reasons:?}");
    assert_eq!((counts[0].refused, service.controller.limit(RouteKey(0))), (0, None));
}

#[test]
fn a_dependency_that_swings_is_soon_hardly_held_back() {
    let latency =
        |at: f64| 0.2 * 10_f64.powf(0.5 - 0.5 * (std::f64::consts::TAU * at / 60.0).cos());
    let (traffic, mut service) =
        ([Traffic { pool: None, rate: |_| 100.0, latency }], Service::new(1, false));
    let (first, later) = (service.run(&traffic, 120.0)[0], service.run(&traffic, 300.0)[0]);
    assert_eq!(service.reasons()[0], ChangeReason::Backlog);
    assert_eq!([first.refused, later.refused], [0; 2]);
    assert!(later.waited < later.answered / 100, "{} waited", later.waited);
}

#[test]
fn under_observe_nothing_waits_and_enforcing_starts_afresh() {
    let (traffic, mut service) = ([FLOOD, FLOOD], Service::new(2, true));
    assert_eq!(service.run(&traffic, 12.0)[0].waited, 0);
    assert_eq!(service.reasons(), []);
    service.controller.set_observed(false, service.now);
    assert!(service.run(&traffic, 25.0)[0].refused > 0);
}

/// Whether a backlog shows an overload, when `state` gives it, the latency and the throughput in time.
fn shows_growth(state: impl Fn(f64) -> [f64; 3]) -> bool {
    let (mut growth, mut owed) = (Growth::default(), 0.0);
    (0..5000).map(|step| f64::from(step) * STEP).any(|now| {
        let [backlog, latency, throughput] = state(now);
        owed += throughput * STEP;
        while owed >= 1.0 {
            growth.answered(latency, 1.0);
            owed -= 1.0;
        }
        growth.review(backlog.round(), now)
    })
}

#[test]
fn growth_is_a_rising_latency_with_a_flat_throughput() {
    assert!(shows_growth(|at| [10.0 + 100.0 * at, 0.05 + 0.5 * at, 200.0]));
    assert!(!shows_growth(|at| [10.0 + 100.0 * at, 0.05, 200.0 + 2000.0 * at]), "a launch");
    assert!(!shows_growth(|at| [10.0 + 100.0 * at, 0.05, 200.0]), "long polls gather");
    // Nothing ends until the new latency has passed.
    let jump = |at: f64| [10.0 + 200.0 * at.min(1.0), 1.0, if at < 1.0 { 0.0 } else { 200.0 }];
    assert!(!shows_growth(jump), "a slower dependency");
}

/// When it first wants to refuse, at a capacity of 1,000 a second, and whether it still does at the end.
fn sheds(arrivals: impl Fn(f64, &Shedding) -> u32) -> (Option<f64>, bool) {
    let (mut shedding, mut backlog, mut first) = (Shedding::default(), 0.0, None);
    for now in (0..20_000).map(|step| f64::from(step) * STEP) {
        for _ in 0..arrivals(now, &shedding) {
            shedding.arrived(now);
            backlog += f64::from(!shedding.is_needed() || shedding.is_paused() || backlog < 50.0);
        }
        if backlog > 0.0 {
            shedding.answered();
            backlog -= 1.0;
        }
        let (pace, base, total) = (1000.0, 0.01, backlog);
        shedding.review(
            Load {
                backlog,
                total,
                waiting: backlog,
                pace,
                base,
                age: backlog / pace / 2.0,
                is_throttled: false,
                may_refuse: true,
            },
            STEP,
            now,
        );
        first = first.or(shedding.is_needed().then_some(now));
    }
    (first, shedding.is_needed())
}

#[test]
fn only_a_queue_that_keeps_growing_is_a_reason_to_refuse() {
    assert!(matches!(sheds(|_, _| 3), (Some(..1.3), true)));
    assert!(matches!(sheds(|_, _| 30), (Some(..1.3), true)));
    assert!(matches!(sheds(|at, _| if at < 5.0 { 3 } else { 0 }), (Some(_), false)));
    assert_eq!(sheds(|at, _| if at % 4.0 < 0.01 { 300 } else { 0 }), (None, false), "bursts");
    assert_eq!(sheds(|at, _| if at < 0.01 { 300 } else { 1 }), (None, false), "waiting clients");
}

#[test]
fn clients_that_only_retry_do_not_keep_it_refusing() {
    let retries = |at, it: &Shedding| match it.is_needed() && !it.is_paused() {
        true => 50,
        false => 1 + 2 * u32::from(at < 1.0),
    };
    assert!(matches!(sheds(retries), (Some(_), false)));
}
