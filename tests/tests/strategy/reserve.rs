//! The try-executor, and the thread that takes over production.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use workload::InvocationType::{Blocking, Either};
use workload::{Job, ManualClock};
use workload_tests::{Gate, PATIENCE, eventually, one_pipeline, receive};

use crate::support::{build, fed, listed, probe, settle};

#[test]
fn try_execute_starts_work_at_once_or_gives_it_back() {
    let ((manager, pipeline), gate) = (one_pipeline(|p| p), Gate::new());
    let lane = manager.default_lane();
    // One of the three is the pipeline's core thread.
    lane.set_max_running(3);
    assert!((0..2).all(|_| lane.try_execute(gate.job()).is_ok()));
    gate.await_arrivals(2);

    let (report, ran) = channel();
    let work = move || report.send(thread::current().id()).unwrap();
    let Err(declined) = lane.try_execute(work) else { panic!("no thread was free") };
    assert_eq!((lane.running(), lane.pending()), (2, 0));
    assert_eq!(pipeline.spawn(|| 7).wait().unwrap(), 7);

    gate.open();
    settle(&manager, &pipeline);
    assert!(lane.try_execute(declined).is_ok());
    assert_ne!(receive(&ran), thread::current().id());
}

#[test]
fn try_execute_does_not_overtake_queued_work() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(4));
    let (lane, gate) = (manager.default_lane(), Gate::new());
    lane.set_max_running(2);
    (0..3).for_each(|_| pipeline.spawn(gate.job()).detach());
    gate.let_through(1);
    eventually(|| {
        assert!(lane.try_execute(|| ()).is_err());
        gate.arrivals() == 3
    });
    gate.open();
}

#[test]
fn try_execute_declines_in_a_paused_lane_and_after_shutdown() {
    let (manager, _) = one_pipeline(|p| p);
    let lane = manager.default_lane();
    lane.set_max_running(0);
    assert!(lane.try_execute(|| ()).is_err());
    lane.set_max_running(8);
    assert!(manager.shutdown(PATIENCE).wait().is_clean());
    assert!(lane.try_execute(|| ()).is_err());
}

/// Endless tiny jobs keep both shared threads in use: one produces, and the other stands by.
#[test]
fn a_thread_in_reserve_does_not_keep_queued_work_waiting() {
    for chained in [false, true] {
        let builder = workload_tests::checked_builder().clock(&ManualClock::new());
        let (manager, pipeline) = build(builder, |p| p);
        manager.default_lane().set_max_running(3);
        let (inner, mut count) = (pipeline.strategy(listed([])), 0_u64);
        let strategy = pipeline.strategy(move || {
            count += 1;
            Some(if chained && count > 100 { Job::chain(&inner) } else { Job::new(Either, || ()) })
        });
        strategy.dispatch();
        eventually(|| strategy.counts().epc + strategy.counts().pic > 200);

        let (report, ran) = channel();
        let body = move || report.send(()).unwrap();
        let queued = manager.default_lane().schedulable("test", "queued", body);
        queued.start();
        receive(&ran);
        strategy.stop();
        settle(&manager, &pipeline);
    }
}

#[test]
fn hand_overs_race_with_retiring_threads() {
    let (manager, pipeline) = one_pipeline(|p| p.keep_alive(Duration::ZERO));
    let (feed, producer) = fed();
    let strategy = pipeline.strategy(producer);
    for _ in 0..100 {
        let ((release, released), (last, ran)) = (channel(), probe(Blocking));
        feed.send(Job::new(Blocking, move || receive(&released))).unwrap();
        feed.send(Job::new(Blocking, move || release.send(()).unwrap())).unwrap();
        feed.send(last).unwrap();
        strategy.produce();
        receive(&ran);
    }
    settle(&manager, &pipeline);
    assert_eq!(pipeline.stats().completed, 300);
}

#[test]
fn requests_to_a_saturated_lane_do_not_pile_up() {
    let ((manager, pipeline), gate) = (one_pipeline(|p| p), Gate::new());
    let lane = manager.default_lane();
    lane.set_max_running(1);
    pipeline.spawn(gate.job()).detach();
    let (feed, producer) = fed();
    let strategy = pipeline.strategy(producer);
    for _ in 0..1_000 {
        feed.send(Job::new(Either, || ())).unwrap();
        strategy.dispatch();
        strategy.produce();
        assert!(lane.try_execute(|| ()).is_err());
    }
    assert_eq!((strategy.counts().pic, lane.running(), lane.pending()), (1_000, 1, 1));
    gate.open();
    settle(&manager, &pipeline);
}

#[test]
fn a_panic_in_try_execute_names_no_pipeline() {
    let (report, errors) = channel();
    let builder = workload_tests::checked_builder()
        .on_unobserved_error(move |it| drop(report.send(it.clone())));
    let (manager, _) = build(builder, |p| p);
    let panics = || std::panic::resume_unwind(Box::new(()));
    assert!(manager.default_lane().try_execute(panics).is_ok());
    assert_eq!(receive(&errors).pipeline(), None);
}
