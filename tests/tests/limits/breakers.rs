use workload::ErrorKind::BreakerOpen;
use workload::{Workload, static_workload};
use workload_tests::checked_builder;
use workload_tests::driver::{Answer, Cue, Driver, Ending, Form};

use crate::support::{driver, ms, retune};

fn call(driver: &mut Driver, workload: &Workload, count: usize, ending: Ending) {
    for _ in 0..count {
        driver.submit_via("call", workload);
        driver.end(&driver.running(), ending);
    }
}

fn refusals(driver: &mut Driver) -> usize {
    driver.take_failures().iter().filter(|(_, kind)| *kind == BreakerOpen).count()
}

#[test]
fn it_opens_at_half_of_twenty_and_closes_after_three_trials() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.breaker(true));
        call(&mut driver, &w, 10, Ending::Panic);
        call(&mut driver, &w, 10, Ending::Success);
        assert_eq!(refusals(&mut driver), 0);

        driver.advance(ms(4000));
        driver.submit_via("refused", &w);
        let (_, error) = driver.take_errors().remove(0);
        assert_eq!((error.kind(), error.retry_after()), (BreakerOpen, Some(ms(1000))));

        driver.advance(ms(1000));
        (0..5).for_each(|_| driver.submit_via("trial", &w));
        assert_eq!((refusals(&mut driver), driver.drain().len()), (2, 3));
        (0..10).for_each(|_| driver.submit_via("call", &w));
        assert_eq!((refusals(&mut driver), driver.drain().len()), (0, 10));
    });
}

#[test]
fn queued_work_fails_when_it_opens_and_a_failed_trial_opens_it_again() {
    Form::each(|form| {
        let (mut driver, w) =
            driver(form, |p| p, |w| w.max_concurrent(1).breaker(true).breaker_open_for(ms(100)));
        call(&mut driver, &w, 19, Ending::Panic);
        (0..4).for_each(|_| driver.submit_via("call", &w));
        driver.end(&driver.running(), Ending::Panic);
        assert_eq!((refusals(&mut driver), driver.outstanding()), (3, 0));

        driver.advance(ms(100));
        call(&mut driver, &w, 2, Ending::Success);
        call(&mut driver, &w, 1, Ending::Panic);
        driver.advance(ms(99));
        call(&mut driver, &w, 1, Ending::Success);
        assert_eq!(refusals(&mut driver), 1);
    });
}

#[test]
fn a_third_failing_old_failures_refusals_and_callers_that_leave_never_open_it() {
    let (mut driver, w) =
        driver(Form::Future, |p| p.max_queue_depth(0), |w| w.max_concurrent(1).breaker(true));
    for _ in 0..100 {
        call(&mut driver, &w, 2, Ending::Success);
        call(&mut driver, &w, 1, Ending::Panic);
    }
    for _ in 0..10 {
        driver.advance(ms(60_001));
        call(&mut driver, &w, 19, Ending::Panic);
    }
    for _ in 0..100 {
        (0..3).for_each(|_| driver.submit_via("call", &w));
        driver.abandon(&driver.running());
    }
    assert_eq!(refusals(&mut driver), 0);
}

#[test]
fn time_outs_open_it_and_trials_that_hang_or_leave_do_not_keep_it_open() {
    let (mut driver, w) =
        driver(Form::Future, |p| p.max_concurrent(32), |w| w.breaker(true).timeout(ms(10)));
    (0..20).for_each(|_| driver.submit_via("hangs", &w));
    driver.advance(ms(10));
    retune(&mut driver, |w| w.timeout(None));
    call(&mut driver, &w, 1, Ending::Success);
    assert_eq!(refusals(&mut driver), 1);

    driver.advance(ms(5000));
    (0..3).for_each(|_| driver.submit_via("leaves", &w));
    driver.abandon(&driver.running());
    (0..3).for_each(|_| driver.submit_via("hangs", &w));
    driver.advance(ms(5000));
    driver.submit_via("next", &w);
    assert_eq!((refusals(&mut driver), driver.running().len()), (0, 4));
}

#[test]
fn switching_it_off_closes_it() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true));
    call(&mut driver, &w, 21, Ending::Panic);
    retune(&mut driver, |w| w.breaker(false));
    call(&mut driver, &w, 50, Ending::Panic);
    assert_eq!(refusals(&mut driver), 1);
}

#[static_workload(lane = BestEffort, breaker)]
async fn any_error(cue: Cue) -> Answer {
    cue.pend().await
}

fn is_busy(answer: &Answer) -> bool {
    *answer == Err(Ending::Busy)
}

#[static_workload(lane = BestEffort, breaker, overload_if = is_busy)]
fn only_busy(cue: Cue) -> Answer {
    cue.block()
}

#[test]
fn an_err_is_a_failure_unless_overload_if_excuses_it() {
    for (ending, refused) in [(Ending::Error, [5, 0]), (Ending::Busy, [5, 5])] {
        let mut all = Driver::new(Form::Future, checked_builder(), "any_error");
        let mut flagged = Driver::new(Form::Closure, checked_builder(), "only_busy");
        for _ in 0..25 {
            all.submit_by("call", any_error);
            all.end(&all.running(), ending);
            flagged.submit_by("call", only_busy);
            flagged.end(&flagged.running(), ending);
        }
        assert_eq!([refusals(&mut all), refusals(&mut flagged)], refused);
    }
}
