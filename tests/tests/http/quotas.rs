//! Rates, time-outs, breakers, costs and partitions behind the layer.

use std::time::Duration;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use workload::{Builder, Error, WorkloadSettings};

use crate::site::{Site, api};

fn with_workload(set: impl FnOnce(WorkloadSettings) -> WorkloadSettings) -> Builder {
    api(|p| p.max_concurrent(8)).add_workload("w", |w| set(w.pipeline("p").routes(["/api/w"])))
}

#[test]
fn a_rate_answers_429_and_a_time_out_504() {
    let site = Site::new(api(|p| p.rate("1/min").timeout(Duration::from_secs(2))));
    let hung = site.hold("GET /api");
    site.clock.advance(Duration::from_secs(2));
    assert_eq!(hung.answer().status, 504);
    let answer = site.ask("GET /api");
    assert_eq!((answer.status, answer.header("retry-after")), (429, Some("58")));
}

#[test]
fn only_server_errors_open_a_breaker() {
    let site = Site::with(with_workload(|w| w.breaker(true)), |app, layer| {
        let status = async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap();
        app.route("/api/w/{code}", get(status)).layer(layer)
    });
    (0..30).for_each(|_| assert_eq!(site.status("GET /api/w/404"), 404));
    (0..30).for_each(|_| assert_eq!(site.status("GET /api/w/500"), 500));
    let answer = site.ask("GET /api/w/200");
    assert_eq!((answer.status, answer.header("retry-after")), (503, Some("5")));
}

#[test]
fn cost_and_partition_come_from_the_head() {
    let site = Site::with(with_workload(|w| w.max_concurrent(1).max_cost(20)), |app, layer| {
        let layer = layer.cost(|head| head.uri.path().len() as u64);
        app.layer(layer.partition(|head| head.uri.query().unwrap_or_default().to_owned()))
    });
    let _held = site.hold("GET /api/w?a");
    let requests = ["GET /api/w?a", "GET /api/w?b", "GET /api/w/costs/more?b"];
    assert_eq!(requests.map(|request| site.status(request)), [503, 200, 503]);
}

#[workload::static_workload(lane = BestEffort, rate = "1/min", max_latency = "1s")]
async fn metered() {}

#[test]
fn an_applications_own_error_keeps_the_status_and_retry_after() {
    struct Busy(Error);

    impl IntoResponse for Busy {
        fn into_response(self) -> Response {
            (self.0.http_status(), self.0.http_headers(), "try later").into_response()
        }
    }

    let site = Site::with(api(|p| p), |app, layer| {
        let handler = async || metered().await.map_err(Busy);
        app.route("/own", get(handler)).layer(layer)
    });
    assert_eq!(site.status("GET /own"), 200);
    let answer = site.ask("GET /own");
    assert_eq!((answer.status, answer.header("retry-after")), (429, Some("60")));
    assert_eq!(answer.body(), "try later");
}
