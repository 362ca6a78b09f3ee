//! Who produces, and when.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;

use workload::InvocationType::{Blocking, Either, NonBlocking};
use workload::{AdaptiveExecutionStrategy, Job};
use workload_tests::{Gate, PATIENCE, eventually, one_pipeline, receive};

use crate::support::Mode::Pc;
use crate::support::{fed, listed, modes, probe, settle, take_slot};

#[test]
fn requests_made_while_the_producer_finishes_bring_one_more_call() {
    for request in [AdaptiveExecutionStrategy::produce, AdaptiveExecutionStrategy::dispatch] {
        let ((manager, pipeline), gate) = (one_pipeline(|p| p), Gate::new());
        let finishing = gate.clone();
        let strategy = pipeline.strategy(move || {
            finishing.pass();
            None
        });
        strategy.dispatch();
        gate.await_arrivals(1);
        (0..3).for_each(|_| request(&strategy));
        gate.open();
        settle(&manager, &pipeline);
        assert_eq!(gate.arrivals(), 2);
    }
}

#[test]
fn no_job_is_lost_and_no_limit_exceeded_when_many_threads_ask() {
    const EACH: usize = 2_000;
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(2).max_queue_depth(4 * EACH));
    let (feed, producer) = fed();
    let strategy = pipeline.strategy(producer);
    let [ran, inside, most] = [(); 3].map(|()| Arc::new(AtomicUsize::new(0)));
    let ask = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..EACH {
            let invocation = random.choice([Blocking, Either, NonBlocking]).unwrap();
            let [ran, inside, most] = [&ran, &inside, &most].map(Arc::clone);
            let work = move || {
                if invocation != NonBlocking && !workload::is_non_blocking() {
                    most.fetch_max(inside.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                    inside.fetch_sub(1, Ordering::SeqCst);
                }
                ran.fetch_add(1, Ordering::SeqCst);
            };
            feed.send(Job::new(invocation, work)).unwrap();
            if random.bool() { strategy.produce() } else { strategy.dispatch() }
        }
    };
    thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || ask(seed)))));

    eventually(|| ran.load(Ordering::SeqCst) == 4 * EACH);
    settle(&manager, &pipeline);
    let counts = strategy.counts();
    assert_eq!(modes(&strategy).len(), 4 * EACH);
    assert_eq!(pipeline.stats().completed, counts.epc + counts.pec);
    assert!(most.load(Ordering::SeqCst) <= 2);
}

#[test]
fn dispatch_is_not_lost_when_the_queue_is_full() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1));
    manager.default_lane().set_max_running(1);
    let gate = Gate::new();
    (0..2).for_each(|_| pipeline.spawn(gate.job()).detach());
    assert!(pipeline.is_overloaded());

    let (job, ran) = probe(NonBlocking);
    pipeline.strategy(listed([job])).dispatch();
    gate.open();
    receive(&ran);
}

#[test]
fn production_needs_no_slot() {
    let (_manager, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0));
    let _holder = take_slot(&pipeline);
    let (job, ran) = probe(NonBlocking);
    pipeline.strategy(listed([job])).dispatch();
    receive(&ran);
}

#[test]
fn stop_ends_production_and_start_resumes_it() {
    let (manager, pipeline) = one_pipeline(|p| p);
    let (feed, producer) = fed();
    let strategy = pipeline.strategy(producer);
    let (stopper, (after, ran)) = (strategy.clone(), probe(NonBlocking));
    feed.send(Job::new(NonBlocking, move || stopper.stop())).unwrap();
    feed.send(after).unwrap();

    strategy.produce();
    strategy.produce();
    strategy.dispatch();
    assert_eq!((modes(&strategy), manager.default_lane().active()), (vec![Pc], 0));
    strategy.start();
    receive(&ran);
}

#[test]
fn start_alone_does_not_produce() {
    let (manager, pipeline) = one_pipeline(|p| p);
    let strategy = pipeline.strategy(listed([Job::new(NonBlocking, || ())]));
    strategy.stop();
    strategy.start();
    assert_eq!((modes(&strategy), manager.default_lane().peak_threads()), (vec![], 0));
    assert_eq!(manager.default_lane().active(), 0);
}

#[test]
fn shutdown_ends_endless_production_and_waits_for_its_jobs() {
    for invocation in [NonBlocking, Either, Blocking] {
        let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(2));
        let strategy = pipeline.strategy(move || Some(Job::new(invocation, || ()).on_error(drop)));
        strategy.dispatch();
        eventually(|| strategy.counts() != Default::default());
        let report = manager.shutdown(PATIENCE).wait();
        assert!(report.is_clean(), "{report}");

        let counts = strategy.counts();
        strategy.produce();
        strategy.dispatch();
        assert_eq!(strategy.counts(), counts);
        settle(&manager, &pipeline);
    }
}

#[test]
fn the_producer_is_dropped_with_the_strategy() {
    let (_manager, pipeline) = one_pipeline(|p| p);
    let (owned, dropped) = channel::<()>();
    let mut job = Some(Job::new(Blocking, || ()));
    let producer = move || {
        let _owned = &owned;
        job.take()
    };
    pipeline.strategy(producer).dispatch();
    assert_eq!(dropped.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
}

#[test]
fn a_dump_sums_the_strategies_of_one_name_dropped_ones_included() {
    let (manager, pipeline) = one_pipeline(|p| p);
    let run = |name, invocation| {
        let strategy = pipeline.strategy(listed([Job::new(invocation, || ())])).named(name);
        strategy.produce();
        strategy
    };
    let _kept = (run("connection", Blocking), run("selector", NonBlocking));
    drop(run("connection", NonBlocking));
    let dump = manager.dump();
    let lines: Vec<_> = dump.lines().filter(|line| line.starts_with("strategy")).collect();
    let expected = [
        r#"strategy "connection" in "p": 1 live; 1 pc, 0 pic, 0 pec, 1 epc"#,
        r#"strategy "selector" in "p": 1 live; 1 pc, 0 pic, 0 pec, 0 epc"#,
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_job_does_not_inherit_the_cancellation_of_the_closure_that_produces_it() {
    let ((_manager, pipeline), gate) = (one_pipeline(|p| p.max_concurrent(2)), Gate::new());
    let (report, seen) = channel();
    let job = Job::new(NonBlocking, move || report.send(workload::caller_is_gone()).unwrap());
    let (strategy, cancelled) = (pipeline.strategy(listed([job])), gate.job());
    let producing = pipeline.spawn(move || {
        cancelled();
        strategy.produce();
        workload::caller_is_gone()
    });
    gate.await_arrivals(1);
    producing.cancel();
    gate.open();
    assert_eq!((receive(&seen), producing.wait().unwrap()), (false, true));
}
