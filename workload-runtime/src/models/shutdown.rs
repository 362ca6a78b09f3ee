//! A drain ends only when every pipeline is empty at one moment, and it does end.

use std::time::Duration;

use super::harness::{Count, builder, check, check_both_ways, hold_slot, poll_once, spawn, wait};
use crate::{Lane, ManualClock, Pipeline, WorkloadManager};

fn two_pipelines() -> (WorkloadManager, [Pipeline; 2]) {
    let manager = builder(&ManualClock::new())
        .add_pipeline("a", |p| p)
        .add_pipeline("b", |p| p.lane(Lane::WillBlock))
        .build()
        .unwrap();
    let pipelines = ["a", "b"].map(|name| manager.pipeline_named(name).unwrap());
    (manager, pipelines)
}

/// Work leaves a successor in the other pipeline and ends. The drain may have seen either one empty.
fn work_moves(from: usize, to: usize) {
    check_both_ways(3, move || {
        let (manager, pipelines) = two_pipelines();
        let (from, to) = (pipelines[from].clone(), pipelines[to].clone());
        let (runs, count) = (Count::default(), Count::default());
        let (ran, counted) = (runs.clone(), count.job());
        let mover = spawn(move || {
            let first = from.run(async {
                counted();
                let mut successor = to.run(std::future::pending::<()>());
                assert!(poll_once(&mut successor).is_pending(), "nested work was refused");
                [successor]
            });
            let successor = wait(first);
            successor.is_ok().then(|| ran.add());
        });
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        let (began, ended) = (count.get(), runs.get());
        mover.join().unwrap();
        assert_eq!((began, ended), (count.get(), count.get()), "the drain ended early");
        began == 1
    });
}

#[test]
fn a_drain_meets_work_that_moves_to_an_earlier_pipeline() {
    work_moves(1, 0);
}

#[test]
fn a_drain_meets_work_that_moves_to_a_later_pipeline() {
    work_moves(0, 1);
}

#[test]
fn two_drains_meet_the_last_work_of_two_pipelines() {
    check(2, || {
        let (manager, pipelines) = two_pipelines();
        let (holders, other) = (pipelines.each_ref().map(hold_slot), manager.clone());
        spawn(move || drop(holders));
        let second = spawn(move || other.shutdown(Duration::MAX).wait().is_clean());
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        assert!(second.join().unwrap());
    });
}
