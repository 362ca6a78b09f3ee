//! `Error::retry_after`: how long the work ahead of a refused call needs. Runs take 100 ms.

use std::time::Duration;

use workload::QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
use workload::{Builder, CallContext};
use workload_tests::driver::{Driver, Ending, Form};

use crate::support::{NOBODY, builder, due_in, ms, priority, send, teach_run_time, tenant};

fn taught(form: Form, builder: Builder) -> Driver {
    let mut driver = Driver::new(form, builder, "p");
    teach_run_time(&mut driver, ms(100));
    driver
}

#[track_caller]
fn last_estimate(driver: &mut Driver) -> Duration {
    driver.take_errors().pop().expect("a call was refused").1.retry_after().unwrap()
}

/// The estimate for a call with this context, which a spent deadline gets refused.
fn estimate_for(driver: &mut Driver, context: CallContext) -> Duration {
    driver.submit("probe", context.with_deadline(driver.clock.now()));
    last_estimate(driver)
}

#[test]
fn it_is_the_time_that_the_queue_needs_at_the_recent_pace() {
    Form::each(|form| {
        for queue in [Fifo, Priority, Fair, AdaptiveLifo] {
            let mut driver = taught(form, builder(queue, 2, 9));
            (0..12).for_each(|_| driver.submit("call", NOBODY));
            assert_eq!(last_estimate(&mut driver), ms(500), "{queue:?}");
        }
    });
}

#[test]
fn lower_priorities_are_not_ahead() {
    let mut driver = taught(Form::Future, builder(Priority, 1, 16));
    for level in [0, 0, 0, 0, 0, 1, 1] {
        driver.submit("call", priority(level));
    }
    let estimates = [2, 1, 0].map(|level| estimate_for(&mut driver, priority(level)));
    assert_eq!(estimates, [ms(100), ms(300), ms(700)]);
}

#[test]
fn an_evicted_call_is_told_too() {
    Form::each(|form| {
        let mut driver = taught(form, builder(Priority, 1, 3));
        for level in [0, 0, 1, 1, 1] {
            driver.submit("call", priority(level));
        }
        assert_eq!(last_estimate(&mut driver), ms(300));
    });
}

#[test]
fn a_quiet_tenant_does_not_wait_for_a_noisy_ones_backlog() {
    let mut driver = taught(Form::Future, builder(Fair, 1, 64));
    send(&mut driver, "noisy", 40);
    assert_eq!(estimate_for(&mut driver, tenant("noisy")), ms(4000));
    assert_eq!(estimate_for(&mut driver, tenant("quiet")), ms(200));
}

#[test]
fn a_capped_tenants_backlog_clears_only_as_fast_as_its_cap_allows() {
    let mut driver =
        taught(Form::Future, builder(Fair, 8, 9).pipeline("p", |p| p.max_per_tenant(2)));
    (0..6).for_each(|_| driver.submit("anonymous", NOBODY));
    send(&mut driver, "capped", 12);
    assert_eq!(last_estimate(&mut driver), ms(500));
}

fn with_narrow_workload(slots: usize) -> Builder {
    builder(Fifo, slots, 9).add_workload("narrow", |w| w.pipeline("p").max_concurrent(1))
}

#[test]
fn a_slow_workload_at_its_limit_goes_by_its_own_pace() {
    let mut driver = Driver::new(Form::Future, with_narrow_workload(8), "p");
    driver.submit_to("narrow", NOBODY);
    driver.advance(ms(2000));
    driver.finish_one();
    (0..100).for_each(|_| teach_run_time(&mut driver, ms(1)));
    (0..11).for_each(|_| driver.submit_to("narrow", NOBODY));
    assert_eq!(last_estimate(&mut driver), ms(20_000));
}

#[test]
fn a_workloads_limit_does_not_slow_the_other_work_ahead_of_it() {
    let mut driver = taught(Form::Future, with_narrow_workload(5));
    (0..14).for_each(|_| driver.submit("other", NOBODY));
    driver.submit_to("narrow", NOBODY);
    assert_eq!(last_estimate(&mut driver), ms(200));
}

#[test]
fn it_grows_while_nothing_ends() {
    let untaught = Driver::new(Form::Future, builder(Fifo, 1, 1), "p");
    for mut driver in [untaught, taught(Form::Future, builder(Fifo, 1, 1))] {
        driver.advance(ms(60_000));
        (0..3).for_each(|_| driver.submit("call", NOBODY));
        assert!(last_estimate(&mut driver) <= ms(200), "idle time is no stall");
        driver.advance(ms(7000));
        driver.submit("call", NOBODY);
        assert_eq!(last_estimate(&mut driver), ms(7000));
    }
}

#[test]
fn expiry_has_an_estimate_and_a_panic_has_none() {
    Form::each(|form| {
        let mut driver = taught(form, builder(Fifo, 1, 8));
        driver.submit("panics", NOBODY);
        driver.submit("expires", due_in(&driver, ms(1)));
        driver.advance(ms(1));
        assert_eq!(last_estimate(&mut driver), ms(100));
        driver.end(&driver.running(), Ending::Panic);
        assert_eq!(driver.take_errors()[0].1.retry_after(), None);
    });
}
