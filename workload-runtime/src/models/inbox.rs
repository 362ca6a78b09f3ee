//! What is left in an inbox is always taken in, and its room is exact.
//!
//! A closure that takes the last slot, or queues, opens the inbox for the next one.

use super::harness::{
    Count, Latch, at_rest, check, check_both_ways, hold_slot, one_pipeline, poll_once, spawn,
};
use crate::{ErrorKind, ManualClock};

#[test]
fn an_arrival_meets_the_closing_when_a_slot_comes_back() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        // With the queue empty again, the slot's return is all that will close the inbox.
        assert!(pipeline.spawn(|| ()).cancel());
        let releaser = spawn(move || drop(holder));
        pipeline.spawn(|| ()).wait().unwrap();
        releaser.join().unwrap();
        assert_eq!(at_rest(&pipeline).completed, 1);
    });
}

#[test]
fn an_arrival_meets_a_watcher_that_gives_up() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let tasks = [0, 1, 2].map(|number| pipeline.spawn(move || number));
        assert_eq!(tasks.map(|task| task.wait().unwrap()), [0, 1, 2]);
        assert_eq!(at_rest(&pipeline).completed, 3);
    });
}

/// The watcher turns to a closure that waits for the arrival, so someone else must run that.
#[test]
fn an_arrival_meets_a_watcher_that_finds_other_work() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(3));
        pipeline.spawn(|| ()).wait().unwrap();
        let latch = Latch::default();
        let waiting = pipeline.spawn(latch.job());
        pipeline.spawn(|| ()).wait().unwrap();
        latch.open();
        waiting.wait().unwrap();
    });
}

#[test]
fn an_arrival_is_cancelled_while_it_is_taken_in() {
    check_both_ways(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (latch, runs) = (Latch::default(), Count::default());
        let first = pipeline.spawn(latch.job());
        let arrival = pipeline.spawn(runs.job());
        latch.open();
        let cancelled = arrival.cancel();
        assert_eq!(arrival.wait().is_err(), cancelled);
        first.wait().unwrap();
        assert_eq!(runs.get(), usize::from(!cancelled));
        assert_eq!(at_rest(&pipeline).cancelled, u64::from(cancelled));
        cancelled
    });
}

#[test]
fn an_arrival_that_cannot_have_started_is_always_cancelled() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let _holder = hold_slot(&pipeline);
        let cancel = move || assert!(pipeline.spawn(|| ()).cancel());
        let rival = spawn(cancel.clone());
        cancel();
        cancel();
        rival.join().unwrap();
    });
}

#[test]
fn racing_submitters_fill_the_queue_exactly() {
    check(3, || {
        let (_, pipeline) =
            one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1).max_queue_depth(3));
        let _holder = hold_slot(&pipeline);
        let rival = pipeline.clone();
        let rival = spawn(move || [(); 2].map(|()| rival.spawn(|| ())));
        let own = [(); 2].map(|()| pipeline.spawn(|| ()));
        let tasks: Vec<_> = own.into_iter().chain(rival.join().unwrap()).collect();
        let stats = pipeline.stats();
        assert_eq!((stats.queued, stats.rejected), (3, 1));
        for task in tasks {
            let kind = if task.cancel() { ErrorKind::Cancelled } else { ErrorKind::Rejected };
            assert_eq!(task.wait().unwrap_err().kind(), kind);
        }
    });
}

/// A future queues under the lane's lock, so it must first withdraw the inbox's room.
#[test]
fn an_arrival_and_a_future_race_for_the_last_place() {
    check(3, || {
        let (_, pipeline) =
            one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1).max_queue_depth(2));
        let _holder = hold_slot(&pipeline);
        let first = pipeline.spawn(|| ());
        let rival = pipeline.clone();
        let rival = spawn(move || rival.spawn(|| ()));
        let mut future = Box::pin(pipeline.run(async {}));
        let _ = poll_once(&mut future);
        let second = rival.join().unwrap();
        let stats = pipeline.stats();
        assert_eq!((stats.queued, stats.rejected), (2, 1));
        for task in [first, second] {
            task.cancel();
            task.wait().unwrap_err();
        }
    });
}

#[test]
fn an_arrival_meets_a_new_qualifier() {
    check(3, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        let (lane, first) = (manager.default_lane(), pipeline.spawn(|| ()));
        let rival = pipeline.clone();
        let rival = spawn(move || rival.spawn(|| ()));
        lane.set_qualifier(|_| false).unwrap();
        drop(holder);
        let second = rival.join().unwrap();
        assert_eq!((lane.running(), lane.pending()), (0, 2));
        assert!(first.cancel() && second.cancel());
    });
}
