//! What is valid but protects nothing is an incident. This program has no attributes.

use std::convert::Infallible;
use std::sync::mpsc::{self, Receiver};

use futures_util::FutureExt;
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};
use workload::http::WorkloadLayer;
use workload::{Builder, IncidentKind, Settings, WorkloadManager};

/// Inline, so that an incident has been heard when its cause returns.
fn watched(builder: Builder) -> (WorkloadManager, Receiver<String>) {
    let (sender, incidents) = mpsc::channel();
    let builder = builder.inline().on_incident(move |incident| {
        assert_eq!(incident.kind(), IncidentKind::Misconfigured);
        sender.send(incident.to_string()).unwrap();
    });
    (builder.build().unwrap(), incidents)
}

fn mapping(routes: &[&str]) -> Builder {
    WorkloadManager::builder().add_pipeline("p", |p| p.routes(routes).keys(["job"]))
}

#[track_caller]
fn the_only(incidents: &Receiver<String>) -> String {
    let [only] = incidents.try_iter().collect::<Vec<_>>().try_into().unwrap();
    only
}

fn serve_three(layer: &WorkloadLayer) {
    for _ in 0..3 {
        let inner = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
        let response = layer.clone().layer(inner).oneshot(Request::new(())).now_or_never();
        assert_eq!(response.unwrap().unwrap().status(), 200);
    }
}

#[test]
fn unknown_methods_are_one_incident_that_names_each_route_and_its_line() {
    let (_manager, incidents) = watched(mapping(&["GTE /api/orders", "GET /api", "any /all"]));
    let incident = the_only(&incidents);
    assert!(incident.contains(&format!("\"GTE /api/orders\" ({}:", file!())), "{incident}");
    assert!(incident.contains("\"any /all\"") && !incident.contains("GET /api"), "{incident}");
}

#[test]
fn retuning_reports_only_the_routes_that_it_adds() {
    let (manager, incidents) = watched(mapping(&["GTE /old"]));
    the_only(&incidents);
    manager.retune(Settings::new().pipeline("p", |p| p.max_concurrent(3))).unwrap();
    manager.retune(Settings::new().pipeline("p", |p| p.routes(["PSOT /new"]))).unwrap();
    let incident = the_only(&incidents);
    assert!(incident.contains("PSOT /new") && !incident.contains("/old"), "{incident}");
}

#[test]
fn a_layer_with_nothing_to_apply_says_so_once_and_serves() {
    let (manager, incidents) = watched(mapping(&[]));
    serve_three(&WorkloadLayer::with_manager(&manager));
    assert!(the_only(&incidents).contains("WorkloadLayer limits nothing"));
}

#[test]
fn an_exemption_with_an_unknown_method_is_reported() {
    let (manager, incidents) = watched(mapping(&["/"]));
    serve_three(&WorkloadLayer::with_manager(&manager).exempt("GTE /health"));
    assert!(the_only(&incidents).contains("\"GTE /health\" (exempt)"));
}

#[test]
fn a_sound_configuration_is_no_incident() {
    let routes = ["get /a", "PROPFIND /dav", "PURGE /cache", "M-SEARCH /", "QUERY /q", "/any"];
    for builder in [mapping(&routes), mapping(&[]).default_pipeline("p")] {
        let (manager, incidents) = watched(builder);
        serve_three(&WorkloadLayer::with_manager(&manager).exempt("HEAD /health"));
        assert_eq!(incidents.try_recv().ok(), None);
    }
}
