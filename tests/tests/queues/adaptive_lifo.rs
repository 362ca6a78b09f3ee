//! `queue = AdaptiveLifo`. Runs take 10 ms, so the target wait is 20 ms and the interval 100 ms.

use workload::ErrorKind::{Expired, Rejected};
use workload::QueueDiscipline::{self, AdaptiveLifo, Fifo};
use workload_tests::assert_at_rest;
use workload_tests::driver::{Driver, Form};

use crate::support::{NOBODY, builder, driver, ms, teach_run_time};

fn taught(form: Form, depth: usize) -> Driver {
    let mut driver = driver(form, AdaptiveLifo, 1, depth);
    teach_run_time(&mut driver, ms(10));
    driver
}

fn submit_all(driver: &mut Driver, names: &[&'static str]) {
    names.iter().for_each(|name| driver.submit(name, NOBODY));
}

/// Leaves one call running, and the queue empty but congested.
pub fn congest(driver: &mut Driver) {
    submit_all(driver, &["stuck", "stale"]);
    (0..12).for_each(|_| driver.advance(ms(10)));
    assert_eq!(driver.take_failures(), [("stale", Expired)]);
}

#[test]
fn a_healthy_queue_is_first_in_first_out() {
    Form::each(|form| {
        let mut driver = taught(form, 3);
        submit_all(&mut driver, &["a", "b", "c", "d", "refused"]);
        driver.advance(ms(15));
        assert_eq!(driver.take_failures(), [("refused", Rejected)]);
        assert_eq!(driver.drain(), ["a", "b", "c", "d"]);
    });
}

#[test]
fn a_burst_that_drains_is_served_in_order_and_in_full() {
    Form::each(|form| {
        let mut driver = taught(form, 64);
        submit_all(&mut driver, &["burst"; 50]);
        submit_all(&mut driver, &["last"]);
        let order = [(); 51].map(|()| (driver.advance(ms(10)), driver.finish_one()).1);
        assert_eq!((order[50], driver.take_failures()), ("last", vec![]));
    });
}

#[test]
fn a_standing_queue_is_shed_on_time_with_every_slot_stuck() {
    Form::each(|form| {
        let mut driver = taught(form, 8);
        submit_all(&mut driver, &["stuck", "stale"]);
        // Not the driver's `advance`, which reads the stats and so would prompt the scheduler.
        (0..11).for_each(|_| driver.clock.advance(ms(10)));
        assert_eq!(driver.pipeline.stats().queued, 1);
        driver.advance(ms(10));
        let [(_, error)] = &driver.take_errors()[..] else { panic!("one is shed") };
        assert_eq!(error.kind(), Expired);
        assert!(error.to_string().contains("AdaptiveLifo"), "{error}");
    });
}

#[test]
fn a_congested_queue_serves_the_newest_first_until_it_has_caught_up() {
    Form::each(|form| {
        let mut driver = taught(form, 8);
        congest(&mut driver);
        submit_all(&mut driver, &["a", "b", "c"]);
        assert_eq!(driver.drain(), ["stuck", "c", "b", "a"]);
        submit_all(&mut driver, &["d", "e", "f"]);
        assert_eq!(driver.drain(), ["d", "e", "f"]);
        assert_at_rest(&driver.pipeline.stats());
    });
}

#[test]
fn a_full_congested_queue_evicts_its_oldest() {
    Form::each(|form| {
        let mut driver = taught(form, 2);
        congest(&mut driver);
        submit_all(&mut driver, &["a", "b", "c"]);
        assert_eq!(driver.take_failures(), [("a", Rejected)]);
        assert_eq!(driver.drain(), ["stuck", "c", "b"]);
    });
}

#[test]
fn one_workloads_standing_queue_leaves_the_others_in_order() {
    Form::each(|form| {
        let builder = builder(AdaptiveLifo, 2, 8)
            .add_workload("jammed", |w| w.pipeline("p").max_concurrent(1));
        let mut driver = Driver::new(form, builder, "p");
        teach_run_time(&mut driver, ms(10));
        (0..2).for_each(|_| driver.submit_to("jammed", NOBODY));
        (0..12).for_each(|_| driver.advance(ms(10)));
        assert_eq!(driver.take_failures(), [("jammed", Expired)]);
        submit_all(&mut driver, &["a", "b", "c"]);
        assert_eq!(driver.drain(), ["jammed", "a", "b", "c"]);
    });
}

#[test]
fn served_work_has_hardly_waited_at_three_times_overload() {
    let median_wait = |form, queue: QueueDiscipline| {
        let mut driver = driver(form, queue, 1, 64);
        for _ in 0..150 {
            submit_all(&mut driver, &["call"; 3]);
            driver.advance(ms(10));
            driver.finish_one();
        }
        driver.pipeline.stats().wait_time.p50
    };
    Form::each(|form| assert!(median_wait(form, AdaptiveLifo) < ms(20)));
    assert!(median_wait(Form::Future, Fifo) > ms(400));
}
