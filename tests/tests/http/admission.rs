//! Which requests take a slot, wait for one or pass.

use std::time::Duration;

use axum::Router;
use tower::limit::GlobalConcurrencyLimitLayer;
use workload::http::WorkloadLayer;
use workload::{Settings, WhenFull};
use workload_tests::{assert_at_rest, eventually};

use crate::site::{Door, Site, api};
use crate::wire::Server;

#[test]
fn a_limit_of_two_and_a_queue_of_two_accept_exactly_four() {
    let site = Site::new(api(|p| p.max_concurrent(2).max_queue_depth(2)));
    let running = [site.hold("GET /api"), site.hold("GET /api")];
    let waiting = [site.enqueue("GET /api"), site.enqueue("GET /api")];
    assert_eq!(site.status("GET /api"), 503);

    site.door.let_through(2);
    for call in running.into_iter().chain(waiting) {
        assert_eq!(call.answer().body(), "served");
    }
    assert_at_rest(&site.stats());
    assert_eq!((site.stats().completed, site.stats().rejected), (4, 1));
}

/// axum applies a layer to each route apart, which multiplies a limit that lives in the service.
#[test]
fn a_layer_cloned_per_route_keeps_one_limit() {
    let (manager, door) =
        (api(|p| p.max_concurrent(5).max_queue_depth(45)).build().unwrap(), Door::new());
    let layer = WorkloadLayer::with_manager(&manager);
    let route = || door.handler().layer(layer.clone());
    let server = Server::start(Router::new().route("/api/0", route()).route("/api/1", route()));
    let pipeline = manager.pipeline_named("p").unwrap();

    let send = |n| server.send(&format!("GET /api/{}\nx-hold: head", n % 2));
    let calls: Vec<_> = (0..50).map(send).collect();
    eventually(|| pipeline.stats().submitted == 50);
    for ended in 0..=45 {
        eventually(|| door.arrivals() >= ended + 5);
        assert_eq!((door.arrivals(), pipeline.stats().queued), (ended + 5, 45 - ended));
        door.let_through(1);
    }
    door.let_through(4);
    assert!(calls.into_iter().all(|call| call.answer().status == 200));
}

#[test]
fn a_request_is_matched_by_method_and_whole_segments() {
    let site = Site::new(api(|p| p.routes(["GET /shop/{id}/cart"])));
    let _held = site.hold("GET /api");
    for mapped in ["PUT /api/x", "GET //api/", "GET /api?x=/y", "HEAD /shop/7/cart/9"] {
        assert_eq!(site.status(mapped), 503, "{mapped}");
    }
    assert_eq!(site.status("get /shop/7/cart"), 503);
    assert_eq!(site.status("GET http://test/api"), 503, "a proxy's form of the target");
    for unmapped in ["GET /apis", "GET /API", "GET /x?/api", "POST /shop/7/cart", "GET /shop/cart"]
    {
        assert_eq!(site.status(unmapped), 200, "{unmapped}");
    }
}

#[test]
fn an_unmapped_request_goes_to_the_default_pipeline() {
    let site = Site::new(api(|p| p).default_pipeline("p"));
    let _held = site.hold("GET /anything");
    assert_eq!(site.status("GET /else"), 503);
}

#[test]
fn the_full_path_is_matched_under_nest() {
    let site = Site::with(api(|p| p.routes(["/v1/shop/orders"])), |app, layer| {
        let shop = Router::new().nest("/shop", app.layer(layer.exempt("/v1/shop/orders/ping")));
        Router::new().nest("/v1", shop)
    });
    let _held = site.hold("GET /v1/shop/orders");
    assert_eq!(site.status("GET /v1/shop/orders/7"), 503);
    assert_eq!(site.status("GET /v1/shop/orders/ping"), 200);
    assert_eq!(site.status("GET /v1/shop/api"), 200, "the inner router sees `/api`");
}

#[test]
fn a_workload_at_its_limit_leaves_the_rest_of_its_pipeline_open() {
    let builder = api(|p| p.max_concurrent(2))
        .add_workload("w", |w| w.pipeline("p").max_concurrent(1).routes(["/api/export"]));
    let site = Site::new(builder);
    let _held = site.hold("GET /api/export");
    assert_eq!((site.status("GET /api/export"), site.status("GET /api/list")), (503, 200));
}

#[test]
fn a_queued_request_reserves_nothing_in_the_inner_service() {
    let site = Site::with(api(|p| p.max_queue_depth(1)), |app, layer| {
        app.layer(GlobalConcurrencyLimitLayer::new(2)).layer(layer)
    });
    let _calls = (site.hold("GET /api"), site.enqueue("GET /api"));
    assert_eq!(site.status("GET /other"), 200);
}

#[test]
fn a_client_that_hangs_up_gives_back_its_place_or_its_slot() {
    let site = Site::new(api(|p| p.max_queue_depth(1)));
    let (running, waiting) = (site.hold("GET /api"), site.enqueue("GET /api\nx-hold: head"));
    drop(waiting);
    eventually(|| site.stats().queued == 0);
    drop(running);
    eventually(|| site.stats().running == 0);

    assert_eq!((site.status("GET /api"), site.door.arrivals()), (200, 1));
    assert_at_rest(&site.stats());
}

#[test]
fn a_request_expires_while_every_slot_is_stuck() {
    let site = Site::new(api(|p| p.max_queue_depth(1).max_latency(Duration::from_secs(1))));
    let (_held, waiting) = (site.hold("GET /api"), site.enqueue("GET /api"));
    site.clock.advance(Duration::from_secs(1));
    assert_eq!((waiting.answer().status, site.stats().expired), (503, 1));
}

#[test]
fn drop_oldest_refuses_the_request_that_waited() {
    let site = Site::new(api(|p| p.max_queue_depth(1).when_full(WhenFull::DropOldest)));
    let _held = site.hold("GET /api");
    let (older, newer) = (site.enqueue("GET /api"), site.enqueue("GET /api"));
    assert_eq!(older.answer().status, 503);
    site.door.let_through(1);
    assert_eq!(newer.answer().status, 200);
}

#[test]
fn block_keeps_requests_pending_without_stopping_the_server() {
    let site = Site::new(api(|p| p.max_queue_depth(1).when_full(WhenFull::Block)));
    let _held = site.hold("GET /api");
    let waiting = [(); 4].map(|()| site.enqueue("GET /api"));
    assert_eq!(site.status("GET /other"), 200);
    site.door.let_through(1);
    assert_eq!(waiting.map(|call| call.answer().status), [200; 4]);
}

#[test]
fn a_running_server_follows_new_mappings() {
    let site = Site::new(api(|p| p));
    let _held = site.hold("GET /api");
    let moved = Settings::new().unmap_route("/api").pipeline("p", |p| p.routes(["/new"]));
    site.manager.retune(moved).unwrap();
    assert_eq!((site.status("GET /api"), site.status("GET /new")), (200, 503));
}

#[test]
fn shutdown_refuses_new_requests_and_waits_for_the_running() {
    let site = Site::new(api(|p| p.max_concurrent(2)));
    let running = site.hold("GET /api");
    let shutdown = site.manager.shutdown(Duration::from_secs(1));
    assert_eq!(site.status("GET /api"), 503);
    site.door.let_through(1);
    assert_eq!(running.answer().status, 200);
    let _report = shutdown.wait();
    assert_at_rest(&site.stats());
}
