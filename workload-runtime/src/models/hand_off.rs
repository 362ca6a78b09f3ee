//! A future holds only its pipeline's lock, yet its end must get a waiting closure a thread.

use super::harness::{Count, at_rest, builder, check, hold_slot, one_pipeline, spawn, wait};
use crate::{Lane, ManualClock};

#[test]
fn the_end_of_a_future_meets_the_first_closure_to_wait() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        let future = spawn(move || drop(holder));
        pipeline.spawn(|| ()).wait().unwrap();
        future.join().unwrap();
        assert_eq!(at_rest(&pipeline).completed, 1);
    });
}

/// The future has seen a closure wait, and has unlocked to get the lane first.
#[test]
fn the_end_of_a_future_meets_the_last_closure_to_leave() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        let closure = pipeline.spawn(|| ());
        let future = spawn(move || drop(holder));
        closure.cancel();
        wait(pipeline.run(async {})).unwrap();
        future.join().unwrap();
        assert_eq!(at_rest(&pipeline).submitted, 3);
    });
}

/// The closure gets its slot and its thread from different threads, in either order.
#[test]
fn the_end_of_a_future_meets_a_thread_that_comes_back() {
    check(2, || {
        let manager = builder(&ManualClock::new())
            .add_pipeline("a", |p| p.max_concurrent(1))
            .add_pipeline("b", |p| p)
            .build()
            .unwrap();
        manager.lane(Lane::BestEffort).set_max_running(1);
        let [a, b] = ["a", "b"].map(|name| manager.pipeline_named(name).unwrap());
        let (holder, runs) = (hold_slot(&a), Count::default());
        let waiting = a.spawn(runs.job());
        let other = b.spawn(runs.job());
        drop(holder);
        [waiting, other].into_iter().for_each(|task| task.wait().unwrap());
        assert_eq!(runs.get(), 2);
    });
}
