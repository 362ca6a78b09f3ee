//! The three services. A page calls `orders` twice at once, and that calls `stock` twice in turn.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::routing::get;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, reqwest};
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{CallContext, static_workload};

use crate::schedule::PATIENCE;
use crate::stock::{self, epoch_seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum Protection {
    None,
    /// Each tier tries a failed or slow call twice more.
    Retries,
    Chain,
}

impl Protection {
    pub const ALL: [(Self, &str); 3] =
        [(Self::None, "unprotected"), (Self::Retries, "retries"), (Self::Chain, "internal")];
}

#[static_workload(lane = BestEffort, max_concurrent = 1000, timeout = "2s", retry = 2)]
struct NextTier;

struct Client {
    client: ClientWithMiddleware,
    protection: Protection,
    port: u16,
}

impl Client {
    fn new(protection: Protection, port: u16) -> Arc<Self> {
        let client =
            reqwest::Client::builder().no_proxy().build().expect("it has no TLS to set up");
        let mut client = ClientBuilder::new(client);
        if protection == Protection::Chain {
            client = client
                .with(ClientLayer::new(workload::manager().workload::<NextTier>()).internal());
        }
        Arc::new(Self { client: client.build(), protection, port })
    }

    /// The query is only for the figures: it says when the page's user gives up.
    async fn get(&self, path: &str, query: &str) -> Result<(), StatusCode> {
        let tries = if self.protection == Protection::Retries { 3 } else { 1 };
        for _ in 0..tries {
            let request = self.client.get(format!("http://127.0.0.1:{}{path}?{query}", self.port));
            let request = if tries > 1 {
                request.timeout(Duration::from_secs_f64(PATIENCE / 3.0))
            } else {
                request
            };
            if request.send().await.is_ok_and(|it| it.status().is_success()) {
                return Ok(());
            }
        }
        Err(StatusCode::SERVICE_UNAVAILABLE)
    }
}

pub fn shop(protection: Protection, orders: u16) -> Router {
    let page = async |State(orders): State<Arc<Client>>| {
        let query = (epoch_seconds() + PATIENCE).to_string();
        tokio::try_join!(orders.get("/order", &query), orders.get("/order", &query)).map(drop)
    };
    let help = async |State(orders): State<Arc<Client>>| orders.get("/terms", "").await;
    let app = Router::new()
        .route("/page", get(page))
        .route("/help", get(help))
        .with_state(Client::new(protection, orders));
    if protection != Protection::Chain {
        return app;
    }
    app.layer(WorkloadLayer::new().adaptive().context(|head| {
        let context = CallContext::new().with_timeout(Duration::from_secs_f64(PATIENCE));
        context.with_priority(head.headers.contains_key("x-checkout").into())
    }))
}

pub fn orders(protection: Protection, stock: u16) -> Router {
    let order = async |State(stock): State<Arc<Client>>, RawQuery(query): RawQuery| {
        let query = query.unwrap_or_default();
        stock.get("/item", &query).await?;
        stock.get("/item", &query).await
    };
    let terms = async |State(stock): State<Arc<Client>>| stock.get("/version", "").await;
    internal(
        protection,
        Router::new()
            .route("/order", get(order))
            .route("/terms", get(terms))
            .with_state(Client::new(protection, stock)),
    )
}

pub fn stock(protection: Protection) -> Router {
    stock::router(|app| internal(protection, app))
}

fn internal(protection: Protection, app: Router) -> Router {
    match protection {
        Protection::Chain => app.layer(WorkloadLayer::new().adaptive().internal()),
        Protection::None | Protection::Retries => app,
    }
}
