//! The same server on `spawn_blocking`: bare, and behind other limiters on its heavy route.

use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post, post_service};
use axum::{BoxError, Router};
use tokio::task::spawn_blocking;
use tower::ServiceBuilder;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd};
use tower_resilience::bulkhead::BulkheadLayer;

use crate::work::{self, cpus};

/// The same patience as the `workload` set-up has.
const MAX_WAIT: Duration = Duration::from_millis(50);

async fn login(password: String) -> String {
    spawn_blocking(move || work::check_password(&password)).await.expect("it does not panic")
}

async fn profile() -> &'static str {
    spawn_blocking(work::look_up_profile).await.expect("it does not panic")
}

async fn refuse(_: impl Into<BoxError>) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}

fn app(login: MethodRouter) -> Router {
    Router::new().route("/login", login).route("/profile", get(profile))
}

fn shed_above(limit: usize, route: MethodRouter) -> MethodRouter {
    let shed = ServiceBuilder::new().layer(HandleErrorLayer::new(refuse)).load_shed();
    route.layer(shed.layer(GlobalConcurrencyLimitLayer::new(limit)))
}

pub fn unprotected() -> Router {
    app(post(login))
}

/// With one slot per CPU and no queue, the CPUs would idle between random arrivals.
pub fn tower_limit() -> Router {
    app(shed_above(2 * cpus(), post(login)))
}

/// An inner limit turns the outer one's spare slots into a queue.
pub fn tower_queue() -> Router {
    app(shed_above(4 * cpus(), post(login).layer(GlobalConcurrencyLimitLayer::new(cpus()))))
}

pub fn bulkhead() -> Router {
    let bulkhead = BulkheadLayer::builder().max_concurrent_calls(cpus());
    let bulkhead = bulkhead.max_wait_duration(MAX_WAIT).build().expect("the limit is above zero");
    let layers = ServiceBuilder::new().layer(HandleErrorLayer::new(refuse)).layer(bulkhead);
    app(post_service(layers.service(login.with_state(()))))
}

pub fn adaptive() -> Router {
    let aimd = Aimd::builder().initial_limit(2 * cpus()).min_limit(cpus()).max_limit(16 * cpus());
    let aimd = aimd.latency_threshold(MAX_WAIT).build().expect("the limits are in order");
    let shed = ServiceBuilder::new().layer(HandleErrorLayer::new(refuse)).load_shed();
    let layers = shed.layer(AdaptiveLimiterLayer::new(aimd));
    app(post_service(layers.service(login.with_state(()))))
}
