//! The `dashboard` feature's router and JSON. `.ci/operate` drives the page in a browser.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use http::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};
use tower::ServiceExt;
use workload::dashboard::router;
use workload::{CallContext, InvocationType, Job, Lane, ManualClock, WorkloadManager};
use workload_tests::{one_pipeline, poll_once};

async fn send(app: &Router, method: Method, uri: &str) -> Response<String> {
    let request = Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    Response::from_parts(head, String::from_utf8(body.into()).unwrap())
}

async fn data(manager: &WorkloadManager) -> Value {
    serde_json::from_str(send(&router(manager), Method::GET, "/data.json").await.body()).unwrap()
}

#[track_caller]
fn find<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[key] == name).expect("it is not listed")
}

#[tokio::test]
async fn it_answers_under_any_prefix() {
    let (manager, _) = one_pipeline(|it| it);
    let inner = Router::new().nest("/b", router(&manager));
    let app = Router::new()
        .merge(router(&manager))
        .nest("/a/{tenant}", inner)
        .nest_service("/either", router(&manager));
    for page in ["/", "/a/x/b", "/either", "/either/"] {
        for (uri, content_type) in [
            (page.to_owned(), "text/html; charset=utf-8"),
            (format!("{page}?part=style"), "text/css; charset=utf-8"),
            (format!("{page}?part=script"), "text/javascript; charset=utf-8"),
            (format!("{}/data.json", page.trim_end_matches('/')), "application/json"),
        ] {
            let response = send(&app, Method::GET, &uri).await;
            assert_eq!(response.status(), StatusCode::OK, "{uri}");
            assert_eq!(response.headers()["content-type"], content_type, "{uri}");
            assert_eq!(response.headers()["cache-control"], "no-store", "{uri}");
        }
    }
}

#[tokio::test]
async fn it_is_read_only() {
    let app = router(&one_pipeline(|it| it).0);
    for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
        for uri in ["/", "/data.json"] {
            let status = send(&app, method.clone(), uri).await.status();
            assert_eq!(status, StatusCode::METHOD_NOT_ALLOWED);
        }
    }
}

#[tokio::test]
async fn the_data_says_which_pipeline_refuses_and_why_and_who_holds_it() {
    const TENANT: &str = "</script><b>\"&\u{2028}";
    let clock = ManualClock::new();
    let manager = WorkloadManager::builder()
        .clock(&clock)
        .add_pipeline("full", |it| it.lane(Lane::WillBlock).max_concurrent(1).max_queue_depth(1))
        .add_workload("export", |it| it.pipeline("full").routes(["GET /export/{id}"]).keys(["k"]))
        .build()
        .unwrap();
    let export = manager.workload_named("export").unwrap();
    let export = export.with_context(CallContext::new().with_tenant(TENANT));
    let mut runs = [(); 3].map(|()| Box::pin(export.run(std::future::pending::<()>())));
    assert_eq!(runs.each_mut().map(|run| poll_once(run).is_ready()), [false, false, true]);
    clock.advance(Duration::from_secs(3));

    let data = data(&manager).await;
    let pipeline = find(&data["pipelines"], "name", "full");
    assert_eq!((&pipeline["overloaded"], &pipeline["lane"]), (&json!(true), &json!("WillBlock")));
    for stats in [&pipeline["stats"], &find(&pipeline["workloads"], "name", "export")["stats"]] {
        for key in ["running", "queued", "limit", "rejected"] {
            assert_eq!(stats[key], 1, "{key}");
        }
        assert_eq!(stats["outcomes"]["queue_full"], 1);
        assert_eq!(stats["wait_time"]["count"], 1);
    }
    for list in ["longest_running", "longest_waiting"] {
        assert_eq!(find(&pipeline[list], "tenant", TENANT)["elapsed"], 3.0);
    }
    for (kind, pattern) in [("route", "GET /export/{id}"), ("key", "k")] {
        let expected = json!({"kind": kind, "pattern": pattern, "pipeline": "full", "workload": "export", "hit": false});
        assert_eq!(find(&data["mappings"], "pattern", pattern), &expected);
    }
}

#[tokio::test]
async fn the_data_has_lanes_and_strategies() {
    let (manager, pipeline) = one_pipeline(|it| it);
    manager.lane(Lane::CpuIntense).set_max_running(7);
    let mut jobs = (0..2).map(|_| Job::new(InvocationType::NonBlocking, || ()));
    pipeline.strategy(move || jobs.next()).produce();

    let data = data(&manager).await;
    assert_eq!(find(&data["lanes"], "name", "CpuIntense")["limit"], 7);
    let jobs = &find(&data["strategies"], "pipeline", "p")["jobs"];
    assert_eq!(jobs, &json!({"pc": 2, "pic": 0, "pec": 0, "epc": 0}));
}
