//! Promise 7: submitting never blocks, and never runs the work on the caller.

use std::thread;

use workload::{ErrorKind, Lane, RequestType, WhenFull};
use workload_tests::{Errors, Gate, Os, block_on, one_pipeline};

use crate::support::*;

#[test]
fn a_stuck_pipeline_never_holds_up_its_submitter() {
    for queue in QUEUES {
        for when_full in [WhenFull::Reject, WhenFull::DropOldest] {
            let (manager, pipeline, _) = on_manual_clock(|p| {
                p.max_concurrent(1).max_queue_depth(2).queue(queue).when_full(when_full).keys(["k"])
            });
            let (stuck, errors) = (Stuck::new(&pipeline, 1), Errors::default());
            for _ in 0..50 {
                manager.execute(&RequestType::key("k"), errors.handler(), || ());
            }
            (0..48).for_each(|_| assert_eq!(errors.next().0.kind(), ErrorKind::Rejected));
            assert_eq!(load(&pipeline), (1, 2));
            stuck.finish();
        }
    }
}

#[test]
fn a_closure_runs_on_a_thread_of_its_lane_even_if_the_caller_waits() {
    for (lane, name) in [
        (Lane::BestEffort, "wl-best-effort"),
        (Lane::WillBlock, "wl-will-block"),
        (Lane::CpuIntense, "wl-cpu-intense"),
        (Lane::WellBehaved, "wl-well-behaved"),
    ] {
        let (_, pipeline) = one_pipeline(|p| p.lane(lane));
        for _ in 0..10 {
            assert_eq!(pipeline.spawn(thread::current).wait().unwrap().name(), Some(name));
        }
    }
}

#[test]
fn a_lane_thread_that_submits_goes_on_at_once() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    let (inner, gate) = (pipeline.clone(), Gate::new());
    let jobs = [(); 3].map(|()| gate.job());
    let children = block_on(pipeline.spawn(move || jobs.map(|job| inner.spawn(job)))).unwrap();
    gate.open();
    finish_all(children);
}

#[test]
fn giving_a_slot_back_does_not_run_the_next_closure() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let holder = occupy(&pipeline);
    let task = pipeline.spawn(thread::current);
    drop(holder);
    assert_ne!(task.wait().unwrap().id(), thread::current().id());
}

#[test]
fn work_does_not_fall_to_the_caller_when_there_is_no_thread() {
    let (builder, os) = Os::under(builder(|p| p));
    let (_, pipeline) = build(builder);
    os.refuse_threads(true);
    assert_eq!(failure(&mut pipeline.spawn(never_runs)), ErrorKind::NoThread);
}

#[test]
fn a_future_runs_where_it_is_awaited() {
    let (_, pipeline) = one_pipeline(|p| p);
    let not_send = std::rc::Rc::new(thread::current().id());
    assert!(block_on(pipeline.run(async { *not_send == thread::current().id() })).unwrap());
}
