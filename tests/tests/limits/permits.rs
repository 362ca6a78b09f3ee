use std::task::Poll;

use workload::ErrorKind::{BreakerOpen, Expired, RateLimited, Rejected};
use workload::{CallContext, Lane, Outcome, Permit, RequestType, time_left};
use workload_tests::driver::Form;
use workload_tests::{assert_at_rest, block_on, kind, poll_once};

use crate::support::{driver, ms};

#[test]
fn a_permit_is_a_slot_until_it_is_dropped() {
    fn is_portable<T: Send + 'static>(_: &T) {}
    let (driver, w) = driver(Form::Future, |p| p.max_concurrent(1).max_latency(ms(50)), |w| w);
    let permit: Permit = block_on(w.acquire()).unwrap();
    is_portable(&permit);
    assert_eq!(kind(w.try_acquire()), Rejected);

    let mut late = w.acquire();
    assert!(poll_once(&mut late).is_pending());
    driver.clock.advance(ms(50));
    assert_eq!(kind(block_on(late)), Expired);

    let mut next = w.acquire();
    assert!(poll_once(&mut next).is_pending());
    drop(permit);
    assert!(matches!(poll_once(&mut next), Poll::Ready(Ok(_))));
    assert_eq!(w.stats().cancelled, 2);
    assert_at_rest(&w.stats());
}

#[test]
fn its_work_is_timed_from_its_start_and_can_lend_the_slot() {
    let (driver, w) = driver(Form::Future, |p| p.max_concurrent(1), |w| w.timeout(ms(100)));
    let permit = w.try_acquire().unwrap();
    driver.clock.advance(ms(5000));
    let nested = permit.run(async { w.run(async { time_left() }).await.unwrap() });
    assert_eq!(block_on(nested).unwrap(), Some(ms(100)));

    let (permit, inner) = (w.try_acquire().unwrap(), w.clone());
    driver.clock.advance(ms(5000));
    let nested = permit.spawn(move || inner.spawn(time_left).wait().unwrap());
    assert_eq!(nested.wait().unwrap(), Some(ms(100)));
    assert_eq!((w.stats().completed, w.stats().run_time.max), (4, ms(0)));
    assert_at_rest(&w.stats());
}

#[test]
fn a_closure_in_a_permit_waits_only_for_a_thread() {
    let (driver, w) = driver(Form::Future, |p| p.max_latency(ms(10)), |w| w.rate("1/h"));
    let lane = driver.manager.lane(Lane::BestEffort);
    lane.set_max_running(0);
    let mut task = w.try_acquire().unwrap().spawn(|| 42);
    assert_eq!(kind(w.try_acquire()), RateLimited);
    driver.clock.advance(ms(1000));
    assert!(poll_once(&mut task).is_pending());
    lane.set_max_running(4);
    assert_eq!(task.wait().unwrap(), 42);
    assert_at_rest(&w.stats());
}

#[test]
fn only_a_report_teaches() {
    let (_driver, w) = driver(Form::Future, |p| p, |w| w.breaker(true));
    (0..100).for_each(|_| drop(w.try_acquire().unwrap()));
    (0..20).for_each(|_| w.try_acquire().unwrap().report(Outcome::Failure));
    assert_eq!(kind(w.try_acquire()), BreakerOpen);
    assert_eq!((w.stats().cancelled, w.stats().completed), (100, 20));
}

#[test]
fn the_manager_runs_a_future_by_request() {
    let (driver, w) = driver(Form::Future, |p| p, |w| w.keys(["nightly"]));
    let run = driver.manager.run(&RequestType::key("nightly"), async { w.stats().running });
    assert_eq!(block_on(run).unwrap(), 1);
    let unmapped = driver.manager.run(&RequestType::key("other"), async {});
    assert_eq!(kind(block_on(unmapped)), workload::ErrorKind::NoPipeline);
}

#[test]
fn a_detached_context_lets_a_rollback_start_after_the_deadline() {
    let (driver, w) = driver(Form::Future, |p| p, |w| w);
    CallContext::new().with_deadline(driver.clock.now()).scope(|| {
        assert_eq!(kind(w.spawn(|| ()).wait()), Expired);
        assert_eq!(CallContext::detached().scope(|| w.spawn(time_left)).wait().unwrap(), None);
        assert!(w.with_context(CallContext::detached()).spawn(|| ()).wait().is_ok());
    });
}
