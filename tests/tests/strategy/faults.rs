//! Refusals, panics, and an OS that gives no thread.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use workload::InvocationType::{Blocking, Either, NonBlocking};
use workload::{
    AdaptiveExecutionStrategy, Builder, CallContext, ErrorKind, IncidentKind, Job, ManualClock,
    WhenFull, invoke_non_blocking, is_non_blocking,
};
use workload_tests::{Gate, eventually, one_pipeline, receive};

use crate::support::Mode::{Epc, Pc, Pec, Pic};
use crate::support::{build, listed, modes, probe, settle, take_slot, with_errors};

const RETRY: Duration = Duration::from_millis(100);

#[test]
fn a_refused_job_is_told_and_production_goes_on() {
    let (_manager, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0));
    let _holder = take_slot(&pipeline);
    let (refused, errors) = with_errors(Job::new(Blocking, || unreachable!()));
    let clumsy = Job::new(Blocking, || unreachable!()).on_error(|_| panic!("on purpose"));
    let (next, ran) = probe(NonBlocking);
    pipeline.strategy(listed([refused, clumsy, next])).produce();
    assert_eq!(errors.try_recv(), Ok(ErrorKind::Rejected));
    assert!(ran.try_recv().is_ok());
    assert_eq!(pipeline.stats().rejected, 2);
}

#[test]
fn a_job_that_expires_in_the_queue_is_told() {
    let clock = ManualClock::new();
    let builder = workload_tests::checked_builder().clock(&clock);
    let (_manager, pipeline) = build(builder, |p| p.max_concurrent(1).max_latency(RETRY));
    let _holder = take_slot(&pipeline);
    let (job, errors) = with_errors(Job::new(Blocking, || unreachable!()));
    pipeline.strategy(listed([job])).produce();
    clock.advance(RETRY);
    assert_eq!(receive(&errors), ErrorKind::Expired);
}

#[test]
fn no_job_starts_after_its_deadline() {
    let clock = ManualClock::new();
    let (_manager, pipeline) = build(workload_tests::checked_builder().clock(&clock), |p| p);
    let late = pipeline.with_context(CallContext::new().with_deadline(clock.now()));
    for invocation in [NonBlocking, Either, Blocking] {
        let (job, errors) = with_errors(Job::new(invocation, || unreachable!()));
        late.strategy(listed([job])).produce();
        assert_eq!(errors.try_recv(), Ok(ErrorKind::Expired), "{invocation:?}");
    }
}

#[test]
fn a_full_blocking_queue_holds_up_only_a_producer_that_may_block() {
    let (_manager, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block));
    let holder = take_slot(&pipeline);
    pipeline.spawn(|| ()).detach();

    let (job, errors) = with_errors(Job::new(Blocking, || unreachable!()));
    invoke_non_blocking(|| pipeline.strategy(listed([job])).produce());
    assert_eq!(errors.try_recv(), Ok(ErrorKind::Rejected));

    let (job, ran) = probe(Blocking);
    pipeline.strategy(listed([job])).dispatch();
    eventually(|| pipeline.stats().blocked == 1);
    drop(holder);
    receive(&ran);
}

#[test]
fn a_panicking_job_is_contained_in_every_mode() {
    let cases = [(NonBlocking, Pc), (Either, Pic), (Blocking, Pec), (Blocking, Epc)];
    for (invocation, mode) in cases {
        let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
        let holder = (mode != Epc).then(|| take_slot(&pipeline));
        let (job, errors) = with_errors(Job::new(invocation, || panic!("on purpose")));
        let (next, ran) = probe(NonBlocking);
        let strategy = pipeline.strategy(listed([job, next]));
        strategy.produce();
        drop(holder);

        assert_eq!(receive(&errors), ErrorKind::Panicked);
        assert!(!receive(&ran).non_blocking && !is_non_blocking());
        assert_eq!(modes(&strategy), [Pc, mode]);
        settle(&manager, &pipeline);
        assert_eq!(pipeline.stats().panicked, u64::from(matches!(mode, Pec | Epc)));
    }
}

#[test]
fn without_a_handler_a_failure_goes_to_the_managers_hook() {
    let (report, errors) = channel();
    let builder = workload_tests::checked_builder()
        .on_unobserved_error(move |it| report.send(it.kind()).unwrap());
    let (manager, pipeline) = build(builder, |p| p.max_concurrent(1).max_queue_depth(0));
    let produce = |invocation| {
        pipeline.strategy(listed([Job::new(invocation, || panic!("on purpose"))])).produce();
        receive(&errors)
    };
    assert_eq!([NonBlocking, Blocking].map(produce), [ErrorKind::Panicked; 2]);
    let _holder = take_slot(&pipeline);
    assert_eq!(produce(Blocking), ErrorKind::Rejected);
    assert!(manager.default_lane().try_execute(|| panic!("on purpose")).is_ok());
    assert_eq!(receive(&errors), ErrorKind::Panicked);
}

#[test]
fn a_panicking_producer_is_reported_and_can_be_asked_again() {
    let (report, incidents) = channel();
    let builder =
        workload_tests::checked_builder().on_incident(move |it| report.send(it.clone()).unwrap());
    let (_manager, pipeline) = build(builder, |p| p);
    let (job, ran) = probe(NonBlocking);
    let (mut job, mut is_first) = (Some(job), true);
    let producer = move || {
        assert!(!std::mem::take(&mut is_first), "on purpose");
        job.take()
    };
    let strategy = pipeline.strategy(producer).named("parser");
    strategy.produce();
    assert!(ran.try_recv().is_err());
    let incident = receive(&incidents);
    assert_eq!(incident.kind(), IncidentKind::Panic);
    assert!(["parser", "on purpose"].iter().all(|part| incident.to_string().contains(part)));

    strategy.produce();
    assert!(ran.try_recv().is_ok());
}

#[test]
fn a_producer_that_asks_for_itself_and_panics_does_not_spin() {
    let clock = ManualClock::new();
    let builder = workload_tests::checked_builder().clock(&clock).on_incident(|_| ());
    let (manager, pipeline) = build(builder, |p| p);
    let itself = Arc::new(OnceLock::<AdaptiveExecutionStrategy>::new());
    let calls = Arc::new(AtomicUsize::new(0));
    let (asked, counted) = (Arc::clone(&itself), Arc::clone(&calls));
    let producer = move || {
        counted.fetch_add(1, Ordering::SeqCst);
        asked.wait().dispatch();
        panic!("on purpose")
    };
    itself.get_or_init(|| pipeline.strategy(producer)).dispatch();
    for expected in [2, 4, 6] {
        eventually(|| calls.load(Ordering::SeqCst) >= expected);
        settle(&manager, &pipeline);
        assert_eq!(calls.load(Ordering::SeqCst), expected);
        clock.advance(RETRY);
    }
}

/// The OS gives threads only while the flag is set.
fn short_of_threads(clock: &ManualClock) -> (Builder, Arc<AtomicBool>) {
    let gives = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&gives);
    let gate = move || match flag.load(Ordering::SeqCst) {
        true => Ok(()),
        false => Err(io::ErrorKind::WouldBlock.into()),
    };
    let builder = workload_tests::checked_builder().clock(clock);
    (workload_runtime::testing::with_thread_gate(builder, Arc::new(gate)), gives)
}

#[test]
fn a_dispatch_that_gets_no_thread_is_reported_and_tried_again() {
    let (clock, (report, errors)) = (ManualClock::new(), channel());
    let (builder, gives) = short_of_threads(&clock);
    let builder = builder.on_unobserved_error(move |it| report.send(it.kind()).unwrap());
    let (_manager, pipeline) = build(builder, |p| p);
    let (job, ran) = probe(NonBlocking);
    pipeline.strategy(listed([job])).dispatch();
    assert_eq!(receive(&errors), ErrorKind::NoThread);
    gives.store(true, Ordering::SeqCst);
    clock.advance(RETRY);
    receive(&ran);
}

#[test]
fn production_resumes_after_a_hand_over_that_got_no_thread() {
    let (clock, gate) = (ManualClock::new(), Gate::new());
    let (builder, gives) = short_of_threads(&clock);
    let (_manager, pipeline) = build(builder.on_unobserved_error(|_| ()), |p| p);
    let (next, ran) = probe(NonBlocking);
    let strategy = pipeline.strategy(listed([Job::new(Blocking, gate.job()), next]));
    std::thread::scope(|scope| {
        scope.spawn(|| strategy.produce());
        gate.await_arrivals(1);
        gives.store(true, Ordering::SeqCst);
        clock.advance(RETRY);
        receive(&ran);
        gate.open();
    });
}
