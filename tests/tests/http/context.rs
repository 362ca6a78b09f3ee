//! Tenant, priority and deadline, from the request.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use http::request::Parts;
use workload::{Builder, CallContext, QueueDiscipline, WorkloadManager, time_left};

use crate::site::{Site, api};

const STARTS: [&str; 3] = ["/api", "/unmapped", "/exempt"];

fn from_headers(head: &Parts) -> CallContext {
    let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap());
    let context = CallContext::new()
        .with_tenant(header("x-tenant").unwrap_or("nobody"))
        .with_priority(header("x-priority").map_or(0, |it| it.parse().unwrap()));
    match header("x-seconds") {
        Some(seconds) => context.with_timeout(Duration::from_secs(seconds.parse().unwrap())),
        None => context,
    }
}

fn describe() -> String {
    let context = CallContext::current();
    format!("{} {} {:?}", context.tenant().unwrap(), context.priority().unwrap(), time_left())
}

fn site(builder: Builder) -> Site {
    let nested =
        async || WorkloadManager::current().pipeline_named("p").unwrap().spawn(describe).await;
    let streamed =
        async || Body::from_stream(stream::once(async { Ok::<_, Infallible>(describe()) }));
    Site::with(builder, |app, layer| {
        let places = Router::new()
            .route("/handler", get(async || describe()))
            .route("/nested", get(nested))
            .route("/streamed", get(streamed));
        let app = STARTS.iter().fold(app, |app, start| app.nest(start, places.clone()));
        app.layer(layer.exempt("/exempt").context(from_headers))
    })
}

#[test]
fn the_context_reaches_the_handler_its_work_and_its_body() {
    let site = site(api(|p| p));
    for start in STARTS {
        for place in ["handler", "nested", "streamed"] {
            let request = format!("GET {start}/{place}\nx-tenant: a\nx-priority: 3\nx-seconds: 9");
            let body = site.ask(&request).body();
            assert!(body.contains("a 3 Some(9s)"), "{request}: {body}");
        }
    }
    assert_eq!(site.ask("GET /api/handler").body(), "nobody 0 None");
}

#[test]
fn the_earlier_of_two_deadlines_holds() {
    let site = site(api(|p| p));
    let seen = |timeout| {
        site.ask(&format!("GET /api/handler\nx-seconds: 9\ngrpc-timeout: {timeout}")).body()
    };
    assert_eq!(seen("250m"), "nobody 0 Some(250ms)");
    assert_eq!(seen("1M"), "nobody 0 Some(9s)");
    assert_eq!(seen("soon"), "nobody 0 Some(9s)");
}

#[test]
fn a_request_past_its_deadline_never_starts() {
    let site = site(api(|p| p.max_queue_depth(1)));
    assert_eq!(site.status("GET /api\nx-seconds: 0\nx-hold: head"), 503);

    let (_held, waiting) = (site.hold("GET /api"), site.enqueue("GET /api\nx-seconds: 2"));
    site.clock.advance(Duration::from_secs(1));
    assert_eq!(site.stats().queued, 1);
    site.clock.advance(Duration::from_secs(1));
    assert_eq!((waiting.answer().status, site.stats().expired, site.door.arrivals()), (503, 2, 1));
}

#[test]
fn a_higher_priority_evicts_the_lowest_and_goes_first() {
    let site = site(api(|p| p.queue(QueueDiscipline::Priority).max_queue_depth(2)));
    let _held = site.hold("GET /api");
    let _middle = site.enqueue("GET /api\nx-priority: 1\nx-hold: head");
    let low = site.enqueue("GET /api\nx-priority: 0");
    let high = site.enqueue("GET /api\nx-priority: 2");
    assert_eq!(low.answer().status, 503);
    site.door.let_through(1);
    assert_eq!(high.answer().status, 200, "the middle one would have kept the slot");
}

#[test]
fn a_tenant_at_its_cap_leaves_room_for_another() {
    let fair = api(|p| p.queue(QueueDiscipline::Fair).max_concurrent(2).max_per_tenant(1));
    let site = site(fair);
    let _held = site.hold("GET /api\nx-tenant: noisy");
    assert_eq!(site.status("GET /api\nx-tenant: noisy"), 503);
    assert_eq!(site.status("GET /api\nx-tenant: quiet"), 200);
}
