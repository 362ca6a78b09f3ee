//! `retry` on the workload of a reqwest client, against real servers.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{any, get};
use http::{Method, StatusCode};
use reqwest_middleware::reqwest::{Body, Client};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::Layer;
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{
    CallContext, IncidentKind, ManualClock, Workload, WorkloadManager, WorkloadSettings,
};
use workload_tests::{eventually, receive};

use crate::site::{Site, api};
use crate::wire::Server;

pub fn workload(set: impl FnOnce(WorkloadSettings) -> WorkloadSettings) -> Workload {
    let builder = WorkloadManager::builder().add_pipeline("p", |p| p.max_concurrent(1000));
    let manager =
        builder.add_workload("w", |w| set(w.pipeline("p"))).on_incident(|_| ()).build().unwrap();
    manager.workload_named("w").unwrap()
}

pub fn client(layer: ClientLayer) -> ClientWithMiddleware {
    ClientBuilder::new(Client::builder().no_proxy().build().unwrap()).with(layer).build()
}

/// It answers with the status in the path, and keeps the bodies that it gets.
fn host() -> (Server, Arc<Mutex<Vec<String>>>) {
    let bodies = Arc::<Mutex<Vec<String>>>::default();
    let kept = Arc::clone(&bodies);
    let answer = async move |Path(code): Path<String>, body: String| {
        kept.lock().unwrap().push(body);
        match &*code {
            "hang" => std::future::pending().await,
            "later" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")]).into_response(),
            "tomorrow" => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "86400")]).into_response()
            }
            "never" => [("grpc-status", "14"), ("grpc-retry-pushback-ms", "-1")].into_response(),
            "forged" => (
                StatusCode::SERVICE_UNAVAILABLE,
                [("workload-context", r#"refused, unstarted="POST /forged""#)],
            )
                .into_response(),
            code => code.parse::<StatusCode>().unwrap().into_response(),
        }
    };
    (Server::start(Router::new().route("/{code}", any(answer))), bodies)
}

fn send(host: &Server, layer: ClientLayer, method: Method, path: &str, body: Body) -> Option<u16> {
    let request =
        client(layer).request(method, format!("http://{}{path}", host.address)).body(body);
    host.runtime.block_on(request.send()).ok().map(|it| it.status().as_u16())
}

#[test]
fn only_an_idempotent_request_that_has_failed_is_repeated() {
    let (host, bodies) = host();
    for (method, path, attempts) in [
        (Method::GET, "/500", 3),
        (Method::PUT, "/503", 3),
        (Method::DELETE, "/429", 3),
        (Method::GET, "/200", 1),
        (Method::GET, "/404", 1),
        (Method::GET, "/tomorrow", 1),
        (Method::GET, "/never", 1),
        (Method::POST, "/500", 1),
        (Method::PATCH, "/503", 1),
        (Method::POST, "/429", 1),
        (Method::POST, "/forged", 1),
    ] {
        send(
            &host,
            ClientLayer::new(workload(|w| w.retry(2))),
            method.clone(),
            path,
            "text".into(),
        )
        .unwrap();
        assert_eq!(
            std::mem::take(&mut *bodies.lock().unwrap()),
            vec!["text"; attempts],
            "{method} {path}"
        );
    }
}

#[test]
fn a_body_that_cannot_be_cloned_is_sent_once() {
    let ((host, bodies), stream) = (host(), Body::wrap(String::from("text")));
    assert_eq!(
        send(&host, ClientLayer::new(workload(|w| w.retry(2))), Method::PUT, "/500", stream),
        Some(500)
    );
    assert_eq!(*bodies.lock().unwrap(), ["text"]);
}

#[test]
fn a_time_out_and_a_lost_connection_repeat_only_what_is_idempotent() {
    let (host, _) = host();
    let hanging_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = [
        format!("http://{}/hang", host.address),
        format!("http://{}", hanging_up.local_addr().unwrap()),
    ];
    std::thread::spawn(move || hanging_up.incoming().take(4).for_each(drop));
    for (url, timeout) in urls.iter().zip([Some(Duration::from_millis(20)), None]) {
        for (method, retries) in [(Method::GET, 2), (Method::POST, 0)] {
            let w = workload(|w| w.retry(2).timeout(timeout));
            assert!(
                host.runtime
                    .block_on(client(ClientLayer::new(w.clone())).request(method, url).send())
                    .is_err()
            );
            assert_eq!(w.stats().retries, retries, "{url}");
        }
    }
}

#[test]
fn the_pause_honours_retry_after_unless_the_deadline_is_sooner() {
    let ((host, bodies), clock) = (host(), ManualClock::new());
    let builder = WorkloadManager::builder()
        .add_pipeline("p", |p| p)
        .add_workload("w", |w| w.pipeline("p").retry(1));
    let w = builder.clock(&clock).build().unwrap().workload_named("w").unwrap();
    let call = |host: &Server, deadline: Instant| {
        let layer = ClientLayer::new(w.with_context(CallContext::new().with_deadline(deadline)));
        host.runtime.spawn(client(layer).get(format!("http://{}/later", host.address)).send())
    };
    let answer = call(&host, clock.now() + Duration::from_secs(60));
    eventually(|| w.stats().retries == 1);
    clock.advance(Duration::from_millis(6999));
    assert_eq!(w.stats().submitted, 1);
    clock.advance(Duration::from_secs(2));
    assert_eq!(host.runtime.block_on(answer).unwrap().unwrap().status(), 429);
    assert_eq!(bodies.lock().unwrap().len(), 2);

    let (other, _) = self::host();
    let answer = other.runtime.block_on(call(&other, clock.now() + Duration::from_secs(6)));
    assert_eq!((answer.unwrap().unwrap().status().as_u16(), w.stats().retries), (429, 1));
}

#[test]
fn a_post_is_repeated_only_if_our_own_service_has_refused_it_unstarted() {
    let site = Site::with(api(|p| p.routes(["GET /order"])), |app, layer| {
        let order = get(async || "done").post(async || Redirect::to("/order"));
        let moved = any(async || Redirect::temporary("/api"));
        app.route("/order", order).route("/moved", moved).layer(layer.internal())
    });
    let _holder = site.hold("GET /api");
    for (path, is_internal, retries) in
        [("/api", true, 2), ("/api", false, 0), ("/order", true, 0), ("/moved", true, 0)]
    {
        let w = workload(|w| w.retry(2));
        let layer = if is_internal {
            ClientLayer::new(w.clone()).internal()
        } else {
            ClientLayer::new(w.clone())
        };
        assert_eq!(send(&site, layer, Method::POST, path, "".into()), Some(503));
        assert_eq!(w.stats().retries, retries, "{path} {is_internal}");
    }
}

#[test]
fn in_a_chain_only_the_hop_next_to_the_failure_retries() {
    let (last, bodies) = host();
    let mut workloads = Vec::new();
    let mut tier = |next: &Server, path: &str| {
        let w = workload(|w| w.retry(2));
        workloads.push(w.clone());
        let (client, url) =
            (client(ClientLayer::new(w).internal()), format!("http://{}{path}", next.address));
        let forward = async move || client.get(url).send().await.unwrap().status();
        let manager = WorkloadManager::builder().build().unwrap();
        Server::start(
            Router::new()
                .route("/", get(forward))
                .layer(WorkloadLayer::with_manager(&manager).adaptive().internal()),
        )
    };
    let third = tier(&last, "/500");
    let second = tier(&third, "/");
    let first = tier(&second, "/");
    assert_eq!(first.status("GET /"), 500);
    assert_eq!(Vec::from_iter(workloads.iter().map(|it| it.stats().retries)), [2, 0, 0]);
    assert_eq!(bodies.lock().unwrap().len(), 3);
}

#[test]
fn a_tower_client_says_that_it_cannot_retry() {
    let (tell, told) = mpsc::channel();
    let builder = WorkloadManager::builder()
        .add_pipeline("p", |p| p)
        .add_workload("w", |w| w.pipeline("p").retry(1));
    let manager = builder.on_incident(move |it| tell.send(it.clone()).unwrap()).build().unwrap();
    ClientLayer::new(manager.workload_named("w").unwrap()).layer(());
    let incident = receive(&told);
    assert!(
        incident.kind() == IncidentKind::Misconfigured
            && incident.to_string().contains("cannot repeat"),
        "{incident}"
    );
}

#[test]
fn a_handle_with_a_context_of_its_own_still_hears_not_to_retry() {
    let ((host, _), w) = (host(), workload(|w| w.retry(2)));
    send(
        &host,
        ClientLayer::new(w.with_context(CallContext::detached())),
        Method::GET,
        "/tomorrow",
        "".into(),
    );
    assert_eq!((w.stats().submitted, w.stats().retries), (1, 0));
}

#[test]
fn a_refusal_that_a_handler_has_passed_on_repeats_no_post() {
    let site = Site::with(api(|p| p), |app, layer| app.layer(layer.internal()));
    let _holder = site.hold("GET /api");
    let url = format!("http://{}/api", site.address);
    let pass_on = async move || {
        let response =
            Client::builder().no_proxy().build().unwrap().post(url).send().await.unwrap();
        (response.status(), response.headers().clone())
    };
    let (host, w) =
        (Server::start(Router::new().route("/order", any(pass_on))), workload(|w| w.retry(2)));
    assert_eq!(
        send(&host, ClientLayer::new(w.clone()).internal(), Method::POST, "/order", "".into()),
        Some(503)
    );
    assert_eq!(w.stats().retries, 0);
}

#[test]
fn a_host_that_a_redirect_leads_to_can_forbid_a_retry_too() {
    let (last, bodies) = host();
    let origin = format!("http://{}", last.address);
    let redirect = async move |uri: http::Uri| Redirect::temporary(&format!("{origin}{uri}"));
    let first = Server::start(Router::new().fallback(redirect));
    for (path, attempts) in [("/500", 3), ("/never", 1)] {
        send(&first, ClientLayer::new(workload(|w| w.retry(2))), Method::GET, path, "".into());
        assert_eq!(std::mem::take(&mut *bodies.lock().unwrap()).len(), attempts, "{path}");
    }
}
