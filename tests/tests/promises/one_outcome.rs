//! Promise 1: each submission starts at most once and has exactly one outcome.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use workload::{Error, ErrorKind, Pipeline, Task, WhenFull};
use workload_tests::{assert_at_rest, block_on, eventually, one_pipeline};

use crate::support::*;

const ROUNDS: usize = 300;

fn race<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    let start = Barrier::new(2);
    thread::scope(|scope| {
        let one = scope.spawn(|| (start.wait(), one()).1);
        let other = (start.wait(), other()).1;
        (one.join().unwrap(), other)
    })
}

fn counted(pipeline: &Pipeline) -> (Task<usize>, Arc<AtomicUsize>) {
    let starts = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&starts);
    (pipeline.spawn(move || counter.fetch_add(1, SeqCst)), starts)
}

/// Returns whether it ran.
#[track_caller]
fn ran_or_failed<T>(result: Result<T, Error>, starts: &AtomicUsize, kind: ErrorKind) -> bool {
    let outcome = (result.err().map(|error| error.kind()), starts.load(SeqCst));
    assert!(outcome == (None, 1) || outcome == (Some(kind), 0), "{outcome:?}");
    outcome.0.is_none()
}

#[test]
fn cancelling_races_with_the_start() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    for _ in 0..ROUNDS {
        let holder = occupy(&pipeline);
        let (task, starts) = counted(&pipeline);
        let ((), withdrawn) = race(|| drop(holder), || task.cancel());
        assert_eq!(ran_or_failed(block_on(task), &starts, ErrorKind::Cancelled), !withdrawn);
    }
    assert_at_rest(&pipeline.stats());
}

#[test]
fn expiry_races_with_the_grant() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1).max_latency(SECOND));
    let mut ran = 0;
    for _ in 0..ROUNDS {
        let holder = occupy(&pipeline);
        let (task, starts) = counted(&pipeline);
        race(|| drop(holder), || clock.advance(SECOND));
        ran += u64::from(ran_or_failed(block_on(task), &starts, ErrorKind::Expired));
    }
    let stats = pipeline.stats();
    assert_eq!((stats.completed, stats.expired), (ran, ROUNDS as u64 - ran));
    assert_at_rest(&stats);
}

#[test]
fn a_slot_that_comes_at_the_instant_of_expiry_is_too_late() {
    let (_, pipeline, clock) = on_manual_clock(|p| p.max_concurrent(1).max_latency(SECOND));
    let holder = occupy(&pipeline);
    let mut task = pipeline.spawn(never_runs);
    clock.advance(SECOND);
    drop(holder);
    assert_eq!(failure(&mut task), ErrorKind::Expired);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn submitting_races_with_shutdown() {
    for round in 0..ROUNDS / 3 {
        let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
        let timeout = if round % 2 == 0 { Duration::ZERO } else { 60 * SECOND };
        let (tasks, _) = race(
            || (0..20).map(|_| counted(&pipeline)).collect::<Vec<_>>(),
            || manager.shutdown(timeout).wait(),
        );
        for (task, starts) in tasks {
            ran_or_failed(block_on(task), &starts, ErrorKind::ShutDown);
        }
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn under_a_flood_either_the_closure_or_the_handler_runs() {
    const EACH: usize = 3000;
    for when_full in [WhenFull::Reject, WhenFull::DropOldest, WhenFull::Block] {
        let (manager, pipeline) = one_pipeline(|p| {
            let p = p.max_concurrent(2).max_queue_depth(16).when_full(when_full);
            p.max_latency(Duration::from_micros(200))
        });
        let outcomes: Arc<[AtomicUsize]> = (0..2 * EACH).map(|_| AtomicUsize::new(0)).collect();
        let flood = |first: usize| {
            for index in first..first + EACH {
                let outcomes = Arc::clone(&outcomes);
                let note = move || _ = outcomes[index].fetch_add(1, SeqCst);
                let on_error = note.clone();
                pipeline.execute(move |_| on_error(), note);
            }
        };
        race(|| flood(0), || flood(EACH));
        drain(&manager);
        assert!(outcomes.iter().all(|count| count.load(SeqCst) == 1), "{when_full:?}");
        assert_eq!(pipeline.stats().submitted, 2 * EACH as u64);
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn work_that_nobody_asks_about_is_never_stranded() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    let done = Arc::new(AtomicUsize::new(0));
    let mut sent = 0;
    for burst in (1..6).cycle().take(ROUNDS) {
        for _ in 0..burst {
            let done = Arc::clone(&done);
            pipeline.execute(drop, move || _ = done.fetch_add(1, SeqCst));
        }
        sent += burst;
        eventually(|| done.load(SeqCst) == sent);
    }
}

#[test]
fn a_cancelled_closure_that_had_its_slot_never_starts() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    for _ in 0..ROUNDS {
        let (task, starts) = counted(&pipeline);
        let withdrawn = task.cancel();
        assert_eq!(ran_or_failed(block_on(task), &starts, ErrorKind::Cancelled), !withdrawn);
    }
    assert_at_rest(&pipeline.stats());
}
