//! A graph's replicas: real axum routers behind the real layers, which call each other through reqwest's
//! middleware over a simulated network. Times are in seconds.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::http::{self, Extensions, StatusCode};
use axum::routing::get;
use axum::{Extension, Router};
use fastrand::Rng;
use futures_util::future::{Either, select, try_join_all};
use reqwest_middleware::reqwest::{Client, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tokio::sync::{Semaphore, oneshot};
use tower::ServiceExt;
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{CallContext, WorkloadManager};

use super::graph::Graph;
use crate::executor::{Executor, lock};
use crate::random::uniform;

/// One way.
pub(super) const NETWORK_DELAY: Range<f64> = 0.0001..0.001;

/// What stands between the services.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protection {
    None,
    /// The one line on each server, and plain clients.
    Servers,
    /// Both layers, `internal`, with so many retries.
    Chain {
        retry: u8,
    },
}

/// What the target does for a span of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// Its work takes so many times longer.
    Slows(f64),
    /// This part of its calls fail.
    Fails(f64),
    Hangs,
}

#[derive(Clone)]
pub(super) struct Setup {
    pub(super) graph: Graph,
    pub(super) protection: Protection,
    pub(super) fault: Option<(Fault, Range<f64>)>,
    /// How long a user waits, and whether the edge makes that its deadline.
    pub(super) patience: f64,
    pub(super) has_deadline: bool,
    /// Whether a service drops a request whose caller has hung up.
    pub(super) sees_hang_ups: bool,
}

/// What the simulation knows of a request, and the services do not.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) sent: f64,
    pub(super) is_urgent: bool,
    /// Gives the time of its work, so that this is the same under each protection.
    pub(super) seed: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    /// When each attempt at a call reached the target.
    pub(super) attempts: Vec<f64>,
    /// The calls to the target that came to an end, and those that succeeded in the end.
    pub(super) calls: usize,
    pub(super) calls_served: usize,
    /// The longest after a user's patience that any handler has started.
    pub(super) latest_start: f64,
}

impl Tally {
    fn note_start(&mut self, late: f64) {
        self.latest_start = self.latest_start.max(late);
    }
}

pub(super) struct System {
    pub(super) setup: Setup,
    pub(super) executor: Executor,
    pub(super) tally: Mutex<Tally>,
    replicas: Vec<Vec<Router>>,
}

struct Replica {
    system: Weak<System>,
    pool: Arc<Semaphore>,
    /// For each service.
    clients: Vec<ClientWithMiddleware>,
}

struct Network {
    system: Weak<System>,
    service: usize,
}

#[async_trait::async_trait]
impl Middleware for Network {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let (system, next) = (
            self.system.upgrade().expect("it is running"),
            extensions.get_mut::<Origin>().expect("it is set"),
        );
        // A retry goes to any replica, and takes another time.
        let origin = std::mem::replace(next, Origin { seed: next.seed.wrapping_add(1), ..*next });
        Ok(system
            .send(self.service, request.url().path(), request.headers().clone(), origin)
            .await
            .map(|()| "")
            .into())
    }
}

impl System {
    pub(super) fn new(setup: Setup, executor: Executor) -> Arc<Self> {
        Arc::new_cyclic(|system| {
            let services = setup.graph.services.iter().enumerate();
            let replicas = services.map(|(place, it)| {
                (0..it.replicas).map(|_| router(&setup, place, system, &executor)).collect()
            });
            Self { replicas: replicas.collect(), setup, executor, tally: Mutex::default() }
        })
    }

    /// To any of the service's replicas. Dropping it hangs up.
    pub(super) async fn send(
        self: &Arc<Self>,
        service: usize,
        path: &str,
        headers: http::HeaderMap,
        origin: Origin,
    ) -> http::Response<()> {
        let mut request =
            http::Request::get(path).extension(origin).body(Body::empty()).expect("it is valid");
        *request.headers_mut() = headers;
        let (system, (mut answer, answered)) = (Arc::clone(self), oneshot::channel());
        self.executor.spawn(async move {
            let Self { executor, replicas, setup, tally } = &*system;
            executor.sleep(executor.draw(|it| uniform(it, NETWORK_DELAY))).await;
            if service == setup.graph.target {
                lock(tally).attempts.push(executor.now());
            }
            let replica = replicas[service]
                [Rng::with_seed(!origin.seed).usize(..replicas[service].len())]
            .clone();
            let hung_up = async {
                if setup.sees_hang_ups {
                    answer.closed().await
                } else {
                    std::future::pending().await
                }
            };
            let response =
                match select(std::pin::pin!(replica.oneshot(request)), std::pin::pin!(hung_up))
                    .await
                {
                    Either::Left((Ok(response), _)) => response,
                    Either::Right(_) => return,
                };
            executor.sleep(executor.draw(|it| uniform(it, NETWORK_DELAY))).await;
            let _ = answer.send(response.map(drop));
        });
        answered.await.expect("it answers whoever waits")
    }

    fn fault_of(&self, service: usize) -> Option<Fault> {
        let (fault, span) =
            self.setup.fault.as_ref().filter(|_| service == self.setup.graph.target)?;
        span.contains(&self.executor.now()).then_some(*fault)
    }
}

impl Replica {
    async fn handle(self: Arc<Self>, route: usize, origin: Origin) -> StatusCode {
        let system = self.system.upgrade().expect("it is running");
        let System { setup: Setup { graph, patience, .. }, executor, tally, .. } = &*system;
        let (route, late) = (&graph.routes[route], executor.now() - origin.sent - patience);
        lock(tally).note_start(late);
        let (service, mut random) = (&graph.services[route.service], Rng::with_seed(origin.seed));
        let time = route.time * service.shape.draw(&mut random);
        let work = {
            let (system, pool, place) =
                (Arc::clone(&system), Arc::clone(&self.pool), route.service);
            async move {
                let _worker = pool.acquire().await;
                let slowdown = if let Some(Fault::Slows(times)) = system.fault_of(place) {
                    times
                } else {
                    1.0
                };
                system.executor.sleep(time * slowdown).await;
            }
        };
        match system.fault_of(route.service) {
            _ if !route.uses_pool => executor.sleep(time).await,
            Some(Fault::Fails(part)) if executor.draw(|it| it.f64()) < part => {
                return StatusCode::INTERNAL_SERVER_ERROR;
            }
            Some(Fault::Hangs) => executor.sleep(10.0 * patience).await,
            _ if service.is_remote => {
                let (done, is_done) = oneshot::channel();
                executor.spawn(async {
                    work.await;
                    let _ = done.send(());
                });
                let _ = is_done.await;
            }
            _ => work.await,
        }
        for stage in &route.stages {
            if let Err(status) = try_join_all(
                stage
                    .iter()
                    .map(|it| self.call(&system, *it, Origin { seed: random.u64(..), ..origin })),
            )
            .await
            {
                return status;
            }
        }
        StatusCode::OK
    }

    async fn call(&self, system: &System, route: usize, origin: Origin) -> Result<(), StatusCode> {
        let service = system.setup.graph.routes[route].service;
        let request =
            self.clients[service].get(format!("http://s{service}/r{route}")).with_extension(origin);
        let is_served = request.send().await.is_ok_and(|it| it.status().is_success());
        if service == system.setup.graph.target {
            let mut tally = lock(&system.tally);
            (tally.calls, tally.calls_served) =
                (tally.calls + 1, tally.calls_served + usize::from(is_served));
        }
        if is_served { Ok(()) } else { Err(StatusCode::BAD_GATEWAY) }
    }
}

fn manager(setup: &Setup, executor: &Executor) -> WorkloadManager {
    let Setup { graph, protection, patience, .. } = setup;
    let retry = if let Protection::Chain { retry } = protection { *retry } else { 0 };
    let builder = WorkloadManager::builder().inline().clock(executor.clock()).on_incident(|_| ());
    let add = |builder: workload::Builder, service: usize| {
        // Deeper calls have less time, as people set them.
        let timeout = Duration::from_secs_f64(
            patience * 0.8_f64.powi(graph.services[service].tier as i32 - 1),
        );
        builder.add_workload(&format!("s{service}"), |it| {
            let it = it.pipeline("calls").breaker(graph.has_breakers).retry(retry).timeout(timeout);
            if graph.is_elastic { it.elastic() } else { it }
        })
    };
    let builder = builder.add_pipeline("calls", |it| it.max_concurrent(10_000));
    (1..graph.services.len()).fold(builder, add).build().expect("the options are valid")
}

fn router(setup: &Setup, service: usize, system: &Weak<System>, executor: &Executor) -> Router {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    let (manager, is_chain) =
        (manager(setup, executor), matches!(setup.protection, Protection::Chain { .. }));
    let client = |service| {
        let layer = manager
            .workload_named(&format!("s{service}"))
            .ok()
            .filter(|_| is_chain)
            .map(|it| ClientLayer::new(it).internal());
        let builder = layer
            .into_iter()
            .fold(ClientBuilder::new(CLIENT.get_or_init(Client::new).clone()), ClientBuilder::with);
        builder.with(Network { system: system.clone(), service }).build()
    };
    let pool = Arc::new(Semaphore::new(setup.graph.services[service].size));
    let replica = Arc::new(Replica {
        system: system.clone(),
        pool,
        clients: (0..setup.graph.services.len()).map(client).collect(),
    });
    let routes = setup.graph.routes.iter().enumerate().filter(|(_, it)| it.service == service);
    let app = routes.fold(Router::new(), |app, (route, _)| {
        let replica = Arc::clone(&replica);
        app.route(
            &format!("/r{route}"),
            get(move |Extension(origin)| replica.handle(route, origin)),
        )
    });
    let deadline = setup.has_deadline.then(|| Duration::from_secs_f64(setup.patience));
    let layer = WorkloadLayer::with_manager(&manager).adaptive();
    match setup.protection {
        Protection::None => app,
        _ if service == 0 => app.layer(layer.context(move |head| {
            let is_urgent = head.extensions.get::<Origin>().is_some_and(|it| it.is_urgent);
            deadline
                .into_iter()
                .fold(CallContext::new().with_priority(is_urgent.into()), CallContext::with_timeout)
        })),
        Protection::Servers => app.layer(layer),
        Protection::Chain { .. } => app.layer(layer.internal()),
    }
    .with_state(())
}
