use std::future::pending;
use std::sync::mpsc;
use std::task::Poll;

use tokio::sync::oneshot;
use workload::{CallContext, ErrorKind, ManualClock, caller_is_gone, time_left};
use workload_tests::driver::Form;
use workload_tests::{
    Errors, Gate, OnDrop, Poller, assert_at_rest, block_on, checked_builder, eventually, kind,
    one_pipeline, poll_once, receive,
};

use crate::support::{driver, ms};

#[test]
fn a_future_is_woken_on_time_dropped_and_gives_its_slot_to_the_next() {
    let (driver, w) = driver(Form::Future, |p| p.max_concurrent(1), |w| w.timeout(ms(500)));
    let (poller, (dropped, is_dropped)) = (Poller::new(), mpsc::channel());
    let owned = OnDrop::new(move || dropped.send(()).unwrap());
    let mut hung = Box::pin(w.run(async move { (pending::<()>().await, drop(owned)) }));
    let mut next = Box::pin(w.run(async { time_left() }));
    assert!(poller.poll(&mut hung).is_pending() && poll_once(&mut next).is_pending());

    driver.clock.advance(ms(499));
    assert!(!poller.is_woken());
    driver.clock.advance(ms(1));
    assert!(poller.is_woken());
    let Poll::Ready(Err(error)) = poller.poll(&mut hung) else { panic!("it has timed out") };
    assert_eq!(error.to_string(), r#""w" in pipeline "p" ran too long (timeout = 500ms)"#);
    is_dropped.try_recv().unwrap();
    assert_eq!(block_on(next).unwrap(), Some(ms(500)), "the wait is not part of the run");
    assert_eq!((w.stats().timed_out, w.stats().completed), (1, 1));
    assert_at_rest(&w.stats());
}

#[test]
fn a_closure_fails_on_time_but_keeps_its_slot_until_it_returns() {
    let (driver, w) = driver(Form::Closure, |p| p.timeout(ms(500)), |w| w);
    let (gate, (tell, told)) = (Gate::new(), mpsc::channel());
    let job = gate.job();
    let task = w.spawn(move || {
        job();
        let is_gone = caller_is_gone();
        OnDrop::new(move || tell.send(is_gone).unwrap())
    });
    gate.await_arrivals(1);
    driver.clock.advance(ms(500));
    assert_eq!(kind(task.wait()), ErrorKind::TimedOut);
    assert_eq!((w.stats().running, w.stats().timed_out), (1, 1));

    gate.open();
    assert!(receive(&told), "it was told, and its late result was dropped");
    eventually(|| w.stats().running == 0);
    assert_at_rest(&w.stats());
}

#[test]
fn the_handler_of_execute_hears_of_it_once() {
    let (driver, w) = driver(Form::Closure, |p| p, |w| w.timeout(ms(10)));
    let (gate, errors) = (Gate::new(), Errors::default());
    let job = gate.job();
    w.execute(errors.handler(), || {
        job();
        std::panic::resume_unwind(Box::new("late"));
    });
    gate.await_arrivals(1);
    driver.clock.advance(ms(10));
    assert_eq!(errors.next().0.kind(), ErrorKind::TimedOut);
    gate.open();
    eventually(|| w.stats().running == 0);
    assert_at_rest(&w.stats());
    assert_eq!((w.stats().panicked, errors.drain().len()), (0, 0));
}

#[test]
fn the_shorter_of_two_holds_and_is_the_deadline_of_nested_work() {
    for (pipeline, workload) in [(100, 900), (900, 100)] {
        let (driver, w) =
            driver(Form::Future, |p| p.timeout(ms(pipeline)), |w| w.timeout(ms(workload)));
        assert_eq!(w.spawn(time_left).wait().unwrap(), Some(ms(100)));
        let nested = w.run(async {
            driver.clock.advance(ms(100));
            let detached = w.with_context(CallContext::detached());
            (kind(w.run(async {}).await), detached.run(async { time_left() }).await.unwrap())
        });
        assert_eq!(block_on(nested).unwrap(), (ErrorKind::Expired, Some(ms(100))));
    }
}

#[test]
fn work_that_ends_in_time_is_left_alone() {
    Form::each(|form| {
        let (mut driver, w) = driver(form, |p| p, |w| w.timeout(ms(100)));
        for _ in 0..5 {
            driver.submit_via("call", &w);
            driver.advance(ms(99));
            driver.finish_one();
        }
        driver.advance(ms(1000));
        assert_eq!((driver.take_failures(), w.stats().completed), (vec![], 5));
    });
}

#[test]
fn time_outs_lower_an_elastic_limit() {
    let (mut driver, w) = driver(Form::Future, |p| p, |w| w.elastic().timeout(ms(100)));
    let before = w.stats().limit;
    for _ in 0..20 {
        (0..before).for_each(|_| driver.submit_via("call", &w));
        driver.advance(ms(100));
    }
    assert!(w.stats().limit < before / 2, "{:?}", w.stats());
}

#[test]
fn a_result_that_is_ready_is_returned_however_late_it_is_polled() {
    let (driver, w) =
        driver(Form::Future, |p| p.max_concurrent(30), |w| w.timeout(ms(200)).breaker(true));
    let mut calls = Vec::from_iter((0..30).map(|_| {
        let (answer, answered) = oneshot::channel();
        (answer, Box::pin(w.run(answered)))
    }));
    calls.iter_mut().for_each(|(_, call)| assert!(poll_once(call).is_pending()));
    driver.clock.advance(ms(300));
    for (answer, call) in calls {
        answer.send(()).unwrap();
        block_on(call).unwrap().unwrap();
    }
    drop(w.try_acquire().unwrap());
}

/// The stall is real, since a manual clock has none.
#[test]
fn after_a_stall_an_answer_gets_time_to_come_through_the_executor() {
    let (_manager, p) = one_pipeline(|p| p.timeout(ms(1)));
    let (answer, answered) = oneshot::channel();
    let (mut late, mut hung) = (Box::pin(p.run(answered)), Box::pin(p.run(pending::<()>())));
    assert!(poll_once(&mut late).is_pending() && poll_once(&mut hung).is_pending());
    std::thread::sleep(ms(5));
    assert!(poll_once(&mut late).is_pending());
    answer.send(()).unwrap();
    block_on(late).unwrap().unwrap();
    assert_eq!(kind(block_on(hung)), ErrorKind::TimedOut);
}

#[test]
fn the_hook_hears_of_a_panic_after_the_time_out() {
    let (clock, gate, (tell, told)) = (ManualClock::new(), Gate::new(), mpsc::channel());
    let builder = checked_builder().add_pipeline("p", |p| p.timeout(ms(10))).clock(&clock);
    let builder = builder.on_unobserved_error(move |error| tell.send(error.kind()).unwrap());
    let p = builder.build().unwrap().pipeline_named("p").unwrap();
    let panic = || std::panic::resume_unwind(Box::new("late"));

    let job = gate.job();
    let task = p.spawn(move || (job(), panic()).0);
    gate.await_arrivals(1);
    clock.advance(ms(10));
    assert_eq!(kind(task.wait()), ErrorKind::TimedOut);
    gate.open();
    assert_eq!(receive(&told), ErrorKind::Panicked);

    let owned = OnDrop::new(panic);
    let mut hung = Box::pin(p.run(async move { (pending::<()>().await, drop(owned)) }));
    assert!(poll_once(&mut hung).is_pending());
    clock.advance(ms(10));
    assert_eq!((kind(block_on(hung)), receive(&told)), (ErrorKind::TimedOut, ErrorKind::Panicked));
}
