//! What the slot of a future costs, beside tokio's `Semaphore`.

use std::future::poll_fn;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use governor::{Quota, RateLimiter};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use workload::{CallContext, Pipeline, QueueDiscipline, WorkloadManager};

use crate::measure::{compare, in_tasks, on_threads, per_task};
use crate::pools::{self, TASKS};

const SLOTS: usize = 8;

fn pipeline(queue: QueueDiscipline) -> Pipeline {
    let builder =
        WorkloadManager::builder().add_pipeline("p", |p| p.max_concurrent(SLOTS).queue(queue));
    builder.build().unwrap().pipeline_named("p").unwrap()
}

fn repeat(step: impl AsyncFn()) -> f64 {
    pools::tokio(1).block_on(async {
        let began = Instant::now();
        for _ in 0..TASKS {
            step().await;
        }
        per_task(began.elapsed(), TASKS)
    })
}

fn run_empty(pipeline: &Pipeline) -> f64 {
    repeat(async || pipeline.run(async { black_box(()) }).await.unwrap())
}

pub fn free() {
    use QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
    let [fifo, priority, fair, lifo] = [Fifo, Priority, Fair, AdaptiveLifo].map(pipeline);
    let fair = fair.with_context(CallContext::new().with_tenant("tenant"));
    let timed = fifo.with_context(CallContext::new().with_timeout(Duration::from_secs(3600)));
    let builder = WorkloadManager::builder().add_pipeline("p", |p| p);
    let manager = builder.add_workload("w", |w| w.pipeline("p").elastic()).build().unwrap();
    let (elastic, semaphore) = (manager.workload_named("w").unwrap(), Semaphore::new(SLOTS));
    compare(
        "A free async slot",
        &[
            ("tokio Semaphore", &|| repeat(async || drop(black_box(semaphore.acquire().await)))),
            ("Fifo", &|| run_empty(&fifo)),
            ("Fifo, deadline", &|| run_empty(&timed)),
            ("Fifo, elastic", &|| {
                repeat(async || elastic.run(async { black_box(()) }).await.unwrap())
            }),
            ("Priority", &|| run_empty(&priority)),
            ("AdaptiveLifo", &|| run_empty(&lifo)),
            ("Fair, tenant", &|| run_empty(&fair)),
        ],
    );
}

/// Nothing listens at the address, so the replica has its floor. A submission takes the same path with a store.
pub fn in_fleet() {
    let (lost, is_lost) = std::sync::mpsc::channel();
    let builder = WorkloadManager::builder()
        .fleet_url("redis://127.0.0.1:1")
        .on_incident(move |_| _ = lost.send(()));
    let manager = builder
        .add_pipeline("p", |p| p.max_concurrent(SLOTS).fleet(true).fleet_floor(SLOTS))
        .build()
        .unwrap();
    is_lost.recv().unwrap();
    let (local, shared) = (pipeline(QueueDiscipline::Fifo), manager.pipeline_named("p").unwrap());
    compare(
        "A free slot of a fleet",
        &[("local", &|| run_empty(&local)), ("fleet", &|| run_empty(&shared))],
    );
}

/// The rate is never reached. Work that is pending once has to arm its time-out.
pub fn metered() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    let builder = WorkloadManager::builder().add_pipeline("p", |p| {
        p.max_concurrent(SLOTS).rate("1000000000/s").burst(1000).timeout(TIMEOUT)
    });
    let (pipeline, semaphore) =
        (builder.build().unwrap().pipeline_named("p").unwrap(), Semaphore::new(SLOTS));
    let rate = RateLimiter::direct(Quota::per_second(1_000_000_000.try_into().unwrap()));
    for (title, is_pending) in [("at once", false), ("at its second poll", true)] {
        let work = || {
            let mut is_pending = is_pending;
            poll_fn(move |cx| match std::mem::take(&mut is_pending) {
                true => (cx.waker().wake_by_ref(), Poll::Pending).1,
                false => Poll::Ready(()),
            })
        };
        let by_hand = async || {
            let _permit = semaphore.acquire().await;
            rate.until_ready().await;
            tokio::time::timeout(TIMEOUT, work()).await.unwrap();
        };
        compare(
            &format!("A rate and a time-out, on work that ends {title}"),
            &[
                ("Semaphore, governor, timeout", &|| repeat(by_hand)),
                ("workload", &|| repeat(async || pipeline.run(work()).await.unwrap())),
            ],
        );
    }
}

pub fn contended() {
    const CALLERS: usize = 512;
    const CALLS: usize = 200;
    let (runtime, semaphore) = (pools::executor(), Arc::new(Semaphore::new(SLOTS)));
    let with_semaphore = || {
        let semaphore = Arc::clone(&semaphore);
        async move {
            for _ in 0..CALLS {
                let _permit = semaphore.acquire().await;
                yield_now().await;
            }
        }
    };
    let with = |pipeline: &Pipeline| {
        let each = || {
            let pipeline = pipeline.clone();
            async move {
                for _ in 0..CALLS {
                    pipeline.run(yield_now()).await.unwrap();
                }
            }
        };
        per_task(in_tasks(&runtime, CALLERS, each), CALLERS * CALLS)
    };
    use QueueDiscipline::{Fair, Fifo, Priority};
    let [fifo, priority, fair] = [Fifo, Priority, Fair].map(pipeline);
    compare(
        "512 tasks on 8 slots and two threads",
        &[
            ("tokio Semaphore", &|| {
                per_task(in_tasks(&runtime, CALLERS, with_semaphore), CALLERS * CALLS)
            }),
            ("Fifo", &|| with(&fifo)),
            ("Priority", &|| with(&priority)),
            ("Fair", &|| with(&fair)),
        ],
    );
}

/// Two threads slow each other down if they write a common cache line.
pub fn apart() {
    let manager = || {
        let builder = WorkloadManager::builder().add_pipeline("a", |p| p);
        builder.add_pipeline("b", |p| p).build().unwrap()
    };
    let (one, other) = (manager(), manager());
    let on_two_threads = |pipelines: [(&WorkloadManager, &str); 2]| {
        let pipelines = pipelines.map(|(manager, name)| manager.pipeline_named(name).unwrap());
        let next = AtomicUsize::new(0);
        let each = || _ = run_empty(&pipelines[next.fetch_add(1, Ordering::Relaxed)]);
        per_task(on_threads(2, each, || ()), TASKS)
    };
    compare(
        "Two threads, each taking free slots",
        &[
            ("two managers", &|| on_two_threads([(&one, "a"), (&other, "a")])),
            ("two pipelines", &|| on_two_threads([(&one, "a"), (&one, "b")])),
            ("one pipeline", &|| on_two_threads([(&one, "a"), (&one, "a")])),
        ],
    );
}

/// Stands for a call to a backend: it waits once, and computes for 20 µs.
async fn call() {
    yield_now().await;
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(20) {}
}

pub fn server() {
    const CONNECTIONS: usize = 64;
    const REQUESTS: usize = 150;
    let (runtime, pipeline) = (pools::executor(), pipeline(QueueDiscipline::Fifo));
    let semaphore = Arc::new(Semaphore::new(SLOTS));
    let with_semaphore = async move || {
        let _permit = semaphore.acquire().await;
        call().await;
    };
    let app = Router::new()
        .route("/workload", get(async move || pipeline.run(call()).await.unwrap()))
        .route("/semaphore", get(with_semaphore))
        .route("/unprotected", get(call));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app).into_future());
    let load = |path: &'static str| {
        let client = || async move {
            let request = format!("GET {path} HTTP/1.1\r\nhost: bench\r\n\r\n");
            let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), [0; 512]);
            for _ in 0..REQUESTS {
                stream.write_all(request.as_bytes()).await.unwrap();
                let length = stream.read(&mut answer).await.unwrap();
                assert!(answer[..length].starts_with(b"HTTP/1.1 200"));
            }
        };
        per_task(in_tasks(&runtime, CONNECTIONS, client), CONNECTIONS * REQUESTS)
    };
    compare(
        "A request to axum, whose 20 µs call queues for 8 slots",
        &[
            ("tokio Semaphore", &|| load("/semaphore")),
            ("workload run", &|| load("/workload")),
            ("unprotected", &|| load("/unprotected")),
        ],
    );
}
