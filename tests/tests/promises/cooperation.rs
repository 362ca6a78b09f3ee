//! A loop of calls that need no wait leaves its executor's other tasks a turn.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tower::{Layer, ServiceExt, service_fn};
use workload::http::WorkloadLayer;
use workload::{Pipeline, Run, WorkloadManager};
use workload_tests::{one_pipeline, poll_once};

/// Repeats `call` on one thread, beside a task that only needs to be polled.
async fn assert_takes_turns(mut call: impl AsyncFnMut()) {
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_run);
    tokio::spawn(async move { flag.store(true, Ordering::SeqCst) });
    for _ in 0..1000 {
        call().await;
    }
    assert!(has_run.load(Ordering::SeqCst), "the other task never ran");
}

fn full_pipeline() -> (WorkloadManager, Pipeline, Run<impl Future<Output = ()> + Unpin>) {
    let (manager, p) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(0).routes(["/"]));
    let mut holder = p.run(pending());
    assert!(poll_once(&mut holder).is_pending());
    (manager, p, holder)
}

#[tokio::test]
async fn refused_futures_closures_and_requests() {
    let (manager, p, _holder) = full_pipeline();
    assert_takes_turns(async || assert!(p.run(ready(())).await.is_err())).await;
    assert_takes_turns(async || assert!(p.spawn(|| ()).await.is_err())).await;

    let inner = service_fn(async |_| Ok::<_, Infallible>(http::Response::new(String::new())));
    let service = WorkloadLayer::with_manager(&manager).layer(inner);
    let call = || service.clone().oneshot(http::Request::new(()));
    assert_takes_turns(async || assert_eq!(call().await.unwrap().status(), 503)).await;
}

#[tokio::test]
async fn ready_futures_and_closures() {
    let manager = WorkloadManager::builder().inline().add_pipeline("p", |p| p).build().unwrap();
    let p = manager.pipeline_named("p").unwrap();
    assert_takes_turns(async || p.run(ready(())).await.unwrap()).await;
    assert_takes_turns(async || p.spawn(|| ()).await.unwrap()).await;
    assert_eq!((p.stats().submitted, p.stats().completed), (2000, 2000));
}

#[tokio::test]
async fn a_select_of_ready_calls() {
    let (_manager, p) = one_pipeline(|p| p);
    assert_takes_turns(async || {
        tokio::select! {
            _ = p.run(ready(())) => {}
            _ = p.run(ready(())) => {}
            _ = p.run(ready(())) => {}
        }
    })
    .await;
}

#[tokio::test]
async fn a_time_out_ends_a_loop_of_ready_calls() {
    let (_manager, p) = one_pipeline(|p| p);
    let nearly_endless = async {
        for _ in 0..20_000_000 {
            p.run(ready(())).await.unwrap();
        }
    };
    assert!(tokio::time::timeout(Duration::from_millis(1), nearly_endless).await.is_err());
}

#[tokio::test]
async fn calls_that_are_dropped_at_their_turn_do_not_stop_later_ones() {
    let (_manager, p) = one_pipeline(|p| p);
    for _ in 0..1000 {
        let _ = futures_util::poll!(p.run(ready(())));
    }
    assert!(p.stats().completed > 900, "{:?}", p.stats());
}

#[tokio::test]
async fn a_flood_of_refusals_is_submitted_in_order() {
    let (_manager, p, _holder) = full_pipeline();
    for count in 2..1000 {
        let _ = futures_util::poll!(p.run(ready(())));
        assert_eq!(p.stats().submitted, count);
    }
}

#[test]
fn a_caller_with_no_task_to_come_back_to_always_gets_its_result() {
    let (_manager, p) = one_pipeline(|p| p);
    assert!((0..1000).all(|_| p.run(ready(())).now_or_never().is_some()));
}
