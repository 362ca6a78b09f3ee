//! What a closure costs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use futures_util::future::join_all;
use tokio::runtime::Runtime;
use workload::{CallContext, Lane, WorkloadManager};

use crate::measure::{Countdown, compare, flood, in_tasks, per_task};
use crate::pools::{self, REQUEST, TASKS};

pub const SUBMITTERS: [usize; 2] = [1, 4];

fn flood_manager(manager: &WorkloadManager, submitters: usize) -> f64 {
    flood(TASKS, submitters, |countdown| pools::execute(manager, countdown))
}

pub fn execute() {
    let (manager, tokio, rayon) = (pools::manager(2), pools::tokio(2), pools::rayon(2));
    let (threadpool, channel) = (threadpool::ThreadPool::new(2), pools::channel(2));
    for n in SUBMITTERS {
        compare(
            &format!("Closures that nobody awaits: 2 workers, {n} submitting"),
            &[
                ("workload execute", &|| flood_manager(&manager, n)),
                ("spawn_blocking", &|| flood(TASKS, n, |it| pools::spawn_blocking(&tokio, it))),
                ("rayon spawn", &|| flood(TASKS, n, |it| rayon.spawn(|| it.tick()))),
                ("threadpool", &|| flood(TASKS, n, |it| threadpool.execute(|| it.tick()))),
                ("crossbeam channel", &|| {
                    flood(TASKS, n, |it| channel.send(Box::new(|| it.tick())).unwrap())
                }),
            ],
        );
    }
}

/// `callers` tasks on two threads each submit `at_once` closures, await them all, and repeat.
fn await_batches<F>(
    callers: usize,
    at_once: usize,
    spawn: impl Fn() -> F + Send + Clone + 'static,
) -> f64
where
    F: Future<Output: Send> + Send,
{
    let batches = if callers * at_once == 1 { 2_000 } else { 600 };
    let elapsed = in_tasks(&pools::executor(), callers, || {
        let spawn = spawn.clone();
        async move {
            for _ in 0..batches {
                let batch = Vec::from_iter((0..at_once).map(|_| spawn()));
                black_box(join_all(batch).await);
            }
        }
    });
    per_task(elapsed, batches * at_once * callers)
}

pub fn awaited() {
    let manager: &WorkloadManager = Box::leak(Box::new(pools::manager(2)));
    let tokio: &Runtime = Box::leak(Box::new(pools::tokio(2)));
    for (how, callers, at_once) in
        [("64 under join_all", 1, 64), ("from 64 tasks", 64, 1), ("one at a time", 1, 1)]
    {
        compare(
            &format!("Awaited closures, {how}: 2 workers"),
            &[
                ("workload submit", &|| {
                    await_batches(callers, at_once, || manager.submit(&REQUEST, || 1))
                }),
                ("spawn_blocking", &|| {
                    await_batches(callers, at_once, || tokio.spawn_blocking(|| 1))
                }),
            ],
        );
    }
    let stats = manager.pipeline_named("bench").unwrap().stats();
    assert_eq!(stats.completed, stats.submitted);
}

pub fn workers() {
    for (workers, n) in [16, 256].into_iter().flat_map(|workers| SUBMITTERS.map(|n| (workers, n))) {
        let (manager, tokio) = (pools::manager(workers), pools::tokio(workers));
        compare(
            &format!("Closures that nobody awaits: {workers} workers, {n} submitting"),
            &[
                ("workload execute", &|| flood_manager(&manager, n)),
                ("spawn_blocking", &|| flood(TASKS, n, |it| pools::spawn_blocking(&tokio, it))),
            ],
        );
    }
}

pub fn size() {
    fn with_idle_pipelines(routes_each: usize) -> WorkloadManager {
        let builder = (0..1000).fold(pools::builder(2), |builder, index| {
            let route = |part| format!("/api/service-{index}/{{id}}/part-{part}");
            builder.add_pipeline(&format!("idle-{index}"), |it| {
                it.lane(Lane::WillBlock).routes((0..routes_each).map(route))
            })
        });
        builder.build().unwrap()
    }
    let (large, unrouted) = (with_idle_pipelines(10), with_idle_pipelines(0));
    let (small, tokio) = (pools::manager(2), pools::tokio(2));
    for n in SUBMITTERS {
        compare(
            &format!("Beside 1,000 idle pipelines and 10,000 routes: 2 workers, {n} submitting"),
            &[
                ("workload execute", &|| flood_manager(&large, n)),
                ("workload execute, 1 route", &|| flood_manager(&unrouted, n)),
                ("workload execute, 1 pipeline", &|| flood_manager(&small, n)),
                ("spawn_blocking", &|| flood(TASKS, n, |it| pools::spawn_blocking(&tokio, it))),
            ],
        );
    }
}

pub fn trickle() {
    fn cpu_time(submit: impl Fn(&'static Countdown)) -> f64 {
        const TASKS: usize = 200;
        let (countdown, ended) = Countdown::new(TASKS);
        let began = ProcessTime::now();
        for _ in 0..TASKS {
            submit(countdown);
            std::thread::sleep(Duration::from_millis(1));
        }
        ended.recv().unwrap();
        per_task(began.elapsed(), TASKS)
    }
    let (manager, tokio) = (pools::manager(2), pools::tokio(2));
    compare(
        "CPU time of the process per task, at about 1,000 tasks a second",
        &[
            ("workload execute", &|| cpu_time(|it| pools::execute(&manager, it))),
            ("spawn_blocking", &|| cpu_time(|it| pools::spawn_blocking(&tokio, it))),
            ("only the sleep", &|| cpu_time(Countdown::tick)),
        ],
    );
}

pub fn comparator() {
    /// Fills a paused lane with closures of random priorities, and lets one thread drain it.
    fn drain(manager: &WorkloadManager, waiting: usize) -> f64 {
        let (lane, pipeline) =
            (manager.lane(Lane::WillBlock), manager.pipeline_named("bench").unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let with_priority =
            |_| pipeline.with_context(CallContext::new().with_priority(random.i32(..)));
        let handles: Vec<_> = (0..waiting).map(with_priority).collect();
        let (countdown, ended) = Countdown::new(waiting);
        lane.set_max_running(0);
        let began = Instant::now();
        handles.iter().for_each(|it| it.execute(|error| panic!("{error}"), || countdown.tick()));
        lane.set_max_running(1);
        ended.recv().unwrap();
        per_task(began.elapsed(), waiting)
    }
    let (plain, ordered, cleared) = (pools::manager(2), pools::manager(2), pools::manager(2));
    for manager in [&ordered, &cleared] {
        manager.lane(Lane::WillBlock).set_comparator(|a, b| b.priority.cmp(&a.priority));
    }
    compare(
        "Submitting and running behind a comparator",
        &[
            ("none, 100,000 waiting", &|| drain(&plain, 100_000)),
            ("1,000 waiting", &|| drain(&ordered, 1_000)),
            ("10,000 waiting", &|| drain(&ordered, 10_000)),
            ("100,000 waiting", &|| drain(&ordered, 100_000)),
        ],
    );
    cleared.lane(Lane::WillBlock).clear_comparator();
    plain.lane(Lane::WillBlock).set_max_running(512);
    compare(
        "After a policy is cleared: 2 workers, 1 submitting",
        &[
            ("never set", &|| flood_manager(&plain, 1)),
            ("set and cleared", &|| flood_manager(&cleared, 1)),
        ],
    );
}
