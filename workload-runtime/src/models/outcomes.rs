//! A submission that two parties reach for has one outcome.

use std::time::Duration;

use super::harness::{
    Count, Latch, at_rest, check, check_both_ways, hold_slot, one_pipeline, spawn, wait,
};
use crate::{CallContext, ErrorKind, ManualClock, Pipeline};

const WAIT: Duration = Duration::from_secs(1);

fn cancel_and_compare(pipeline: &Pipeline, meanwhile: impl FnOnce()) -> bool {
    let runs = Count::default();
    let task = pipeline.spawn(runs.job());
    meanwhile();
    let cancelled = task.cancel();
    let result = task.wait().map_err(|error| error.kind());
    assert_eq!(result, if cancelled { Err(ErrorKind::Cancelled) } else { Ok(()) });
    assert_eq!(runs.get(), usize::from(!cancelled));
    cancelled
}

#[test]
fn cancel_meets_the_start_of_a_ready_closure() {
    check_both_ways(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let cancelled = cancel_and_compare(&pipeline, || ());
        pipeline.spawn(|| ()).wait().unwrap();
        assert_eq!(at_rest(&pipeline).submitted, 2);
        cancelled
    });
}

#[test]
fn cancel_meets_the_start_of_a_queued_closure() {
    check_both_ways(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        cancel_and_compare(&pipeline, || drop(spawn(move || drop(holder))))
    });
}

#[test]
fn expiry_meets_the_grant_to_a_closure() {
    check_both_ways(3, || {
        let clock = ManualClock::new();
        let (_, pipeline) = one_pipeline(&clock, |p| p.max_concurrent(1).max_latency(WAIT));
        let (latch, runs) = (Latch::default(), Count::default());
        let first = pipeline.spawn(latch.job());
        let second = pipeline.spawn(runs.job());
        let ticker = spawn(move || clock.advance(WAIT));
        latch.open();
        let result = second.wait().map_err(|error| error.kind());
        ticker.join().unwrap();
        first.wait().unwrap();
        assert_eq!(result, if runs.get() == 1 { Ok(()) } else { Err(ErrorKind::Expired) });
        assert_eq!(at_rest(&pipeline).completed, 1 + runs.get() as u64);
        result.is_ok()
    });
}

#[test]
fn expiry_meets_the_grant_to_a_future() {
    check_both_ways(3, || {
        let clock = ManualClock::new();
        let (_, pipeline) = one_pipeline(&clock, |p| p.max_concurrent(1).max_latency(WAIT));
        let holder = hold_slot(&pipeline);
        let others = [spawn(move || drop(holder)), spawn(move || clock.advance(WAIT))];
        let result = wait(pipeline.run(async {}));
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(at_rest(&pipeline).expired, u64::from(result.is_err()));
        result.is_ok()
    });
}

/// The slot never comes back, so only the alarm can end the wait.
#[test]
fn an_alarm_that_is_being_set_meets_the_clock() {
    check(3, || {
        let clock = ManualClock::new();
        let (_, pipeline) = one_pipeline(&clock, |p| p.max_concurrent(1).max_latency(WAIT));
        let _holder = hold_slot(&pipeline);
        let earlier = pipeline.spawn(|| ());
        let ticker = clock.clone();
        let ticker = spawn(move || ticker.advance(WAIT));
        let later = pipeline.spawn(|| ());
        ticker.join().unwrap();
        clock.advance(WAIT);
        for task in [earlier, later] {
            assert_eq!(task.wait().unwrap_err().kind(), ErrorKind::Expired);
        }
    });
}

/// The clock passes the deadline just once, perhaps while the alarm is on its way to the timer.
#[test]
fn an_alarm_that_is_overdue_when_it_is_set_still_rings() {
    check(3, || {
        let clock = ManualClock::new();
        let (_, pipeline) = one_pipeline(&clock, |p| p.max_concurrent(1));
        let _holder = hold_slot(&pipeline);
        let pipeline = pipeline.with_context(CallContext::new().with_deadline(clock.now() + WAIT));
        spawn(move || clock.advance(WAIT));
        assert_eq!(pipeline.spawn(|| ()).wait().unwrap_err().kind(), ErrorKind::Expired);
    });
}

#[test]
fn a_submission_meets_a_shutdown_that_drains() {
    check_both_ways(2, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let runs = Count::default();
        let (submitter, job) = (pipeline.clone(), runs.job());
        let submitter = spawn(move || submitter.spawn(job).wait().map_err(|error| error.kind()));
        assert!(manager.shutdown(WAIT).wait().is_clean());
        let ran = runs.get() == 1;
        assert_eq!(submitter.join().unwrap(), if ran { Ok(()) } else { Err(ErrorKind::ShutDown) });
        at_rest(&pipeline);
        ran
    });
}

#[test]
fn an_arrival_meets_a_shutdown_that_times_out() {
    check(3, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let holder = hold_slot(&pipeline);
        let queued = pipeline.spawn(|| ());
        let submitter = pipeline.clone();
        let submitter = spawn(move || submitter.spawn(|| ()).wait());
        let report = manager.shutdown(Duration::ZERO).wait();
        for result in [queued.wait(), submitter.join().unwrap()] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::ShutDown);
        }
        assert_eq!(report.still_running().len(), 1);
        drop(holder);
        assert_eq!(at_rest(&pipeline).submitted, 3);
    });
}
