//! The adaptive layer in front of an axum router, in simulated time.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::{any, get};
use fastrand::Rng;
use http::Request;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tower::ServiceExt;
use workload::http::WorkloadLayer;
use workload::{
    Builder, CallContext, IncidentKind, ManualClock, PipelineSettings, WorkloadManager,
};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// `/pool` and `/remote` each serve 400 requests a second. `/remote` finishes abandoned calls too.
pub struct Site {
    app: Router,
    pub manager: WorkloadManager,
    began: Instant,
}

/// When each request was sent, and its status if it got one in time.
pub struct Log(Vec<(Duration, Option<u16>)>);

impl Log {
    pub fn count(&self, status: u16) -> u64 {
        self.0.iter().filter(|it| it.1 == Some(status)).count() as u64
    }

    /// How many a second were served, refused and given up.
    fn rates(&self, seconds: Range<u64>) -> [u64; 3] {
        let within = self.0.iter().filter(|(sent, _)| seconds.contains(&sent.as_secs()));
        let count = |status| within.clone().filter(|it| it.1 == status).count() as u64;
        [Some(200), Some(503), None].map(|it| count(it).div_ceil(seconds.end - seconds.start))
    }
}

async fn occupy(servers: Arc<Semaphore>, time: Duration) {
    let _server = servers.acquire().await;
    sleep(time).await;
}

impl Site {
    pub fn new(builder: Builder) -> Self {
        let (clock, began) = (ManualClock::new(), Instant::now());
        let manager = builder.clock(&clock).build().unwrap();
        let (pool, remote) = (Arc::new(Semaphore::new(8)), Arc::new(Semaphore::new(40)));
        let (blocked, streamed) = (clock.clone(), Arc::clone(&pool));
        let stream = async move || {
            let work =
                async move { Ok::<_, Infallible>((occupy(streamed, ms(20)).await, "row").1) };
            Body::from_stream(futures_util::stream::once(work))
        };
        let app = Router::new()
            .route("/pool/{id}", any(async move || occupy(pool, ms(20)).await).options(async || ()))
            .route("/remote", get(async || tokio::spawn(occupy(remote, ms(100))).await.unwrap()))
            .route("/stream", get(stream))
            .route("/cheap", get(async || sleep(ms(1)).await))
            .route("/blocks", get(async move || blocked.advance(ms(300))))
            .route("/poll", get(async move || sleep(ms(5 + 4000 * since(began, 3))).await))
            .route("/drifts", get(async move || sleep(ms(30 + 120 * since(began, 3))).await))
            .layer(WorkloadLayer::with_manager(&manager).adaptive().hold_through_body().context(
                |head| CallContext::new().with_priority(head.uri.query().is_some().into()),
            ));
        tokio::spawn(async move {
            for tick in 1.. {
                sleep_until(began + ms(tick)).await;
                clock.advance(ms(1));
            }
        });
        Self { app, manager, began }
    }

    /// Random arrivals, at the rate of each second in turn.
    pub async fn offer(&self, request: &str, patience: Duration, rates: &[u32]) -> Log {
        let (mut rng, mut calls, mut at) = (Rng::with_seed(rates[0].into()), JoinSet::new(), ms(0));
        let (method, path) = request.split_once(' ').unwrap();
        while let Some(rate) = rates.get(at.as_secs() as usize) {
            sleep_until(self.began + at).await;
            let uri = path.replace("{id}", &rng.u32(..).to_string());
            let request = Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();
            let response = self.app.clone().oneshot(request);
            let answer = timeout(patience, async {
                let (head, body) = response.await.unwrap().into_parts();
                body.collect().await.unwrap();
                head.status.as_u16()
            });
            calls.spawn(async move { (at, answer.await.ok()) });
            at += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / f64::from(*rate));
        }
        Log(calls.join_all().await)
    }
}

/// 1 from this second on, and 0 before.
fn since(began: Instant, second: u64) -> u64 {
    (began.elapsed().as_secs() >= second).into()
}

pub const PATIENT: Duration = ms(60_000);
pub const HASTY: Duration = ms(250);
/// Seconds 5 to 9 are the flood from 2 s after its start, and 11 on are from 2 s after its end.
const STEP: [u32; 13] = [280, 280, 280, 1200, 1200, 1200, 1200, 1200, 1200, 280, 280, 280, 280];

#[tokio::test(start_paused = true)]
async fn a_flood_is_cut_to_the_capacity_and_nothing_else_is_refused() {
    for (request, patience) in [
        ("GET /pool/{id}", HASTY),
        ("GET /pool/{id}", PATIENT),
        ("GET /remote", HASTY),
        ("GET /stream", PATIENT),
    ] {
        let log = Site::new(WorkloadManager::builder()).offer(request, patience, &STEP).await;
        let [served, refused, lost] = log.rates(5..9);
        assert!(
            served >= 360 && refused > 700 && lost <= 12,
            "{request}: {served} {refused} {lost}"
        );
        assert_eq!([&log.rates(0..2)[1..], &log.rates(11..13)[1..]], [[0, 0]; 2], "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_spares_other_routes_preflights_and_urgent_requests() {
    let site = Site::new(WorkloadManager::builder());
    let (flood, cheap, preflights, urgent) = tokio::join!(
        site.offer("POST /pool/{id}", HASTY, &[1200; 5]),
        site.offer("GET /cheap", HASTY, &[100; 5]),
        site.offer("OPTIONS /pool/{id}", HASTY, &[300; 5]),
        site.offer("POST /pool/{id}?urgent", HASTY, &[150; 5]),
    );
    assert!(flood.rates(2..5)[1] > 800);
    for log in [cheap, preflights, urgent] {
        assert_eq!(log.rates(2..5)[1..], [0, 0]);
    }
    assert!(site.manager.pipeline_named("Adaptive").unwrap().stats().rejected > 2400);
}

#[tokio::test(start_paused = true)]
async fn the_record_of_an_overload_says_why_its_limit_changed() {
    let site = Site::new(WorkloadManager::builder());
    site.offer("GET /pool/{id}", PATIENT, &STEP[..6]).await;
    let snapshot = site.manager.snapshot();
    let overloads = snapshot.lanes.iter().flat_map(|it| &it.pipelines).flat_map(|it| &it.overloads);
    let [overload] = Vec::from_iter(overloads)[..] else { panic!("there was one flood") };
    let [(at, first), .., (_, last)] = &overload.limit_changes[..] else { panic!("{overload:?}") };
    assert!(*at < overload.began && first.routes == ["GET /pool/{id}"]);
    assert!(first.from.is_none() && first.reason.contains("a backlog is growing"), "{first:?}");
    assert!(last.to < first.to && last.reason.contains("load is the cause"), "{last:?}");
}

#[test]
fn only_a_limit_that_the_user_sets_brings_a_max_latency() {
    let max_latency = |set: fn(PipelineSettings) -> PipelineSettings| {
        let snapshot =
            WorkloadManager::builder().pipeline("Adaptive", set).build().unwrap().snapshot();
        let mut pipelines = snapshot.lanes.iter().flat_map(|it| &it.pipelines);
        pipelines.find(|it| it.name == "Adaptive").unwrap().max_latency
    };
    assert_eq!(max_latency(|it| it.max_queue_depth(9)), None);
    assert_eq!(max_latency(|it| it.max_concurrent(9)), Some(ms(10_000)));
}

#[tokio::test(start_paused = true)]
async fn long_polls_and_a_healthy_route_that_slows_down_lose_nothing() {
    let site = Site::new(WorkloadManager::builder());
    let (polls, drifting) = tokio::join!(
        site.offer("GET /poll", PATIENT, &[100; 20]),
        site.offer("GET /drifts", ms(1000), &[300; 20]),
    );
    assert_eq!([&polls.rates(0..20)[1..], &drifting.rates(0..20)[1..]], [[0, 0]; 2]);
}

#[tokio::test(start_paused = true)]
async fn under_observe_it_refuses_nothing_and_counts_only_the_flood() {
    let site = Site::new(WorkloadManager::builder().pipeline("Adaptive", |p| p.observe(true)));
    let would_refuse_by = async |second: u64| {
        sleep_until(site.began + ms(1000 * second)).await;
        site.manager.pipeline_named("Adaptive").unwrap().stats().would_refuse
    };
    let (flood, drifting, early, before, after, late, last) = tokio::join!(
        site.offer("GET /pool/{id}", HASTY, &STEP),
        site.offer("GET /drifts", ms(1000), &[100; 13]),
        would_refuse_by(3),
        would_refuse_by(5),
        would_refuse_by(9),
        would_refuse_by(11),
        would_refuse_by(13),
    );
    assert_eq!((flood.rates(0..13)[1], drifting.rates(0..13)[1], early, last - late), (0, 0, 0, 0));
    assert!((650..950).contains(&((after - before) / 4)), "{before} {after}");
}

#[tokio::test(start_paused = true)]
async fn a_blocking_call_is_one_incident_that_names_its_route() {
    let incidents = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&incidents);
    let site = Site::new(WorkloadManager::builder().on_incident(move |incident| {
        heard.lock().unwrap().push((incident.kind(), incident.to_string()));
    }));
    let (blocking, others) = tokio::join!(
        site.offer("GET /blocks", PATIENT, &[2; 3]),
        site.offer("GET /pool/{id}", PATIENT, &[250; 5]),
    );
    assert!(blocking.0.len() > 1);
    assert_eq!(others.rates(0..5)[1..], [0, 0]);
    workload_tests::eventually(|| !incidents.lock().unwrap().is_empty());
    let [(kind, message)] = &incidents.lock().unwrap()[..] else { panic!("one a minute") };
    assert_eq!(*kind, IncidentKind::BlockedExecutor);
    assert!(
        message.contains(r#""GET /blocks" blocked its executor's thread for 300 ms"#),
        "{message}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_pipeline_is_hidden_until_used_and_can_be_configured() {
    let site = Site::new(WorkloadManager::builder());
    assert!(!site.manager.dump().contains("Adaptive"));
    assert!(!site.manager.effective_config().contains("Adaptive"));
    site.offer("GET /cheap", HASTY, &[10]).await;
    assert!(site.manager.dump().contains("Adaptive"));

    let site = Site::new(WorkloadManager::builder().pipeline("Adaptive", |p| p.max_concurrent(2)));
    assert!(site.offer("GET /pool/{id}", HASTY, &[300; 2]).await.rates(0..2)[0] <= 125);
}

#[tokio::test(start_paused = true)]
async fn it_yields_its_name_and_mapped_routes() {
    let own = |p: PipelineSettings| p.routes(["/cheap"]);
    let site = Site::new(WorkloadManager::builder().add_pipeline("Adaptive", own));
    let (mapped, unmapped) = tokio::join!(
        site.offer("GET /cheap", HASTY, &[10]),
        site.offer("GET /drifts", HASTY, &[30]),
    );
    let served = |name| site.manager.pipeline_named(name).unwrap().stats().completed as usize;
    assert_eq!(
        [served("Adaptive"), served("workload::Adaptive")],
        [mapped.0.len(), unmapped.0.len()]
    );
}
