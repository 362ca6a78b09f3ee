//! A closure that has its slot always gets a thread.

use std::time::Duration;

use super::harness::{Latch, at_rest, check, one_pipeline};
use super::thread;
use crate::ManualClock;

#[test]
fn a_submission_meets_a_worker_that_goes_to_sleep() {
    check(3, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        for round in 0..2 {
            assert_eq!(pipeline.spawn(move || round).wait().unwrap(), round);
        }
        assert_eq!((at_rest(&pipeline).completed, manager.default_lane().peak_threads()), (2, 1));
    });
}

#[test]
fn a_submission_meets_a_worker_that_wakes_by_itself() {
    check(2, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        pipeline.spawn(thread::current).wait().unwrap().unpark();
        pipeline.spawn(|| ()).wait().unwrap();
        pipeline.spawn(|| ()).wait().unwrap();
        assert_eq!(manager.default_lane().peak_threads(), 1);
    });
}

#[test]
fn a_submission_meets_a_worker_that_retires() {
    check(3, || {
        let (_, pipeline) =
            one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1).keep_alive(Duration::ZERO));
        pipeline.spawn(|| ()).wait().unwrap();
        pipeline.spawn(|| ()).wait().unwrap();
        assert_eq!(at_rest(&pipeline).completed, 2);
    });
}

/// The first closure waits for the second, so one worker for both is a deadlock.
#[test]
fn a_searcher_wakes_its_successor_before_it_runs() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(2));
        pipeline.spawn(|| ()).wait().unwrap();
        let latch = Latch::default();
        let opener = latch.clone();
        let first = pipeline.spawn(move || latch.wait());
        pipeline.spawn(move || opener.open()).detach();
        first.wait().unwrap();
    });
}

/// A worker that sleeps on with nobody left to wake it is a deadlock.
#[test]
fn the_last_handle_meets_a_worker_that_goes_to_sleep() {
    check(4, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let task = pipeline.spawn(|| 7);
        drop((manager, pipeline));
        assert_eq!(task.wait().unwrap(), 7);
    });
}
