//! The choice of manager, `exempt` and `hold_through_body`.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use workload::http::WorkloadLayer;
use workload::{RequestType, WorkloadManager, pipeline_config, workload_mapping};
use workload_tests::{assert_at_rest, eventually};

use crate::site::{Door, Site, api};
use crate::wire::Server;

#[pipeline_config(max_concurrent = 1, queue = Unqueued)]
#[workload_mapping(pipeline = Global, routes = ["/global"])]
struct Global;

#[test]
fn by_default_the_layer_uses_the_global_manager() {
    let door = Door::new();
    let app = Router::new().route("/global", door.handler());
    let server = Server::start(app.layer(WorkloadLayer::new()));
    let _held = server.send("GET /global\nx-hold: head");
    eventually(|| door.arrivals() == 1);
    assert_eq!(server.status("GET /global"), 503);
    assert_eq!(workload::manager().pipeline::<Global>().stats().rejected, 1);
}

#[test]
fn an_exempt_route_passes_a_full_or_closed_pipeline_uncounted() {
    let site = Site::with(api(|p| p).default_pipeline("p"), |app, layer| {
        app.layer(layer.exempt("GET /health").exempt("/api/{version}/ping"))
    });
    let _held = site.hold("GET /api");
    let exempt = ["GET /health", "HEAD /health/live", "PUT /api/v1/ping"];
    assert_eq!(exempt.map(|request| site.status(request)), [200; 3]);
    assert_eq!(site.stats().submitted, 1);
    assert_eq!(["POST /health", "GET /healthy"].map(|request| site.status(request)), [503; 2]);

    let _draining = site.manager.shutdown(Duration::from_secs(1));
    assert_eq!(site.status("GET /health"), 200);
}

#[test]
fn an_option_does_not_reach_earlier_clones() {
    let site = Site::with(api(|p| p), |app, layer| {
        let _lenient = layer.clone().exempt("/api");
        app.layer(layer)
    });
    assert_eq!((site.status("GET /api"), site.stats().completed), (200, 1));
}

#[test]
#[should_panic = "cannot exempt the route \"health\": a route is \"/path\" or \"METHOD /path\""]
fn a_bad_exemption_says_what_is_wrong() {
    let _ = WorkloadLayer::new().exempt("health");
}

#[test]
fn by_default_the_slot_goes_back_with_the_head() {
    let site = Site::new(api(|p| p));
    let streaming = site.ask("GET /api\nx-hold: body");
    assert_eq!((streaming.status, site.status("GET /api")), (200, 200));
}

fn holding_through_body() -> Site {
    let nested = || WorkloadManager::current().submit(&RequestType::http("GET", "/api"), || "lent");
    let nesting = get(async move || Body::from_stream(stream::once(async move { nested().await })));
    Site::with(api(|p| p), |app, layer| {
        app.route("/api/nesting", nesting).layer(layer.hold_through_body())
    })
}

#[test]
fn hold_through_body_keeps_the_slot_to_the_end_of_a_stream() {
    let site = holding_through_body();
    let streaming = site.ask("GET /api\nx-hold: body");
    assert_eq!((streaming.status, site.status("GET /api")), (200, 503));
    site.door.let_through(1);
    assert!(streaming.body().contains("served"));
    assert_at_rest(&site.stats());
    assert_eq!(site.stats().completed, 1);
}

#[test]
fn a_body_that_nobody_reads_gives_the_slot_back() {
    let site = holding_through_body();
    drop(site.ask("GET /api\nx-hold: body"));
    eventually(|| site.stats().completed == 1);
    assert_eq!(site.status("HEAD /api\nx-hold: body"), 200);
    eventually(|| site.stats().completed == 2);
    assert_at_rest(&site.stats());
}

#[test]
fn a_body_lends_its_slot_to_nested_work() {
    assert!(holding_through_body().ask("GET /api/nesting").body().contains("lent"));
}

#[test]
fn a_body_of_known_length_keeps_it() {
    assert_eq!(holding_through_body().ask("GET /api").header("content-length"), Some("6"));
}

#[test]
fn no_spelling_with_an_empty_segment_gains_an_exemption() {
    let site = Site::with(api(|p| p.routes(["/site"])), |app, layer| {
        app.layer(layer.exempt("/site/health").exempt("/site/{name}/ready"))
    });
    let _held = site.hold("GET /site");
    for path in ["/site/health", "/site/health//deep", "/site/oslo/ready"] {
        assert_eq!(site.status(&format!("GET {path}")), 200, "{path}");
    }
    for path in ["/site//health", "//site/health", "/site//ready"] {
        assert_eq!(site.status(&format!("GET {path}")), 503, "{path}");
    }
}
