//! Blocked submitters and lenders are never left waiting.

use std::time::Duration;

use super::harness::{
    Count, at_rest, builder, check, hold_slot, one_pipeline, poll_once, spawn, wait,
};
use crate::{ErrorKind, Lane, ManualClock, PipelineSettings, WhenFull};

fn blocking(settings: PipelineSettings) -> PipelineSettings {
    settings.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block)
}

#[test]
fn a_blocked_submitter_meets_room() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), blocking);
        let runs = Count::default();
        let tasks = [1, 2, 3].map(|place| {
            let runs = runs.clone();
            pipeline.spawn(move || assert_eq!(runs.add(), place))
        });
        assert!(runs.get() >= 1, "the third was let in before there was room");
        tasks.into_iter().for_each(|task| task.wait().unwrap());
        assert_eq!(at_rest(&pipeline).completed, 3);
    });
}

#[test]
fn a_blocked_submitter_meets_the_room_of_a_cancelled_closure() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), blocking);
        let _holder = hold_slot(&pipeline);
        let queued = pipeline.spawn(|| ());
        spawn(move || assert!(queued.cancel()));
        assert!(pipeline.spawn(|| ()).cancel());
    });
}

#[test]
fn a_blocked_submitter_meets_shutdown() {
    check(2, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), blocking);
        let _holder = hold_slot(&pipeline);
        let queued = pipeline.spawn(|| ());
        let closer = spawn(move || manager.shutdown(Duration::ZERO).wait());
        for task in [pipeline.spawn(|| ()), queued] {
            assert_eq!(task.wait().unwrap_err().kind(), ErrorKind::ShutDown);
        }
        closer.join().unwrap();
    });
}

/// The nested closure may get the other slot, or the loan, or one as the other comes.
#[test]
fn a_loan_meets_a_slot_that_comes_back() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(2));
        let (holder, inner) = (hold_slot(&pipeline), pipeline.clone());
        let outer = pipeline.spawn(move || inner.spawn(|| 7).wait().unwrap());
        drop(holder);
        assert_eq!(outer.wait().unwrap(), 7);
        assert_eq!(at_rest(&pipeline).completed, 2);
    });
}

/// The future in the middle lane may ask for the slot before or after its holder begins to wait.
#[test]
fn a_request_for_a_loan_meets_the_lender_beginning_to_wait() {
    check(3, || {
        let manager = builder(&ManualClock::new())
            .add_pipeline("outer", |p| p.max_concurrent(1))
            .add_pipeline("middle", |p| p.lane(Lane::WillBlock))
            .build()
            .unwrap();
        let [outer, middle] = ["outer", "middle"].map(|it| manager.pipeline_named(it).unwrap());
        let inner = outer.clone();
        let nested = async { middle.spawn(move || wait(inner.run(async { 7 }))).await };
        assert_eq!(wait(outer.run(nested)).unwrap().unwrap().unwrap(), 7);
        assert_eq!(at_rest(&outer).completed, 2);
    });
}

/// The lender stops waiting and ends, but the slot is not free while its borrower runs.
#[test]
fn a_borrower_meets_the_end_of_its_lender() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (begun, ended, observer) = (Count::default(), Count::default(), pipeline.clone());
        let (begin, end) = (begun.job(), ended.job());
        let lender = async {
            let mut borrower = pipeline.spawn(move || {
                begin();
                assert_eq!(observer.stats().running, 1);
                end();
            });
            let _ = poll_once(&mut borrower);
            borrower.detach();
        };
        wait(pipeline.run(lender)).unwrap();
        wait(pipeline.run(async { assert_eq!((begun.get(), ended.get()), (1, 1)) })).unwrap();
        assert_eq!(at_rest(&pipeline).completed, 3);
    });
}
