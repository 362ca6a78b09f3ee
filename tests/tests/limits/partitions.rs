use workload::ErrorKind::{BreakerOpen, RateLimited, Rejected};
use workload::static_workload;
use workload_tests::driver::{Answer, Cue, Driver, Ending, Form};
use workload_tests::{assert_at_rest, block_on, checked_builder};

use crate::support::{driver, ms};

#[test]
fn each_has_its_own_limit_and_a_full_one_holds_up_no_other() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.max_concurrent(2));
        for host in ["a", "a", "a", "b", "b", "b", "c"] {
            driver.submit_via(host, &w.with_partition(host));
        }
        assert_eq!(driver.running_names(), ["a", "a", "b", "b", "c"]);
        driver.end(&driver.running()[2..3], Ending::Success);
        assert_eq!(driver.drain(), ["a", "a", "b", "c", "b", "a"]);
        assert_at_rest(&w.stats());
    });
}

#[test]
fn each_has_its_own_rate_and_breaker() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.rate("1/s").burst(20).breaker(true));
    for _ in 0..20 {
        for (host, ending) in [("down", Ending::Panic), ("busy", Ending::Success)] {
            driver.submit_via(host, &w.with_partition(host));
            driver.end(&driver.running(), ending);
        }
    }
    driver.take_errors();
    for host in ["down", "busy", "new"] {
        driver.submit_via(host, &w.with_partition(host));
    }
    assert_eq!(driver.take_failures(), [("down", BreakerOpen)]);
    assert_eq!((driver.running_names(), driver.outstanding()), (vec!["new"], 2));
}

#[test]
fn a_full_queue_evicts_from_the_longest() {
    let (mut driver, w) = driver(Form::Future, |p| p.max_queue_depth(3), |w| w.max_concurrent(1));
    for name in ["a0", "b0", "a1", "a2", "a3", "b1", "a4"] {
        driver.submit_via(name, &w.with_partition(&name[..1]));
    }
    assert_eq!(driver.take_failures(), [("a3", Rejected), ("a4", Rejected)]);
}

#[test]
fn nested_work_borrows_only_in_the_same_partition_and_inherits_none() {
    let (_driver, w) = driver(Form::Future, |p| p.max_queue_depth(0), |w| w.max_concurrent(1));
    let a = w.with_partition("a");
    let running = || async { w.stats().running };
    let nested =
        a.run(async { (a.run(running()).await.unwrap(), w.run(running()).await.unwrap()) });
    assert_eq!(block_on(nested).unwrap(), (1, 2));
}

#[test]
fn one_that_owes_rate_is_remembered_among_any_number_of_others() {
    let (driver, w) = driver(Form::Future, |p| p.max_queue_depth(0), |w| w.rate("1/h"));
    let is_served =
        |name: &str| w.with_partition(name).try_acquire().map_err(|it| it.kind()).map(drop);
    assert_eq!(is_served("first"), Ok(()));
    driver.clock.advance(ms(120_000));
    let served = (0..12_000).filter(|number| is_served(&number.to_string()).is_ok()).count();
    assert_eq!(served, 12_000);
    assert_eq!(["first", "0", "11999"].map(is_served), [Err(RateLimited); 3]);

    driver.clock.advance(ms(3_600_000));
    assert_eq!(["first", "0"].map(is_served), [Ok(()); 2]);
}

#[static_workload(lane = BestEffort, max_concurrent = 1, partition = host)]
async fn fetch(host: &str, cue: Cue) -> Answer {
    cue.pend().await
}

#[test]
fn a_function_takes_its_partition_from_its_arguments() {
    let mut driver = Driver::new(Form::Future, checked_builder(), "fetch");
    for host in ["a", "a", "b"] {
        driver.submit_by(host, |cue| fetch(host, cue));
    }
    assert_eq!(driver.running_names(), ["a", "b"]);
}
