//! Deadlines, and what running work can ask about its caller.

use std::time::Duration;

use workload::ErrorKind::Expired;
use workload::QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
use workload::{CallContext, Task, WhenFull, caller_is_gone, time_left};
use workload_tests::driver::{Driver, Form};
use workload_tests::{Gate, assert_at_rest, kind, poll_once, receive};

use crate::support::{NOBODY, builder, driver, driver_with, due_in, ms};

#[test]
fn work_past_its_deadline_does_not_take_a_free_slot() {
    Form::each(|form| {
        let mut driver = driver(form, Fifo, 1, 8);
        let context = due_in(&driver, ms(5));
        driver.advance(ms(5));
        driver.submit("late", context);
        let [(_, error)] = &driver.take_errors()[..] else { panic!("it should fail") };
        assert_eq!(error.kind(), Expired);
        assert!(error.to_string().contains("deadline"), "{error}");
        assert_eq!((driver.running().len(), driver.pipeline.stats().expired), (0, 1));
    });
}

#[test]
fn waiting_work_expires_at_its_deadline_wherever_it_is_in_any_queue() {
    Form::each(|form| {
        for queue in [Fifo, Priority, Fair, AdaptiveLifo] {
            let mut driver = driver(form, queue, 1, 3);
            driver.submit("stuck", due_in(&driver, ms(1)));
            driver.submit("patient", NOBODY);
            driver.submit("later", due_in(&driver, ms(30)));
            driver.submit("sooner", due_in(&driver, ms(20)));
            driver.advance(ms(19));
            assert_eq!(driver.take_failures(), []);
            driver.advance(ms(1));
            assert_eq!(driver.take_failures(), [("sooner", Expired)]);
            driver.submit("in its place", NOBODY);
            assert_eq!(driver.drain(), ["stuck", "patient", "later", "in its place"]);
            driver.advance(ms(100));
            assert_at_rest(&driver.pipeline.stats());
        }
    });
}

#[test]
fn the_earlier_of_the_deadline_and_max_latency_holds() {
    Form::each(|form| {
        let mut driver = driver_with(form, builder(Fifo, 1, 8), |p| p.max_latency(ms(20)));
        driver.submit("stuck", NOBODY);
        driver.submit("far", due_in(&driver, ms(30)));
        driver.submit("near", due_in(&driver, ms(10)));
        for name in ["near", "far"] {
            driver.advance(ms(10));
            assert_eq!(driver.take_failures(), [(name, Expired)]);
        }
    });
}

#[test]
fn a_future_that_is_granted_in_time_but_polled_too_late_never_starts() {
    let mut driver = driver(Form::Future, Fifo, 1, 8);
    driver.submit("first", NOBODY);
    let handle = driver.pipeline.with_context(due_in(&driver, ms(10)));
    let mut late = Box::pin(handle.run(async { unreachable!("it is past its deadline") }));
    assert!(poll_once(&mut late).is_pending());
    let Driver { pipeline, clock, .. } = &driver;
    let (pipeline, clock) = (pipeline.clone(), clock.clone());
    drop(driver);
    assert_eq!(pipeline.stats().running, 1);
    clock.advance(ms(10));
    assert_eq!(poll_once(&mut late).map(kind::<()>), std::task::Poll::Ready(Expired));
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_deadline_frees_a_blocked_submitter() {
    let mut driver =
        driver_with(Form::Closure, builder(Fifo, 1, 1), |p| p.when_full(WhenFull::Block));
    driver.submit("stuck", NOBODY);
    driver.submit("waiting", NOBODY);
    let handle = driver.pipeline.with_context(due_in(&driver, ms(10)));
    let submitter = std::thread::spawn(move || handle.spawn(|| ()).wait());
    workload_tests::eventually(|| driver.pipeline.stats().blocked == 1);
    driver.advance(ms(10));
    assert_eq!(kind(submitter.join().unwrap()), Expired);
}

#[tokio::test]
async fn running_work_sees_its_time_run_out_and_its_nested_work_expires() {
    let driver = driver(Form::Closure, Fifo, 2, 8);
    let watch = || {
        let (clock, pipeline) = (driver.clock.clone(), driver.pipeline.clone());
        move || {
            let look = |step| (clock.advance(ms(step)), (time_left(), caller_is_gone())).1;
            ([0, 70, 40].map(look), pipeline.spawn(|| ()))
        }
    };
    let handle = || driver.pipeline.with_context(due_in(&driver, ms(100)));
    let closure = handle().spawn(watch()).await;
    let future = handle().run(async { watch()() }).await;
    for (seen, nested) in [closure.unwrap(), future.unwrap()] {
        assert_eq!(seen, [(Some(ms(100)), false), (Some(ms(30)), false), (Some(ms(0)), true)]);
        assert_eq!(kind(nested.await), Expired);
    }
}

#[test]
fn without_a_deadline_there_is_no_time_left_to_tell() {
    let driver = driver(Form::Closure, Fifo, 1, 8);
    let ask = || (time_left(), caller_is_gone());
    assert_eq!([ask(), driver.pipeline.spawn(ask).wait().unwrap()], [(None, false); 2]);
    assert_eq!(CallContext::new().with_timeout(Duration::MAX).scope(ask), (None, false));
}

#[test]
fn a_timeout_counts_from_the_current_managers_clock() {
    let mut driver = driver(Form::Closure, Fifo, 1, 8);
    driver.advance(Duration::from_secs(3600));
    let context = driver.manager.scope(|| CallContext::new().with_timeout(ms(40)));
    let left = driver.pipeline.with_context(context).spawn(time_left).wait().unwrap();
    assert_eq!(left, Some(ms(40)));
}

/// What a running closure is told after its caller has done `leave` with its task.
fn is_gone_after(leave: fn(Task<()>) -> Option<Task<()>>) -> bool {
    let driver = driver(Form::Closure, Fifo, 1, 8);
    let (gate, (sender, answer)) = (Gate::new(), std::sync::mpsc::channel());
    let wait = gate.job();
    let task = driver.pipeline.spawn(move || (wait(), sender.send(caller_is_gone()).unwrap()).0);
    gate.await_arrivals(1);
    let _kept = leave(task);
    gate.open();
    receive(&answer)
}

#[test]
fn a_closure_learns_that_its_caller_has_cancelled_or_stopped_waiting() {
    assert!(is_gone_after(|task| (!task.cancel()).then_some(task)));
    assert!(is_gone_after(|mut task| poll_once(&mut task).is_ready().then_some(task)));
}

#[test]
fn a_caller_that_still_waits_or_never_meant_to_is_not_gone() {
    assert!(!is_gone_after(|mut task| poll_once(&mut task).is_pending().then_some(task)));
    assert!(!is_gone_after(|task| (task.detach(), None).1));
    assert!(!is_gone_after(|_| None));
}
