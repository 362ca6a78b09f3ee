//! Settings that cannot hold are refused, with the cause.

use std::time::Duration;

use workload::{Lane, QueueDiscipline, Settings, WhenFull};

use crate::support::*;

#[test]
fn a_zero_that_means_nothing() {
    let built = builder()
        .lane(Lane::WillBlock, |it| it.stack_size(0).watchdog(Duration::ZERO))
        .pipeline("Reports", |it| it.core_threads(0).max_concurrent(0).max_latency(Duration::ZERO))
        .workload("quote", |it| it.weight(0).min_concurrent(0).initial_concurrent(0))
        .build();
    assert_problems(built, &["must be above zero"; 8]);
}

#[test]
fn options_of_a_pipeline_that_exclude_each_other() {
    let built = builder().pipeline("Reports", |it| {
        let it = it.core_threads(3).queue(QueueDiscipline::Unqueued);
        it.when_full(WhenFull::DropOldest).max_per_tenant(1)
    });
    let expected = [
        "core_threads = 3 is above max_concurrent = 2; lower the one or raise the other \
         (core_threads is set at",
        "queue = Unqueued keeps no queue; set max_queue_depth = 0",
        "nothing for when_full = DropOldest to drop",
        "max_per_tenant needs queue = Fair",
    ];
    assert_problems(built.build(), &expected);
}

#[test]
fn dropping_the_oldest_from_a_queue_with_no_room() {
    let change = || {
        Settings::new()
            .pipeline("Reports", |it| it.max_queue_depth(0).when_full(WhenFull::DropOldest))
    };
    let expected = ["DropOldest needs a queue to drop from"];
    assert_problems(builder().settings(change()).build(), &expected);
    assert_problems(builder().build().unwrap().retune(change()), &expected);
}

#[test]
fn options_of_a_workload_that_exclude_each_other() {
    let built = builder()
        .workload("render", |it| it.target_latency(SECOND))
        .workload("quote", |it| it.max_concurrent(1))
        .pipeline("PartnerCalls", |it| it.lane(Lane::CpuIntense));
    let expected = [
        "\"render\": target_latency needs an elastic workload",
        "\"quote\": an async function cannot run in a CpuIntense pipeline",
        "\"quote\": max_concurrent = 1 is below min_concurrent = 2",
    ];
    assert_problems(built.build(), &expected);
}

#[test]
fn names_that_are_taken_empty_or_unknown() {
    let built = builder()
        .add_pipeline("Reports", |it| it)
        .add_workload("", |it| it)
        .workload("rendr", |it| it)
        .workload("quote", |it| it.pipeline("Partners"))
        .default_pipeline("reports");
    let expected = [
        "cannot add the pipeline \"Reports\": it exists",
        "a workload needs a name",
        "no workload is named \"rendr\"; the nearest is \"render\"",
        "no pipeline is named \"Partners\"",
        "no pipeline is named \"reports\"; the nearest is \"Reports\"",
    ];
    assert_problems(built.build(), &expected);
}

#[test]
fn mappings_that_cannot_hold() {
    let built = builder()
        .pipeline("Reports", |it| it.routes(["reports", "/users/:id"]).keys(["both"]))
        .unmap_key("both")
        .unmap_route("/report");
    let expected = [
        "the route \"reports\" is not valid",
        "the route \"/users/:id\" is not valid",
        "the key \"both\" is both unmapped and mapped",
        "the route \"/report\" cannot be unmapped",
    ];
    assert_problems(built.build(), &expected);
}
