//! A handler is not blamed for the time in which other threads keep its executor from the CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::FutureExt;
use http::Request;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use tower::ServiceExt;
use workload::WorkloadManager;
use workload::http::WorkloadLayer;
use workload_tests::receive;

const LONG: Duration = Duration::from_millis(250);

#[test]
fn only_the_handler_that_blocks_is_an_incident() {
    let (tell, incidents) = mpsc::channel();
    let builder = WorkloadManager::builder().on_incident(move |it| drop(tell.send(it.to_string())));
    let manager = builder.build().unwrap();
    let gives_way = async || {
        let began = Instant::now();
        while began.elapsed() < LONG {
            thread::yield_now();
        }
    };
    let app = Router::new()
        .route("/starved", get(gives_way))
        .route("/blocks", get(async || thread::sleep(LONG)))
        .layer(WorkloadLayer::with_manager(&manager).adaptive());
    let ask =
        |path| app.clone().oneshot(Request::get(path).body(Body::empty()).unwrap()).now_or_never();

    let (mut cpu, is_over) = (CpuSet::new(), AtomicBool::new(false));
    cpu.set(sched_getcpu());
    sched_setaffinity(None, &cpu).unwrap();
    thread::scope(|scope| {
        (0..8).for_each(|_| {
            drop(scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop()
                }
            }))
        });
        let answer = ask("/starved");
        is_over.store(true, Relaxed);
        assert!(answer.is_some());
    });
    assert!(ask("/blocks").is_some());
    assert!(receive(&incidents).contains("GET /blocks"));
}
