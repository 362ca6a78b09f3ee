//! `queue = Priority`.

use workload::ErrorKind::Rejected;
use workload::QueueDiscipline::{Fifo, Priority};
use workload::{Settings, WhenFull};
use workload_tests::assert_at_rest;
use workload_tests::driver::{Driver, Form};

use crate::support::{NOBODY, builder, count, driver, driver_with, ms, priority};

fn submit_all(driver: &mut Driver, calls: &[(&'static str, i32)]) {
    calls.iter().for_each(|&(name, level)| driver.submit(name, priority(level)));
}

const MIXED: [(&str, i32); 7] =
    [("first", 0), ("a", 0), ("least", i32::MIN), ("b", 5), ("c", 0), ("most", i32::MAX), ("d", 5)];

#[test]
fn higher_goes_first_and_each_level_keeps_its_order() {
    Form::each(|form| {
        let mut driver = driver(form, Priority, 1, 8);
        submit_all(&mut driver, &MIXED);
        assert_eq!(driver.drain(), ["first", "most", "b", "d", "a", "c", "least"]);
    });
}

#[test]
fn fifo_ignores_priority() {
    Form::each(|form| {
        let mut driver = driver(form, Fifo, 1, 8);
        submit_all(&mut driver, &MIXED);
        assert_eq!(driver.drain(), MIXED.map(|(name, _)| name));
    });
}

#[test]
fn closures_and_futures_share_one_order() {
    let mut driver = driver(Form::Closure, Priority, 1, 8);
    for (index, call) in MIXED.into_iter().enumerate() {
        driver.form = [Form::Closure, Form::Future][index % 2];
        submit_all(&mut driver, &[call]);
    }
    assert_eq!(driver.drain(), ["first", "most", "b", "d", "a", "c", "least"]);
}

fn two_workloads(form: Form) -> Driver {
    let builder = builder(Priority, 2, 8)
        .add_workload("urgent", |w| w.pipeline("p").priority(9).max_concurrent(1))
        .add_workload("batch", |w| w.pipeline("p").priority(-1));
    Driver::new(form, builder, "p")
}

#[test]
fn a_calls_priority_replaces_its_workloads() {
    Form::each(|form| {
        let mut driver = two_workloads(form);
        submit_all(&mut driver, &[("x", 0), ("y", 0), ("plain", 0)]);
        driver.submit_to("urgent", priority(-5));
        driver.submit_to("batch", priority(20));
        assert_eq!(driver.drain(), ["x", "y", "batch", "plain", "urgent"]);
    });
}

#[test]
fn urgent_work_at_its_own_limit_blocks_nobody() {
    Form::each(|form| {
        let mut driver = two_workloads(form);
        for name in ["batch", "urgent", "urgent", "batch"] {
            driver.submit_to(name, NOBODY);
        }
        assert_eq!(driver.finish_one(), "batch");
        assert_eq!(driver.running_names(), ["urgent", "batch"]);
    });
}

#[test]
fn a_retuned_priority_applies_to_later_calls() {
    Form::each(|form| {
        let mut driver = two_workloads(form);
        submit_all(&mut driver, &[("x", 0), ("y", 0), ("plain", 0)]);
        driver.submit_to("batch", NOBODY);
        driver.manager.retune(Settings::new().workload("batch", |w| w.priority(1))).unwrap();
        driver.submit_to("batch", NOBODY);
        assert_eq!(driver.drain(), ["x", "y", "batch", "plain", "batch"]);
    });
}

#[test]
fn a_full_queue_evicts_the_newest_of_the_lowest_for_higher_work_only() {
    Form::each(|form| {
        let mut driver = driver(form, Priority, 1, 3);
        submit_all(&mut driver, &[("running", -9), ("old", 1), ("middle", 2), ("new", 1)]);
        submit_all(&mut driver, &[("equal", 1), ("lower", 0)]);
        assert_eq!(driver.take_failures(), [("equal", Rejected), ("lower", Rejected)]);

        submit_all(&mut driver, &[("higher", 3)]);
        let [(name, error)] = &driver.take_errors()[..] else { panic!("one is evicted") };
        assert_eq!((*name, error.kind()), ("new", Rejected));
        assert!(error.to_string().contains("evicted"), "{error}");

        assert_eq!(driver.drain(), ["running", "higher", "middle", "old"]);
        let stats = driver.pipeline.stats();
        assert_eq!((stats.completed, stats.rejected), (4, 3));
        assert_at_rest(&stats);
    });
}

#[test]
fn drop_oldest_never_gives_up_higher_work_for_lower() {
    Form::each(|form| {
        let mut driver =
            driver_with(form, builder(Priority, 1, 3), |p| p.when_full(WhenFull::DropOldest));
        submit_all(&mut driver, &[("running", 0), ("high", 9), ("old", 1), ("new", 1)]);
        submit_all(&mut driver, &[("lower", 0)]);
        assert_eq!(driver.take_failures(), [("lower", Rejected)]);
        submit_all(&mut driver, &[("equal", 1)]);
        assert_eq!(driver.take_failures(), [("old", Rejected)]);
        submit_all(&mut driver, &[("higher", 2)]);
        assert_eq!(driver.take_failures(), [("equal", Rejected)]);
        assert_eq!(driver.drain(), ["running", "high", "higher", "new"]);
    });
}

/// Keeps high work waiting through `starts` runs of 10 ms, behind which three low calls wait.
fn under_constant_high_work(driver: &mut Driver, starts: usize) -> Vec<&'static str> {
    submit_all(driver, &[("high", 1), ("low", 0), ("low", 0), ("low", 0)]);
    let step = |_| {
        driver.submit("high", priority(1));
        driver.advance(ms(10));
        driver.finish_one()
    };
    (0..starts).map(step).collect()
}

#[test]
fn low_work_gets_one_start_in_32_once_it_has_waited_a_second() {
    Form::each(|form| {
        let order = under_constant_high_work(&mut driver(form, Priority, 1, 16), 200);
        let low: Vec<_> = (0..order.len()).filter(|&at| order[at] == "low").collect();
        assert_eq!(low, [132, 164, 196]);
    });
}

#[test]
fn low_work_gets_its_turn_before_a_short_max_latency() {
    Form::each(|form| {
        let mut driver = driver_with(form, builder(Priority, 1, 16), |p| p.max_latency(ms(800)));
        assert_eq!(count(&under_constant_high_work(&mut driver, 79), "low"), 1);
    });
}
