//! A live, read-only page about a manager, as an axum router.
//!
//! The page shows names, routes, tenants, partitions and settings to whoever can reach it, so put it behind your own
//! authentication. It loads nothing from any other origin, and costs nothing while nobody looks.
//!
//! # `data.json`
//!
//! Times are in seconds. Keys may be added.
//!
//! | List | Each item has |
//! |---|---|
//! | `lanes` | `name`, `running`, `queued`, `limit`, `threads`, `peak_threads` |
//! | `pipelines` | `name`, `description`, `lane`, `queue`, `core_threads`, `max_queue_depth`, `max_latency`, `limits` (its time-out, rates and costs, as text), `overloaded`, `observed`, `most_threads`, `binding_limit`, `last_end`, `more_tenants`, `more_partitions`, `stats`, and the next seven rows |
//! | ↳ `workloads` | `name`, `elastic`, `observed`, `limits`, `open_breakers`, `partitions`, `stats`. The first is work submitted to the pipeline itself. |
//! | ↳ `limited_routes` | `name`, `running`, `limit`. At most ten. |
//! | ↳ `longest_running`, `longest_waiting` | `name`, `consumer`, `tenant`, `elapsed`. At most ten each. |
//! | ↳ `overloads` | `began`, `ended`, `ongoing`, `refusals` as pairs of outcome and count, `tenants`, `partitions`, and the adaptive layer's `limit_changes` |
//! | ↳ `observed_overloads` | `began`, `ended`, `ongoing`, `would_refuse`, `longest_wait` |
//! | ↳ `routes` | `name`, `requests`, `refused`, for the adaptive layer |
//! | ↳ `tenants`, `partitions` | `name`, `calls`, `slot_time`, `refused` |
//! | `changes` | `at`, `call`, `accepted`, `details` |
//! | `strategies` | `name`, `pipeline`, `instances`, `jobs` by mode |
//! | `mappings` | `kind` (`route` or `key`), `pattern`, `pipeline`, `workload`, `hit` |
//!
//! `process` has `id`, `pid`, `uptime` and `now`. Compare counts only under one `id`. `advice` has `file` and
//! `warnings`, and is up to five seconds old. `failed_reload` is a change or null, `default_pipeline` a name or null,
//! and `unmapped_requests` a count. Moments are in seconds since the Unix epoch.
//!
//! `stats` has the fields of `Stats`, and `outcomes` by their names in `docs/operating.md`. Its `wait_time`, `run_time` and
//! `executor_delay` have `p50`, `p90`, `p99` and `max` over the last 30 to 60 seconds, and `count` and `sum` since start-up.

mod advice;
mod json;

use std::sync::Arc;

use axum::Router;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use workload_runtime::WorkloadManager;

use self::advice::RecentAdvice;

const PAGE: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/timeline.js"),
    include_str!("page/processes.js"),
    include_str!("page/routes.js"),
    include_str!("page/filter.js"),
    include_str!("page/charts.js"),
    include_str!("page/summary.js"),
    include_str!("page/cards.js"),
    include_str!("page/tables.js"),
    include_str!("page/advice.js"),
    include_str!("page/page.js"),
    include_str!("page/main.js"),
);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

/// Serves the page at `/`, and its data at `/data.json`. Mount it under any prefix.
///
/// `nest_service` answers with and without a slash after the prefix; `nest` only as it is written.
///
/// ```
/// let dashboard = workload::dashboard::router(workload::manager());
/// let app: axum::Router = axum::Router::new().nest_service("/admin/workload", dashboard);
/// ```
pub fn router<S: Clone + Send + Sync + 'static>(manager: &WorkloadManager) -> Router<S> {
    let (manager, advice) = (manager.clone(), Arc::<RecentAdvice>::default());
    let data = async move || {
        let snapshot = manager.snapshot();
        let advice = advice.get(&manager, &snapshot).await;
        respond("application/json", json::of(&snapshot, advice.as_deref()).to_string())
    };
    Router::new().route("/", get(page)).route("/data.json", get(data))
}

/// The page names its parts by a query alone: the one kind of link that holds under any prefix,
/// with or without a final slash, and behind a proxy that rewrites paths.
async fn page(uri: Uri) -> impl IntoResponse {
    match uri.query() {
        Some("part=style") => respond("text/css; charset=utf-8", STYLE),
        Some("part=script") => respond("text/javascript; charset=utf-8", SCRIPT),
        _ => respond("text/html; charset=utf-8", PAGE),
    }
}

fn respond(content_type: &'static str, body: impl IntoResponse) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body)
}
