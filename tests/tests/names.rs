//! The memory for the rates of tenants and partitions. It has a process of its own, since it counts the heap.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use workload::{CallContext, ManualClock, Workload, WorkloadManager};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn heap() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn once_a_day() -> Workload {
    let builder = WorkloadManager::builder()
        .add_pipeline("p", |p| p.rate_per_tenant("1/day"))
        .add_workload("w", |w| w.pipeline("p").rate("1/day"));
    builder.clock(&ManualClock::new()).build().unwrap().workload_named("w").unwrap()
}

fn is_served(workload: &Workload, name: &str) -> bool {
    let tenant = CallContext::new().with_tenant(name);
    workload.with_partition(name).with_context(tenant).try_acquire().is_ok()
}

#[test]
fn each_of_very_many_names_has_its_own_rate_in_memory_that_does_not_depend_on_its_length() {
    let (workload, long, before) = (once_a_day(), "x".repeat(64_000), heap());
    for expected in [true, false] {
        assert!(
            (0..300).all(|number| is_served(&workload, &format!("{long}{number}")) == expected)
        );
    }
    assert!(heap() - before < 300 * 2000, "{}", heap() - before);

    let count = workload_tests::env_or("NAMES", 110_000);
    let workload = once_a_day();
    assert!((0..count).all(|number| is_served(&workload, &number.to_string())));
    assert!((0..count).step_by(97).all(|number| !is_served(&workload, &number.to_string())));
    println!("{count} tenants and as many partitions take {} MiB", heap() >> 20);
}
