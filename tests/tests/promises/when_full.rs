//! What happens to work that finds no room.

use std::future::ready;
use std::thread::{self, JoinHandle};

use workload::{CallContext, ErrorKind, Pipeline, QueueDiscipline, Task, WhenFull};
use workload_tests::{assert_at_rest, eventually, kind, one_pipeline};

use crate::support::*;

/// A thread that is blocked in `spawn`.
fn blocked_submitter(pipeline: &Pipeline) -> JoinHandle<Task<()>> {
    let (inner, before) = (pipeline.clone(), pipeline.stats().blocked);
    let submitter = thread::spawn(move || inner.spawn(|| ()));
    eventually(|| pipeline.stats().blocked > before);
    assert!(!submitter.is_finished());
    submitter
}

#[test]
fn drop_oldest_gives_the_oldest_place_to_the_newcomer() {
    for queue in QUEUES {
        let (_, pipeline, _) = on_manual_clock(|p| {
            p.max_concurrent(1).max_queue_depth(2).queue(queue).when_full(WhenFull::DropOldest)
        });
        let holder = occupy(&pipeline);
        let (mut closure, mut future) = (pipeline.spawn(never_runs), occupy(&pipeline));
        assert!(pipeline.is_overloaded());
        let third = pipeline.spawn(|| ());
        assert_eq!(failure(&mut closure), ErrorKind::Rejected);
        let fourth = pipeline.spawn(|| ());
        assert_eq!(failure(&mut future), ErrorKind::Rejected);
        drop(holder);
        finish_all([third, fourth]);
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn block_holds_submitters_until_there_is_room_oldest_first() {
    let (_, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block));
    let (holder, queued) = (occupy(&pipeline), occupy(&pipeline));
    let first = blocked_submitter(&pipeline);
    let future = submitted(pipeline.run(ready(())));
    let last = blocked_submitter(&pipeline);
    drop(queued);
    let first = first.join().unwrap();
    assert_eq!((load(&pipeline), pipeline.stats().blocked), ((1, 1), 2));
    drop(holder);
    finish_all([first]);
    finish_all([future]);
    finish_all([last.join().unwrap()]);
    assert_eq!(pipeline.stats().rejected, 0);
}

#[test]
fn max_latency_counts_the_time_spent_blocked() {
    let (_, pipeline, clock) = on_manual_clock(|p| {
        p.max_concurrent(1).max_queue_depth(0).when_full(WhenFull::Block).max_latency(SECOND)
    });
    let _holder = occupy(&pipeline);
    let (mut future, submitter) = (occupy(&pipeline), blocked_submitter(&pipeline));
    clock.advance(SECOND);
    assert_eq!(kind(submitter.join().unwrap().wait()), ErrorKind::Expired);
    assert_eq!(failure(&mut future), ErrorKind::Expired);
}

#[test]
fn a_deeper_queue_lets_blocked_submitters_go() {
    let (manager, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0).when_full(WhenFull::Block));
    let (holder, submitter) = (occupy(&pipeline), blocked_submitter(&pipeline));
    retune(&manager, |p| p.max_queue_depth(1));
    let task = submitter.join().unwrap();
    drop(holder);
    finish_all([task]);
}

#[test]
fn a_shorter_queue_keeps_what_it_has() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let (holder, tasks) = (occupy(&pipeline), [(); 3].map(|()| pipeline.spawn(|| ())));
    retune(&manager, |p| p.max_queue_depth(1));
    assert_eq!(failure(&mut pipeline.spawn(never_runs)), ErrorKind::Rejected);
    drop(holder);
    finish_all(tasks);
}

#[test]
fn evicting_never_overfills_a_queue_that_has_blocked_work() {
    for when_full in [WhenFull::Reject, WhenFull::DropOldest] {
        let (manager, pipeline) = one_pipeline(|p| {
            let p = p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block);
            p.queue(QueueDiscipline::Priority)
        });
        let _held = [(); 4].map(|()| occupy(&pipeline));
        retune(&manager, |p| p.when_full(when_full));
        let urgent = pipeline.with_context(CallContext::new().with_priority(9));
        let mut newcomer = urgent.run(ready(()));
        let _ = workload_tests::poll_once(&mut newcomer);
        assert_eq!(load(&pipeline), (1, 1));
    }
}

#[test]
fn unqueued_work_starts_at_once_or_is_refused() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(2).queue(QueueDiscipline::Unqueued));
    for _ in 0..50 {
        let stuck = Stuck::new(&pipeline, 2);
        assert_eq!(failure(&mut pipeline.spawn(never_runs)), ErrorKind::Rejected);
        assert_eq!(failure(&mut pipeline.run(ready(()))), ErrorKind::Rejected);
        stuck.finish();
    }
}

#[test]
fn unqueued_with_block_hands_the_slot_over() {
    let (_, pipeline) = one_pipeline(|p| {
        p.max_concurrent(1).queue(QueueDiscipline::Unqueued).when_full(WhenFull::Block)
    });
    let (holder, submitter) = (occupy(&pipeline), blocked_submitter(&pipeline));
    assert_eq!(load(&pipeline), (1, 0));
    drop(holder);
    finish_all([submitter.join().unwrap()]);
}
