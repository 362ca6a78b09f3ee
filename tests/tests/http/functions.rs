//! The routes of annotated functions, which take their own slots.

use axum::Extension;
use axum::routing::post;
use workload::{Stats, WorkloadManager, pipeline_config, static_workload};
use workload_tests::{Gate, assert_at_rest, eventually};

use crate::site::{Door, Site, api};

#[pipeline_config(lane = WillBlock, max_concurrent = 1, max_queue_depth = 1)]
struct Handlers;

#[static_workload(pipeline = Handlers, routes = ["POST /plain"])]
fn plain(Extension(gate): Extension<Gate>, _upload: String) -> String {
    gate.pass();
    std::thread::current().name().unwrap().to_owned()
}

#[static_workload(pipeline = Handlers, routes = ["POST /future"])]
async fn future(Extension(door): Extension<Door>, _upload: String) {
    door.pass().await;
}

fn site(builder: workload::Builder) -> (Site, Gate, Door) {
    let (gate, door) = (Gate::new(), Door::new());
    let site = Site::with(builder, |app, layer| {
        let app = app.route("/plain", post(plain)).route("/future", post(future));
        let app = app.route("/api/plain", post(plain)).route("/api/future", post(future));
        app.layer(Extension(gate.clone())).layer(Extension(door.clone())).layer(layer)
    });
    (site, gate, door)
}

fn stats(site: &Site) -> Stats {
    site.manager.pipeline::<Handlers>().stats()
}

#[test]
fn the_layer_refuses_early_and_each_request_counts_once() {
    for request in ["POST /plain", "POST /future"] {
        let (site, gate, door) = site(WorkloadManager::builder());
        let calls = [site.send(request), site.send(request)];
        eventually(|| stats(&site).submitted == 2);
        assert_eq!((stats(&site).running, stats(&site).queued), (1, 1));
        let upload = format!("{request}\ncontent-length: 1000000\nexpect: 100-continue");
        assert_eq!(site.status(&upload), 503);

        gate.open();
        door.let_through(2);
        assert_eq!(calls.map(|call| call.answer().status), [200; 2]);
        eventually(|| stats(&site).completed == 2);
        assert_eq!((stats(&site).submitted, stats(&site).rejected), (3, 1));
    }
}

#[test]
fn a_slow_upload_holds_no_slot() {
    let (site, gate, _) = site(WorkloadManager::builder());
    gate.open();
    let uploading = site.ask("POST /plain\ncontent-length: 1000000\nexpect: 100-continue");
    assert_eq!((uploading.status, stats(&site).submitted), (100, 0));
    let thread = site.ask("POST /plain").body();
    assert!(thread.starts_with("wl-"), "it ran on {thread}");
}

#[test]
fn a_closure_whose_client_has_gone_never_starts() {
    let (site, gate, _) = site(WorkloadManager::builder());
    let running = site.send("POST /plain");
    gate.await_arrivals(1);
    let waiting = site.send("POST /plain");
    eventually(|| stats(&site).queued == 1);
    drop(waiting);
    eventually(|| stats(&site).cancelled == 1);

    gate.open();
    assert_eq!((running.answer().status, gate.arrivals()), (200, 1));
}

#[test]
fn a_function_borrows_the_only_slot_from_the_layer() {
    let moved = |w: workload::WorkloadSettings| w.pipeline("p");
    let (site, gate, door) = site(api(|p| p).workload("plain", moved).workload("future", moved));
    gate.open();
    door.let_through(1);
    assert_eq!((site.status("POST /api/future"), site.status("POST /api/plain")), (200, 200));
    eventually(|| site.stats().completed == 4);
    assert_at_rest(&site.stats());
}
