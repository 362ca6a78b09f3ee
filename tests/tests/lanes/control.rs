//! A lane's cap and counts, and the default lane.

use workload::{Lane, LaneHandle};
use workload_tests::{Gate, eventually, poll_once};

use crate::support::Rig;

fn counts(lane: &LaneHandle) -> (usize, usize, usize) {
    (lane.running(), lane.pending(), lane.active())
}

/// Half are schedulables, and half are closures of a pipeline.
fn start_gated(rig: &Rig, gate: &Gate, pairs: usize) {
    for _ in 0..pairs {
        rig.gated_job("job", gate).start();
        rig.pipeline("a").spawn(gate.job()).detach();
    }
}

#[test]
fn raising_the_cap_starts_waiting_work_at_once() {
    let (rig, gate) = (Rig::new().paused(), Gate::new());
    start_gated(&rig, &gate, 4);
    assert_eq!((counts(&rig.lane), rig.lane.threads()), ((0, 8, 8), 0));
    // Above 2, one thread is reserved for the idle `b`.
    for (cap, running) in [(1, 1), (2, 2), (6, 5), (100, 8)] {
        rig.lane.set_max_running(cap);
        assert_eq!((rig.lane.max_running(), counts(&rig.lane)), (cap, (running, 8 - running, 8)));
        gate.await_arrivals(running);
    }
    gate.open();
    eventually(|| rig.lane.active() == 0);
}

#[test]
fn lowering_the_cap_stops_new_starts_until_enough_have_ended() {
    let (rig, gate) = (Rig::new(), Gate::new());
    start_gated(&rig, &gate, 2);
    gate.await_arrivals(4);
    rig.lane.set_max_running(2);
    start_gated(&rig, &gate, 1);
    for expected in [(3, 2, 5), (2, 2, 4), (2, 1, 3), (2, 0, 2), (1, 0, 1), (0, 0, 0)] {
        gate.let_through(1);
        eventually(|| rig.lane.active() == expected.2);
        assert_eq!(counts(&rig.lane), expected);
    }
}

#[test]
fn a_pause_stops_a_busy_pipeline_after_its_running_closure() {
    let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))), Gate::new());
    let first = rig.pipeline("a").spawn(gate.job());
    rig.submit("a", "1 2 3");
    rig.lane.set_max_running(0);
    gate.open();
    first.wait().unwrap();
    assert_eq!((counts(&rig.lane), &*rig.ran()), ((0, 3, 3), ""));
    assert_eq!(rig.run_in_turn(), "1 2 3");
}

#[test]
fn the_builder_sets_the_cap_and_schedulables_leave_core_threads_alone() {
    let rig = Rig::with(|builder| builder.lane(Lane::BestEffort, |lane| lane.max_running(5)));
    let gate = Gate::new();
    (0..10).for_each(|_| rig.gated_job("job", &gate).start());
    assert_eq!((rig.lane.max_running(), counts(&rig.lane)), (5, (3, 7, 10)));
    assert_eq!(rig.pipeline("a").spawn(|| 7).wait().unwrap(), 7);
    gate.open();
}

#[test]
fn each_lane_has_a_cap_and_counts_of_its_own() {
    let rig = Rig::new().paused();
    rig.start("stuck");
    let other = rig.manager.lane(Lane::WillBlock);
    assert_eq!((other.kind(), other.max_running(), other.active()), (Lane::WillBlock, 512, 0));
    other.schedulable("test", "free", rig.log.entry("free")).start();
    assert_eq!(rig.log.take_at_least(1), ["free"]);
}

#[test]
fn futures_neither_count_in_a_lane_nor_stop_for_its_pause() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))).paused();
    let pipeline = rig.pipeline("a");
    let mut futures = [(); 2].map(|()| pipeline.run(std::future::pending::<()>()));
    assert!(futures.iter_mut().all(|future| poll_once(future).is_pending()));
    let stats = pipeline.stats();
    assert_eq!(((stats.running, stats.queued), counts(&rig.lane)), ((1, 1), (0, 0, 0)));
}

#[test]
fn the_default_lane_is_set_at_start_up_or_later() {
    assert_eq!(Rig::new().lane.kind(), Lane::BestEffort);
    let rig = Rig::with(|builder| builder.default_lane(Lane::WillBlock));
    assert_eq!((rig.lane.kind(), rig.pipeline("a").lane()), (Lane::WillBlock, Lane::WillBlock));
    rig.manager.clone().set_default_lane(Lane::WellBehaved);
    let lane = rig.manager.default_lane();
    assert_eq!((lane.kind(), rig.pipeline("a").lane()), (Lane::WellBehaved, Lane::WillBlock));
}
