//! Protections compose: any of them together cost a healthy backend nothing.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::post;
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use http::{Request, StatusCode};
use tokio::time::{sleep, timeout};
use tower::{BoxError, Layer, ServiceExt};
use workload::client::{ClientLayer, ClientService};
use workload::http::WorkloadLayer;
use workload::{
    Builder, CallContext, ManualClock, Outcome, QueueDiscipline, Workload, WorkloadManager, report,
    time_left,
};
use workload_tests::env_or;

use crate::simulated::{ms, offer, simulate};

const CALLS: usize = 300;
/// Each level makes up to two calls of the next.
const MOST_LEVELS: u32 = 3;

/// The most that the traffic needs of any limit.
#[derive(Clone, Copy, Debug)]
struct Needs {
    per_second: f64,
    /// Of the backend. It takes from a third of this.
    latency: Duration,
}

/// Adds a pipeline with one workload, each with some of the limits that the traffic is within.
fn add_limits(
    builder: Builder,
    name: &str,
    routes: &[&str],
    needs: Needs,
    random: &mut Rng,
) -> Builder {
    use QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
    let per_second = needs.per_second * f64::from(1 << (MOST_LEVELS + 1));
    let slots = (2.0 * per_second * needs.latency.as_secs_f64()) as usize + 200;
    let rate = format!("{}/s", (3.0 * per_second) as u64);
    let patience = |random: &mut Rng| needs.latency * random.u32(2..8) + ms(200);
    macro_rules! with_quotas {
        ($settings:expr) => {
            $settings
                .timeout(random.bool().then(|| patience(random)))
                .rate(random.bool().then_some(&*rate))
                .burst([1, 100][random.usize(..2)])
                .max_cost(random.bool().then_some(3 * slots as u64))
                .cost_rate(
                    random.bool().then(|| format!("{}/s", (9.0 * per_second) as u64)).as_deref(),
                )
        };
    }
    let builder = builder.add_pipeline(name, |p| {
        let p =
            p.max_concurrent(slots).queue([Fifo, Priority, Fair, AdaptiveLifo][random.usize(..4)]);
        let p = p.max_latency(random.bool().then(|| patience(random)));
        with_quotas!(p).rate_per_tenant(random.bool().then_some(&*rate))
    });
    builder.add_workload(name, |w| {
        let w = w.pipeline(name).routes(routes.iter().copied()).breaker(random.u8(..4) > 0);
        with_quotas!(if random.bool() { w.elastic().initial_concurrent(slots) } else { w })
    })
}

/// It gives up at its caller's deadline, as a gRPC server does.
fn backend(clock: &ManualClock, needs: Needs, is_internal: bool, random: &mut Rng) -> Router {
    let routes: &[&str] = if random.bool() { &["/"] } else { &[] };
    let builder = add_limits(WorkloadManager::builder(), "in", routes, needs, random);
    let layer = WorkloadLayer::with_manager(&builder.clock(clock).build().unwrap()).adaptive();
    let handler = async move |request: Request<Body>| {
        let part: f64 = request.uri().path()[1..].parse().unwrap();
        match timeout(time_left().unwrap_or(ms(60_000)), sleep(needs.latency.mul_f64(part))).await {
            Ok(()) => StatusCode::OK.into_response(),
            Err(_) => [("grpc-status", "4")].into_response(),
        }
    };
    Router::new().route("/{part}", post(handler)).layer(if is_internal {
        layer.internal()
    } else {
        layer
    })
}

/// Its path says what part of the backend's longest time it takes.
fn request(random: &mut Rng) -> Request<Body> {
    let url = format!("http://host{}/{}", random.u8(..2), (1.0 + 2.0 * random.f64()) / 3.0);
    Request::post(url).header("content-type", "application/grpc").body(Body::empty()).unwrap()
}

/// Goes through the workloads, each inside the last, and then to the backend.
fn call(
    levels: Vec<Workload>,
    client: ClientService<Router>,
    mut random: Rng,
) -> BoxFuture<'static, Result<(), BoxError>> {
    async move {
        let Some((workload, inner)) = levels.split_first() else {
            let response = client.oneshot(request(&mut random)).await?;
            return match response.headers().get("grpc-status") {
                Some(code) => {
                    Err(format!("{code:?} {:?}", response.extensions().get::<workload::Error>())
                        .into())
                }
                None => Ok(()),
            };
        };
        let workload = match random.u8(..3) {
            0 => workload.with_cost(random.u64(..4)),
            _ => workload.clone(),
        };
        let calls =
            (0..random.u8(1..=2)).map(|_| call(inner.to_vec(), client.clone(), random.fork()));
        let calls = try_join_all(calls).inspect(|result| match result {
            Ok(_) => {}
            Err(_) => report(Outcome::Failure),
        });
        workload.run(calls).await?.map(drop)
    }
    .boxed()
}

fn run(seed: u64, is_internal: bool) -> Result<(), String> {
    let (clock, mut random) = (ManualClock::new(), Rng::with_seed(seed));
    let needs =
        Needs { per_second: 20.0 + 200.0 * random.f64(), latency: ms(30 << random.u8(..5)) };
    let builder = ["a", "b", "out"]
        .into_iter()
        .fold(WorkloadManager::builder(), |it, name| add_limits(it, name, &[], needs, &mut random));
    let manager = builder.clock(&clock).build().unwrap();
    let client = ClientLayer::new(manager.workload_named("out").unwrap());
    let backend = backend(&clock, needs, is_internal, &mut random);
    let client = if is_internal { client.internal() } else { client }.layer(backend.clone());
    let names =
        Vec::from_iter((0..random.u32(..=MOST_LEVELS)).map(|_| ["a", "b"][random.usize(..2)]));
    let (partitions, hurried) =
        (random.usize(..4), random.bool() as u8 as f64 * 0.8 * random.f64());

    let make_call = |_| {
        let level = |name: &&str| match (manager.workload_named(name).unwrap(), partitions) {
            (workload, 0) => workload,
            (workload, _) => workload.with_partition(random.usize(..partitions).to_string()),
        };
        let (levels, client) = (Vec::from_iter(names.iter().map(level)), client.clone());
        let (is_hurried, leaves) = (random.f64() < hurried, random.bool());
        let (tenant, own, clock) = (random.u8(..3).to_string(), random.fork(), clock.clone());
        manager.scope_future(async move {
            let (context, haste) = (CallContext::new().with_tenant(tenant), needs.latency / 4);
            let call = call(levels, client, own);
            match (is_hurried, leaves) {
                (false, _) => context.scope_future(call).await.err(),
                (true, true) => timeout(haste, context.scope_future(call)).map(|_| None).await,
                (true, false) => {
                    context
                        .with_deadline(clock.now() + haste)
                        .scope_future(call)
                        .map(|_| None)
                        .await
                }
            }
        })
    };
    let mut parts = Rng::with_seed(!seed);
    let warm_up = |_| backend.clone().oneshot(request(&mut parts));
    let errors = simulate(&clock, async {
        // A route that has never answered is held for a moment under this much load, as a flood would be.
        offer(!seed, 100, 5.0 / needs.latency.as_secs_f64(), warm_up).await;
        offer(seed, CALLS, needs.per_second, make_call).await
    });
    let errors = Vec::from_iter(errors.into_iter().flatten());
    let Some(first) = errors.first() else { return Ok(()) };
    Err(format!(
        "seed {seed}, internal: {is_internal}, {needs:?}, {hurried:.2} hurried: {} such as {first}",
        errors.len()
    ))
}

/// Some callers are in too much of a hurry for the backend. No other call may fail.
#[test]
fn nothing_is_refused_that_is_within_every_limit() {
    let first = env_or("COMPOSITION_FIRST_SEED", 0);
    let seeds = first..first + env_or("COMPOSITION_SEEDS", 40);
    let failures = Vec::from_iter(
        seeds.flat_map(|seed| [run(seed, false), run(seed, true)]).filter_map(Result::err),
    );
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
