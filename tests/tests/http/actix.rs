//! The same layer as actix-web middleware, over real sockets.

use std::future::poll_fn;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;

use actix_web::dev::{ServerHandle, Service};
use actix_web::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ORIGIN};
use actix_web::test::{TestRequest, init_service};
use actix_web::{App, HttpServer, rt, web};
use axum::body::Body;
use futures_util::TryFutureExt;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use workload::http::WorkloadLayer;
use workload::{Builder, ManualClock, Stats, WorkloadManager, static_workload};
use workload_tests::{PATIENCE, assert_at_rest, eventually, receive};

use crate::site::{Door, api};
use crate::wire::{Server, listen};

#[static_workload(lane = WillBlock, rate = "1/min", max_latency = "1s")]
fn once_a_minute() -> &'static str {
    "computed"
}

struct Site {
    server: Server,
    handle: ServerHandle,
    manager: WorkloadManager,
    door: Door,
}

impl Site {
    fn new(builder: Builder) -> Self {
        Self::with_half_closed(builder, true)
    }

    /// actix-web allows half-closed connections by default.
    fn with_half_closed(builder: Builder, is_allowed: bool) -> Self {
        let (manager, door, (tell, told)) =
            (builder.build().unwrap(), Door::new(), mpsc::channel());
        let layer = WorkloadLayer::with_manager(&manager).adaptive().exempt("/api/health");
        let (listener, shared) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), door.clone());
        let address = listener.local_addr().unwrap();
        let app = move || {
            let held = async |door: web::Data<Door>, body: web::Bytes| {
                door.pass().await;
                body.len().to_string()
            };
            App::new()
                .app_data(web::Data::new(shared.clone()))
                .wrap(layer.clone())
                .route("/api/hold", web::to(held))
                .route("/items/{id}", web::to(held))
                .route("/plain", web::to(once_a_minute))
                .default_service(web::to(async || "served"))
        };
        std::thread::spawn(move || {
            let server =
                HttpServer::new(app).workers(2).disable_signals().h1_allow_half_closed(is_allowed);
            rt::System::new().block_on(async {
                let server = server.listen_auto_h2c(listener).unwrap().run();
                tell.send(server.handle()).unwrap();
                server.await
            })
        });
        Self {
            server: Server { address, runtime: listen().0 },
            handle: receive(&told),
            manager,
            door,
        }
    }

    fn stats(&self, pipeline: &str) -> Stats {
        self.manager.pipeline_named(pipeline).unwrap().stats()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        drop(self.handle.stop(false));
    }
}

#[test]
fn a_full_route_is_refused_in_any_spelling_that_reaches_it_and_others_are_served() {
    let site = Site::new(api(|p| p));
    let held = site.server.send("GET /api/hold");
    eventually(|| site.door.arrivals() == 1);
    for request in ["GET /api/hold", "GET /%61pi/hold", "POST /api/other"] {
        let answer = site.server.ask(request);
        assert_eq!((answer.status, answer.header("retry-after")), (503, Some("1")), "{request}");
    }
    assert_eq!(["GET /api/health", "GET /other"].map(|it| site.server.status(it)), [200; 2]);
    site.door.let_through(1);
    assert_eq!(held.answer().status, 200);
    assert_at_rest(&site.stats("p"));
}

#[test]
fn unmapped_requests_are_adaptive_and_a_client_that_hangs_up_gives_its_slot_back() {
    let site = Site::with_half_closed(WorkloadManager::builder(), false);
    let calls = ["GET /items/1", "GET /items/2"].map(|it| site.server.send(it));
    eventually(|| site.door.arrivals() == 2);
    assert_eq!(site.stats("Adaptive").running, 2);
    drop(calls);
    eventually(|| site.stats("Adaptive").cancelled == 2);
}

#[cfg(target_os = "linux")]
#[test]
fn with_default_settings_a_client_that_hangs_up_leaves_the_queue() {
    let site = Site::new(api(|p| p.max_queue_depth(2)));
    let held = site.server.send("GET /api/hold");
    eventually(|| site.door.arrivals() == 1);
    let [leaves, stays] = [(); 2].map(|()| site.server.send("GET /api/hold"));
    eventually(|| site.stats("p").queued == 2);
    drop(leaves);
    eventually(|| site.stats("p").cancelled == 1);
    site.door.let_through(2);
    assert_eq!((held.answer().status, stays.answer().status, site.door.arrivals()), (200, 200, 2));
}

#[test]
fn the_backlog_of_handlers_that_compute_fills_the_slots_although_each_is_polled_twice() {
    let clock = ManualClock::new();
    let manager = api(|p| p.max_concurrent(4)).clock(&clock).build().unwrap();
    let compute = move || {
        clock.advance(Duration::from_millis(1));
        async { "computed" }
    };
    let app =
        App::new().wrap(WorkloadLayer::with_manager(&manager)).route("/api", web::to(compute));
    rt::System::new().block_on(async {
        let service = init_service(app).await;
        let ask = || {
            let mut call = Box::pin(service.call(TestRequest::with_uri("/api").to_request()));
            rt::spawn(poll_fn(move |cx| match call.as_mut().poll(cx) {
                Poll::Pending => call.as_mut().poll(cx),
                ready => ready,
            }))
        };
        for _ in 0..20 {
            ask().await.unwrap().unwrap();
        }
        join_all((0..20).map(|_| ask())).await;
    });
    let stats = manager.pipeline_named("p").unwrap().stats();
    assert_eq!((stats.completed, stats.rejected), (24, 16));
}

#[test]
fn an_annotated_function_is_a_handler_and_its_error_a_response() {
    let site = Site::new(WorkloadManager::builder());
    assert_eq!(site.server.ask("GET /plain").body(), "computed");
    let answer = site.server.ask("GET /plain");
    assert_eq!((answer.status, answer.header("retry-after").is_some()), (429, true));
}

#[test]
fn waiting_uploads_do_not_stall_an_http2_connection() {
    let site = Site::new(api(|p| p.max_concurrent(2).max_queue_depth(40)));
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let upload = |_| {
        let request = http::Request::post(format!("http://{}/api/hold", site.server.address));
        let response = client.request(request.body(Body::from(vec![0; 200_000])).unwrap());
        site.server
            .runtime
            .spawn(async { response.await.unwrap().collect().await.unwrap().to_bytes() })
    };
    let uploads: Vec<_> = (0..30).map(upload).collect();
    eventually(|| site.door.arrivals() == 2 && site.stats("p").queued == 28);
    site.door.let_through(30);
    for upload in uploads {
        let answer =
            site.server.runtime.block_on(async { tokio::time::timeout(PATIENCE, upload).await });
        assert_eq!(answer.unwrap().unwrap(), "200000");
    }
}

#[test]
fn outer_middleware_sees_a_time_out_and_a_panic_as_it_sees_a_refusal() {
    let clock = ManualClock::new();
    let manager = api(|p| p.timeout(Duration::from_secs(1))).clock(&clock).build().unwrap();
    let hang = move || (clock.advance(Duration::from_secs(1)), std::future::pending::<String>()).1;
    let panic = async || -> String { std::panic::resume_unwind(Box::new("told to")) };
    // As CORS middleware does, it answers with what the request has said.
    let app = App::new().wrap(WorkloadLayer::with_manager(&manager)).wrap_fn(|request, inner| {
        inner.call(request).map_ok(|mut response| {
            let origin = response.request().headers().get(ORIGIN).unwrap().clone();
            response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response
        })
    });
    let app = app.route("/api/hang", web::to(hang)).route("/api/panic", web::to(panic));
    rt::System::new().block_on(async {
        let service = init_service(app).await;
        for (path, status) in [("/api/hang", 504), ("/api/panic", 500)] {
            let request =
                TestRequest::with_uri(path).insert_header((ORIGIN, "https://shop.example"));
            let response = service.call(request.to_request()).await.unwrap();
            let allowed = response.headers().get(ACCESS_CONTROL_ALLOW_ORIGIN).unwrap();
            assert_eq!(
                (response.status().as_u16(), allowed.to_str().unwrap()),
                (status, "https://shop.example")
            );
        }
    });
}
