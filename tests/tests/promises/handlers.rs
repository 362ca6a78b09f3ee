//! Where and when the error handler of `execute` is called.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use workload::{ErrorKind, Pipeline, RequestType, WhenFull};
use workload_tests::{Errors, Gate, assert_at_rest, kind, one_pipeline, receive};

use crate::support::*;

#[test]
fn an_immediate_refusal_calls_it_on_the_submitter() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0));
    let (holder, errors) = (occupy(&pipeline), Errors::default());
    pipeline.execute(errors.handler(), never_runs);
    manager.execute(&RequestType::key("unmapped"), errors.handler(), never_runs);
    drop(holder);
    drain(&manager);
    pipeline.execute(errors.handler(), never_runs);
    for expected in [ErrorKind::Rejected, ErrorKind::NoPipeline, ErrorKind::ShutDown] {
        let (error, on) = errors.next();
        assert_eq!((error.kind(), on.id()), (expected, thread::current().id()));
    }
}

#[test]
fn a_later_error_calls_it_on_neither_the_submitter_nor_the_timer() {
    let (manager, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::DropOldest));
    let errors = Errors::default();
    let expect = |expected| {
        let (error, on) = errors.next();
        assert_eq!((error.kind(), on.name()), (expected, Some("wl-courier")));
    };
    pipeline.execute(errors.handler(), boom);
    expect(ErrorKind::Panicked);
    let _holder = occupy(&pipeline);
    (0..2).for_each(|_| pipeline.execute(errors.handler(), never_runs));
    expect(ErrorKind::Rejected);
    retune(&manager, |p| p.max_latency(Duration::from_millis(5)));
    expect(ErrorKind::Expired);
    retune(&manager, |p| p.max_latency(None));
    pipeline.execute(errors.handler(), never_runs);
    manager.shutdown(Duration::ZERO).wait();
    expect(ErrorKind::ShutDown);
}

#[test]
fn success_does_not_call_it() {
    let ((manager, pipeline), errors) = (one_pipeline(|p| p), Errors::default());
    pipeline.execute(errors.handler(), || ());
    drain(&manager);
    assert_eq!((pipeline.stats().completed, errors.drain().len()), (1, 0));
}

#[test]
fn one_that_resubmits_does_not_recurse() {
    fn retry(pipeline: Pipeline, left: u32, done: mpsc::Sender<()>) {
        match left {
            0 => done.send(()).unwrap(),
            _ => pipeline.clone().execute(move |_| retry(pipeline, left - 1, done), never_runs),
        }
    }
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0));
    let (_holder, (done, gave_up)) = (occupy(&pipeline), mpsc::channel());
    retry(pipeline.clone(), 10_000, done);
    receive(&gave_up);
    assert_eq!(pipeline.stats().rejected, 10_000);
}

#[test]
fn a_slow_one_holds_up_no_other() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let (gate, errors) = (Gate::new(), Errors::default());
    let slow = gate.job();
    pipeline.execute(move |_| slow(), boom);
    gate.await_arrivals(1);
    pipeline.execute(errors.handler(), boom);
    assert_eq!(errors.next().0.kind(), ErrorKind::Panicked);
    gate.open();
}

#[test]
fn errors_do_not_pile_up_without_bound_behind_stuck_ones() {
    let (manager, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::DropOldest));
    let (holder, gate, submitter) = (occupy(&pipeline), Gate::new(), thread::current().id());
    for _ in 0..17_000 {
        let slow = gate.job();
        pipeline.execute(move |_| _ = (thread::current().id() != submitter).then(slow), || ());
    }
    let error = pipeline.spawn(never_runs).wait().unwrap_err();
    assert!(error.to_string().contains("slow error handlers"), "{error}");
    gate.open();
    drop(holder);
    drain(&manager);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn an_unmapped_request_goes_to_the_default_pipeline_if_there_is_one() {
    let request = RequestType::http("GET", "/nowhere");
    let (manager, _) = one_pipeline(|p| p);
    assert_eq!(kind(manager.submit(&request, never_runs).wait()), ErrorKind::NoPipeline);
    assert!(!manager.is_pipeline_overloaded(&request));

    let (manager, pipeline) = build(builder(|p| p).default_pipeline("p"));
    assert_eq!(manager.submit(&request, || 7).wait().unwrap(), 7);
    assert_eq!(pipeline.stats().completed, 1);
}
