//! Allocations per operation, and memory under a flood that is refused.

use std::alloc::System;
use std::fmt::Write;
use std::future::pending;
use std::hint::black_box;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use workload::{RequestType, WorkloadManager};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const REQUEST: RequestType<'static> = RequestType::http("POST", "/api/reports/7");

fn manager(depth: usize) -> WorkloadManager {
    let builder = WorkloadManager::builder();
    builder
        .add_pipeline("p", |p| p.max_concurrent(2).max_queue_depth(depth).routes(["/api"]))
        .build()
        .unwrap()
}

/// Counts the allocations of every thread, after a first pass has grown the buffers.
fn count(what: &str, step: impl Fn(u32)) {
    const STEPS: u32 = 100_000;
    (0..STEPS).for_each(&step);
    let region = Region::new(ALLOCATOR);
    (0..STEPS).for_each(&step);
    let change = region.change();
    let each = (change.allocations + change.reallocations) as f64 / f64::from(STEPS);
    println!("  {what:<40}{each:.3}");
}

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn main() {
    println!("\nAllocations per operation");
    let manager = manager(200_000);
    let pipeline = manager.pipeline_named("p").unwrap();
    count("execute, a closure of 4 bytes", |n| {
        manager.execute(&REQUEST, drop, move || _ = black_box(n))
    });
    pipeline.spawn(|| ()).wait().unwrap();
    count("execute, a closure of 64 bytes", |n| {
        let captured = [n; 16];
        manager.execute(&REQUEST, drop, move || _ = black_box(captured));
    });
    pipeline.spawn(|| ()).wait().unwrap();
    count("submit and wait", |n| {
        assert_eq!(manager.submit(&REQUEST, move || n).wait().unwrap(), n)
    });
    count("an uncontended async slot", |n| {
        let mut cx = Context::from_waker(Waker::noop());
        assert!(pin!(pipeline.run(async move { n })).poll(&mut cx).is_ready());
    });
    count("a route look-up", |_| assert!(!manager.is_pipeline_overloaded(&REQUEST)));

    let stuck = self::manager(1024);
    let holds = [(); 2].map(|()| {
        let (hold, held) = mpsc::channel::<()>();
        stuck.execute(&REQUEST, drop, move || held.recv().unwrap_or_default());
        hold
    });
    count("a refusal by execute", |n| stuck.execute(&REQUEST, drop, move || assert!(n < 1024)));

    println!("\nLive heap while a stuck pipeline is sent distinct paths");
    let (mut path, before) = (String::with_capacity(64), live_bytes());
    for n in 1..=10_000_000 {
        path.clear();
        write!(path, "/api/reports/{n}").unwrap();
        stuck.execute(&RequestType::http("GET", &path), drop, || ());
        if n % 2_500_000 == 0 {
            println!(
                "  after {n:>10} submissions{:>+12} bytes",
                live_bytes() as isize - before as isize
            );
        }
    }
    drop(holds);

    println!("\nLive heap around a burst of a million waiters");
    let (pipeline, before) = (self::manager(1_000_000).pipeline_named("p").unwrap(), live_bytes());
    let mut burst = Vec::from_iter((0..1_000_000).map(|_| Box::pin(pipeline.run(pending::<()>()))));
    let mut cx = Context::from_waker(Waker::noop());
    assert!(burst.iter_mut().all(|run| run.as_mut().poll(&mut cx).is_pending()));
    println!("  during it{:>+14} bytes", live_bytes() - before);
    drop(burst);
    println!("  after it {:>+14} bytes", live_bytes() - before);
}
