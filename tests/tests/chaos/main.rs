//! Everything at once: closures and futures, nesting, panics, cancellations, time-outs, refused
//! threads, rates, costs, breakers, partitions and retuning. It measures the whole process, so it has one to itself.
//!
//! Three threads submit to six pipelines, with panics in work, handlers and destructors. It checks one outcome
//! each, no limit exceeded, every slot back, and flat threads and heap.
//!
//! `CHAOS_SEED` fixes what each submitter does, though not how the threads interleave. A long run:
//! `CHAOS_TASKS=100_000_000 cargo test --release -p workload-tests --test chaos -- --nocapture`

mod ledger;
mod submitters;
mod work;
mod world;

use std::alloc::System;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use workload_tests::{PATIENCE, block_on, env_or, eventually};

use world::World;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const MIN_ROUNDS: u64 = 12;
const MAX_TASKS_IN_ROUND: u64 = 100_000;
/// Buffers keep the size of their worst moment, and that can come late.
const HEAP_SLACK: usize = 256 << 10;

/// What the process holds between rounds.
#[derive(Clone, Copy, Debug)]
struct Footprint {
    heap: usize,
    threads: usize,
}

impl Footprint {
    fn now() -> Self {
        let stats = ALLOCATOR.stats();
        Self { heap: stats.bytes_allocated - stats.bytes_deallocated, threads: threads() }
    }

    fn largest(rounds: &[Self]) -> Self {
        let max = |of: fn(&Self) -> usize| rounds.iter().map(of).max().unwrap();
        Self { heap: max(|it| it.heap), threads: max(|it| it.threads) }
    }
}

fn threads() -> usize {
    #[cfg(target_os = "linux")]
    return workload_tests::library_threads().len();
    #[cfg(not(target_os = "linux"))]
    0
}

/// Submits until the ledger has `until` tickets, and checks the state of rest that follows.
fn round(world: &'static World, rng: &mut Rng, until: u64) {
    world.begin_round(rng);
    world.starve();
    let (done, is_done) = mpsc::channel();
    let submitters = [submitters::closures, submitters::closures, submitters::futures];
    let submitters = submitters.map(|submit| {
        let (mut rng, done) = (rng.fork(), done.clone());
        thread::spawn(move || _ = (submit(world, &mut rng, until), done.send(())))
    });
    drop(done);
    for _ in &submitters {
        let ended = is_done.recv_timeout(PATIENCE);
        assert!(ended.is_ok(), "a submitter is stuck or dead\n{}", world.manager.dump());
    }
    submitters.into_iter().for_each(|submitter| submitter.join().unwrap());
    world.check_at_rest();
}

#[test]
fn chaos() {
    let (tasks, seed) = (env_or("CHAOS_TASKS", 60_000), env_or("CHAOS_SEED", 1));
    let rounds = MIN_ROUNDS.max(tasks / MAX_TASKS_IN_ROUND);
    let (world, mut rng, began) = (World::leak(), Rng::with_seed(seed), Instant::now());
    let mut footprints = Vec::with_capacity(rounds as usize);
    for number in 1..=rounds {
        round(world, &mut rng, tasks * number / rounds);
        footprints.push(Footprint::now());
        if number % (rounds / 10) == 0 {
            let (opened, footprint) = (world.ledger.opened(), Footprint::now());
            println!("{opened:>11} tasks in {:>6.1?}: {footprint:?}", began.elapsed());
        }
    }
    let report = block_on(world.manager.shutdown(PATIENCE));
    assert!(report.is_clean(), "{report}");
    eventually(|| threads() == 0);

    let (early, late) = footprints.split_at(footprints.len() / 2);
    let (early, late) = (Footprint::largest(early), Footprint::largest(late));
    println!("{}\nlargest in the first half: {early:?}, in the second: {late:?}", world.summary());
    assert!(late.heap <= early.heap + HEAP_SLACK);
    assert!(early.threads.max(late.threads) <= world::MAX_THREADS);
    world.check_variety();
}
