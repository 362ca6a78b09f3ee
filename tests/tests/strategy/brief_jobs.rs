//! Long runs of tiny blocking jobs.
//!
//! By a manual clock every job is tiny, however slow the machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;

use workload::InvocationType::{Blocking, NonBlocking};
use workload::{ErrorKind, Job, ManualClock, Pipeline, WorkloadManager};
use workload_tests::{Gate, eventually, receive};

use crate::support::{build, listed, probe, settle, with_errors};

const RUN: usize = 3_000;

fn with_slots(slots: usize) -> (WorkloadManager, Pipeline) {
    let builder = WorkloadManager::builder().clock(&ManualClock::new());
    build(builder, |p| p.max_concurrent(slots).max_queue_depth(4 * RUN))
}

fn run() -> impl Iterator<Item = Job> {
    (0..RUN).map(|_| Job::new(Blocking, || ()))
}

#[test]
fn each_is_counted() {
    let (manager, pipeline) = with_slots(2);
    pipeline.strategy(listed(run())).dispatch();
    settle(&manager, &pipeline);
    assert_eq!(pipeline.stats().completed, RUN as u64);
}

#[test]
fn one_that_blocks_after_all_holds_its_slot_and_stops_no_production() {
    let ((manager, pipeline), gate) = (with_slots(1), Gate::new());
    let (next, ran) = probe(NonBlocking);
    pipeline.strategy(listed(run().chain([Job::new(Blocking, gate.job()), next]))).dispatch();
    receive(&ran);
    gate.await_arrivals(1);
    let queued = pipeline.spawn(|| ());
    let stats = pipeline.stats();
    assert_eq!((stats.running, stats.queued, stats.completed), (1, 1, RUN as u64));
    gate.open();
    queued.wait().unwrap();
    settle(&manager, &pipeline);
}

#[test]
fn one_may_panic_or_nest() {
    let (manager, pipeline) = with_slots(1);
    let (panicking, errors) = with_errors(Job::new(Blocking, || panic!("on purpose")));
    let ((report, answer), nested) = (channel(), pipeline.clone());
    let nesting = Job::new(Blocking, move || report.send(nested.spawn(|| 7).wait()).unwrap());
    pipeline.strategy(listed(run().chain([panicking]).chain(run()).chain([nesting]))).dispatch();
    assert_eq!(receive(&errors), ErrorKind::Panicked);
    assert_eq!(receive(&answer).unwrap(), 7);
    settle(&manager, &pipeline);
    let stats = pipeline.stats();
    assert_eq!((stats.completed, stats.panicked), (2 * RUN as u64 + 2, 1));
}

#[test]
fn they_share_one_slot_with_other_strategies_and_submitters() {
    let (manager, pipeline) = with_slots(1);
    let inside = Arc::new(AtomicUsize::new(0));
    let alone = || {
        let inside = Arc::clone(&inside);
        move || {
            assert_eq!(inside.fetch_add(1, Ordering::SeqCst), 0);
            inside.fetch_sub(1, Ordering::SeqCst);
        }
    };
    for _ in 0..2 {
        pipeline.strategy(listed((0..RUN).map(|_| Job::new(Blocking, alone())))).dispatch();
    }
    (0..RUN / 10).for_each(|_| pipeline.spawn(alone()).wait().unwrap());
    settle(&manager, &pipeline);
    assert_eq!(pipeline.stats().completed, (2 * RUN + RUN / 10) as u64);
}

#[test]
fn a_listener_hears_of_each() {
    let (manager, pipeline) = with_slots(2);
    let starts = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&starts);
    manager.default_lane().add_listener(move |event| {
        if event.kind() == workload::EventKind::Started && event.name() == "p" {
            counted.fetch_add(1, Ordering::SeqCst);
        }
    });
    pipeline.strategy(listed(run().take(500))).dispatch();
    eventually(|| starts.load(Ordering::SeqCst) == 500);
}
