//! Which requests the adaptive layer takes for one route.

use axum::Router;
use axum::body::Body;
use axum::routing::{any, get};
use http::Request;
use tower::{Layer, ServiceExt};
use workload::WorkloadManager;
use workload::http::WorkloadLayer;

/// Sends each request three times, and gives the names of the routes, in order.
async fn names(
    app: impl Fn(WorkloadLayer) -> Router,
    is_grpc: bool,
    requests: &[&str],
) -> Vec<String> {
    let manager = WorkloadManager::builder().build().unwrap();
    let app = app(WorkloadLayer::with_manager(&manager).adaptive());
    for request in requests.repeat(3) {
        let (method, path) = request.split_once(' ').unwrap();
        let content_type = if is_grpc { "application/grpc" } else { "text/plain" };
        let request =
            Request::builder().method(method).uri(path).header("content-type", content_type);
        app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    }
    let snapshot = manager.snapshot();
    let mut pipelines = snapshot.lanes.iter().flat_map(|lane| &lane.pipelines);
    let routes = &pipelines.find(|it| it.name == "Adaptive").unwrap().partitions;
    let mut names = Vec::from_iter(routes.iter().map(|it| it.name.clone()));
    names.sort();
    names
}

fn orders() -> Router {
    Router::new().route("/orders/{id}", any(async || ())).route("/stock", get(async || ()))
}

#[tokio::test]
async fn neither_a_content_type_nor_a_method_lets_a_client_make_up_routes() {
    let requests = ["POST /orders/1", "POST /orders/two", "FOO /orders/1", "BAR /orders/1"];
    let names = names(|layer| orders().layer(layer), true, &requests).await;
    assert_eq!(names, ["OTHER /orders/{id}", "POST /orders/{id}"]);
}

#[tokio::test]
async fn the_routes_of_a_nested_service_are_told_apart_and_from_the_404s() {
    let app = |layer| Router::new().nest_service("/api", orders()).layer(layer);
    let requests = ["GET /api/orders/1", "GET /api/orders/2", "GET /api/stock", "GET /api/nothing"];
    assert_eq!(
        names(app, false, &requests).await,
        ["GET *", "GET /api/orders/{}", "GET /api/stock"]
    );
}

#[tokio::test]
async fn grpc_methods_are_routes_if_the_service_has_them() {
    let methods = || {
        let unknown = any(async || [("grpc-status", "12")]);
        Router::new()
            .route("/shop.v1.Shop/Buy", any(async || ()))
            .route("/shop.v1.Shop/{*rest}", unknown)
    };
    let outside = |layer: WorkloadLayer| Router::new().fallback_service(layer.layer(methods()));
    let requests = ["POST /shop.v1.Shop/Buy", "POST /shop.v1.Shop/Steal"];
    assert_eq!(names(outside, true, &requests).await, ["POST *", "POST /shop.v1.Shop/Buy"]);
    let inside = |layer| methods().layer(layer);
    assert_eq!(names(inside, true, &requests).await, ["POST *", "POST /shop.v1.Shop/Buy"]);
}

#[tokio::test]
async fn a_request_that_meets_two_layers_is_counted_by_the_outer_one() {
    let app = |layer: WorkloadLayer| {
        Router::new().nest_service("/api", orders().layer(layer.clone())).layer(layer)
    };
    assert_eq!(names(app, false, &["GET /api/orders/1"]).await, ["GET *", "GET /api/orders/{}"]);
}
