//! Servers on loopback, and callers that do not wait for each other.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use hyper::Request;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub async fn serve(app: Router) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}

/// Any status but a 2xx is an error.
pub async fn post(server: SocketAddr, body: Vec<u8>) -> io::Result<()> {
    static CLIENT: LazyLock<Client<HttpConnector, Body>> =
        LazyLock::new(|| Client::builder(TokioExecutor::new()).build_http());
    let request = Request::post(format!("http://{server}/")).body(body.into());
    let response = CLIENT.request(request.map_err(io::Error::other)?).await;
    let status = response.map_err(io::Error::other)?.status();
    status.is_success().then_some(()).ok_or_else(|| io::Error::other(status.to_string()))
}

pub struct Call {
    /// Since the start of the traffic.
    pub sent: Duration,
    pub took: Duration,
    pub result: io::Result<()>,
}

impl Call {
    pub fn refusal(&self) -> Option<workload::ErrorKind> {
        let error = self.result.as_ref().err()?.get_ref()?;
        error.downcast_ref().map(workload::Error::kind)
    }
}

/// Makes calls at random instants.
pub async fn offer<F>(per_second: f64, length: Duration, call: impl Fn() -> F) -> Vec<Call>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let (began, mut calls, mut sent) = (Instant::now(), JoinSet::new(), Duration::ZERO);
    while sent < length {
        sleep_until(began + sent).await;
        let call = call();
        calls.spawn(async move {
            let (started, result) = (Instant::now(), call.await);
            Call { sent, took: started.elapsed(), result }
        });
        sent += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / per_second);
    }
    calls.join_all().await
}

pub fn successes<'a>(calls: impl IntoIterator<Item = &'a Call>) -> usize {
    calls.into_iter().filter(|call| call.result.is_ok()).count()
}
