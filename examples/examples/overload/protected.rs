//! The server with `workload`. The annotated functions are its handlers.

use axum::Router;
use axum::routing::{get, post};
use workload::http::WorkloadLayer;
use workload::{pipeline_config, static_workload};

use crate::work;

/// One thread per CPU, at a low priority. What cannot start within 50 ms is refused.
#[pipeline_config(lane = CpuIntense, max_latency = "50ms")]
struct Passwords;

#[pipeline_config(lane = WillBlock)]
struct Database;

#[static_workload(pipeline = Passwords, routes = ["POST /login"])]
fn login(password: String) -> String {
    work::check_password(&password)
}

#[static_workload(pipeline = Database, routes = ["GET /profile"])]
fn profile() -> &'static str {
    work::look_up_profile()
}

pub fn routes() -> Router {
    Router::new().route("/login", post(login)).route("/profile", get(profile))
}

pub fn app() -> Router {
    routes().layer(WorkloadLayer::new())
}
