//! What an operator is told of the adaptive layer.

use std::time::Duration;

use axum::{Router, body::Body, routing::get};
use http::Request;
use tokio::time::sleep;
use tower::ServiceExt;
use workload::http::WorkloadLayer;
use workload::snapshot::PipelineSnapshot;
use workload::{CallContext, RequestType, WorkloadManager};

use crate::adaptive::{HASTY, PATIENT, Site};

fn adaptive(manager: &WorkloadManager) -> PipelineSnapshot {
    manager.snapshot().pipelines().find(|it| it.name == "Adaptive").unwrap().clone()
}

/// At each of these seconds.
async fn watch<T>(seconds: &[u64], look: impl Fn() -> T) -> Vec<T> {
    let (mut seen, mut now) = (Vec::new(), 0);
    for &second in seconds {
        sleep(Duration::from_secs(second - std::mem::replace(&mut now, second))).await;
        seen.push(look());
    }
    seen
}

/// 0.5, 3 and again 0.5 times the capacity.
fn flood() -> Vec<u32> {
    [[200; 3].as_slice(), &[1200; 6], &[200; 12]].concat()
}

#[tokio::test(start_paused = true)]
async fn it_is_overloaded_while_it_refuses_and_only_for_the_route_and_priority_that_it_refuses() {
    for patience in [HASTY, PATIENT] {
        let (site, rates) = (Site::new(WorkloadManager::builder()), flood());
        let look = || {
            let asks = |path, priority| {
                let context = CallContext::new().with_priority(priority);
                site.manager
                    .is_pipeline_overloaded(&RequestType::http("GET", path).with_context(context))
            };
            let handle = site.manager.pipeline_named("Adaptive").unwrap();
            let flooded =
                [adaptive(&site.manager).overloaded, handle.is_overloaded(), asks("/pool/7", 0)];
            (flooded, [asks("/cheap", 0), asks("/pool/7", 1), asks("/pool", 0)])
        };
        let (.., seen) = tokio::join!(
            site.offer("GET /pool/{id}", patience, &rates),
            site.offer("GET /cheap", patience, &[500; 21]),
            watch(&[2, 6, 7, 8, 20], look),
        );
        assert_eq!(seen, [false, true, true, true, false].map(|it| ([it; 3], [false; 3])));
    }
}

#[tokio::test(start_paused = true)]
async fn load_is_unknown_until_a_flood_and_then_follows_the_flooded_route_alone() {
    for route in ["GET /pool/{id}", "GET /remote"] {
        let (site, rates) = (Site::new(WorkloadManager::builder()), flood());
        let (.., seen) = tokio::join!(
            site.offer(route, PATIENT, &rates),
            site.offer("GET /cheap", PATIENT, &[2000; 21]),
            watch(&[2, 8, 20, 60], || adaptive(&site.manager).stats.load),
        );
        let [None, Some(2.5..3.5), Some(0.35..0.65), Some(..0.01)] = seen[..] else {
            panic!("{route}: {seen:?}")
        };
    }
}

#[tokio::test(start_paused = true)]
async fn requests_and_refusals_are_counted_by_the_routers_pattern() {
    let site = Site::new(WorkloadManager::builder());
    let logs = tokio::join!(
        site.offer("GET /pool/{id}", PATIENT, &[1200; 5]),
        site.offer("GET /cheap", PATIENT, &[9000; 5])
    );
    let routes = adaptive(&site.manager).routes;
    for (name, log) in [("GET /pool/{id}", logs.0), ("GET /cheap", logs.1)] {
        let route = routes.iter().find(|it| *it.name == *name).unwrap();
        let [served, refused] = [200, 503].map(|status| log.count(status));
        assert_eq!(
            (route.requests, route.refused, refused > 0),
            (served + refused, refused, name != "GET /cheap")
        );
    }
    assert_eq!(routes.len(), 2);
}

#[tokio::test]
async fn the_routes_that_are_counted_are_bounded_and_leave_room_for_those_that_refuse() {
    let manager = WorkloadManager::builder().build().unwrap();
    let layer = WorkloadLayer::with_manager(&manager)
        .adaptive()
        .partition(|head| head.uri.path().to_owned());
    let layer = layer.context(|head| {
        CallContext::new().with_timeout(Duration::from_secs(if head.uri.query().is_some() {
            0
        } else {
            600
        }))
    });
    let app = Router::new().route("/{name}", get(async || ())).layer(layer);
    for (query, routes) in [("", 201), ("?late", 257)] {
        for number in 0..1000 {
            app.clone()
                .oneshot(Request::get(format!("/{number}{query}")).body(Body::empty()).unwrap())
                .await
                .unwrap();
        }
        let counted = adaptive(&manager);
        assert_eq!((counted.routes.len(), &*counted.routes[0].name), (routes, "other"));
        assert_eq!(
            counted.routes.iter().map(|it| it.requests).sum::<u64>(),
            counted.stats.submitted
        );
    }
}
