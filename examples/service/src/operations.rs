//! What the people on call use: metrics, the dashboard, reloading and stopping.

use std::time::Duration;

use axum::routing::get;
use axum::{BoxError, Router};
use metrics_exporter_prometheus::PrometheusBuilder;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use workload::WorkloadManager;

const SECONDS: [f64; 9] = [0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0];

/// This example listens on loopback only. Anywhere else, put these behind authentication.
pub fn routes(manager: &'static WorkloadManager) -> Result<Router, BoxError> {
    let exporter = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
    let unscraped = exporter.clone();
    // The exporter keeps every sample until it is scraped or tidied.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            unscraped.run_upkeep();
        }
    });
    let scrape = move || async move {
        workload::metrics::flush(manager);
        exporter.render()
    };
    Ok(Router::new()
        .route("/metrics", get(scrape))
        .nest_service("/admin/workload", workload::dashboard::router(manager)))
}

#[cfg(unix)]
pub fn reload_on_hangup(manager: &'static WorkloadManager) -> std::io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            match tokio::task::block_in_place(|| manager.reload()) {
                Ok(()) => tracing::info!("the configuration was reloaded"),
                Err(error) => tracing::error!("the old configuration stays: {error}"),
            }
        }
    });
    Ok(())
}

/// Ctrl-C, or the `SIGTERM` that Kubernetes sends.
pub async fn stop_signal() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = tokio::signal::ctrl_c() => result,
            _ = terminate.recv() => Ok(()),
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}
