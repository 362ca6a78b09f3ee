//! The protection under test, and its peers.

use std::fmt;
use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::http::StatusCode;
use axum::{BoxError, Router};
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::{Layer, ServiceBuilder};
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd};
use workload::http::WorkloadLayer;
use workload::{CallContext, WorkloadManager};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    Unprotected,
    /// The one line.
    Adaptive,
    /// The same, and the header `x-urgent` raises a request's priority.
    AdaptiveWithPriorities,
    /// A pipeline for the dear route, with this many slots and a `max_latency` of 50 ms.
    Fixed(usize),
    /// tower's `load_shed` over this many slots.
    TowerLimit(usize),
    /// Its adaptive limiter, with a latency threshold of 150 ms.
    TowerResilience,
}

impl Setup {
    pub fn protect(self, app: Router) -> Router {
        // A program would write `WorkloadLayer::new()`. Here, each run must start afresh.
        let layer = |builder: workload::Builder| {
            WorkloadLayer::with_manager(&builder.build().expect("the options are valid"))
        };
        let refuse =
            HandleErrorLayer::<_, ()>::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE);
        let shed = ServiceBuilder::new().layer(refuse).load_shed();
        match self {
            Self::Unprotected => app,
            Self::Adaptive => app.layer(layer(WorkloadManager::builder()).adaptive()),
            Self::AdaptiveWithPriorities => {
                app.layer(layer(WorkloadManager::builder()).adaptive().context(|head| {
                    CallContext::new().with_priority(head.headers.contains_key("x-urgent").into())
                }))
            }
            Self::Fixed(slots) => {
                app.layer(layer(WorkloadManager::builder().add_pipeline("dear", |it| {
                    it.routes(["/dear"])
                        .max_concurrent(slots)
                        .max_latency(Duration::from_millis(50))
                })))
            }
            Self::TowerLimit(slots) => {
                app.layer(shed.layer(GlobalConcurrencyLimitLayer::new(slots)))
            }
            Self::TowerResilience => {
                let aimd = Aimd::builder().initial_limit(32).min_limit(2).max_limit(256);
                let aimd = aimd.latency_threshold(Duration::from_millis(150)).build();
                let limiter = AdaptiveLimiterLayer::new(aimd.expect("the limits are in order"));
                Router::new().fallback_service(shed.service(limiter.layer(app)))
            }
        }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unprotected => f.write_str("no protection"),
            Self::Adaptive | Self::AdaptiveWithPriorities => f.write_str("workload, adaptive"),
            Self::Fixed(slots) => write!(f, "workload, {slots} slots"),
            Self::TowerLimit(slots) => write!(f, "tower's load_shed, {slots} slots"),
            Self::TowerResilience => f.write_str("tower-resilience, adaptive"),
        }
    }
}
