//! The watchdog and the dump.

use workload::{CallContext, IncidentKind, Lane, Settings};
use workload_tests::{Gate, poll_once, receive};

use crate::support::{Rig, SECOND};

/// An inline manager reports before `advance` returns, so silence can be checked.
fn inline(watchdog: bool) -> Rig {
    Rig::with(|builder| {
        builder.inline().lane(Lane::BestEffort, |it| it.watchdog(watchdog.then_some(2 * SECOND)))
    })
}

/// The incidents of a closure that runs this many seconds.
fn incidents_of_a_run(rig: &Rig, seconds: u32) -> usize {
    let clock = rig.clock.clone();
    let work = move || (0..seconds).for_each(|_| clock.advance(SECOND));
    rig.pipeline("a").spawn(work).wait().unwrap();
    rig.incidents.try_iter().count()
}

#[test]
fn the_watchdog_names_a_well_behaved_job_while_it_blocks() {
    let rig = Rig::with(|it| it.lane(Lane::WellBehaved, |lane| lane.watchdog(SECOND)));
    let gate = Gate::new();
    let blocks = gate.clone();
    rig.manager.lane(Lane::WellBehaved).schedulable("agent", "tick", move || blocks.pass()).start();
    gate.await_arrivals(1);
    rig.clock.advance(3 * SECOND);
    let incident = receive(&rig.incidents);
    assert_eq!(incident.kind(), IncidentKind::Overrun);
    let expected =
        r#""tick" in "agent" has been running for 3s in lane WellBehaved (watchdog = 1s)"#;
    assert_eq!(incident.to_string(), expected);
    gate.open();
}

#[test]
fn it_reports_each_long_run_once_and_no_short_one() {
    let rig = inline(true);
    assert_eq!([1, 1, 1, 10, 1, 3].map(|it| incidents_of_a_run(&rig, it)), [0, 0, 0, 1, 0, 1]);
}

#[test]
fn it_is_off_until_asked_for_and_can_be_turned_off_again() {
    let rig = inline(false);
    assert_eq!(incidents_of_a_run(&rig, 100), 0);
    rig.lane.set_watchdog(SECOND);
    assert_eq!(incidents_of_a_run(&rig, 2), 1);
    rig.lane.set_watchdog(None);
    assert_eq!(incidents_of_a_run(&rig, 100), 0);
    rig.manager.retune(Settings::new().lane(Lane::BestEffort, |it| it.watchdog(SECOND))).unwrap();
    assert_eq!(incidents_of_a_run(&rig, 2), 1);
}

#[test]
fn a_limit_of_zero_turns_it_off() {
    let rig = inline(true);
    rig.lane.set_watchdog(std::time::Duration::ZERO);
    assert_eq!(incidents_of_a_run(&rig, 100), 0);
}

#[test]
fn it_times_neither_waiting_nor_futures() {
    let rig = inline(true).paused();
    rig.start("waits");
    let mut future = rig.pipeline("a").run(std::future::pending::<()>());
    assert!(poll_once(&mut future).is_pending());
    rig.lane.set_watchdog(SECOND);
    rig.clock.advance(100 * SECOND);
    assert_eq!((&*rig.run_in_turn(), rig.incidents.try_iter().count()), ("waits", 0));
}

#[test]
fn it_finds_work_that_was_stuck_before_it_was_set_and_each_successor() {
    let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))), Gate::new());
    rig.pipeline("a").spawn(gate.job()).detach();
    gate.await_arrivals(1);
    rig.clock.advance(5 * SECOND);
    rig.lane.set_watchdog(SECOND);
    assert!(receive(&rig.incidents).to_string().contains("for 5s"));
    for run in 2..=3 {
        rig.pipeline("a").spawn(gate.job()).detach();
        gate.let_through(1);
        gate.await_arrivals(run);
        rig.clock.advance(run as u32 * SECOND);
        assert!(receive(&rig.incidents).to_string().contains(&format!("for {run}s")));
    }
    gate.open();
}

#[test]
fn the_dump_is_a_tree_of_what_runs_and_waits_and_for_how_long() {
    let rig = Rig::with(|builder| {
        builder
            .lane(Lane::BestEffort, |lane| lane.max_running(3))
            .pipeline("a", |p| p.description("reports").max_concurrent(1).max_queue_depth(1))
            .add_workload("render", |w| w.pipeline("a"))
    });
    let (gate, render) = (Gate::new(), rig.manager.workload_named("render").unwrap());
    render.spawn(gate.job()).detach();
    gate.await_arrivals(1);
    rig.gated_job("flush", &gate).start();
    gate.await_arrivals(2);
    rig.clock.advance(2 * SECOND);
    render.with_context(CallContext::new().with_tenant("acme")).spawn(|| ()).detach();
    rig.start("sweep");
    rig.clock.advance(SECOND);

    let dump = rig.manager.dump();
    let expected = [
        "lane BestEffort: 2/3 running, 2 pending, 2 threads",
        r#"  running "flush" in "test" for 3.0s"#,
        r#"  waiting "sweep" in "test" for 1.0s"#,
        r#"  pipeline "a" (reports): 1/1 running, 1 queued, OVERLOADED"#,
        r#"    workload "render": 1/1 running, 1 queued"#,
        r#"    running "render" in "a" for 3.0s"#,
        r#"    waiting "render" in "a" of tenant "acme" for 1.0s"#,
        r#"  pipeline "b": 0/1 running, 0 queued"#,
        "lane WillBlock: 0/512 running",
        "lane CpuIntense",
        "lane WellBehaved",
    ];
    assert_eq!(dump.lines().count(), expected.len(), "{dump}");
    assert!(dump.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{dump}");
    gate.open();
}

#[test]
fn the_dump_stays_short_and_keeps_each_name_on_its_line() {
    let rig = Rig::new().paused();
    (0..1000).for_each(|_| rig.job("one\nlane Forged").start());
    let dump = rig.manager.dump();
    assert!(dump.contains("waiting 990 more") && dump.lines().count() < 20, "{dump}");
    assert!(!dump.contains("\nlane Forged"), "{dump}");
}
