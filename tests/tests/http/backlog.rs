//! A mapped pipeline sees the backlog of an executor whose handlers never await.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::Request;
use tokio::task::JoinSet;
use tower::ServiceExt;
use workload::http::WorkloadLayer;
use workload::{ManualClock, PipelineSettings, Stats};

use crate::site::api;

/// Twenty requests one by one, and then twenty at once.
async fn after_a_burst(
    computes_for: Duration,
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> Stats {
    let clock = ManualClock::new();
    let manager = api(set).clock(&clock).build().unwrap();
    let app = Router::new()
        .route("/api", get(async move || clock.advance(computes_for)))
        .layer(WorkloadLayer::with_manager(&manager));
    let call = || app.clone().oneshot(Request::get("/api").body(Body::empty()).unwrap());
    for _ in 0..20 {
        assert_eq!(call().await.unwrap().status(), 200);
    }
    JoinSet::from_iter((0..20).map(|_| call())).join_all().await;
    manager.pipeline_named("p").unwrap().stats()
}

const MILLISECOND: Duration = Duration::from_millis(1);

#[tokio::test]
async fn max_concurrent_bounds_it() {
    let stats = after_a_burst(MILLISECOND, |p| p.max_concurrent(4)).await;
    assert_eq!((stats.completed, stats.rejected), (24, 16));
    assert!(stats.executor_delay.max >= 3 * MILLISECOND, "{stats:?}");
}

#[tokio::test]
async fn max_latency_bounds_it() {
    let stats = after_a_burst(MILLISECOND, |p| p.max_queue_depth(99).max_latency(5 * MILLISECOND));
    let stats = stats.await;
    assert_eq!((stats.completed, stats.expired), (25, 15));
}

#[tokio::test]
async fn handlers_that_compute_next_to_nothing_are_not_refused_for_it() {
    let stats = after_a_burst(Duration::from_micros(20), |p| p).await;
    assert_eq!((stats.completed, stats.executor_delay.max), (40, Duration::ZERO));
}
