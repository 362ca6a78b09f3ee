//! What each queue discipline costs for a task as the queue grows, and what tenants leave behind.

use std::alloc::System;
use std::collections::{BTreeSet, VecDeque};
use std::future::{Ready, pending, ready};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Instant;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use workload::{CallContext, Run, WorkloadManager};
use workload_runtime::QueueDiscipline::{self, AdaptiveLifo, Fair, Fifo, Priority};
use workload_runtime::testing::{Item, Queue};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const DEPTHS: [usize; 4] = [100, 1_000, 10_000, 100_000];
const TASKS: usize = 200_000;
const REPEATS: usize = 5;
/// Simulated nanoseconds between arrivals.
const TICK: u64 = 10_000;

struct Waiting {
    seq: u64,
    priority: i32,
    tenant: Arc<str>,
}

impl Waiting {
    fn item(&self, key: u32) -> Item<'_> {
        let Self { seq, priority, ref tenant } = *self;
        let (workload, since) = (key % 4, seq * TICK);
        let tenant = Some(tenant);
        Item { key, seq, class: workload * 2, workload, weight: 1, priority, tenant, since }
    }
}

/// A queue held at one depth, with four workloads and priorities at random.
struct Rig {
    queue: Queue,
    waiting: Vec<Waiting>,
    arrivals: u64,
    random: fastrand::Rng,
}

impl Rig {
    /// Each item has a tenant of its own, which is the worst case for `Fair`.
    fn new(discipline: QueueDiscipline, depth: usize) -> Self {
        let (queue, random) = (Queue::new(discipline), fastrand::Rng::with_seed(1));
        let mut rig = Self { queue, waiting: Vec::new(), arrivals: 0, random };
        for key in 0..depth as u32 {
            rig.waiting.push(Waiting { seq: 0, priority: 0, tenant: tenant_name(key.into()) });
            rig.arrive(key);
        }
        rig
    }

    fn now(&self) -> u64 {
        self.arrivals * TICK
    }

    fn arrive(&mut self, key: u32) {
        self.arrivals += 1;
        let now = self.now();
        let waiting = &mut self.waiting[key as usize];
        (waiting.seq, waiting.priority) = (self.arrivals, self.random.i32(-1000..1000));
        self.queue.push(&waiting.item(key), now);
    }

    /// Runs the next item, and returns its key.
    fn serve(&mut self) -> u32 {
        let now = self.now();
        let key = self.queue.peek(now, |_| true).expect("the queue is not empty");
        let item = self.waiting[key as usize].item(key);
        self.queue.remove(&item);
        self.queue.started(&item, now);
        self.queue.finished(&item, now, now + TICK);
        key
    }

    /// Removes any item, as a cancellation does, after a look for a victim.
    fn withdraw(&mut self) -> u32 {
        let key = self.random.u32(..self.waiting.len() as u32);
        let item = self.waiting[key as usize].item(key);
        black_box(self.queue.victim(&item, self.now()));
        self.queue.remove(&item);
        key
    }
}

fn tenant_name(number: u64) -> Arc<str> {
    format!("tenant-{number:010}").into()
}

fn main() {
    cost_table("Nanoseconds to queue, choose, start and finish a task", Rig::serve);
    cost_table("Nanoseconds to queue a task and withdraw one at random", Rig::withdraw);
    memory();
}

fn cost_table(title: &str, leave: fn(&mut Rig) -> u32) {
    println!("\n## {title}\n");
    println!("Target: O(log n). A linear cost would grow 1,000 times. Best of {REPEATS} runs.\n");
    let depths: String = DEPTHS.map(|depth| format!("{depth:>10}")).concat();
    println!("{:<14}{depths}{:>10}", "queued", "growth");
    for discipline in [Fifo, Priority, Fair, AdaptiveLifo] {
        cost_row(&format!("{discipline:?}"), |depth| {
            let mut rig = Rig::new(discipline, depth);
            move || {
                let key = leave(&mut rig);
                rig.arrive(key);
            }
        });
    }
    // Shows what the caches do to a structure that is known to be logarithmic.
    cost_row("std BTreeSet", |depth| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut keys: Vec<u64> = (0..depth).map(|_| random.u64(..)).collect();
        let mut set: BTreeSet<u64> = keys.iter().copied().collect();
        move || {
            let key = &mut keys[random.usize(..depth)];
            set.remove(key);
            *key = random.u64(..);
            set.insert(*key);
        }
    });
}

fn cost_row<Step: FnMut()>(name: &str, at_depth: impl Fn(usize) -> Step) {
    let costs = DEPTHS.map(|depth| {
        let mut step = at_depth(depth);
        let run = |_| {
            let start = Instant::now();
            (0..TASKS).for_each(|_| step());
            start.elapsed().as_nanos() as f64 / TASKS as f64
        };
        (0..REPEATS).map(run).fold(f64::INFINITY, f64::min)
    });
    let cells = costs.map(|cost| format!("{cost:>10.0}")).concat();
    println!("{name:<14}{cells}{:>9.1}×", costs[3] / costs[0]);
}

type Call = Pin<Box<Run<Ready<()>>>>;

/// Through a real pipeline, where tenants' work ends in each way that it can.
fn memory() {
    const DEPTH: usize = 1000;
    println!("\n## Heap held by a full Fair pipeline, as distinct tenants pass through\n");
    println!("Target: flat.\n");
    let region = Region::new(ALLOCATOR);
    let manager = WorkloadManager::builder()
        .add_pipeline("p", |p| {
            p.queue(Fair).max_concurrent(4).max_per_tenant(1).max_queue_depth(DEPTH)
        })
        .build()
        .unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    let is_pending =
        |call: &mut Call| call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
    // Never polled again, they fill the slots.
    let holders = [(); 4].map(|()| {
        let mut holder = Box::pin(pipeline.run(pending::<()>()));
        assert!(holder.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        holder
    });
    let (mut holders, mut calls) = (Some(holders), VecDeque::<Call>::new());
    let mut random = fastrand::Rng::with_seed(1);
    for tenant in 1..=2_000_000 {
        let context = CallContext::new().with_tenant(tenant_name(tenant));
        let mut call = Box::pin(pipeline.with_context(context).run(ready(())));
        if is_pending(&mut call) {
            calls.push_back(call);
        }
        if calls.len() > DEPTH + DEPTH / 10 {
            drop(holders.take());
            // It completes if it has its slot, learns of its eviction, or is withdrawn.
            let index = if random.bool() { 0 } else { random.usize(..calls.len()) };
            is_pending(&mut calls.remove(index).expect("the index is in range"));
        }
        if [10_000, 100_000, 1_000_000, 2_000_000].contains(&tenant) {
            let (change, stats) = (region.change(), pipeline.stats());
            println!(
                "{tenant:>10} tenants{:>10} bytes   ({} waiting, {} completed, {} evicted, {} withdrawn)",
                change.bytes_allocated - change.bytes_deallocated,
                stats.queued,
                stats.completed,
                stats.rejected,
                stats.cancelled,
            );
        }
    }
}
