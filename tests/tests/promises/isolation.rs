//! Promise 4: a flooded or stuck pipeline takes no other pipeline's core threads or queue room.

use std::sync::mpsc;

use workload::{ErrorKind, Lane, Pipeline, WorkloadManager};
use workload_tests::{Errors, Gate, assert_at_rest, one_pipeline, receive};

use crate::support::*;

/// `p` has 1 core thread and `quiet` has 2.
fn neighbours(max_running: usize) -> (WorkloadManager, Pipeline, Pipeline) {
    let (manager, noisy) = build(
        builder(|p| p.max_concurrent(100).max_queue_depth(10))
            .add_pipeline("quiet", |p| p.core_threads(2).max_concurrent(100).max_queue_depth(3))
            .lane(Lane::BestEffort, |lane| lane.max_running(max_running)),
    );
    let quiet = manager.pipeline_named("quiet").unwrap();
    (manager, noisy, quiet)
}

#[test]
fn a_flood_leaves_a_neighbour_its_core_threads_and_its_queue() {
    for shared in [0, 1, 4] {
        let (manager, noisy, quiet) = neighbours(3 + shared);
        let flood = Gate::new();
        (0..1000).for_each(|_| noisy.execute(drop, flood.job()));
        assert_eq!(load(&noisy), (1 + shared, 10));

        let stuck = Stuck::new(&quiet, 2);
        let queued = [(); 3].map(|()| quiet.spawn(|| ()));
        assert_eq!(failure(&mut quiet.spawn(never_runs)), ErrorKind::Rejected);
        stuck.finish();
        finish_all(queued);
        assert_eq!(load(&noisy), (1 + shared, 10), "it took a core thread that was given back");
        flood.open();
        drain(&manager);
    }
}

#[test]
fn pipelines_take_a_shared_thread_in_turn() {
    let (_, noisy, quiet) = neighbours(4);
    let cores = [Stuck::new(&noisy, 1), Stuck::new(&quiet, 2)];
    let shared = Stuck::new(&noisy, 1);
    let (note, order) = mpsc::channel();
    for (pipeline, name) in [(&noisy, 'n'), (&quiet, 'q')] {
        for note in vec![note.clone(); 3] {
            pipeline.execute(drop, move || note.send(name).unwrap());
        }
    }
    shared.finish();
    let order: String = (0..6).map(|_| receive(&order)).collect();
    assert!(order == "nqnqnq" || order == "qnqnqn", "{order}");
    cores.into_iter().for_each(Stuck::finish);
}

#[test]
fn a_paused_lane_holds_up_no_other() {
    let (manager, paused) = build(builder(|p| p).add_pipeline("io", |p| p.lane(Lane::WillBlock)));
    manager.lane(Lane::BestEffort).set_max_running(0);
    let waiting = paused.spawn(|| ());
    finish_all([manager.pipeline_named("io").unwrap().spawn(|| ())]);
    assert_eq!(load(&paused), (0, 1));
    manager.lane(Lane::BestEffort).set_max_running(1);
    finish_all([waiting]);
}

#[test]
fn reservations_return_when_a_throttle_is_lifted() {
    let (manager, noisy, quiet) = neighbours(4);
    let (lane, flood) = (manager.lane(Lane::BestEffort), Gate::new());
    lane.set_max_running(3);
    (0..8).for_each(|_| noisy.execute(drop, flood.job()));
    flood.await_arrivals(3);
    lane.set_max_running(4);
    let gate = Gate::new();
    let tasks = [(); 2].map(|()| quiet.spawn(gate.job()));
    gate.await_arrivals(1);
    flood.let_through(1);
    gate.await_arrivals(2);
    assert_eq!(load(&noisy), (2, 5));
    gate.open();
    flood.open();
    finish_all(tasks);
}

#[test]
fn a_neighbours_stuck_handlers_delay_no_result() {
    let (_, noisy, quiet) = neighbours(4);
    let gate = Gate::new();
    for _ in 0..10 {
        let job = gate.job();
        noisy.execute(move |_| job(), boom);
    }
    gate.await_arrivals(1);
    finish_all([quiet.spawn(|| ())]);
    assert_eq!(workload_tests::kind(quiet.spawn(boom).wait()), ErrorKind::Panicked);
    gate.open();
}

#[test]
fn private_managers_share_nothing() {
    let [(_, one), (_, other)] = [(); 2].map(|()| one_pipeline(|p| p.max_concurrent(1)));
    let (_holder, errors) = (occupy(&one), Errors::default());
    other.execute(errors.handler(), || ());
    finish_all([other.spawn(|| ())]);
    assert_eq!((one.stats().submitted, other.stats().completed), (1, 2));
    assert_at_rest(&other.stats());
}
