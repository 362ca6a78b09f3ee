use std::future::pending;

use futures_util::future::try_join_all;
use workload::ErrorKind::BreakerOpen;
use workload::{
    CallContext, IncidentKind, ManualClock, Outcome, Workload, report, static_workload,
};
use workload_tests::driver::{Answer, Cue, Driver, Ending, Form};
use workload_tests::{block_on, checked_builder, kind, poll_once};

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
        call(&mut driver, &w, 1, Ending::Success);
        call(&mut driver, &w, 18, Ending::Panic);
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

#[test]
fn errors_that_overload_if_excuses_prove_nothing_either_way() {
    let mut driver = Driver::new(Form::Closure, checked_builder(), "only_busy");
    let call = |driver: &mut Driver, count, ending| {
        for _ in 0..count {
            driver.submit_by("call", only_busy);
            driver.end(&driver.running(), ending);
        }
    };
    call(&mut driver, 20, Ending::Busy);
    driver.advance(ms(5000));
    call(&mut driver, 10, Ending::Error);
    assert_eq!(refusals(&mut driver), 0);
    call(&mut driver, 2, Ending::Busy);
    assert_eq!(refusals(&mut driver), 1, "it was still on trial");
}

#[test]
fn one_that_has_been_left_alone_for_long_is_closed() {
    for trials in [0, 2] {
        let (mut driver, w) = driver(Form::Future, |p| p.max_concurrent(50), |w| w.breaker(true));
        call(&mut driver, &w, 20, Ending::Panic);
        driver.advance(ms(5000));
        call(&mut driver, &w, trials, Ending::Success);
        driver.advance(ms(3_600_000));
        (0..50).for_each(|_| driver.submit_via("call", &w));
        assert_eq!((refusals(&mut driver), driver.drain().len()), (0, 50));
    }
}

#[test]
fn twenty_failures_in_a_row_open_it_however_slowly_they_come() {
    for gap in [5_000, 3_600_000] {
        let (mut driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true));
        let host = w.with_partition("host");
        call(&mut driver, &host, 100, Ending::Success);
        for number in 0..20 {
            driver.advance(ms(gap));
            call(&mut driver, &w.with_partition(number.to_string()), 1, Ending::Success);
            call(&mut driver, &host, 1, Ending::Panic);
        }
        assert_eq!(refusals(&mut driver), 0);
        call(&mut driver, &host, 1, Ending::Success);
        assert_eq!(refusals(&mut driver), 1);
    }
}

#[test]
fn trials_that_make_calls_under_the_same_breaker_close_it() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true));
    call(&mut driver, &w, 20, Ending::Panic);
    driver.advance(ms(5000));
    for _ in 0..5 {
        driver.submit_by("trial", |cue| {
            let w = w.clone();
            w.clone().run(async move {
                let answer = cue.pend().await;
                try_join_all((0..4).map(|_| w.run(async {}))).await.unwrap();
                w.spawn(|| ()).wait().unwrap();
                answer
            })
        });
    }
    assert_eq!((refusals(&mut driver), driver.drain().len()), (2, 3));
    (0..10).for_each(|_| driver.submit_via("call", &w));
    assert_eq!(driver.take_failures(), []);
}

#[test]
fn work_from_before_it_opened_obeys_it() {
    let (driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true));
    let batch = w.run(async {
        driver.clock.advance(ms(1));
        (0..20).for_each(|_| w.try_acquire().unwrap().report(Outcome::Failure));
        kind(w.run(async {}).await)
    });
    assert_eq!(block_on(batch).unwrap(), BreakerOpen);
}

#[test]
fn callers_in_too_much_of_a_hurry_never_open_it() {
    for (haste, latency) in [(10, 50), (1000, 3000)] {
        let (mut driver, w) = driver(Form::Future, |p| p.max_concurrent(60), |w| w.breaker(true));
        for _ in 0..5 {
            let hurried =
                w.with_context(CallContext::new().with_deadline(driver.clock.now() + ms(haste)));
            (0..20).for_each(|_| driver.submit_via("patient", &w));
            for _ in 0..40 {
                driver.submit_by("hurried", |cue| {
                    hurried.run(async { (cue.pend().await, report(Outcome::Overload)).0 })
                });
            }
            driver.advance(ms(haste));
            driver.end(&driver.running()[20..], Ending::Success);
            driver.advance(ms(latency - haste));
            assert_eq!((driver.drain().len(), refusals(&mut driver)), (20, 0));
        }
    }
}

#[test]
fn a_partner_that_hangs_opens_it_though_an_enclosing_time_out_comes_first() {
    for (enclosing, served_before) in [(1000, 0), (1000, 200), (2000, 10)] {
        let (mut driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true).timeout(ms(2000)));
        call(&mut driver, &w, served_before, Ending::Success);
        driver.advance(ms(61_000));
        let outer = checked_builder().add_pipeline("outer", |p| p.timeout(ms(enclosing)));
        let outer = outer.clock(&driver.clock).build().unwrap().pipeline_named("outer").unwrap();
        for _ in 0..20 {
            let mut call = Box::pin(outer.run(w.run(pending::<()>())));
            assert!(poll_once(&mut call).is_pending());
            driver.clock.advance(ms(enclosing));
            assert!(poll_once(&mut call).is_ready());
        }
        assert_eq!(kind(w.try_acquire()), BreakerOpen);
    }
}

#[test]
fn its_waiting_work_does_not_make_way_for_a_longer_line() {
    let (mut driver, w) =
        driver(Form::Future, |p| p.max_concurrent(1).max_queue_depth(9), |w| w.breaker(true));
    (0..4).for_each(|_| driver.submit_via("guarded", &w));
    (0..7).for_each(|_| driver.submit("flood", CallContext::new()));
    assert_eq!(driver.take_failures(), [("flood", workload::ErrorKind::Rejected)]);
}

#[test]
fn its_least_calls_and_its_percentage_can_be_set_and_retuned() {
    for (min_calls, percent) in [(4, 25), (20, 100), (300, 10)] {
        let (mut driver, w) =
            driver(Form::Future, |p| p, |w| w.breaker(true).breaker_min_calls(1000));
        retune(&mut driver, |w| w.breaker_min_calls(min_calls).breaker_failure_percent(percent));
        let failures = min_calls as usize * usize::from(percent) / 100;
        call(&mut driver, &w, min_calls as usize - failures, Ending::Success);
        call(&mut driver, &w, failures, Ending::Panic);
        assert_eq!(refusals(&mut driver), 0);
        call(&mut driver, &w, 1, Ending::Success);
        assert_eq!(refusals(&mut driver), 1, "{min_calls} {percent}");
    }
}

#[test]
fn a_slow_call_counts_as_failed_and_still_returns() {
    Form::each(|form| {
        let (mut driver, w) =
            driver(form, |p| p, |w| w.breaker(true).breaker_min_calls(2).breaker_slow(ms(100)));
        for time in [100, 100, 101, 101] {
            driver.submit_via("call", &w);
            driver.advance(ms(time));
            driver.end(&driver.running(), Ending::Success);
        }
        assert_eq!((w.stats().completed, driver.take_failures().len()), (4, 0));
        call(&mut driver, &w, 1, Ending::Success);
        assert_eq!(refusals(&mut driver), 1);
    });
}

#[test]
fn opening_and_closing_are_incidents_and_a_failed_trial_is_none() {
    let (clock, (tell, told)) = (ManualClock::new(), std::sync::mpsc::channel());
    let builder = checked_builder()
        .inline()
        .clock(&clock)
        .on_incident(move |it| tell.send((it.kind(), it.to_string())).unwrap())
        .add_pipeline("p", |p| p)
        .add_workload("w", |w| w.pipeline("p").breaker(true).breaker_min_calls(1));
    let w = builder.build().unwrap().workload_named("w").unwrap().with_partition("a\nb");
    for outcome in
        [Outcome::Failure, Outcome::Failure, Outcome::Success, Outcome::Success, Outcome::Success]
    {
        block_on(w.run(async { report(outcome) })).unwrap();
        clock.advance(ms(5001));
    }
    let opened =
        r#"the breaker of "w" in "p" for "a\nb" has opened, since too many calls have failed"#;
    let closed = r#"the breaker of "w" in "p" for "a\nb" has closed"#;
    let expected = [
        (IncidentKind::BreakerOpened, opened.into()),
        (IncidentKind::BreakerClosed, closed.into()),
    ];
    assert_eq!(Vec::from_iter(told.try_iter()), expected);
}

#[test]
fn callers_that_need_several_calls_at_once_close_it() {
    for width in [2, 3, 4, 8, 40] {
        let (mut driver, w) = driver(Form::Future, |p| p.max_concurrent(100), |w| w.breaker(true));
        call(&mut driver, &w, 20, Ending::Panic);
        driver.advance(ms(5001));
        let page = |_: &u32| {
            let calls = (0..width).map(|_| w.run(tokio::task::yield_now()));
            block_on(try_join_all(calls)).is_ok()
        };
        let served = (0..100).filter(page).count();
        assert!(served >= 100 - width, "{served} of pages with {width} calls");
    }
}
