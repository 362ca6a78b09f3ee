//! Costs that must not grow with the work that waits. Each is measured small, then large.

use std::future::pending;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::task::yield_now;
use workload::{Builder, CallContext, Lane, Pipeline, QueueDiscipline, WorkloadManager};

use crate::measure::{compare, per_task};
use crate::pools;

const MANY: usize = 100_000;

/// With the pipelines `full`, which has one slot and a deep queue, and `other`, in one lane.
fn builder() -> Builder {
    WorkloadManager::builder()
        .add_pipeline("full", |p| p.max_concurrent(1).max_queue_depth(2 * MANY))
        .add_pipeline("other", |p| p)
}

fn pipelines<const N: usize>(
    builder: Builder,
    names: [&str; N],
) -> (WorkloadManager, [Pipeline; N]) {
    let manager = builder.build().unwrap();
    let pipelines = names.map(|name| manager.pipeline_named(name).unwrap());
    (manager, pipelines)
}

fn submitted<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

fn waiters(pipeline: &Pipeline, count: usize) -> Vec<impl Sized + use<>> {
    (0..count).map(|_| submitted(pipeline.run(pending::<()>()))).collect()
}

/// The longest that `call` takes on another thread while `disturb` runs. The thread pauses between
/// calls, so that the OS does not take its core away in the middle of one.
fn longest(call: impl Fn() + Sync, disturb: impl FnOnce()) -> f64 {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_over.load(Ordering::Relaxed) {
                let began = Instant::now();
                call();
                longest = longest.max(began.elapsed());
                thread::sleep(Duration::from_micros(100));
            }
            longest
        });
        disturb();
        is_over.store(true, Ordering::Relaxed);
        per_task(caller.join().unwrap(), 1)
    })
}

fn take_free_slot(pipeline: &Pipeline) {
    drop(submitted(pipeline.run(pending::<()>())));
}

fn small_and_large(title: &str, what: &str, sizes: [usize; 2], run: impl Fn(usize) -> f64) {
    let [small, large] = sizes.map(|size| format!("{size} {what}"));
    compare(title, &[(&small, &|| run(sizes[0])), (&large, &|| run(sizes[1]))]);
}

pub fn all() {
    small_and_large("A request that awaits a limited workload", "waiting", [100, 10_000], nested);
    small_and_large("Dropping a request whose closure waits", "waiters", [0, MANY], dropping);
    small_and_large(
        "Waiters expire: another pipeline's longest call",
        "waiters",
        [100, MANY],
        |it| settled_expiry(it).0,
    );
    small_and_large(
        "Waiters expire: another lane's expiry is late by",
        "waiters",
        [100, MANY],
        |it| settled_expiry(it).1,
    );
    small_and_large(
        "An expiry under a watchdog, after a burst",
        "in the burst",
        [0, MANY],
        after_burst,
    );
    small_and_large("The longest call during a dump", "pipelines", [10, 1_000], dump);
    small_and_large("A call in a busy Fair pipeline", "workloads", [10, 1_000], fair);
    small_and_large("Busy CPUs: the longest call beside workers", "nice", [0, 10], |it| {
        niced(it, false)
    });
    small_and_large("Busy CPUs: the longest submission to workers", "nice", [0, 10], |it| {
        niced(it, true)
    });
}

fn nested(waiting: usize) -> f64 {
    const REQUESTS: usize = 20_000;
    let manager = WorkloadManager::builder()
        .add_pipeline("api", |p| p.max_concurrent(MANY).max_queue_depth(MANY))
        .add_workload("query", |w| w.pipeline("api").max_concurrent(4))
        .build()
        .unwrap();
    let (api, query) =
        (manager.pipeline_named("api").unwrap(), manager.workload_named("query").unwrap());
    let request = || api.run(async { query.run(yield_now()).await.unwrap() });
    pools::tokio(1).block_on(async {
        let began = Instant::now();
        let requests = futures_util::stream::repeat_with(request).take(REQUESTS);
        requests.buffer_unordered(waiting).for_each(async |result| result.unwrap()).await;
        per_task(began.elapsed(), REQUESTS)
    })
}

fn dropping(unrelated: usize) -> f64 {
    const REQUESTS: usize = 20;
    let (_, [full, other]) = pipelines(builder(), ["full", "other"]);
    let _waiters = waiters(&full, 1 + unrelated);
    let time_one = |_| {
        let (full, (queued, is_queued), (end, ended)) =
            (full.clone(), mpsc::channel(), mpsc::channel::<()>());
        let closure = move || {
            let _work = submitted(full.run(async {}));
            queued.send(()).unwrap();
            ended.recv().unwrap_or_default();
        };
        let request = submitted(other.run(async { other.spawn(closure).await }));
        is_queued.recv().unwrap();
        let began = Instant::now();
        drop(request);
        (began.elapsed(), end).0
    };
    per_task((0..REQUESTS).map(time_one).sum(), REQUESTS)
}

/// glibc takes milliseconds to merge what a large round has freed, and does so in the next round.
fn settled_expiry(count: usize) -> (f64, f64) {
    expiry(1);
    expiry(count)
}

fn expiry(count: usize) -> (f64, f64) {
    let builder = builder().add_pipeline("far", |p| p.lane(Lane::WillBlock).max_concurrent(1));
    let (_, [full, other, far]) = pipelines(builder, ["full", "other", "far"]);
    let due = Instant::now() + Duration::from_millis(600);
    let until =
        |pipeline: &Pipeline, at| pipeline.with_context(CallContext::new().with_deadline(at));
    let _waiters = (waiters(&full, 1), waiters(&far, 1), waiters(&until(&full, due), count));
    let (far_due, mut lateness) = (due + Duration::from_millis(1), Duration::ZERO);
    let stall = longest(
        || take_free_slot(&other),
        || {
            until(&far, far_due).spawn(|| ()).wait().unwrap_err();
            lateness = far_due.elapsed();
            thread::sleep(Duration::from_millis(100));
        },
    );
    assert_eq!(full.stats().expired, count as u64);
    (stall, per_task(lateness, 1))
}

fn after_burst(burst: usize) -> f64 {
    const EXPIRIES: usize = 1_000;
    let clock = workload::ManualClock::new();
    let builder =
        builder().clock(&clock).lane(Lane::BestEffort, |l| l.watchdog(Duration::from_secs(1)));
    let (_, [full]) = pipelines(builder, ["full"]);
    let _holder = waiters(&full, 1);
    drop(waiters(&full, burst));
    let (began, step) = (Instant::now(), Duration::from_millis(1));
    for _ in 0..EXPIRIES {
        let _waiter =
            waiters(&full.with_context(CallContext::new().with_deadline(clock.now() + step)), 1);
        clock.advance(step);
    }
    per_task(began.elapsed(), EXPIRIES)
}

fn dump(count: usize) -> f64 {
    let names = Vec::from_iter((0..count).map(|number| number.to_string()));
    let builder = names.iter().fold(builder(), |builder, name| builder.add_pipeline(name, |p| p));
    let (manager, [other]) = pipelines(builder, ["other"]);
    names.iter().for_each(|name| take_free_slot(&manager.pipeline_named(name).unwrap()));
    longest(|| take_free_slot(&other), || (0..2_000 / count).for_each(|_| drop(manager.dump())))
}

fn fair(count: usize) -> f64 {
    const CALLS: usize = 20_000;
    let names = Vec::from_iter((0..count).map(|number| number.to_string()));
    let builder = builder().pipeline("full", |p| p.queue(QueueDiscipline::Fair));
    let builder =
        names.iter().fold(builder, |it, name| it.add_workload(name, |w| w.pipeline("full")));
    let manager = builder.build().unwrap();
    let workloads = Vec::from_iter(names.iter().map(|it| manager.workload_named(it).unwrap()));
    let caller = async |workload: &workload::Workload| {
        for _ in 0..CALLS / 1_000 {
            workload.run(yield_now()).await.unwrap();
        }
    };
    let callers: FuturesUnordered<_> = workloads.iter().cycle().take(1_000).map(caller).collect();
    let began = Instant::now();
    pools::tokio(1).block_on(callers.count());
    per_task(began.elapsed(), CALLS)
}

/// Workers run a stream of closures while every core is busy with something else.
fn niced(nice: usize, submits_to_them: bool) -> f64 {
    let builder = builder().lane(Lane::BestEffort, |l| l.nice(nice as u8));
    let (_, [full, other]) = pipelines(builder, ["full", "other"]);
    let until = Instant::now() + Duration::from_millis(200);
    let call = || if submits_to_them { full.execute(drop, || ()) } else { take_free_slot(&other) };
    (0..MANY)
        .for_each(|_| full.execute(drop, || (0..500).for_each(|it| _ = std::hint::black_box(it))));
    longest(call, || {
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().unwrap().get() {
                scope.spawn(|| while Instant::now() < until {});
            }
        });
    })
}
