//! A schedulable loses no start, and never runs twice at once.

use std::sync::Arc;
use std::time::Duration;

use super::harness::{Count, Latch, builder, check, check_both_ways, spawn};
use crate::sync::Mutex;
use crate::{ManualClock, Schedulable, SchedulableState, WorkloadManager};

/// A job that counts its runs and then calls `ended`.
fn counting(
    clock: &ManualClock,
    ended: impl Fn(usize) + Send + 'static,
) -> (WorkloadManager, Schedulable, Count) {
    let manager = builder(clock).build().unwrap();
    let runs = Count::default();
    let counted = runs.clone();
    let job = manager.default_lane().schedulable("model", "job", move || ended(counted.add()));
    (manager, job, runs)
}

#[test]
fn a_start_meets_the_end_of_a_run() {
    check(3, || {
        let [first, second] = [(); 2].map(|()| Latch::default());
        let latches = [first.clone(), second.clone()];
        let (_, job, runs) = counting(&ManualClock::new(), move |run| latches[run - 1].open());
        job.start();
        first.wait();
        job.start();
        second.wait();
        assert_eq!(runs.get(), 2);
    });
}

/// Whichever of the two starts the run is owed to, one begins after the change.
#[test]
fn a_start_meets_the_beginning_of_a_run() {
    check(3, || {
        let (changed, seen) = (Arc::new(Mutex::new(false)), Latch::default());
        let (change, see) = (changed.clone(), seen.clone());
        let (_, job, runs) = counting(&ManualClock::new(), move |_| {
            if *change.lock() {
                see.open();
            }
        });
        job.start();
        *changed.lock() = true;
        job.start();
        seen.wait();
        assert!(runs.get() <= 2);
    });
}

#[test]
fn cancel_meets_the_beginning_of_a_run() {
    check_both_ways(2, || {
        let (manager, job, runs) = counting(&ManualClock::new(), |_| ());
        job.start();
        let cancelled = job.cancel();
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        assert_eq!((runs.get(), job.state()), (usize::from(!cancelled), SchedulableState::Idle));
        cancelled
    });
}

#[test]
fn a_suspension_meets_the_beginning_of_a_run() {
    check(2, || {
        let (manager, job, runs) = counting(&ManualClock::new(), |_| ());
        // A second worker and a callback thread would be more threads than loom has.
        manager.default_lane().set_max_running(1);
        job.start();
        job.suspend();
        job.resume();
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn a_timer_meets_its_cancellation() {
    check_both_ways(2, || {
        let clock = ManualClock::new();
        let (manager, job, runs) = counting(&clock, |_| ());
        job.start_after(Duration::from_secs(1));
        let ticker = spawn(move || clock.advance(Duration::from_secs(1)));
        let cancelled = job.cancel_timer();
        ticker.join().unwrap();
        assert!(manager.shutdown(Duration::MAX).wait().is_clean());
        assert_eq!(runs.get(), usize::from(!cancelled));
        cancelled
    });
}
