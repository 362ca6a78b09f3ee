//! A real tonic server and client. The service is gRPC's health check, whose code comes generated.

use std::pin::Pin;
use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::Layer;
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{
    CallContext, ManualClock, Pipeline, WorkloadManager, pipeline_config, static_workload,
    time_left,
};
use workload_tests::{PATIENCE, assert_at_rest, eventually};

use crate::site::Door;
use crate::wire::listen;

/// Long enough that tonic's own timers, which run in real time, never fire.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[pipeline_config(max_concurrent = 1, max_queue_depth = 1)]
struct Rpc;

/// A request's `service` says what to do. The answer is the seconds that were left, or 0.
struct Checks(Door);

impl Checks {
    async fn obey(&self, order: &str) -> Result<Response<HealthCheckResponse>, Status> {
        match order {
            "hold" => self.0.pass().await,
            "panic" => panic!("a secret"),
            "fail" => return Err(Status::not_found("its own error")),
            _ => {}
        }
        let status = time_left().unwrap_or_default().as_secs().try_into().unwrap();
        Ok(Response::new(HealthCheckResponse { status }))
    }
}

type Updates = Pin<Box<dyn Stream<Item = Result<HealthCheckResponse, Status>> + Send>>;

#[tonic::async_trait]
impl Health for Checks {
    type WatchStream = Updates;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.obey(&request.get_ref().service).await
    }

    async fn watch(&self, _: Request<HealthCheckRequest>) -> Result<Response<Updates>, Status> {
        let checks = Self(self.0.clone());
        let update = async move { checks.obey("hold").await.map(Response::into_inner) };
        Ok(Response::new(Box::pin(stream::once(update))))
    }
}

struct Annotated(Checks);

#[tonic::async_trait]
impl Health for Annotated {
    type WatchStream = Updates;

    #[static_workload(pipeline = Rpc, map_err = workload::http::grpc_status)]
    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.0.check(request).await
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Updates>, Status> {
        self.0.watch(request).await
    }
}

/// Who refuses a call. Clients must not be able to tell.
#[derive(Clone, Copy, Debug)]
enum Guard {
    Layer,
    MapErr,
    LayerForTheMethod,
}

const GUARDS: [Guard; 3] = [Guard::Layer, Guard::MapErr, Guard::LayerForTheMethod];

struct Rig {
    client: HealthClient<Channel>,
    pipeline: Pipeline,
    clock: ManualClock,
    door: Door,
    runtime: Runtime,
}

type Call = JoinHandle<Result<Response<HealthCheckResponse>, Status>>;

impl Rig {
    fn new(guard: Guard) -> Self {
        let (clock, door, (runtime, listener)) = (ManualClock::new(), Door::new(), listen());
        let (builder, routes) = (WorkloadManager::builder(), ["/grpc.health.v1.Health"]);
        let builder = match guard {
            Guard::Layer => builder.pipeline("Rpc", |p| p.routes(routes)),
            Guard::MapErr => builder,
            Guard::LayerForTheMethod => builder.workload("check", |w| w.routes(routes)),
        };
        let manager = builder.clock(&clock).build().unwrap();
        let layer = WorkloadLayer::with_manager(&manager).hold_through_body();
        let (mut server, checks) = (Server::builder().layer(layer), Checks(door.clone()));
        let server = match guard {
            Guard::Layer => server.add_service(HealthServer::new(checks)),
            _ => server.add_service(HealthServer::new(Annotated(checks))),
        };
        let address = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        let channel = runtime.block_on(Endpoint::new(address).unwrap().connect()).unwrap();
        let (client, pipeline) = (HealthClient::new(channel), manager.pipeline::<Rpc>());
        Self { client, pipeline, clock, door, runtime }
    }

    /// Returns once the call has reached the pipeline.
    fn call(&self, order: &str) -> Call {
        let (mut client, before) = (self.client.clone(), self.pipeline.stats().submitted);
        let mut request = Request::new(HealthCheckRequest { service: order.to_owned() });
        request.set_timeout(TIMEOUT);
        let call = self.runtime.spawn(async move { client.check(request).await });
        eventually(|| self.pipeline.stats().submitted > before);
        call
    }

    fn wait<F: Future>(&self, future: F) -> F::Output {
        self.runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).unwrap()
    }

    fn result(&self, call: Call) -> Result<i32, (Code, String)> {
        let result = self.wait(call).unwrap();
        result.map(|it| it.get_ref().status).map_err(|it| (it.code(), it.message().to_owned()))
    }
}

#[test]
fn a_full_pipeline_is_unavailable() {
    for rig in GUARDS.map(Rig::new) {
        let accepted = [rig.call("hold"), rig.call("answer")];
        let refused = rig.result(rig.call("answer"));
        assert_eq!(refused, Err((Code::Unavailable, "service unavailable".into())));
        rig.door.let_through(1);
        assert_eq!(accepted.map(|call| rig.result(call).is_ok()), [true; 2]);
        eventually(|| rig.pipeline.stats().completed == 2);
        assert_at_rest(&rig.pipeline.stats());
        assert_eq!(rig.pipeline.stats().submitted, 3);
    }
}

#[test]
fn the_clients_timeout_is_the_deadline() {
    for rig in GUARDS.map(Rig::new) {
        let (running, waiting) = (rig.call("hold"), rig.call("answer"));
        rig.clock.advance(TIMEOUT - Duration::from_secs(7));
        rig.door.let_through(1);
        assert_eq!((rig.result(running), rig.result(waiting)), (Ok(7), Ok(7)));

        let (_running, waiting) = (rig.call("hold"), rig.call("answer"));
        rig.clock.advance(TIMEOUT);
        assert_eq!(rig.result(waiting), Err((Code::DeadlineExceeded, "deadline exceeded".into())));
    }
}

#[test]
fn a_panic_is_internal_and_a_methods_own_error_is_kept() {
    for rig in GUARDS.map(Rig::new) {
        assert_eq!(rig.result(rig.call("panic")), Err((Code::Internal, "internal error".into())));
        assert_eq!(rig.result(rig.call("fail")), Err((Code::NotFound, "its own error".into())));
    }
}

#[test]
fn a_cancelled_call_leaves_the_queue() {
    for rig in GUARDS.map(Rig::new) {
        let (_running, waiting) = (rig.call("hold"), rig.call("answer"));
        waiting.abort();
        eventually(|| rig.pipeline.stats().cancelled == 1);
        assert_eq!(rig.pipeline.stats().queued, 0);
    }
}

#[test]
fn a_stream_holds_its_slot_until_its_trailers() {
    let rig = Rig::new(Guard::Layer);
    let response = rig.wait(rig.client.clone().watch(HealthCheckRequest::default()));
    let mut updates = response.unwrap().into_inner();
    let waiting = rig.call("answer");
    assert_eq!(rig.pipeline.stats().queued, 1);

    rig.door.let_through(1);
    assert!(rig.wait(updates.message()).unwrap().is_some());
    assert!(rig.wait(updates.message()).unwrap().is_none());
    assert!(rig.result(waiting).is_ok());
}

#[test]
fn a_chain_carries_its_context_and_its_refusals() {
    let (clock, (runtime, listener)) = (ManualClock::new(), listen());
    let server = WorkloadManager::builder()
        .add_pipeline("p", |p| p.routes(["/"]).rate_per_tenant("1/day").max_queue_depth(0));
    let layer = WorkloadLayer::with_manager(&server.clock(&clock).build().unwrap()).internal();
    let endpoint =
        Endpoint::from_shared(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let router = Server::builder().layer(layer).add_service(HealthServer::new(Checks(Door::new())));
    let caller = WorkloadManager::builder()
        .add_pipeline("p", |p| p)
        .add_workload("w", |w| w.pipeline("p").breaker(true).timeout(TIMEOUT));
    let layer =
        ClientLayer::new(caller.clock(&clock).build().unwrap().workload_named("w").unwrap())
            .internal();
    runtime.block_on(async {
        tokio::spawn(router.serve_with_incoming(TcpIncoming::from(listener)));
        let client = HealthClient::new(layer.layer(endpoint.connect().await.unwrap()));
        let check = async |tenant: &str| {
            let (mut client, context) = (client.clone(), CallContext::new().with_tenant(tenant));
            let answer = context.scope_future(client.check(HealthCheckRequest::default())).await;
            answer.map(|it| it.into_inner().status).map_err(|it| it.code())
        };
        assert_eq!(check("a").await, Ok(3600));
        for _ in 0..30 {
            assert_eq!(check("a").await, Err(Code::ResourceExhausted));
        }
        assert_eq!(check("b").await, Ok(3600));
    });
}
