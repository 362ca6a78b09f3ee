use workload::ErrorKind::Rejected;
use workload::static_workload;
use workload_tests::driver::{Answer, Cue, Driver, Form};
use workload_tests::{assert_at_rest, block_on, checked_builder, kind};

use crate::support::{driver, ms, retune};

#[test]
fn small_work_waits_behind_large_work_that_does_not_fit() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p.max_cost(100), |w| w);
        for (name, cost) in [("a", 60), ("b", 30), ("large", 80), ("small", 1)] {
            driver.submit_via(name, &w.with_cost(cost));
        }
        assert_eq!((driver.running_names(), w.stats().cost), (vec!["a", "b"], 90));
        driver.finish_one();
        assert_eq!(driver.running_names(), ["b"]);
        assert_eq!(driver.drain(), ["b", "large", "small"]);
        assert_at_rest(&w.stats());
    });
}

#[test]
fn work_that_can_never_fit_is_refused_at_once_or_when_the_limit_falls() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.max_cost(100));
    for (name, cost) in [("runs", 50), ("huge", u64::MAX), ("large", 100), ("small", 10)] {
        driver.submit_via(name, &w.with_cost(cost));
    }
    let (name, error) = driver.take_errors().remove(0);
    assert_eq!((name, error.kind(), error.retry_after()), ("huge", Rejected, None));
    retune(&mut driver, |w| w.max_cost(60));
    assert_eq!(driver.take_failures(), [("large", Rejected)]);
    assert_eq!(driver.running_names(), ["runs", "small"]);
}

#[test]
fn a_limit_that_is_set_later_counts_what_already_runs() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w);
    driver.submit_via("plain", &w);
    driver.submit_via("dear", &w.with_cost(9));
    retune(&mut driver, |w| w.max_cost(10));
    driver.submit_via("waits", &w);
    assert_eq!(driver.running_names(), ["plain", "dear"]);
    assert_eq!(driver.drain().len(), 3);
    assert_at_rest(&w.stats());
}

#[test]
fn cost_is_neither_lent_nor_inherited() {
    let (_driver, w) = driver(Form::Future, |p| p.max_concurrent(1).max_cost(100), |w| w);
    let nested = w.with_cost(60).run(async {
        assert_eq!(w.run(async { w.stats().cost }).await.unwrap(), 61);
        assert_eq!(kind(w.with_cost(41).run(async {}).await), Rejected);
        assert_eq!(kind(w.with_cost(41).spawn(|| ()).await), Rejected);
    });
    block_on(nested).unwrap();
    assert_at_rest(&w.stats());
}

#[test]
fn under_a_cost_rate_a_call_starts_once_earlier_costs_are_paid_off() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.cost_rate("1000/s"));
        [5000, 100, 1].into_iter().for_each(|cost| driver.submit_via("call", &w.with_cost(cost)));
        let started = [0, 4999, 1, 99, 1].map(|millis| {
            driver.advance(ms(millis));
            driver.running().len()
        });
        assert_eq!(started, [1, 1, 2, 2, 3]);
    });
}

#[test]
fn a_call_that_would_use_up_a_cost_rate_for_long_is_refused_unless_max_cost_allows_it() {
    for (rate, most) in [("90000/min", 900_000), ("1000/day", 1000)] {
        let (mut driver, w) = driver(Form::Future, |p| p, |w| w.cost_rate(rate));
        driver.submit_via("huge", &w.with_cost(most + 1));
        driver.submit_via("large", &w.with_cost(most));
        let (name, error) = driver.take_errors().remove(0);
        assert_eq!((name, error.kind(), error.retry_after()), ("huge", Rejected, None));
        assert!(error.to_string().contains(&format!("is above {most}")), "{error}");
        assert_eq!(driver.running_names(), ["large"]);
    }
    let (_driver, w) = driver(Form::Future, |p| p, |w| w.cost_rate("1/s").max_cost(1 << 30));
    drop(w.with_cost(1 << 30).try_acquire().unwrap());
}

#[static_workload(lane = BestEffort, max_concurrent = 4, max_cost = 10, cost = body.len())]
async fn upload(body: &[u8], cue: Cue) -> Answer {
    cue.pend().await
}

#[static_workload(lane = BestEffort, max_concurrent = 4, max_cost = 10, cost = body.len())]
fn store(body: Vec<u8>, cue: Cue) -> Answer {
    drop(body);
    cue.block()
}

#[test]
fn a_function_takes_its_cost_from_its_arguments() {
    let mut driver = Driver::new(Form::Future, checked_builder(), "upload");
    driver
        .submit_each("call", [&[0; 7][..], &[0; 3], &[0; 1]].map(|it| move |cue| upload(it, cue)));
    assert_eq!((driver.running().len(), driver.pipeline.stats().cost), (2, 10));

    let mut driver = Driver::new(Form::Closure, checked_builder(), "store");
    driver.submit_each("call", [7, 3, 1].map(|size| move |cue| store(vec![0; size], cue)));
    assert_eq!((driver.running().len(), driver.pipeline.stats().cost), (2, 10));
}
