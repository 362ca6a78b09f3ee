//! Promise 2: slots never exceed a limit, and nothing is refused while there is room.

use std::future::{pending, ready};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use workload::{ErrorKind, Lane, Pipeline};
use workload_tests::{Errors, Gate, assert_at_rest, block_on, one_pipeline, receive};

use crate::support::*;

fn accepts_exactly_four(pipeline: &Pipeline) {
    let gate = Gate::new();
    let accepted: Vec<_> = (0..4)
        .map(|_| {
            assert!(!pipeline.is_overloaded());
            pipeline.spawn(gate.job())
        })
        .collect();
    assert!(pipeline.is_overloaded());
    assert_eq!(failure(&mut pipeline.spawn(never_runs)), ErrorKind::Rejected);
    assert_eq!(failure(&mut pipeline.run(ready(()))), ErrorKind::Rejected);
    gate.await_arrivals(2);
    assert_eq!(load(pipeline), (2, 2));
    gate.open();
    finish_all(accepted);
}

#[test]
fn a_limit_of_two_with_a_queue_of_two_accepts_four_cold_and_warm() {
    for queue in QUEUES {
        let (_, pipeline, _) =
            on_manual_clock(|p| p.max_concurrent(2).max_queue_depth(2).queue(queue));
        (0..20).for_each(|_| accepts_exactly_four(&pipeline));
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn racing_submitters_fill_the_room_exactly() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(3).max_queue_depth(597));
    let (gate, errors) = (Gate::new(), Errors::default());
    thread::scope(|scope| {
        for _ in 0..4 {
            let jobs: Vec<_> = (0..200).map(|_| (errors.handler(), gate.job())).collect();
            scope.spawn(|| jobs.into_iter().for_each(|(fail, job)| pipeline.execute(fail, job)));
        }
    });
    assert_eq!(errors.drain().len(), 200);
    assert_eq!(load(&pipeline), (3, 597));
    gate.open();
    gate.await_arrivals(600);
}

#[test]
fn threads_start_up_to_the_limit_before_anything_queues() {
    let (_, pipeline) = one_pipeline(|p| {
        p.lane(Lane::WillBlock).core_threads(1).max_concurrent(40).max_queue_depth(25)
    });
    let stuck = Stuck::new(&pipeline, 30);
    assert_eq!(load(&pipeline), (30, 0));
    stuck.finish();
}

#[test]
fn closures_and_futures_share_one_limit() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(3));
    let inside = Arc::new(AtomicUsize::new(0));
    let visit = move || {
        let beside = inside.fetch_add(1, SeqCst);
        thread::yield_now();
        inside.fetch_sub(1, SeqCst);
        beside
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..50 {
                    let tasks = [(); 3].map(|()| pipeline.spawn(visit.clone()));
                    assert!(block_on(pipeline.run(async { visit() })).unwrap() < 3);
                    tasks.into_iter().for_each(|task| assert!(task.wait().unwrap() < 3));
                }
            });
        }
    });
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_workload_at_its_limit_blocks_nobody_behind_it() {
    for queue in QUEUES {
        let (manager, pipeline) = build(
            builder(|p| p.max_concurrent(2).queue(queue))
                .clock(&workload::ManualClock::new())
                .add_workload("w", |w| w.pipeline("p").max_concurrent(1).priority(9)),
        );
        let narrow = manager.workload_named("w").unwrap();
        let (first, other) = (submitted(narrow.run(pending::<()>())), occupy(&pipeline));
        let (second, behind) = (narrow.spawn(|| ()), pipeline.spawn(|| ()));
        drop(other);
        finish_all([behind]);
        assert_eq!((narrow.stats().running, narrow.stats().queued), (1, 1));
        drop(first);
        finish_all([second]);
    }
}

#[test]
fn lowering_a_limit_stops_only_new_starts() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(3));
    let mut holders = vec![occupy(&pipeline), occupy(&pipeline), occupy(&pipeline)];
    let task = pipeline.spawn(|| ());
    retune(&manager, |p| p.max_concurrent(1));
    for running in [3, 2, 1] {
        assert_eq!(load(&pipeline), (running, 1));
        holders.pop();
    }
    finish_all([task]);
}

#[test]
fn a_finishing_worker_respects_a_lowered_limit() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    let (first, second) = (Stuck::new(&pipeline, 1), Stuck::new(&pipeline, 1));
    retune(&manager, |p| p.max_concurrent(1));
    let tasks = [(); 5].map(|()| pipeline.spawn(|| ()));
    first.finish();
    assert_eq!(load(&pipeline), (1, 5));
    second.finish();
    finish_all(tasks);
}

#[test]
fn raising_a_limit_starts_waiting_work() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let gate = Gate::new();
    let tasks = [(); 4].map(|()| pipeline.spawn(gate.job()));
    retune(&manager, |p| p.max_concurrent(3));
    gate.await_arrivals(3);
    assert_eq!(load(&pipeline), (3, 1));
    gate.open();
    finish_all(tasks);
}

#[test]
fn slots_that_come_free_together_go_in_queue_order_while_threads_last() {
    for (max_running, closures_started) in [(9, 3), (2, 2)] {
        let (manager, pipeline) = build(
            builder(|p| p.max_concurrent(1)).lane(Lane::BestEffort, |l| l.max_running(max_running)),
        );
        let (_holder, gate) = (occupy(&pipeline), Gate::new());
        let closures = [(); 3].map(|()| pipeline.spawn(gate.job()));
        let _last = occupy(&pipeline);
        retune(&manager, |p| p.max_concurrent(4));
        assert_eq!((load(&pipeline), pipeline.stats().threads), ((4, 1), closures_started));
        gate.open();
        finish_all(closures);
    }
}

#[test]
fn a_lane_caps_closures_but_not_futures() {
    let (manager, pipeline) =
        build(builder(|p| p.max_concurrent(9)).lane(Lane::BestEffort, |l| l.max_running(2)));
    let stuck = Stuck::new(&pipeline, 2);
    let third = pipeline.spawn(|| ());
    finish_all([pipeline.run(ready(()))]);
    let lane = manager.lane(Lane::BestEffort);
    assert_eq!((lane.running(), lane.pending()), (2, 1));
    stuck.finish();
    finish_all([third]);
}

#[test]
fn closures_and_futures_start_in_arrival_order() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let (note, order) = mpsc::channel();
    let stuck = Stuck::new(&pipeline, 1);
    let closure = |n: u32| {
        let note = note.clone();
        pipeline.spawn(move || note.send(n).unwrap())
    };
    let before: Vec<_> = (0..300).map(closure).collect();
    let future = submitted(Box::pin(pipeline.run(async { note.send(300).unwrap() })));
    let after: Vec<_> = (301..600).map(closure).collect();
    stuck.finish();
    finish_all([future]);
    finish_all(before.into_iter().chain(after));
    (0..600).for_each(|n| assert_eq!(receive(&order), n));
}

#[test]
fn a_refusal_names_the_pipeline_and_the_limit_that_was_hit() {
    let (manager, pipeline) = build(
        builder(|p| p.max_concurrent(2).max_queue_depth(0))
            .add_workload("w", |w| w.pipeline("p").max_concurrent(1)),
    );
    let narrow = manager.workload_named("w").unwrap();
    let _first = submitted(narrow.run(pending::<()>()));
    let message = narrow.spawn(never_runs).wait().unwrap_err().to_string();
    assert!(message.contains(r#""w" in pipeline "p""#), "{message}");
    assert!(message.contains("workload is at its limit (max_concurrent = 1)"), "{message}");

    let _second = occupy(&pipeline);
    let error = pipeline.spawn(never_runs).wait().unwrap_err();
    assert_eq!(error.pipeline(), Some("p"));
    assert!(error.to_string().contains("pipeline is at its limit (max_concurrent = 2)"), "{error}");
}

#[test]
fn the_largest_reservations_do_not_overflow() {
    let largest = |p: workload::PipelineSettings| p.core_threads(usize::MAX);
    let (_, pipeline) = build(builder(largest).add_pipeline("q", largest));
    finish_all([pipeline.spawn(|| ())]);
}
