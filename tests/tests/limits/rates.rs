use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join_all;
use workload::ErrorKind::RateLimited;
use workload::{CallContext, PipelineSettings, QueueDiscipline};
use workload_tests::driver::{Driver, Ending, Form};
use workload_tests::{assert_at_rest, env_or, poll_once};

use crate::support::{driver, for_tenant, ms, retune};

#[test]
fn a_burst_starts_at_once_and_the_rest_at_the_rate() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.rate("10/s").burst(3));
        (0..6).for_each(|_| driver.submit_via("call", &w));
        let started = [0, 99, 1, 100, 100].map(|millis| {
            driver.advance(ms(millis));
            driver.running().len()
        });
        assert_eq!(started, [3, 3, 4, 5, 6]);
    });
}

#[test]
fn work_that_could_not_start_in_time_is_refused_at_once_and_uses_no_quota() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p.rate("10/s").max_latency(ms(250)), |w| w);
        (0..100).for_each(|_| driver.submit_via("call", &w));
        let errors = driver.take_errors();
        assert_eq!((errors.len(), driver.outstanding()), (97, 3));
        let (_, error) = &errors[96];
        assert_eq!((error.kind(), error.retry_after()), (RateLimited, Some(ms(300))));
        assert!(error.to_string().ends_with(r#"(rate = "10/s")"#), "{error}");

        (0..3).for_each(|_| driver.advance(ms(100)));
        driver.submit_via("later", &w);
        assert_eq!(driver.drain(), ["call", "call", "call", "later"]);
        assert_eq!(w.stats().rejected, 97);
    });
}

#[test]
fn a_deadline_or_a_full_queue_refuses_as_the_rate_too() {
    let (mut driver, w) = driver(Form::Future, |p| p.max_queue_depth(1), |w| w.rate("1/s"));
    let soon = CallContext::new().with_deadline(driver.clock.now() + ms(500));
    driver.submit_via("first", &w);
    driver.submit_via("hurried", &w.with_context(soon));
    ["waits", "no room"].into_iter().for_each(|name| driver.submit_via(name, &w));
    assert_eq!(driver.take_failures(), [("hurried", RateLimited), ("no room", RateLimited)]);
}

#[test]
fn a_workload_at_its_rate_holds_up_no_other() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.rate("1/min"));
        ["first", "waits"].into_iter().for_each(|name| driver.submit_via(name, &w));
        driver.submit("other", CallContext::new());
        assert_eq!(driver.running_names(), ["first", "other"]);
    });
}

#[test]
fn each_tenant_has_its_own_in_any_queue() {
    use QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
    for queue in [Fifo, Priority, Fair, AdaptiveLifo] {
        let (mut driver, w) =
            driver(Form::Future, |p| p.queue(queue).rate_per_tenant("100/s"), |w| w);
        for tenant in ["a", "a", "a", "b"] {
            driver.submit_via(tenant, &for_tenant(&w, tenant));
        }
        assert_eq!(driver.running_names(), ["a", "b"], "{queue:?}");
        driver.advance(ms(10));
        assert_eq!(driver.running_names(), ["a", "b", "a"], "{queue:?}");
    }
}

#[test]
fn a_borrower_pays_the_rate() {
    let (driver, w) = driver(Form::Future, |p| p.max_concurrent(1).rate("10/s"), |w| w);
    let mut outer = Box::pin(w.run(async { w.run(async {}).await }));
    assert!(poll_once(&mut outer).is_pending());
    driver.clock.advance(ms(99));
    assert!(poll_once(&mut outer).is_pending());
    driver.clock.advance(ms(1));
    assert!(poll_once(&mut outer).is_ready());
    assert_eq!(w.stats().completed, 2);
}

#[test]
fn a_late_timer_loses_none_of_the_rate() {
    let (mut driver, w) = driver(Form::Future, |p| p.max_concurrent(1000), |w| w.rate("1000/s"));
    (0..200).for_each(|_| driver.submit_via("call", &w));
    (0..20).for_each(|_| driver.advance(ms(7)));
    assert_eq!(driver.running().len(), 141);
}

#[test]
fn a_retuned_rate_applies_to_waiting_work() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.rate("1/h"));
    (0..4).for_each(|_| driver.submit_via("call", &w));
    retune(&mut driver, |w| w.rate("10/s"));
    driver.advance(ms(101));
    assert_eq!(driver.running().len(), 2);
    retune(&mut driver, |w| w.rate(None));
    assert_eq!(driver.drain().len(), 4);
    assert_at_rest(&w.stats());
}

#[test]
fn lowering_a_busy_rate_and_its_burst_stops_nothing_for_long() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.rate("1000/s").burst(1000));
    (0..1000).for_each(|_| drop(w.try_acquire().unwrap()));
    retune(&mut driver, |w| w.rate("10/s").burst(10));
    (0..12).for_each(|_| driver.submit_via("call", &w));
    (0..10).for_each(|_| driver.advance(ms(100)));
    assert_eq!(driver.running().len(), 10);
}

#[test]
fn futures_that_a_busy_executor_polls_together_still_start_at_the_rate() {
    for is_permit in [false, true] {
        let (driver, w) = driver(Form::Future, |p| p.max_concurrent(100), |w| w.rate("50/s"));
        let (began, starts) = (driver.clock.now(), RefCell::new(Vec::new()));
        let start = async || starts.borrow_mut().push(driver.clock.now() - began);
        let call = async |_| match is_permit {
            true => w.acquire().await.unwrap().run(start()).await,
            false => w.run(start()).await,
        };
        let mut calls = try_join_all((0..80).map(call));
        (0..2).for_each(|_| assert!(poll_once(&mut calls).is_pending()));
        (0..1000).for_each(|_| driver.clock.advance(ms(1)));
        while poll_once(&mut calls).is_pending() {
            driver.clock.advance(ms(1));
        }
        let starts = starts.take();
        assert!(starts.windows(3).all(|it| it[2] - it[0] >= ms(30)), "{starts:?}");
        assert!(starts[79] <= ms(1000 + 80 * 20), "{starts:?}");
        assert_at_rest(&w.stats());
    }
}

#[test]
fn a_future_keeps_its_turn_though_the_one_before_it_was_late() {
    let (driver, w) = driver(Form::Future, |p| p, |w| w.rate("50/s"));
    let mut calls = Vec::from_iter((0..10).map(|_| Box::pin(w.run(async {}))));
    let mut poll_after = |millis| {
        (0..millis).for_each(|_| driver.clock.advance(ms(1)));
        calls.retain_mut(|call| poll_once(call).is_pending());
        calls.len()
    };
    assert_eq!([0, 1000, 25, 5, 5].map(&mut poll_after), [9, 8, 7, 7, 6]);
}

#[test]
fn a_fair_queue_still_evicts_its_greediest_tenant_beside_a_breaker() {
    let limits =
        |p: PipelineSettings| p.queue(QueueDiscipline::Fair).max_concurrent(1).max_queue_depth(10);
    let (mut driver, w) = driver(Form::Future, limits, |w| w.breaker(true));
    (0..5).for_each(|_| driver.submit("greedy", CallContext::new().with_tenant("greedy")));
    (0..7).for_each(|tenant| driver.submit_via("quiet", &for_tenant(&w, &tenant.to_string())));
    assert_eq!(driver.take_failures(), [("greedy", workload::ErrorKind::Rejected)]);
}

#[test]
fn work_that_waits_for_its_own_rate_makes_way_in_a_full_queue() {
    use QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
    for (queue, slots) in
        [Fifo, Priority, Fair, AdaptiveLifo].into_iter().flat_map(|it| [(it, 1), (it, 9)])
    {
        let limits = |p: PipelineSettings| p.queue(queue).max_concurrent(slots).max_queue_depth(20);
        let (mut of_tenants, w) = driver(Form::Future, |p| limits(p).rate_per_tenant("1/s"), |w| w);
        let (mut of_workloads, rated) = driver(Form::Future, limits, |w| w.rate("1/s"));
        for round in 0..3 {
            for _ in 0..30 {
                of_tenants.submit_via("noisy", &for_tenant(&w, "noisy"));
                of_workloads.submit_via("noisy", &rated);
            }
            if round < 2 {
                of_tenants.submit_via("quiet", &for_tenant(&w, "quiet"));
                of_workloads.submit("quiet", CallContext::new());
            }
        }
        for failures in [of_tenants.take_failures(), of_workloads.take_failures()] {
            assert!(failures.iter().all(|(name, _)| *name == "noisy"), "{queue:?} {slots}");
        }
    }
}

/// What was in force when a call started. `allowance` is the integral of the rate until then.
struct Start {
    allowance: f64,
    rate: f64,
    burst: u32,
}

fn note_starts(driver: &mut Driver, now: impl Fn() -> Start, starts: &mut Vec<Start>) {
    while let running @ [_, ..] = &driver.running()[..] {
        starts.extend(running.iter().map(|_| now()));
        driver.end(running, Ending::Success);
    }
}

#[test]
fn no_span_has_more_starts_than_the_bound_whatever_is_retuned() {
    for seed in 0..env_or("RATE_SEEDS", 30) {
        let mut rng = Rng::with_seed(seed);
        let (mut rate, mut burst, mut allowance) = (rng.u32(20..2000), rng.u32(1..6), 0.0);
        let (mut driver, w) = driver(
            Form::Future,
            |p| p.max_concurrent(rng.usize(1..8)).max_queue_depth(20),
            |w| w.rate(format!("{rate}/s").as_str()).burst(burst),
        );
        let mut starts = Vec::new();
        for _ in 0..200 {
            match rng.u8(..20) {
                0 => {
                    (rate, burst) = (rng.u32(20..2000), rng.u32(1..6));
                    retune(&mut driver, |w| w.rate(format!("{rate}/s").as_str()).burst(burst));
                }
                1..8 => (0..rng.u8(..12)).for_each(|_| driver.submit_via("call", &w)),
                _ => {
                    let step = Duration::from_micros(1 << rng.u8(6..16));
                    allowance += f64::from(rate) * step.as_secs_f64();
                    driver.advance(step);
                }
            }
            let now = || Start { allowance, rate: rate.into(), burst };
            note_starts(&mut driver, now, &mut starts);
        }
        for (first, from) in starts.iter().enumerate() {
            let (mut rate, mut burst) = (0.0_f64, 0);
            for (to, count) in starts[first..].iter().zip(1..) {
                (rate, burst) = (rate.max(to.rate), burst.max(to.burst));
                let bound = f64::from(burst) + to.allowance - from.allowance + rate * 0.01;
                assert!(f64::from(count) <= bound + 1e-6, "seed {seed}: {count} > {bound}");
            }
        }
        assert!(starts.len() > 20, "seed {seed} is too tame");
    }
}
