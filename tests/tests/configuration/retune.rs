//! Changing a running manager through the API.

use std::sync::{Arc, OnceLock};
use std::thread;

use workload::{
    ErrorKind, Lane, ManualClock, QueueDiscipline, Settings, WhenFull, WorkloadManager,
};
use workload_tests::{Gate, kind};

use crate::support::*;

fn limits(slots: usize, depth: usize) -> Settings {
    Settings::new().pipeline("Reports", |it| it.max_concurrent(slots).max_queue_depth(depth))
}

#[test]
fn a_higher_limit_starts_waiting_work_at_once() {
    let (manager, gate) = (builder().build().unwrap(), Gate::new());
    let reports = manager.pipeline::<Reports>();
    let tasks = [(); 6].map(|()| reports.spawn(gate.job()));
    manager.retune(limits(5, 8)).unwrap();
    gate.await_arrivals(5);
    assert_eq!(load(&reports), (5, 1));
    gate.open();
    assert!(tasks.into_iter().all(|task| task.wait().is_ok()));
}

#[test]
fn lower_limits_keep_what_was_accepted() {
    let (manager, gate) = (builder().build().unwrap(), Gate::new());
    let reports = manager.pipeline::<Reports>();
    let tasks = [(); 10].map(|()| reports.spawn(gate.job()));
    gate.await_arrivals(2);
    manager.retune(limits(1, 1)).unwrap();
    assert_eq!(load(&reports), (2, 8));
    assert_eq!(kind(reports.spawn(|| ()).wait()), ErrorKind::Rejected);

    gate.let_through(2);
    gate.await_arrivals(3);
    assert_eq!(load(&reports), (1, 7));
    gate.open();
    assert!(tasks.into_iter().all(|task| task.wait().is_ok()));
}

#[test]
fn a_longer_queue_admits_those_that_wait_for_room() {
    let manager =
        builder().pipeline("Reports", |it| it.when_full(WhenFull::Block)).build().unwrap();
    let reports = manager.pipeline::<Reports>();
    let _held = hold(&reports, 13);
    manager.retune(limits(2, 10)).unwrap();
    assert_eq!((load(&reports), reports.stats().blocked), ((2, 10), 1));
}

#[test]
fn max_latency_applies_to_work_that_waits_already() {
    let clock = ManualClock::new();
    let manager = builder().clock(&clock).build().unwrap();
    let reports = manager.pipeline::<Reports>();
    let wait = |hours: u32| {
        Settings::new().pipeline("Reports", |it| it.max_latency(hours * 3600 * SECOND))
    };
    let _held = hold(&reports, 2);
    let waiting = reports.spawn(|| ());
    manager.retune(wait(3)).unwrap();
    clock.advance(5400 * SECOND);
    manager.retune(wait(2)).unwrap();
    assert_eq!(load(&reports), (2, 1));
    clock.advance(1800 * SECOND);
    assert_eq!(kind(waiting.wait()), ErrorKind::Expired);
}

#[test]
fn a_workloads_bounds_follow() {
    let manager = builder().build().unwrap();
    let limit_after = |change| {
        manager.retune(change).unwrap();
        manager.workload_named("quote").unwrap().stats().limit
    };
    assert_eq!(limit_after(Settings::new().workload("quote", |it| it.min_concurrent(20))), 20);
    assert_eq!(limit_after(Settings::new().pipeline("PartnerCalls", |it| it.max_concurrent(9))), 9);
}

#[test]
fn the_minimum_may_pass_the_first_limit_only_while_running() {
    let starting_low = || builder().workload("quote", |it| it.initial_concurrent(3));
    let floor = || Settings::new().workload("quote", |it| it.min_concurrent(5));
    let manager = starting_low().build().unwrap();
    manager.retune(floor()).unwrap();
    assert_eq!(manager.workload_named("quote").unwrap().stats().limit, 5);
    let built = starting_low().settings(floor()).build();
    assert_problems(built, &["initial_concurrent = 3 is below min_concurrent = 5"]);
}

#[test]
fn a_pipelines_limit_wins_over_a_minimum_until_it_rises() {
    let manager = builder().workload("quote", |it| it.min_concurrent(50)).build().unwrap();
    let quote = manager.workload_named("quote").unwrap();
    assert_eq!(quote.stats().limit, 40);
    manager.retune(Settings::new().pipeline("PartnerCalls", |it| it.max_concurrent(60))).unwrap();
    assert_eq!(quote.stats().limit, 50);
}

#[test]
fn max_running_pauses_and_resumes_a_lane() {
    let manager = builder().build().unwrap();
    let cap = |to| Settings::new().lane(Lane::WillBlock, |it| it.max_running(to));
    manager.retune(cap(0)).unwrap();
    let task = manager.pipeline::<Reports>().spawn(|| ());
    assert_eq!(load(&manager.pipeline::<Reports>()), (0, 1));
    manager.retune(cap(4)).unwrap();
    task.wait().unwrap();

    // What the lane's handle sets stays, until a change names it.
    let lane = manager.lane(Lane::WillBlock);
    lane.set_max_running(9);
    manager.retune(limits(3, 3)).unwrap();
    assert_eq!(lane.max_running(), 9);
    manager.retune(cap(4)).unwrap();
    assert_eq!(lane.max_running(), 4);
}

#[test]
fn mappings_move_and_undo_retuning_moves_them_back() {
    let manager = builder().build().unwrap();
    let found = || ["/reports", "nightly", "/new"].map(|name| destination(&manager, name).unwrap());
    manager.retune(Settings::new().pipeline("PartnerCalls", |it| it.routes(["/reports"]))).unwrap();
    manager.retune(limits(5, 5).pipeline("Reports", |it| it.routes(["/new"]))).unwrap();
    manager.retune(Settings::new().unmap_key("nightly")).unwrap();
    assert_eq!(found(), ["PartnerCalls", "PartnerCalls", "Reports"]);
    manager.retune(Settings::new().unmap_route("/new")).unwrap();
    manager.retune(limits(6, 6)).unwrap();
    assert_eq!(found(), ["PartnerCalls"; 3]);

    manager.undo_retuning().unwrap();
    assert_eq!(found(), ["Reports", "Reports", "PartnerCalls"]);
    assert_eq!(capacity(&manager), (2, 8));
}

#[test]
fn one_bad_part_refuses_the_whole_change_for_good() {
    let manager = builder().build().unwrap();
    let before = manager.effective_config();
    let change = limits(5, 5).unmap_key("nightly").workload("render", |it| it.weight(0));
    assert_problems(manager.retune(change), &["weight must be above zero"]);
    manager.retune(Settings::new()).unwrap();
    assert_eq!(manager.effective_config(), before);
    assert_eq!(capacity(&manager), (2, 8));
}

#[test]
fn what_is_fixed_at_start_up_is_refused_by_name() {
    let manager = builder().build().unwrap();
    let (new, lane) = (|| limits(5, 5), Lane::WillBlock);
    let changes = [
        ("default_lane of the manager", new().default_lane(Lane::WellBehaved)),
        ("stack_size of lane WillBlock", new().lane(lane, |it| it.stack_size(1 << 22))),
        ("nice of lane WillBlock", new().lane(lane, |it| it.nice(1))),
        ("on_thread_start of lane WillBlock", new().lane(lane, |it| it.on_thread_start(|| ()))),
        ("on_thread_stop of lane WillBlock", new().lane(lane, |it| it.on_thread_stop(|| ()))),
        ("lane of pipeline \"Reports\"", new().pipeline("Reports", |it| it.lane(Lane::BestEffort))),
        ("core_threads of pipeline", new().pipeline("Reports", |it| it.core_threads(2))),
        ("queue of pipeline", new().pipeline("Reports", |it| it.queue(QueueDiscipline::Fair))),
        ("pipeline of workload \"quote\"", new().workload("quote", |it| it.pipeline("Reports"))),
        ("elastic of workload \"quote\"", new().workload("quote", |it| it.fixed())),
        ("initial_concurrent of workload", new().workload("quote", |it| it.initial_concurrent(3))),
        ("\"quote\" runs in the default pipeline", new().default_pipeline("Reports")),
        ("the pipeline \"New\" cannot be added", new().add_pipeline("New", |it| it)),
        ("the workload \"new\" cannot be added", new().add_workload("new", |it| it)),
    ];
    for (expected, change) in changes {
        assert_problems(manager.retune(change), &[expected]);
    }
    assert_eq!(capacity(&manager), (2, 8));
    // Saying again what holds is no change.
    manager.retune(new().pipeline("Reports", |it| it.lane(lane).core_threads(1))).unwrap();
}

#[test]
fn changes_from_several_threads_all_hold() {
    let manager = builder().build().unwrap();
    let key = |thread, number| format!("{thread}-{number}");
    thread::scope(|scope| {
        for thread in 0..4 {
            let map = move |number| {
                Settings::new().pipeline("Reports", |it| it.keys([key(thread, number)]))
            };
            let manager = &manager;
            scope.spawn(move || (0..25).for_each(|number| manager.retune(map(number)).unwrap()));
        }
    });
    assert_eq!(effective(&manager)["pipeline"]["Reports"]["keys"].as_array().unwrap().len(), 101);
}

#[test]
fn work_that_a_change_starts_may_retune() {
    let manager = builder().inline().build().unwrap();
    let reports = manager.pipeline::<Reports>();
    let (_held, result) = (hold(&reports, 2), Arc::new(OnceLock::new()));
    let set = Arc::clone(&result);
    reports.spawn(move || set.set(WorkloadManager::current().retune(limits(7, 8)))).detach();
    manager.retune(limits(3, 8)).unwrap();
    assert!(matches!(result.get(), Some(Ok(()))));
    assert_eq!(reports.stats().limit, 7);
}
