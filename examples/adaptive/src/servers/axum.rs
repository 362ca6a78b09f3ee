use std::error::Error;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use workload::http::WorkloadLayer;

use super::{LOOPBACK, announce};
use crate::routes::ROUTES;
use crate::shop::Shop;

pub async fn serve(shop: Arc<Shop>, layer: Option<WorkloadLayer>) -> Result<(), Box<dyn Error>> {
    let mut app = Router::new();
    for route in &ROUTES {
        let shop = Arc::clone(&shop);
        let handler =
            async move || shop.handle(route).await.or(Err(StatusCode::SERVICE_UNAVAILABLE));
        app = app.route(&format!("/{}/{{id}}", route.name), get(handler));
    }
    if let Some(layer) = layer {
        app = app.layer(layer);
    }
    let listener = TcpListener::bind(LOOPBACK).await?;
    announce(listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
