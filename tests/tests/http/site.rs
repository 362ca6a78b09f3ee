//! A server behind the layer, whose requests end when the test says so.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any};
use futures_util::stream;
use http::HeaderMap;
use tokio::sync::Semaphore;
use workload::http::WorkloadLayer;
use workload::{Builder, ManualClock, PipelineSettings, Stats, WorkloadManager};
use workload_tests::eventually;

use crate::wire::{Call, Server};

/// Futures wait here until the test lets them through, in the order of their arrival.
#[derive(Clone)]
pub struct Door(Arc<(AtomicUsize, Semaphore)>);

impl Door {
    pub fn new() -> Self {
        Self(Arc::new((AtomicUsize::new(0), Semaphore::new(0))))
    }

    pub async fn pass(&self) {
        self.0.0.fetch_add(1, Ordering::SeqCst);
        self.0.1.acquire().await.unwrap().forget();
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.load(Ordering::SeqCst)
    }

    pub fn let_through(&self, count: usize) {
        self.0.1.add_permits(count);
    }

    /// Answers at once, unless `x-hold` says to wait here before the `head` or the `body`.
    pub fn handler(&self) -> MethodRouter {
        let door = self.clone();
        any(async move |headers: HeaderMap| {
            match headers.get("x-hold").map(|value| value.to_str().unwrap()) {
                Some("body") => {
                    let chunk = async move {
                        door.pass().await;
                        Ok::<_, Infallible>("served")
                    };
                    return Body::from_stream(stream::once(chunk)).into_response();
                }
                Some(_) => door.pass().await,
                None => {}
            }
            "served".into_response()
        })
    }
}

pub struct Site {
    server: Server,
    pub manager: WorkloadManager,
    pub clock: ManualClock,
    pub door: Door,
}

/// A builder with the pipeline `p`: one slot and no queue for `/api`, unless `set` changes that.
pub fn api(set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> Builder {
    let single = |p: PipelineSettings| p.max_concurrent(1).max_queue_depth(0).routes(["/api"]);
    WorkloadManager::builder().add_pipeline("p", |p| set(single(p)))
}

impl Site {
    /// Every path leads to the door's handler.
    pub fn new(builder: Builder) -> Self {
        Self::with(builder, |app, layer| app.layer(layer))
    }

    /// `finish` adds routes beside the door's handler, and applies the layer.
    pub fn with(builder: Builder, finish: impl FnOnce(Router, WorkloadLayer) -> Router) -> Self {
        let (clock, door) = (ManualClock::new(), Door::new());
        let manager = builder.clock(&clock).build().unwrap();
        let app = Router::new().route("/{*path}", door.handler());
        let server = Server::start(finish(app, WorkloadLayer::with_manager(&manager)));
        Self { server, manager, clock, door }
    }

    pub fn stats(&self) -> Stats {
        self.manager.pipeline_named("p").unwrap().stats()
    }

    /// Returns once the request's handler waits at the door.
    #[must_use]
    pub fn hold(&self, request: &str) -> Call {
        let before = self.door.arrivals();
        let call = self.send(&format!("{request}\nx-hold: head"));
        eventually(|| self.door.arrivals() > before);
        call
    }

    /// Returns once the request has reached `p`, which must not refuse it.
    #[must_use]
    pub fn enqueue(&self, request: &str) -> Call {
        let before = self.stats().submitted;
        let call = self.send(request);
        eventually(|| self.stats().submitted > before);
        call
    }
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
