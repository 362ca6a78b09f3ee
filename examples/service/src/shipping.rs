//! Quotes and parcels, from a partner's API.

use std::net::SocketAddr;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, State};
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use workload::{elastic_workload, pipeline_config, static_workload};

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

pub async fn parcel(State(api): State<Carrier>, name: Path<String>) -> Result<Bytes, Failure> {
    api.track(&name).await?.map_err(Failure::Partner)
}

impl Carrier {
    pub fn at(address: SocketAddr) -> Self {
        Self { client: Client::builder(TokioExecutor::new()).build_http(), address }
    }

    /// Nobody knows how much it can take, so the limit is elastic.
    #[elastic_workload(pipeline = Partners, routes = ["GET /shipping"])]
    async fn quote(&self, grams: u32) -> Result<Bytes, BoxError> {
        self.get(&format!("rates/{grams}")).await
    }

    /// Each carrier has slots, a breaker and retries of its own, so one that is down holds up no other.
    #[static_workload(pipeline = Partners, max_concurrent = 8, partition = name, breaker, retry = 2)]
    async fn track(&self, name: &str) -> Result<Bytes, BoxError> {
        let letters = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric));
        self.get(&format!("parcels/{letters}")).await
    }

    async fn get(&self, path: &str) -> Result<Bytes, BoxError> {
        let uri = format!("http://{}/{path}", self.address).parse()?;
        let response =
            tokio::time::timeout(Duration::from_secs(10), self.client.get(uri)).await??;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(to_bytes(Body::new(response.into_body()), 1024).await?)
    }
}
