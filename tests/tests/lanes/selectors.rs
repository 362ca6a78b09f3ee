//! Who gets the next shared thread.

use std::time::Duration;

use workload::{Contender, Lane, RightsSelector, TargetShares};
use workload_tests::Gate;

use crate::support::{Rig, SECOND};

fn three_each(rig: &Rig) {
    rig.lane.set_max_running(0);
    rig.submit("a", "a a a");
    rig.submit("b", "b b b");
    rig.start("own own own");
}

fn prefer(name: Option<&'static str>) -> impl RightsSelector {
    move |all: &[Contender<'_>]| all.iter().position(|it| it.pipeline == name).unwrap_or(0)
}

/// Queues closures that each take `time` by the manual clock.
fn submit_timed(rig: &Rig, name: &str, count: usize, time: Duration) {
    let pipeline = rig.pipeline(name);
    for _ in 0..count {
        let (clock, log) = (rig.clock.clone(), rig.log.entry(name));
        pipeline.spawn(move || (log(), clock.advance(time))).detach();
    }
}

/// How many of the first `runs` are those of `a`.
fn runs_of_a(rig: &Rig, runs: usize) -> usize {
    rig.run_in_turn().split(' ').take(runs).filter(|name| *name == "a").count()
}

#[track_caller]
fn assert_in_turn(order: &str) {
    let names: Vec<_> = order.split(' ').collect();
    assert!(names.len() == 9 && names[..6] == names[3..], "{order}");
}

#[test]
fn the_queues_take_turns_by_default_by_choice_and_after_clearing() {
    let rig = Rig::new();
    three_each(&rig);
    assert_in_turn(&rig.run_in_turn());
    three_each(&rig);
    rig.lane.set_rights_selector(|_: &[Contender<'_>]| 0);
    assert_in_turn(&rig.run_in_turn());
    three_each(&rig);
    rig.lane.set_rights_selector(prefer(Some("b")));
    rig.lane.clear_rights_selector();
    assert_in_turn(&rig.run_in_turn());
}

#[test]
fn a_users_selector_chooses_among_the_pipelines_and_the_lanes_own_queue() {
    let rig = Rig::new();
    for (favourite, first) in [(Some("b"), "b b b "), (None, "own own own ")] {
        three_each(&rig);
        rig.lane.set_rights_selector(prefer(favourite));
        let order = rig.run_in_turn();
        assert!(order.starts_with(first) && order.split(' ').count() == 9, "{order}");
    }
}

#[test]
fn it_gives_out_shared_threads_but_no_core_thread() {
    let rig = Rig::with(|it| it.lane(Lane::BestEffort, |lane| lane.max_running(5))).paused();
    rig.lane.set_rights_selector(prefer(Some("b")));
    let gate = Gate::new();
    let [a, b] = ["a", "b"].map(|name| rig.pipeline(name));
    for pipeline in [&a, &b] {
        (0..5).for_each(|_| pipeline.spawn(gate.job()).detach());
    }
    rig.lane.set_max_running(4);
    assert_eq!((a.stats().threads, b.stats().threads), (1, 3));
    gate.open();
}

#[test]
fn it_sees_each_contenders_threads_queue_and_thread_time() {
    let (rig, gate) = (Rig::new(), Gate::new());
    (0..2).for_each(|_| rig.pipeline("a").spawn(gate.job()).detach());
    rig.lane.set_max_running(0);
    rig.submit("a", "1 2 3");
    rig.clock.advance(5 * SECOND);
    let log = rig.log.clone();
    rig.lane.set_rights_selector(move |all: &[Contender<'_>]| {
        let Contender { pipeline, threads, queued, thread_time, .. } = all[0];
        log.push(format!("{pipeline:?} {threads} {queued} {thread_time:?}"));
        0
    });
    rig.lane.set_max_running(4);
    assert_eq!(rig.log.take()[0], r#"Some("a") 2 3 10s"#);
    gate.open();
}

#[test]
fn looking_at_the_manager_asks_it_nothing() {
    let rig = Rig::new();
    let log = rig.log.entry("asked");
    rig.lane.set_rights_selector(move |_: &[Contender<'_>]| (log(), 0).1);
    assert!(rig.manager.dump().contains("BestEffort"));
    assert_eq!(rig.ran(), "");
}

#[test]
fn target_shares_divide_thread_time_whatever_the_length_of_a_closure() {
    for (b_seconds, a_runs) in [(1, 75), (3, 90)] {
        let rig = Rig::new().paused();
        rig.lane.set_rights_selector(TargetShares::new().pipeline("a", 3));
        submit_timed(&rig, "a", 100, SECOND);
        submit_timed(&rig, "b", 100, b_seconds * SECOND);
        let runs = runs_of_a(&rig, 100);
        assert!(runs.abs_diff(a_runs) <= 1, "{runs} runs");
    }
}

#[test]
fn the_lanes_own_queue_has_a_share_and_a_share_of_zero_gets_what_is_left() {
    let rig = Rig::new();
    three_each(&rig);
    rig.lane.set_rights_selector(TargetShares::new().pipeline("a", 0).own_queue(0));
    assert!(rig.run_in_turn().starts_with("b b b "));
    three_each(&rig);
    rig.lane.set_rights_selector(TargetShares::new().pipeline("a", 0).pipeline("b", 0));
    let order = rig.run_in_turn();
    assert!(order.starts_with("own own own ") && order.split(' ').count() == 9, "{order}");
}

/// `a` uses an hour while nobody else wants a thread: a shared one, or its core thread.
#[test]
fn time_that_nobody_else_wanted_is_not_held_against_a_pipeline() {
    for (cap, last_to_ask) in [(1, "a b"), (1, "b a"), (8, "a b"), (8, "b a")] {
        let rig = Rig::new().paused();
        rig.lane.set_rights_selector(TargetShares::new());
        for name in last_to_ask.split(' ') {
            rig.submit(name, name);
            rig.run_in_turn();
        }
        rig.lane.set_max_running(cap);
        submit_timed(&rig, "a", 1, 3600 * SECOND);
        rig.ran();

        let rig = rig.paused();
        submit_timed(&rig, "a", 20, SECOND);
        submit_timed(&rig, "b", 20, SECOND);
        let runs = runs_of_a(&rig, 20);
        assert!(runs.abs_diff(10) <= 1, "{runs} runs at a cap of {cap} after {last_to_ask}");
    }
}
