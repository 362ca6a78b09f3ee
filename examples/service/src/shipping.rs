//! Quotes from a partner's API. Nobody knows how much it can take, so the limit is elastic.

use std::net::SocketAddr;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, State};
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use workload::{elastic_workload, pipeline_config};

use crate::failure::Failure;

#[pipeline_config(
    description = "Calls to the carrier",
    max_concurrent = 64,
    max_queue_depth = 32,
    max_latency = "500ms"
)]
struct Partners;

#[derive(Clone)]
pub struct Carrier {
    client: Client<HttpConnector, Empty<Bytes>>,
    address: SocketAddr,
}

pub async fn price(State(carrier): State<Carrier>, grams: Path<u32>) -> Result<Bytes, Failure> {
    carrier.quote(*grams).await?.map_err(Failure::Partner)
}

impl Carrier {
    pub fn at(address: SocketAddr) -> Self {
        Self { client: Client::builder(TokioExecutor::new()).build_http(), address }
    }

    #[elastic_workload(pipeline = Partners, routes = ["GET /shipping"])]
    async fn quote(&self, grams: u32) -> Result<Bytes, BoxError> {
        let uri = format!("http://{}/rates/{grams}", self.address).parse()?;
        let response =
            tokio::time::timeout(Duration::from_secs(10), self.client.get(uri)).await??;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(to_bytes(Body::new(response.into_body()), 1024).await?)
    }
}
