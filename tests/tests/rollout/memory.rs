//! Overloads, callers and changes are remembered, within bounds.

use std::time::{Duration, SystemTime};

use workload::snapshot::PipelineSnapshot;
use workload::{CallContext, Limit, Settings, WorkloadManager};
use workload_tests::driver::{Driver, Form};
use workload_tests::{checked_builder, one_pipeline};

use crate::traffic::ms;

fn read(manager: &WorkloadManager) -> PipelineSnapshot {
    manager.snapshot().pipelines().find(|it| it.name == "p").unwrap().clone()
}

fn full_pipeline() -> Driver {
    let builder = checked_builder()
        .add_pipeline("p", |p| p.max_concurrent(1).max_queue_depth(1).max_latency(ms(100)));
    let mut driver = Driver::new(Form::Future, builder, "p");
    driver.submit("holder", CallContext::new().with_tenant("slow"));
    driver
}

#[test]
fn an_overload_has_its_times_its_reasons_and_its_tenants() {
    let mut driver = full_pipeline();
    driver.advance(ms(1000));
    for tenant in ["quiet", "noisy", "noisy", "noisy"] {
        driver.submit("call", CallContext::new().with_tenant(tenant));
    }
    assert_eq!(read(&driver.manager).binding_limit(), Some(Limit::PipelineSlots(1)));
    driver.advance(ms(100));
    assert!(read(&driver.manager).overloads[0].is_ongoing);
    driver.finish_one();
    driver.advance(ms(60_000));

    let pipeline = read(&driver.manager);
    let [overload] = &pipeline.overloads[..] else { panic!("{:?}", pipeline.overloads) };
    let times = [overload.began, overload.ended]
        .map(|it| it.duration_since(SystemTime::UNIX_EPOCH).unwrap());
    assert_eq!((times, overload.is_ongoing), ([ms(1000), ms(1100)], false));
    assert_eq!(overload.refusals, [("queue_full", 3), ("max_latency", 1)]);
    assert_eq!((&*overload.tenants[0].name, overload.tenants[0].refused), ("noisy", 3));
    let tenants = pipeline.tenants.iter().map(|it| (&*it.name, it.refused, it.slot_time));
    assert_eq!(
        Vec::from_iter(tenants),
        [("noisy", 3, ms(0)), ("quiet", 1, ms(0)), ("slow", 0, ms(1100))]
    );

    driver.advance(ms(60_000));
    assert_eq!(read(&driver.manager).tenants, []);
}

#[test]
fn only_the_latest_overloads_are_kept() {
    let mut driver = full_pipeline();
    for _ in 0..40 {
        driver.submit("call", CallContext::new());
        driver.advance(ms(100));
        driver.advance(Duration::from_secs(6));
    }
    let overloads = read(&driver.manager).overloads;
    assert!(overloads.len() == 16 && overloads.is_sorted_by(|a, b| a.began > b.began));
}

#[test]
fn a_heavy_tenant_and_partition_stand_out_among_thousands() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0));
    let _held = pipeline.try_acquire().unwrap();
    for number in 0..4000 {
        let name = if number % 4 == 0 { "heavy".to_owned() } else { number.to_string() };
        let handle =
            pipeline.with_partition(&*name).with_context(CallContext::new().with_tenant(name));
        assert!(handle.try_acquire().is_err());
    }
    let pipeline = read(&manager);
    for callers in [pipeline.tenants, pipeline.partitions] {
        assert_eq!((&*callers[0].name, callers[0].refused, callers.len()), ("heavy", 1000, 8));
    }
}

#[test]
fn changes_and_refused_ones_are_kept_apart() {
    let (manager, _) = one_pipeline(|p| p.max_concurrent(1));
    assert!(manager.reload().is_err());
    for limit in [2; 3].into_iter().chain(3..40) {
        manager
            .retune(Settings::new().pipeline("p", |p| p.max_concurrent(limit).keys(["k"])))
            .unwrap();
    }
    manager.undo_retuning().unwrap();
    let changes = manager.snapshot().changes;
    assert_eq!(changes.len(), 17);
    assert_eq!(
        changes[0].details,
        [r#"pipeline "p": max_concurrent from 39 to 1"#, r#"the key "k" is unmapped"#]
    );
    assert_eq!((changes[16].call, changes[16].is_accepted), ("reload", false));
    assert!(changes[16].details[0].contains("there is no file"));
}

#[test]
fn an_error_gives_its_workload_and_its_limit() {
    let builder = checked_builder().add_pipeline("p", |p| p.max_concurrent(2).max_queue_depth(0));
    let builder = builder.add_workload("p", |w| w.pipeline("p").max_concurrent(1));
    let manager = builder.add_workload("metered", |w| w.pipeline("p").rate("1/h")).build().unwrap();
    let [namesake, metered] = ["p", "metered"].map(|name| manager.workload_named(name).unwrap());
    let facts =
        |error: workload::Error| (error.workload().map(str::to_owned), error.limit().unwrap());

    let _held = namesake.try_acquire().unwrap();
    assert_eq!(
        facts(namesake.try_acquire().unwrap_err()),
        (Some("p".into()), Limit::WorkloadSlots(1))
    );
    let held = metered.try_acquire().unwrap();
    assert_eq!(
        facts(manager.pipeline_named("p").unwrap().try_acquire().unwrap_err()),
        (None, Limit::PipelineSlots(2))
    );
    drop(held);
    let (_, Limit::Rate(rate)) = facts(metered.try_acquire().unwrap_err()) else {
        panic!("it is the rate")
    };
    assert_eq!(rate.per_second(), 1.0 / 3600.0);
}
