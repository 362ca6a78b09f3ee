//! Work that comes through the inbox, or starts at once, still respects every limit.

use std::time::Duration;

use super::harness::{Count, Latch, at_rest, check, check_both_ways, one_pipeline, spawn, wait};
use crate::{LaneHandle, ManualClock, Pipeline};

/// Work that checks that it has the pipeline's only slot.
fn alone(pipeline: &Pipeline, begun: &Count, ended: &Count) -> impl FnOnce() + Send + use<> {
    let (pipeline, begun, ended) = (pipeline.clone(), begun.clone(), ended.clone());
    move || {
        let place = begun.add();
        assert_eq!(pipeline.stats().running, 1);
        assert_eq!((begun.get(), ended.add()), (place, place));
    }
}

/// If the lane is stopped before a closure returns, the arrival behind that does not start.
fn an_arrivals_start_meets(stop: fn(&LaneHandle)) {
    check_both_ways(3, move || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (lane, latch, runs) = (manager.default_lane(), Latch::default(), Count::default());
        let (pause, count) = (latch.job(), runs.job());
        let first = pipeline.spawn(move || (pause(), count()));
        let arrival = pipeline.spawn(runs.job());
        latch.open();
        stop(&lane);
        let in_time = runs.get() == 0;
        first.wait().unwrap();
        assert!((lane.pending() == 1 && runs.get() == 1) || !in_time);
        arrival.cancel();
        arrival.wait().is_ok()
    });
}

#[test]
fn an_arrivals_start_meets_a_pause() {
    an_arrivals_start_meets(|lane| lane.set_max_running(0));
}

#[test]
fn an_arrivals_start_meets_a_new_qualifier() {
    an_arrivals_start_meets(|lane| lane.set_qualifier(|_| false).unwrap());
}

#[test]
fn two_workers_reach_for_one_arrival() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(2));
        let (latch, runs) = (Latch::default(), Count::default());
        let running = [(); 2].map(|()| pipeline.spawn(latch.job()));
        latch.open();
        pipeline.spawn(runs.job()).wait().unwrap();
        running.into_iter().for_each(|task| task.wait().unwrap());
        assert_eq!((runs.get(), at_rest(&pipeline).completed), (1, 3));
    });
}

#[test]
fn a_future_that_starts_at_once_meets_closures() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (begun, ended) = (Count::default(), Count::default());
        let (rival, work) = (pipeline.clone(), alone(&pipeline, &begun, &ended));
        let rival = spawn(move || wait(rival.run(async { work() })).unwrap());
        let tasks = [(); 2].map(|()| pipeline.spawn(alone(&pipeline, &begun, &ended)));
        tasks.into_iter().for_each(|task| task.wait().unwrap());
        rival.join().unwrap();
        assert_eq!(at_rest(&pipeline).completed, 3);
    });
}

#[test]
fn a_future_that_starts_at_once_meets_a_shutdown() {
    check_both_ways(4, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (runs, rival) = (Count::default(), pipeline.clone());
        let work = runs.job();
        let rival = spawn(move || wait(rival.run(async { work() })));
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        let ran = runs.get() == 1;
        assert_eq!(rival.join().unwrap().is_ok(), ran);
        ran
    });
}
