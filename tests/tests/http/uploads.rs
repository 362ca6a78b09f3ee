//! Uploads that wait must not stall their HTTP/2 connection, whatever the body's type.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::routing::post;
use futures_util::future::maybe_done;
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::{Request, Response, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::task::JoinHandle;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_http::limit::RequestBodyLimitLayer;
use workload::http::WorkloadLayer;
use workload::{ManualClock, Stats, WorkloadManager, static_workload};
use workload_tests::{PATIENCE, block_on, eventually, poll_once};

use crate::simulated::ms;
use crate::site::{Door, api};
use crate::wire::{Server, listen};

const LARGE: usize = 1_500_000;

/// One slot, whose holder reads its body only once it is let through the door.
struct Rig {
    server: Server,
    client: Client<HttpConnector, Body>,
    manager: WorkloadManager,
    clock: ManualClock,
    door: Door,
}

async fn read(door: &Door, body: Body) -> String {
    door.pass().await;
    to_bytes(body, usize::MAX).await.unwrap().len().to_string()
}

#[static_workload(pipeline = Annotated, max_concurrent = 1)]
async fn store(door: Door, body: Body) -> String {
    read(&door, body).await
}

#[workload::pipeline_config(max_concurrent = 1)]
struct Annotated;

impl Rig {
    fn new(serve: impl FnOnce(WorkloadLayer, Door) -> Server) -> Self {
        let (clock, door) = (ManualClock::new(), Door::new());
        let manager = api(|p| p.max_queue_depth(50)).clock(&clock).build().unwrap();
        let server = serve(WorkloadLayer::with_manager(&manager), door.clone());
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
        Self { server, client, manager, clock, door }
    }

    fn with_axum(finish: impl FnOnce(Router, WorkloadLayer) -> Router) -> Self {
        Self::new(|layer, door| {
            let [first, second, third] = [(); 3].map(|()| door.clone());
            let app = Router::new()
                .route("/api", post(async move |body: Body| read(&first, body).await))
                .route("/annotated", post(async move |body: Body| store(second, body).await))
                .route(
                    "/combined",
                    post(async move |body: Body| {
                        FuturesUnordered::from_iter([store(third, body)]).next().await.unwrap()
                    }),
                );
            Server::start(finish(app, layer))
        })
    }

    fn with_hyper() -> Self {
        Self::new(|layer, door| {
            let service = layer.layer(service_fn(move |request: Request<Incoming>| {
                let (door, body) = (door.clone(), Body::new(request.into_body()));
                async move { Ok::<_, Infallible>(Response::new(read(&door, body).await)) }
            }));
            let (runtime, listener) = listen();
            let address = listener.local_addr().unwrap();
            runtime.spawn(async move {
                let socket = TokioIo::new(listener.accept().await.unwrap().0);
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                server.serve_connection(socket, TowerToHyperService::new(service)).await
            });
            Server { address, runtime }
        })
    }

    fn stats(&self, pipeline: &str) -> Stats {
        self.manager.pipeline_named(pipeline).unwrap().stats()
    }

    /// Returns once it has reached its pipeline. Its result is whether it was served whole.
    fn upload(&self, path: &str, size: usize) -> JoinHandle<bool> {
        let pipeline = if path == "/api" { "p" } else { "Annotated" };
        let before = self.stats(pipeline).submitted;
        let request = Request::post(format!("http://{}{path}", self.server.address));
        let response = self.client.request(request.body(Body::from(vec![0; size])).unwrap());
        let upload = self.server.runtime.spawn(async move {
            let response = response.await.unwrap();
            assert!(matches!(response.status().as_u16(), 200 | 503));
            response.collect().await.is_ok_and(|it| it.to_bytes() == size.to_string())
        });
        eventually(|| self.stats(pipeline).submitted > before);
        upload
    }

    fn finish<const N: usize>(&self, uploads: [JoinHandle<bool>; N]) -> [bool; N] {
        self.door.let_through(N);
        uploads.map(|upload| {
            let upload = async { tokio::time::timeout(PATIENCE, upload).await };
            self.server.runtime.block_on(upload).expect("it hangs").unwrap()
        })
    }
}

#[test]
fn those_for_an_annotated_handler_are_all_served() {
    for path in ["/annotated", "/combined"] {
        let rig = Rig::with_axum(|app, layer| app.layer(layer));
        assert_eq!(rig.finish([LARGE; 4].map(|size| rig.upload(path, size))), [true; 4]);
    }
}

#[test]
fn those_that_cannot_be_read_meanwhile_make_way_once_nothing_moves() {
    let limit = RequestBodyLimitLayer::new(2 * LARGE);
    let limited =
        Rig::with_axum(|app, layer| app.layer(ServiceBuilder::new().layer(limit).layer(layer)));
    for rig in [limited, Rig::with_hyper()] {
        let uploads = [LARGE, LARGE, 1000, LARGE].map(|size| rig.upload("/api", size));
        rig.clock.advance(ms(1999));
        assert_eq!(rig.stats("p").queued, 3);
        eventually(|| (rig.clock.advance(ms(100)), rig.stats("p").rejected == 2).1);
        assert_eq!(rig.finish(uploads), [true, false, true, false]);
    }
}

/// Each body is all there at once, and is read when its request is polled.
#[test]
fn one_may_take_the_whole_budget_but_makes_way_for_smaller_ones() {
    let manager = api(|p| p.max_queue_depth(50)).build().unwrap();
    let door = Door::new();
    let handler = post({
        let door = door.clone();
        async move |body: Body| read(&door, body).await
    });
    let app = Router::new().route("/api", handler).layer(WorkloadLayer::with_manager(&manager));
    for (megabytes, statuses) in
        [(&[0, 20][..], &[200, 200][..]), (&[0, 60, 2, 10], &[200, 503, 200, 200])]
    {
        let mut uploads = Vec::from_iter(megabytes.iter().map(|size| {
            let request = Request::post("/api").version(Version::HTTP_2);
            let upload =
                app.clone().oneshot(request.body(Body::from(vec![0; size << 20])).unwrap());
            Box::pin(maybe_done(upload))
        }));
        for _ in 0..2 {
            uploads.iter_mut().for_each(|upload| _ = poll_once(upload));
        }
        door.let_through(statuses.iter().filter(|it| **it == 200).count());
        for (mut upload, status) in uploads.into_iter().zip(statuses) {
            block_on(&mut upload);
            assert_eq!(upload.as_mut().take_output().unwrap().unwrap().status(), *status);
        }
    }
}
