//! Promise 5: work past `max_latency` is refused then, even when every thread is stuck.

use std::future::ready;
use std::time::{Duration, Instant};

use workload::{CallContext, ErrorKind, ManualClock};
use workload_tests::{Errors, Gate, Poller, assert_at_rest, block_on, kind, one_pipeline};

use crate::support::*;

#[test]
fn each_waiter_is_woken_at_its_own_time_and_not_before() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1).max_latency(10 * SECOND));
    let stuck = Stuck::new(&pipeline, 1);
    let mut waiters = [(); 3].map(|()| {
        let (poller, mut task) = (Poller::new(), pipeline.spawn(never_runs));
        assert!(poller.poll(&mut task).is_pending());
        clock.advance(SECOND);
        (poller, task)
    });
    clock.advance(6 * SECOND);
    for (poller, task) in &mut waiters {
        clock.advance(SECOND - NANOSECOND);
        assert!(!poller.is_woken());
        clock.advance(NANOSECOND);
        assert!(poller.is_woken());
        assert_eq!(failure(task), ErrorKind::Expired);
    }
    stuck.finish();
    assert_eq!(pipeline.stats().expired, 3);
}

#[test]
fn every_kind_of_work_expires_in_every_queue_in_real_time() {
    const WAIT: Duration = Duration::from_millis(20);
    for queue in QUEUES {
        let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1).queue(queue).max_latency(WAIT));
        let (stuck, errors, began) = (Stuck::new(&pipeline, 1), Errors::default(), Instant::now());
        pipeline.execute(errors.handler(), never_runs);
        assert_eq!(errors.next().0.kind(), ErrorKind::Expired);
        assert!(began.elapsed() >= WAIT / 2, "AdaptiveLifo may shed at half of it");
        assert_eq!(kind(block_on(pipeline.spawn(never_runs))), ErrorKind::Expired);
        assert_eq!(kind(block_on(pipeline.run(ready(())))), ErrorKind::Expired);
        stuck.finish();
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn work_that_nobody_looks_at_expires_on_time() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1).max_latency(2 * SECOND));
    let (stuck, errors) = (Stuck::new(&pipeline, 1), Errors::default());
    for count in [1, 300, 2] {
        clock.advance(SECOND);
        (0..count).for_each(|_| pipeline.execute(errors.handler(), never_runs));
        clock.advance(2 * SECOND);
        for _ in 0..count {
            assert!(errors.next().0.to_string().contains("max_latency = 2s"));
        }
    }
    stuck.finish();
}

#[test]
fn it_bounds_the_wait_and_not_the_run() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(2).max_latency(SECOND));
    let (stuck, holder) = (Stuck::new(&pipeline, 1), occupy(&pipeline));
    let granted = submitted(pipeline.run(ready(())));
    drop(holder);
    clock.advance(100 * SECOND);
    finish_all([granted]);
    stuck.finish();
}

#[test]
fn stuck_handlers_delay_no_expiry() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_latency(Duration::from_millis(5)));
    let (_holder, gate) = (occupy(&pipeline), Gate::new());
    for _ in 0..50 {
        let job = gate.job();
        pipeline.execute(move |_| job(), never_runs);
    }
    gate.await_arrivals(1);
    assert_eq!(kind(block_on(pipeline.spawn(never_runs))), ErrorKind::Expired);
    gate.open();
}

#[test]
fn expired_work_makes_room() {
    let (_, pipeline, clock) =
        on_manual_clock(|p| p.max_concurrent(1).max_queue_depth(1).max_latency(SECOND));
    let _held = [occupy(&pipeline), occupy(&pipeline)];
    assert!(pipeline.is_overloaded());
    clock.advance(SECOND);
    assert!(!pipeline.is_overloaded());
}

#[test]
fn a_deadline_expires_work_in_the_middle_of_the_queue() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1));
    let hurried = pipeline.with_context(CallContext::new().with_deadline(clock.now() + SECOND));
    let holder = occupy(&pipeline);
    let (before, mut task) = (pipeline.spawn(|| ()), hurried.spawn(never_runs));
    let after = pipeline.spawn(|| ());
    clock.advance(SECOND);
    assert_eq!(failure(&mut task), ErrorKind::Expired);
    drop(holder);
    finish_all([before, after]);
    assert_eq!(failure(&mut hurried.spawn(never_runs)), ErrorKind::Expired, "with a free slot");
}

#[test]
fn a_retuned_max_latency_applies_to_what_waits() {
    let (manager, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1));
    let _holder = occupy(&pipeline);
    let mut old = pipeline.spawn(never_runs);
    clock.advance(5 * SECOND);
    let mut new = pipeline.spawn(never_runs);
    retune(&manager, |p| p.max_latency(SECOND));
    assert_eq!(failure(&mut old), ErrorKind::Expired);
    clock.advance(SECOND);
    assert_eq!(failure(&mut new), ErrorKind::Expired);
}

#[test]
fn work_that_finds_a_free_slot_never_expires() {
    let (clock, wait) = (ManualClock::new(), Duration::from_millis(2));
    let builder = workload_tests::checked_builder().clock(&clock);
    let manager = builder.add_pipeline("p", |it| it.max_latency(wait)).build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    for _ in 0..100 {
        // After a quick series, the worker spins instead of sleeping.
        (0..3).for_each(|_| pipeline.spawn(|| ()).wait().unwrap());
        let task = pipeline.spawn(|| ());
        clock.advance(wait);
        task.wait().unwrap();
    }
}
