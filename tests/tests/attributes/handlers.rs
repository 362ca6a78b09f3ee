//! Annotated functions are axum handlers as they stand.

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::get;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tower::ServiceExt;
use workload::{elastic_workload, static_workload};

use crate::support::{Single, manager, occupy};

#[static_workload(pipeline = Single)]
fn plain_handler(Path(id): Path<u8>) -> String {
    format!("plain {id}")
}

#[elastic_workload(pipeline = Single)]
async fn async_handler(Path(id): Path<u8>) -> impl axum::response::IntoResponse {
    format!("async {id}")
}

async fn request(path: &str) -> (StatusCode, String) {
    let app = Router::new()
        .route("/plain/{id}", get(plain_handler))
        .route("/async/{id}", get(async_handler));
    let response = app.oneshot(Request::get(path).body(Body::empty()).unwrap()).await.unwrap();
    let status = response.status();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    (status, String::from_utf8(body.to_vec()).unwrap())
}

#[tokio::test]
async fn both_forms_answer_and_are_refused_with_503() {
    for form in ["plain", "async"] {
        let (manager, path) = (manager(), format!("/{form}/7"));
        assert_eq!(
            manager.scope_future(request(&path)).await,
            (StatusCode::OK, format!("{form} 7"))
        );
        let gate = occupy(&manager.pipeline::<Single>());
        assert_eq!(manager.scope_future(request(&path)).await.0, StatusCode::SERVICE_UNAVAILABLE);
        gate.open();
    }
}
