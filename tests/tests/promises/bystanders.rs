//! Promise 12: long jobs on a pipeline's backlog are done in batches. None is left half done.

use std::future::pending;
use std::time::Duration;

use workload::{CallContext, ErrorKind, ManualClock, Pipeline, WorkloadManager};
use workload_tests::{Gate, assert_at_rest, checked_builder, kind, poll_once};

const SECOND: Duration = Duration::from_secs(1);
/// Around the multiples of a batch.
const SIZES: [usize; 5] = [255, 256, 257, 512, 1000];

fn one_slot(clock: &ManualClock) -> (WorkloadManager, Pipeline) {
    let builder = checked_builder().clock(clock).add_pipeline("p", |p| p.max_concurrent(1));
    let manager = builder.build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    (manager, pipeline)
}

fn stuck(pipeline: &Pipeline, count: usize) -> Vec<impl Sized + use<>> {
    let mut runs = Vec::from_iter((0..count).map(|_| pipeline.run(pending::<()>())));
    assert!(runs.iter_mut().all(|run| poll_once(run).is_pending()));
    runs
}

#[test]
fn a_shutdown_that_times_out_refuses_any_number_of_waiters() {
    for size in SIZES {
        let (manager, pipeline) = one_slot(&ManualClock::new());
        let _runs = stuck(&pipeline, 1 + size);
        assert_eq!(manager.shutdown(Duration::ZERO).wait().refused(), size);
        assert_eq!(pipeline.stats().rejected, size as u64);
    }
}

#[test]
fn any_number_of_waiters_expire_together_and_the_next_starts() {
    for size in SIZES {
        let (clock, gate) = (ManualClock::new(), Gate::new());
        let (_, pipeline) = one_slot(&clock);
        let holder = pipeline.spawn(gate.job());
        let timed = pipeline.with_context(CallContext::new().with_deadline(clock.now() + SECOND));
        let doomed = Vec::from_iter((0..size).map(|_| timed.spawn(|| ())));
        let patient = pipeline.spawn(|| ());
        gate.await_arrivals(1);
        clock.advance(SECOND);
        assert!(doomed.into_iter().all(|task| kind(task.wait()) == ErrorKind::Expired));
        gate.open();
        [holder, patient].into_iter().for_each(|task| task.wait().unwrap());
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn a_closure_behind_any_number_that_a_qualifier_holds_back_starts() {
    for size in SIZES {
        let (manager, pipeline) = one_slot(&ManualClock::new());
        let lane = manager.default_lane();
        lane.set_max_running(0);
        let held = Vec::from_iter((0..size).map(|_| pipeline.spawn(|| ())));
        let urgent = pipeline.with_context(CallContext::new().with_priority(1)).spawn(|| ());
        lane.set_qualifier(|work| work.priority == 1).unwrap();
        lane.set_max_running(8);
        urgent.wait().unwrap();
        assert!(held.iter().all(|task| task.cancel()));
    }
}
