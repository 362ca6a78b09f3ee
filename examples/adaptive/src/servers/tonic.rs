//! A gRPC service with a method for each route. Its messages are empty, so it needs no generated code.

use std::convert::Infallible;
use std::error::Error;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Bytes;
use axum::http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::Service;
use workload::http::WorkloadLayer;

use super::{LOOPBACK, announce};
use crate::routes::ROUTES;
use crate::shop::Shop;

#[derive(Clone)]
struct Methods(Arc<Shop>);

impl NamedService for Methods {
    const NAME: &str = "shop.Shop";
}

impl Service<Request<Body>> for Methods {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let shop = Arc::clone(&self.0);
        Box::pin(async move { Ok(answer(&shop, request).await.unwrap_or_else(Status::into_http)) })
    }
}

async fn answer(shop: &Shop, request: Request<Body>) -> Result<Response<Body>, Status> {
    let route = ROUTES.iter().find(|it| request.uri().path().ends_with(it.name));
    let route = route.ok_or_else(|| Status::unimplemented(""))?;
    let message = request.into_body().collect().await?.to_bytes();
    shop.handle(route).await.map_err(|_| Status::unavailable(""))?;
    let mut trailers = HeaderMap::new();
    Status::ok("").add_header(&mut trailers)?;
    let body = Full::<Bytes>::new(message).with_trailers(ready(Some(Ok(trailers))));
    Ok(Response::new(Body::new(body)))
}

pub async fn serve(shop: Arc<Shop>, layer: Option<WorkloadLayer>) -> Result<(), Box<dyn Error>> {
    // `serve` would turn this on by itself.
    let incoming = TcpIncoming::bind(LOOPBACK.parse()?)?.with_nodelay(Some(true));
    announce(incoming.local_addr()?);
    let (mut server, methods) = (Server::builder(), Methods(shop));
    Ok(match layer {
        Some(layer) => server.layer(layer).add_service(methods).serve_with_incoming(incoming).await,
        None => server.add_service(methods).serve_with_incoming(incoming).await,
    }?)
}
