//! `internal` layers, over real sockets. `benches/tests/chains.rs` has them under load.

use std::sync::mpsc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use fastrand::Rng;
use futures_util::stream;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::{Layer, ServiceExt};
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{
    CallContext, ErrorKind, IncidentKind, ManualClock, Outcome, Workload, WorkloadManager, report,
    time_left,
};
use workload_tests::receive;

use crate::client_retries::{client, workload};
use crate::site::{Site, api};
use crate::wire::Server;

/// The context of the code that calls it.
pub fn seen() -> String {
    let context = CallContext::current();
    format!("{:?} {:?} {:?}", context.tenant(), context.priority(), time_left())
}

/// Its clock stands still, so times arrive as they were sent.
fn server(set: impl FnOnce(WorkloadLayer) -> WorkloadLayer) -> Server {
    let manager = WorkloadManager::builder().clock(&ManualClock::new()).build().unwrap();
    let header = async |headers: HeaderMap| format!("{:?}", headers.get("workload-context"));
    let in_body =
        async || Body::from_stream(stream::once(async { Ok::<_, std::io::Error>(seen()) }));
    let redirect = async |Query(to): Query<Vec<(String, String)>>| Redirect::to(&to[0].1);
    let app = Router::new()
        .route("/seen", get(async || seen()))
        .route("/header", get(header))
        .route("/in-body", get(in_body))
        .route("/redirect", get(redirect));
    Server::start(app.layer(set(WorkloadLayer::with_manager(&manager).adaptive())))
}

/// A handle whose calls have this context, with so much time left on a clock that stands still.
fn caller(
    context: CallContext,
    time_left: Option<Duration>,
    timeout: Option<Duration>,
) -> Workload {
    let clock = ManualClock::new();
    let builder = WorkloadManager::builder()
        .add_pipeline("p", |p| p)
        .add_workload("w", |w| w.pipeline("p").timeout(timeout));
    let context =
        time_left.into_iter().fold(context, |it, time| it.with_deadline(clock.now() + time));
    builder.clock(&clock).build().unwrap().workload_named("w").unwrap().with_context(context)
}

pub fn acme() -> ClientLayer {
    ClientLayer::new(caller(
        CallContext::new().with_tenant("acme").with_priority(-3),
        Some(Duration::from_secs(5)),
        None,
    ))
}

pub const ACME: &str = r#"Some("acme") Some(-3) Some(5s)"#;

/// The body of the response, which must be the same through reqwest and through hyper.
pub fn fetch(host: &Server, layer: ClientLayer, path: &str) -> String {
    let url = format!("http://{}{path}", host.address);
    host.runtime.block_on(async {
        let hyper = layer.layer(Client::builder(TokioExecutor::new()).build_http());
        let response =
            hyper.oneshot(Request::get(&url).body(Body::empty()).unwrap()).await.unwrap();
        let text = client(layer).get(&url).send().await.unwrap().text().await.unwrap();
        assert_eq!(response.collect().await.unwrap().to_bytes(), text);
        text
    })
}

#[test]
fn time_priority_and_tenant_travel_only_if_both_sides_are_internal() {
    let (internal, public) = (server(WorkloadLayer::internal), server(|it| it));
    assert_eq!(fetch(&internal, acme().internal(), "/seen"), ACME);
    assert_eq!(fetch(&public, acme().internal(), "/seen"), "None None None");
    assert_eq!(fetch(&public, acme(), "/header"), "None");
    // A handler that forwards its headers to a partner must not pass it on.
    assert_eq!(fetch(&internal, acme().internal(), "/header"), "None");
}

#[test]
fn a_forged_header_changes_nothing_at_the_edge_or_behind_it() {
    let (inner, manager) =
        (server(WorkloadLayer::internal), WorkloadManager::builder().build().unwrap());
    let (client, url) = (
        client(ClientLayer::new(workload(|w| w)).internal()),
        format!("http://{}/seen", inner.address),
    );
    let proxy = async move |headers: HeaderMap| {
        let behind = client.get(url).headers(headers).send().await.unwrap().text().await.unwrap();
        format!("{}, {behind}", seen())
    };
    let edge = Server::start(
        Router::new()
            .route("/", get(proxy))
            .layer(WorkloadLayer::with_manager(&manager).adaptive()),
    );
    let forged = "workload-context: priority=9, tenant=\"admin\", time-left=0\nx-envoy-expected-rq-timeout-ms: 1\nx-envoy-attempt-count: 2";
    let answer = edge.ask(&format!("GET /\n{forged}"));
    assert_eq!(
        (answer.header("workload-context").is_none(), &*answer.body()),
        (true, "None None None, None None None")
    );
}

#[test]
fn a_tenant_arrives_as_it_was_whatever_its_characters() {
    let (host, mut random) = (server(WorkloadLayer::internal), Rng::with_seed(1));
    let awkward =
        ["", " a ", "\"x\", priority=9", "a\r\nx-admin: 1", "100%25", "\\", "Zoë 😀", "\0"]
            .map(String::from);
    let drawn = (0..20).map(|_| {
        String::from_iter(
            (0..20).map(|_| if random.bool() { random.char(..) } else { random.char(..'\u{80}') }),
        )
    });
    for tenant in awkward.into_iter().chain(drawn) {
        let layer = ClientLayer::new(caller(CallContext::new().with_tenant(&*tenant), None, None))
            .internal();
        assert_eq!(fetch(&host, layer, "/seen"), format!("Some({tenant:?}) None None"));
    }
}

/// What another language may send, and what the server makes of it.
pub const WRITTEN: [(&str, &str); 9] = [
    (
        "workload-context: time-left=1500, priority=2, tenant=\"a b\"",
        r#"Some("a b") Some(2) Some(1.5s)"#,
    ),
    ("workload-context: tenant=%\"Zo%c3%ab\";v=2, future=(1 2), also", r#"Some("Zoë") None None"#),
    ("workload-context: priority=1\nworkload-context: time-left=20", "None Some(1) Some(20ms)"),
    ("workload-context: priority=1.5, time-left=20, ticket=-1, tenant=7", "None None Some(20ms)"),
    ("workload-context: priority=99999999999", "None None None"),
    ("workload-context: priority=1, tenant=\"open", "None None None"),
    (
        "x-envoy-expected-rq-timeout-ms: 300\nworkload-context: time-left=400",
        "None None Some(300ms)",
    ),
    ("x-envoy-expected-rq-timeout-ms: 0\nx-envoy-attempt-count: many", "None None None"),
    ("x-envoy-expected-rq-timeout-ms: soon", "None None None"),
];

#[test]
fn other_languages_and_envoy_are_understood_and_nonsense_is_ignored() {
    let host = server(WorkloadLayer::internal);
    for (headers, expected) in WRITTEN {
        assert_eq!(host.ask(&format!("GET /seen\n{headers}")).body(), expected, "{headers}");
    }
    assert_eq!(
        host.status(
            "GET /seen\nworkload-context: time-left=999999999999999, timeout=999999999999999"
        ),
        200
    );
}

#[test]
fn the_layers_own_context_outranks_the_callers() {
    let host = server(|it| it.internal().context(|_| CallContext::new().with_priority(7)));
    assert_eq!(fetch(&host, acme().internal(), "/seen"), r#"Some("acme") Some(7) Some(5s)"#);
}

#[test]
fn no_work_starts_after_the_deadline() {
    let host = server(WorkloadLayer::internal);
    for left in ["0", "-5"] {
        let answer = host.ask(&format!("GET /seen\nworkload-context: time-left={left}"));
        assert_eq!((answer.status, &*answer.body()), (503, ""));
    }
}

#[test]
fn the_clients_own_time_out_holds_for_the_head_and_not_for_a_stream() {
    let [minute, second] = [60, 1].map(|it| Some(Duration::from_secs(it)));
    let (host, layer) = (
        server(WorkloadLayer::internal),
        ClientLayer::new(caller(CallContext::new(), minute, second)).internal(),
    );
    assert_eq!(fetch(&host, layer.clone(), "/seen"), "None None Some(1s)");
    assert_eq!(fetch(&host, layer, "/in-body"), "None None Some(60s)");
}

#[test]
fn the_calls_of_one_request_share_a_ticket_and_say_what_has_begun_or_is_a_retry() {
    let (tell, told) = mpsc::channel();
    let note = async move |headers: HeaderMap, uri: http::Uri| {
        tell.send(
            headers["workload-context"]
                .to_str()
                .unwrap()
                .split(", keep-within")
                .next()
                .unwrap()
                .to_owned(),
        )
        .unwrap();
        uri.path()[1..].parse::<StatusCode>().unwrap()
    };
    let (backend, manager) =
        (Server::start(Router::new().fallback(note)), WorkloadManager::builder().build().unwrap());
    let (client, address) =
        (client(ClientLayer::new(workload(|w| w.retry(1))).internal()), backend.address);
    let page = async move || {
        for path in ["200", "500"] {
            client.get(format!("http://{address}/{path}")).send().await.unwrap();
        }
    };
    let edge = Server::start(
        Router::new().route("/", get(page)).layer(WorkloadLayer::with_manager(&manager).adaptive()),
    );
    let tickets = [(); 3].map(|()| {
        edge.ask("GET /");
        let [first, second, third] = [(); 3].map(|()| receive(&told));
        assert_eq!([second, third], [format!("{first}, begun"), format!("{first}, retry")]);
        first
    });
    assert!(
        tickets[0].starts_with("ticket=") && tickets.iter().any(|it| *it != tickets[0]),
        "{tickets:?}"
    );
}

#[test]
fn a_refusal_says_so_and_holds_back_nothing() {
    let site = Site::with(api(|p| p), |app, layer| app.layer(layer.internal()));
    let _holder = site.hold("GET /api");
    assert_eq!(
        site.ask("PUT /api").header("workload-context"),
        Some(r#"refused, unstarted="PUT /api", retry-after=0"#)
    );

    let (calls, around) = (workload(|w| w.breaker(true).elastic()), workload(|w| w.breaker(true)));
    let (client, limit) = (
        client(ClientLayer::new(calls.clone()).internal()),
        calls.with_partition("").stats().limit,
    );
    for _ in 0..100 {
        let call = async {
            let response = client.get(format!("http://{}/api", site.address)).send().await.unwrap();
            report(Outcome::Failure);
            (response.status().as_u16(), response.headers().contains_key("workload-context"))
        };
        assert_eq!(site.runtime.block_on(around.run(call)).unwrap(), (503, false));
    }
    assert_eq!((calls.stats().rejected, site.stats().rejected), (0, 101));
    assert!(calls.stats().limit >= limit);
}

#[test]
fn a_failure_is_no_refusal_and_opens_the_breaker() {
    let manager = WorkloadManager::builder().build().unwrap();
    let copied = async || {
        (StatusCode::SERVICE_UNAVAILABLE, [("workload-context", "refused")]).into_response()
    };
    let host = Server::start(
        Router::new()
            .route("/", get(copied))
            .layer(WorkloadLayer::with_manager(&manager).adaptive().internal()),
    );
    assert_eq!(host.ask("GET /").header("workload-context"), Some("adaptive"));
    let client = client(ClientLayer::new(workload(|w| w.breaker(true))).internal());
    let call = || host.runtime.block_on(client.get(format!("http://{}", host.address)).send());
    (0..20).for_each(|_| assert_eq!(call().unwrap().status(), 503));
    let Err(reqwest_middleware::Error::Middleware(error)) = call() else { panic!("it is open") };
    assert_eq!(error.downcast::<workload::Error>().unwrap().kind(), ErrorKind::BreakerOpen);
}

#[test]
fn the_context_follows_a_redirect_only_within_its_host() {
    let (host, other) = (server(WorkloadLayer::internal), server(|it| it));
    let follow = |to: &str| {
        let mut url =
            reqwest_middleware::reqwest::Url::parse(&format!("http://{}/redirect", host.address))
                .unwrap();
        url.query_pairs_mut().append_pair("to", to);
        let response = host.runtime.block_on(client(acme().internal()).get(url).send()).unwrap();
        let location = response.headers().get("location").map(|it| it.to_str().unwrap().to_owned());
        location.unwrap_or_else(|| host.runtime.block_on(response.text()).unwrap())
    };
    for to in ["/seen".into(), "seen?from=http://a".into(), format!("http://{}/seen", host.address)]
    {
        assert_eq!(follow(&to), ACME);
    }
    for start in ["http://", "//", "/\\", "/\t/", "HTTP://", &format!("http://{}@", host.address)] {
        let to = format!("{start}{}/header", other.address);
        assert_eq!(follow(&to), to);
    }
    let upgraded = format!("https://{}/seen", host.address);
    assert_eq!(follow(&upgraded), upgraded);
    assert_eq!(host.ask("GET /redirect?to=//elsewhere").header("location"), Some("//elsewhere"));
}

#[test]
fn a_redirect_that_no_layer_could_stop_is_an_incident() {
    let ((tell, told), [host, other]) = (mpsc::channel(), [(); 2].map(|()| server(|it| it)));
    let builder =
        WorkloadManager::builder().add_pipeline("p", |p| p).add_workload("w", |w| w.pipeline("p"));
    let manager = builder.on_incident(move |it| tell.send(it.clone()).unwrap()).build().unwrap();
    let client = client(ClientLayer::new(manager.workload_named("w").unwrap()).internal());
    host.runtime
        .block_on(
            client
                .get(format!("http://{}/redirect?to=//{}/seen", host.address, other.address))
                .send(),
        )
        .unwrap();
    let incident = receive(&told);
    assert!(
        incident.kind() == IncidentKind::Misconfigured
            && incident.to_string().contains("Policy::none"),
        "{incident}"
    );
}

#[cfg(feature = "actix-web")]
#[test]
fn actix_web_hears_and_says_the_same() {
    use actix_web::{App, HttpRequest, HttpServer, rt, web};

    let manager = api(|p| p.rate("1/day")).clock(&ManualClock::new()).build().unwrap();
    let layer = WorkloadLayer::with_manager(&manager).adaptive().internal();
    let (listener, (tell, told)) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let host = Server { address: listener.local_addr().unwrap(), runtime: crate::wire::listen().0 };
    let app = move || {
        let header =
            async |request: HttpRequest| format!("{:?}", request.headers().get("workload-context"));
        let app = App::new().wrap(layer.clone()).route("/header", web::to(header));
        app.service(web::redirect("/away", "http://elsewhere/"))
            .default_service(web::to(async || seen()))
    };
    std::thread::spawn(move || {
        rt::System::new().block_on(async {
            let server =
                HttpServer::new(app).workers(1).disable_signals().listen(listener).unwrap().run();
            tell.send(server.handle()).unwrap();
            server.await
        })
    });
    let handle = receive(&told);
    assert_eq!(
        [fetch(&host, acme().internal(), "/seen"), fetch(&host, acme().internal(), "/header")],
        [ACME, "None"]
    );
    for (headers, expected) in WRITTEN {
        assert_eq!(host.ask(&format!("GET /seen\n{headers}")).body(), expected, "{headers}");
    }
    assert_eq!(host.status("POST /api"), 200);
    assert_eq!(
        host.ask("POST /api")
            .header("workload-context")
            .map(|it| it.starts_with(r#"refused, unstarted="POST /api""#)),
        Some(true)
    );
    assert_eq!(
        host.ask("GET /away\nworkload-context: keep-within=\"http://test\"").header("location"),
        None
    );
    host.runtime.block_on(handle.stop(false));
}

#[test]
fn a_client_that_is_not_internal_passes_on_no_copied_header() {
    let host = server(WorkloadLayer::internal);
    let request = client(acme())
        .get(format!("http://{}/seen", host.address))
        .header("workload-context", "priority=9");
    let text = host.runtime.block_on(async { request.send().await.unwrap().text().await.unwrap() });
    assert_eq!(text, "None None None");
}

#[test]
fn an_internal_layer_is_so_inside_another() {
    let _makes_the_outer_layer_an_edge = acme().internal();
    let manager = WorkloadManager::builder().clock(&ManualClock::new()).build().unwrap();
    let layer = || WorkloadLayer::with_manager(&manager).adaptive();
    let app = Router::new().route("/seen", get(async || seen())).layer(layer().internal());
    for outer in [layer(), layer().internal()] {
        let host = Server::start(app.clone().layer(outer));
        assert_eq!(
            host.ask("GET /seen\nx-envoy-expected-rq-timeout-ms: 300").body(),
            "None None Some(300ms)"
        );
        assert_eq!(fetch(&host, acme().internal(), "/seen"), ACME);
    }
}

#[test]
fn the_advice_leaves_a_client_in_a_chain_alone_though_its_host_has_never_refused() {
    let not_adaptive =
        WorkloadLayer::with_manager(&WorkloadManager::builder().build().unwrap()).internal();
    for host in [server(WorkloadLayer::internal), server(|_| not_adaptive)] {
        let builder = WorkloadManager::builder()
            .add_pipeline("p", |p| p)
            .add_workload("w", |w| w.pipeline("p"));
        let manager = builder.build().unwrap();
        fetch(&host, ClientLayer::new(manager.workload_named("w").unwrap()).internal(), "/seen");
        assert!(manager.advice().to_string().contains(r#""p": It calls one of your own services"#));
    }
}
