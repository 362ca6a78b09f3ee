//! Each option of a pipeline has its effect. `keep_alive` is tested with the lane's hooks.

use std::sync::mpsc;

use workload::{
    CallContext, ErrorKind, Lane, ManualClock, Pipeline, PipelineSettings, QueueDiscipline,
    WhenFull, WorkloadManager,
};
use workload_tests::{Gate, kind};

use crate::support::*;

fn with(set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> (WorkloadManager, Pipeline) {
    let manager = builder().inline().pipeline("Reports", set).build().unwrap();
    let reports = manager.pipeline::<Reports>();
    (manager, reports)
}

#[test]
fn description_shows_in_the_dump() {
    assert!(with(|it| it.description("Monthly PDFs")).0.dump().contains("Monthly PDFs"));
}

#[test]
fn lane_chooses_whose_threads_run_the_closures() {
    let (manager, reports) = with(|it| it.lane(Lane::WellBehaved));
    let running = move || [Lane::WillBlock, Lane::WellBehaved].map(|it| manager.lane(it).running());
    assert_eq!(reports.spawn(running).wait().unwrap(), [0, 1]);
}

#[test]
fn core_threads_are_kept_from_other_pipelines() {
    let manager = builder()
        .lane(Lane::WillBlock, |it| it.max_running(4))
        .pipeline("Reports", |it| it.core_threads(2))
        .add_pipeline("Greedy", |it| it.lane(Lane::WillBlock).max_concurrent(9))
        .build()
        .unwrap();
    let (greedy, reports) =
        (manager.pipeline_named("Greedy").unwrap(), manager.pipeline::<Reports>());
    let gate = Gate::new();
    let tasks = [&greedy, &greedy, &greedy, &reports, &reports].map(|it| it.spawn(gate.job()));
    gate.await_arrivals(4);
    assert_eq!([load(&greedy), load(&reports)], [(2, 1), (2, 0)]);
    gate.open();
    assert!(tasks.into_iter().all(|task| task.wait().is_ok()));
}

#[test]
fn max_concurrent_and_max_queue_depth_bound_what_is_accepted() {
    assert_eq!(capacity(&with(|it| it.max_concurrent(7)).0), (7, 8));
    assert_eq!(capacity(&with(|it| it.max_queue_depth(3)).0), (2, 3));
}

#[test]
fn queue_chooses_the_order() {
    let order = |queue| {
        let ((_, reports), (log, order)) = (with(|it| it.queue(queue)), mpsc::channel());
        let held = hold(&reports, 2);
        for (priority, log) in [(1, log.clone()), (2, log)] {
            let ranked = reports.with_context(CallContext::new().with_priority(priority));
            ranked.spawn(move || log.send(priority).unwrap()).detach();
        }
        drop(held);
        order.iter().collect::<Vec<_>>()
    };
    assert_eq!([QueueDiscipline::Fifo, QueueDiscipline::Priority].map(order), [[1, 2], [2, 1]]);
    assert_eq!(
        capacity(&with(|it| it.queue(QueueDiscipline::Unqueued).max_queue_depth(0)).0),
        (2, 0)
    );
}

#[test]
fn when_full_chooses_who_gives_way() {
    let outcome = |when_full| {
        let (_, reports) = with(|it| it.max_queue_depth(1).when_full(when_full));
        let (_running, older) = (hold(&reports, 2), reports.spawn(|| ()));
        let newer = hold(&reports, 1);
        (older.cancel(), !newer.is_empty())
    };
    assert_eq!(outcome(WhenFull::Reject), (true, false));
    assert_eq!(outcome(WhenFull::DropOldest), (false, true));
    assert_eq!(outcome(WhenFull::Block), (true, true));
}

#[test]
fn max_latency_is_set_or_switched_off() {
    let clock = ManualClock::new();
    let [limited, unlimited] = [Some(SECOND), None].map(|wait| {
        let builder = builder().clock(&clock).pipeline("Reports", |it| it.max_latency(wait));
        builder.build().unwrap().pipeline::<Reports>()
    });
    let _held = (hold(&limited, 2), hold(&unlimited, 3));
    let waiting = limited.spawn(|| ());
    clock.advance(SECOND);
    assert_eq!(kind(waiting.wait()), ErrorKind::Expired);
    clock.advance(7200 * SECOND);
    assert_eq!(load(&unlimited), (2, 1));
}

#[test]
fn max_per_tenant_leaves_slots_free() {
    let (_, reports) = with(|it| it.queue(QueueDiscipline::Fair).max_per_tenant(1));
    let _held = hold(&reports.with_context(CallContext::new().with_tenant("a")), 2);
    assert_eq!(load(&reports), (1, 1));
}

#[test]
fn routes_and_keys_are_added_or_taken_over() {
    let manager = builder()
        .add_pipeline("New", |it| it.routes(["/reports/daily"]).keys(["nightly"]))
        .pipeline("Reports", |it| it.routes(["/exports"]).keys(["weekly"]))
        .build()
        .unwrap();
    let names = ["/reports/daily", "nightly", "/reports", "/exports", "weekly"];
    let found = names.map(|name| destination(&manager, name).unwrap());
    assert_eq!(found, ["New", "New", "Reports", "Reports", "Reports"]);
}
