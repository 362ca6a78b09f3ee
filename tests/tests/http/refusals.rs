//! What a client is told.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use workload::{CallContext, Error, QueueDiscipline, RequestType, WorkloadManager};
use workload_tests::assert_at_rest;

use crate::site::{Site, api};

#[test]
fn a_refusal_is_an_empty_503_with_retry_after() {
    let builder = api(|p| p).add_workload("secret", |w| w.pipeline("p").routes(["/api/x"]));
    let site = Site::new(builder);
    let _held = site.hold("GET /api");
    let answer = site.ask("GET /api/x");
    assert_eq!((answer.status, answer.header("retry-after")), (503, Some("1")));
    let mut names: Vec<_> = answer.head.lines().filter_map(|it| it.split_once(": ")).collect();
    names.retain(|(name, _)| !["connection", "content-length", "date"].contains(name));
    assert_eq!(names, [("retry-after", "1")]);
    assert_eq!(answer.body(), "");
}

#[test]
fn a_refusal_comes_before_the_body_is_read() {
    let echo = post(async |body: String| body);
    let site = Site::with(api(|p| p), |app, layer| app.route("/api/echo", echo).layer(layer));
    let upload = "POST /api/echo\ncontent-length: 1000000\nexpect: 100-continue";
    let held = site.hold("GET /api");
    assert_eq!(site.status(upload), 503);

    site.door.let_through(1);
    held.answer();
    assert_eq!(site.status(upload), 100, "an admitted request is asked for its body");
}

/// Shows the pipeline one request of this length.
fn teach_run_time(site: &Site, run_time: Duration) {
    let call = site.hold("GET /api");
    site.clock.advance(run_time);
    site.door.let_through(1);
    assert_eq!(call.answer().status, 200);
}

#[test]
fn retry_after_is_the_time_that_the_queue_needs_rounded_up() {
    for (limit, depth, seconds) in [(1, 0, "3"), (1, 3, "10"), (2, 3, "5")] {
        let site = Site::new(api(|p| p.max_concurrent(limit).max_queue_depth(depth)));
        teach_run_time(&site, Duration::from_millis(2400));
        let mut calls: Vec<_> = (0..limit).map(|_| site.hold("GET /api")).collect();
        calls.extend((0..depth).map(|_| site.enqueue("GET /api")));
        assert_eq!(site.ask("GET /api").header("retry-after"), Some(seconds), "{limit}, {depth}");
    }
}

#[test]
fn retry_after_counts_only_the_work_ahead_of_the_request() {
    let builder = api(|p| p.queue(QueueDiscipline::Priority).max_queue_depth(3));
    let site = Site::with(builder, |app, layer| {
        let priority = |urgent: bool| CallContext::new().with_priority(urgent.into());
        app.layer(layer.context(move |head| priority(head.headers.contains_key("x-urgent"))))
    });
    teach_run_time(&site, Duration::from_secs(10));
    let _calls = (site.hold("GET /api"), [(); 3].map(|()| site.enqueue("GET /api")));

    assert_eq!(site.ask("GET /api").header("retry-after"), Some("40"));
    let urgent_but_late = site.ask("GET /api\nx-urgent: 1\ngrpc-timeout: 0n");
    assert_eq!(urgent_but_late.header("retry-after"), Some("10"));
}

#[test]
fn a_grpc_refusal_is_a_status_with_a_pushback() {
    let site = Site::new(api(|p| p));
    teach_run_time(&site, Duration::from_millis(2400));
    let _held = site.hold("GET /api");
    let answer = site.ask("POST /api\ncontent-type: application/grpc-web+proto");
    assert_eq!(answer.status, 200);
    assert_eq!(answer.header("content-type"), Some("application/grpc-web+proto"));
    assert_eq!(answer.header("grpc-status"), Some("14"));

    let pushback = |_| {
        let answer = site.ask("POST /api\ncontent-type: application/grpc");
        answer.header("grpc-retry-pushback-ms").unwrap().parse().unwrap()
    };
    let pushbacks: BTreeSet<u32> = (0..20).map(pushback).collect();
    assert!(pushbacks.len() > 1, "all clients would come back together");
    assert!(pushbacks.iter().all(|it| (2400..=3600).contains(it)), "{pushbacks:?}");
}

#[test]
fn a_short_wait_leaves_a_grpc_client_its_own_back_off() {
    for millis in [2, 100, 999] {
        let site = Site::new(api(|p| p));
        teach_run_time(&site, Duration::from_millis(millis));
        let _held = site.hold("GET /api");
        let answer = site.ask("POST /api\ncontent-type: application/grpc");
        assert_eq!(answer.header("grpc-status"), Some("14"));
        assert_eq!(answer.header("grpc-retry-pushback-ms"), None, "{millis} ms");
    }
}

#[test]
fn a_panic_is_a_500_and_its_slot_comes_back() {
    async fn fail() {
        panic!("a secret");
    }
    let site = Site::with(api(|p| p), |app, layer| app.route("/api/fail", get(fail)).layer(layer));
    let answer = site.ask("GET /api/fail");
    assert_eq!((answer.status, answer.header("retry-after")), (500, None));
    assert_eq!(answer.body(), "");
    assert_eq!((site.status("GET /api"), site.stats().panicked), (200, 1));
    assert_at_rest(&site.stats());
}

#[test]
fn a_handler_can_return_an_error_as_its_response() {
    let submit = |key| {
        get(async move || WorkloadManager::current().submit(&RequestType::key(key), || ()).await)
    };
    let site = Site::with(api(|p| p.keys(["job"])), |app, layer| {
        app.route("/mapped", submit("job")).route("/unmapped", submit("typo")).layer(layer)
    });
    let _held = site.hold("GET /api");
    let refused = site.ask("GET /mapped");
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_eq!((refused.body().as_str(), site.status("GET /unmapped")), ("", 500));
}

#[test]
fn outer_middleware_finds_the_error_in_the_response() {
    async fn explain(response: Response) -> Response {
        match response.extensions().get::<Error>() {
            Some(error) => (response.status(), format!("{:?}", error.kind())).into_response(),
            None => response,
        }
    }
    let site = Site::with(api(|p| p), |app, layer| app.layer(layer).layer(map_response(explain)));
    let _held = site.hold("GET /api");
    assert_eq!(site.ask("GET /api").body(), "Rejected");
}
