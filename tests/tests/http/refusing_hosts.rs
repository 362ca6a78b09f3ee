//! The client layer, in front of a host that refuses some calls, or all.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use fastrand::Rng;
use http::{Request, Response, StatusCode};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{CallContext, ManualClock, PipelineSettings, WorkloadManager};
use workload_tests::env_or;

use crate::simulated::{ms, offer, simulate};

/// What a call differs from the next in.
#[derive(Clone, Copy, Debug)]
struct Style {
    has_id_in_path: bool,
    has_id_in_header: bool,
    is_grpc: bool,
}

impl Style {
    fn draw(random: &mut Rng) -> Self {
        Self {
            has_id_in_path: random.bool(),
            has_id_in_header: random.bool(),
            is_grpc: random.bool(),
        }
    }

    fn request(self, route: &str, customer: &str, number: usize) -> Request<Body> {
        let id = |has_id| if has_id { number } else { 0 };
        let request = Request::post(format!("http://host/{route}/{}", id(self.has_id_in_path)))
            .header("x-customer", customer)
            .header("x-request-id", id(self.has_id_in_header))
            .header("content-type", if self.is_grpc { "application/grpc" } else { "text/plain" });
        request.body(Body::empty()).unwrap()
    }
}

/// As in the manual, or with some of that left out.
fn client(clock: &ManualClock, random: &mut Rng) -> ClientLayer {
    let (is_elastic, wait) = (random.bool(), [ms(50), ms(1000)][random.usize(..2)]);
    let builder = WorkloadManager::builder()
        .add_pipeline("out", |p| p.max_concurrent(200).max_latency(wait))
        .add_workload("calls", |w| {
            let w = w.pipeline("out").timeout(ms(2000)).breaker(true);
            if is_elastic { w.elastic() } else { w }
        });
    ClientLayer::new(builder.clock(clock).build().unwrap().workload_named("calls").unwrap())
}

/// How many calls are served: of the kind that the host refuses some of, and of the other.
fn served(
    seed: u64,
    has_layer: bool,
    limits: impl FnOnce(PipelineSettings) -> PipelineSettings,
    kinds: [(&'static str, &'static str, f64); 2],
) -> [usize; 2] {
    let (clock, mut random) = (ManualClock::new(), Rng::with_seed(seed));
    let manager =
        WorkloadManager::builder().add_pipeline("in", limits).clock(&clock).build().unwrap();
    let layer = WorkloadLayer::with_manager(&manager).context(|head| {
        CallContext::new().with_tenant(head.headers["x-customer"].to_str().unwrap())
    });
    let host = Router::new().fallback(async || sleep(ms(20)).await).layer(layer);
    let (style, layer) = (Style::draw(&mut random), client(&clock, &mut random));
    let [busy, quiet] = kinds.map(|(route, customer, per_second)| {
        let (host, layer) = (host.clone(), layer.clone());
        offer(random.u64(..), (5.0 * per_second) as usize, per_second, move |number| {
            let (host, layer) = (host.clone(), layer.clone());
            async move {
                let request = style.request(route, customer, number);
                let response = match has_layer {
                    true => layer.layer(host).oneshot(request).await.ok(),
                    false => host.oneshot(request).await.ok(),
                };
                response.is_some_and(|it| it.extensions().get::<workload::Error>().is_none())
            }
        })
    });
    let both = simulate(&clock, async { tokio::join!(busy, quiet) });
    [both.0, both.1].map(|results| results.into_iter().filter(|it| *it).count())
}

fn assert_no_worse(
    seed: u64,
    limits: impl Fn(PipelineSettings) -> PipelineSettings,
    kinds: [(&'static str, &'static str, f64); 2],
) {
    let [with, without] = [true, false].map(|has_layer| served(seed, has_layer, &limits, kinds));
    assert!(without[0] < (4.9 * kinds[0].2) as usize, "seed {seed}: nothing was refused");
    // Calls that wait in the client reach the host at other times, which moves a few either way.
    let is_no_worse = with[0] * 100 >= without[0] * 97 && with[1] >= without[1];
    assert!(is_no_worse, "seed {seed}, {kinds:?}: {with:?} against {without:?}");
}

#[test]
fn a_route_that_is_shed_serves_as_much_as_with_no_client_layer_and_so_does_another() {
    for seed in 0..env_or("CLIENT_SEEDS", 8) {
        let mut random = Rng::with_seed(!seed);
        let (slots, load) = (random.usize(2..6), 1.0 + 3.0 * random.f64());
        let limits =
            |p: PipelineSettings| p.max_concurrent(slots).max_queue_depth(0).routes(["/shed"]);
        let kinds = [
            ("shed", "a", load * 50.0 * slots as f64),
            ("healthy", "a", 5.0 + 30.0 * random.f64()),
        ];
        assert_no_worse(seed, limits, kinds);
    }
}

#[test]
fn one_customer_over_its_quota_stops_no_other() {
    for seed in 0..env_or("CLIENT_SEEDS", 8) {
        let mut random = Rng::with_seed(!seed);
        let quota = ["20/s", "1/min"][random.usize(..2)];
        let limits = |p: PipelineSettings| {
            p.max_concurrent(100)
                .max_queue_depth(0)
                .rate_per_tenant(quota)
                .burst(60)
                .routes(["/api"])
        };
        let kinds = [
            ("api", "noisy", 50.0 + 300.0 * random.f64()),
            ("api", "quiet", 1.0 + 9.0 * random.f64()),
        ];
        assert_no_worse(seed, limits, kinds);
    }
}

#[test]
fn a_partner_whose_whole_quota_is_spent_is_left_in_peace_until_it_has_one_again() {
    for seed in 0..env_or("CLIENT_SEEDS", 8) {
        let (clock, mut random) = (ManualClock::new(), Rng::with_seed(seed));
        let (style, layer) = (Style::draw(&mut random), client(&clock, &mut random));
        let (refused, spent) =
            (Arc::new(AtomicUsize::new(0)), ms(random.u64(..2) * 1000)..ms(9000));
        let results = simulate(&clock, async {
            let (began, refused) = (Instant::now(), Arc::clone(&refused));
            let partner = service_fn(move |_| {
                let left = spent.end.saturating_sub(began.elapsed()).as_secs_f64().ceil() as u64;
                let is_spent = spent.contains(&began.elapsed());
                refused.fetch_add(is_spent.into(), Ordering::Relaxed);
                let status = if is_spent { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
                let response = Response::builder().status(status).header("retry-after", left);
                async { Ok::<_, Infallible>((sleep(ms(10)).await, response.body(()).unwrap()).1) }
            });
            let call = |number| {
                let request = style.request(["a", "b", "c"][number % 3], "a", number);
                let partner = layer.layer(partner.clone());
                async { partner.oneshot(request).await.is_ok_and(|it| it.status() == 200) }
            };
            offer(seed, 1300, 100.0, call).await
        });
        // Over 700 are made meanwhile.
        assert!(refused.load(Ordering::Relaxed) <= 40, "seed {seed}: {refused:?}");
        assert!(results[1100..].iter().all(|it| *it), "seed {seed}");
    }
}

#[workload::static_workload(lane = BestEffort, max_concurrent = 4, max_latency = "1s")]
struct FourEach;

#[workload::static_workload(lane = BestEffort, max_latency = "1s")]
struct Unlimited;

#[test]
fn a_host_that_hangs_holds_up_no_other() {
    let clock = ManualClock::new();
    let manager = WorkloadManager::builder().clock(&clock).build().unwrap();
    let hosts =
        Router::new().route("/hangs", get(std::future::pending::<()>)).fallback(async || ());
    for workload in [manager.workload::<FourEach>(), manager.workload::<Unlimited>()] {
        let (each, client) =
            (workload.stats().limit, ClientLayer::new(workload.clone()).layer(hosts.clone()));
        let call = |url| client.clone().oneshot(Request::get(url).body(Body::empty()).unwrap());
        simulate(&clock, async {
            (0..2 * each).for_each(|_| drop(tokio::spawn(call("http://a/hangs"))));
            sleep(ms(10)).await;
            assert_eq!(call("http://b/").await.unwrap().status(), 200);
            assert_eq!(workload.stats().running, each);
        });
    }
}
