//! Waiting calls must not fill the flow-control window of their HTTP/2 connection.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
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
use workload::{CallContext, ManualClock, Pipeline, Workload, WorkloadManager, time_left};
use workload_tests::{PATIENCE, eventually};

use crate::site::Door;
use crate::wire::listen;

const SIZE: usize = 300_000;

/// `Check` waits at the door if its request is large, and answers with its seconds left. `Watch` sends a
/// message each time that it passes the door, until its deadline.
struct Checks(Door, ManualClock);

#[tonic::async_trait]
impl Health for Checks {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match &*request.get_ref().service {
            "" => {}
            large if large.len() == SIZE => self.0.pass().await,
            "cancel" => return Err(Status::cancelled("at once")),
            "hang" => {
                self.1.advance(Duration::from_secs(1));
                return Err(Status::cancelled("Timeout expired"));
            }
            _ => return Err(Status::unavailable("busy")),
        }
        let status = time_left().unwrap_or_default().as_secs() as i32;
        Ok(Response::new(HealthCheckResponse { status }))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        if request.get_ref().service.len() == SIZE {
            return Ok(Response::new(stream::empty().boxed()));
        }
        let messages = stream::unfold(self.0.clone(), async |door| {
            door.pass().await;
            (time_left() != Some(Duration::ZERO))
                .then(|| (Ok(HealthCheckResponse::default()), door))
        });
        Ok(Response::new(messages.boxed()))
    }
}

struct Rig {
    channel: Channel,
    pipeline: Pipeline,
    door: Door,
    clock: ManualClock,
    runtime: Runtime,
}

impl Rig {
    /// Two slots, and a server with its default settings.
    fn new(set: impl FnOnce(WorkloadLayer) -> WorkloadLayer) -> Self {
        let (door, (runtime, listener)) = (Door::new(), listen());
        let builder = WorkloadManager::builder()
            .add_pipeline("p", |p| p.max_concurrent(2).routes(["/grpc.health.v1.Health/Check"]));
        let clock = ManualClock::new();
        let manager = builder.clock(&clock).build().unwrap();
        let mut server = Server::builder().layer(set(WorkloadLayer::with_manager(&manager)));
        let server = server.add_service(HealthServer::new(Checks(door.clone(), clock.clone())));
        let address = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
        let channel = runtime.block_on(Endpoint::new(address).unwrap().connect()).unwrap();
        Self { channel, pipeline: manager.pipeline_named("p").unwrap(), door, clock, runtime }
    }

    fn flood(&self) -> Vec<JoinHandle<Result<(), Code>>> {
        let call = |_| {
            let mut client = HealthClient::new(self.channel.clone());
            let request = HealthCheckRequest { service: "x".repeat(SIZE) };
            self.runtime
                .spawn(async move { client.check(request).await.map(drop).map_err(|it| it.code()) })
        };
        (0..40).map(call).collect()
    }

    fn wait<F: Future>(&self, future: F) -> F::Output {
        self.runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).unwrap()
    }
}

#[test]
fn large_calls_that_wait_hold_up_neither_the_slot_holders_nor_an_unmapped_call() {
    let rig = Rig::new(|layer| layer);
    let calls = rig.flood();
    eventually(|| rig.door.arrivals() == 2 && rig.pipeline.stats().queued == 38);
    let request = HealthCheckRequest { service: "x".repeat(SIZE) };
    rig.wait(HealthClient::new(rig.channel.clone()).watch(request)).unwrap();
    rig.door.let_through(40);
    calls.into_iter().for_each(|call| rig.wait(call).unwrap().unwrap());
}

#[test]
fn waiting_calls_whose_bodies_do_not_fit_are_refused() {
    let rig = Rig::new(|layer| layer.max_waiting_bytes(10 * SIZE));
    let calls = rig.flood();
    eventually(|| rig.door.arrivals() == 2 && rig.pipeline.stats().rejected >= 28);
    rig.door.let_through(40);
    let results: Vec<_> = calls.into_iter().map(|call| rig.wait(call).unwrap()).collect();
    assert!(results.iter().all(|it| matches!(it, Ok(()) | Err(Code::Unavailable))), "{results:?}");
    assert!((3..=12).contains(&results.iter().flatten().count()), "{results:?}");
}

/// A workload with a breaker and a time-out of an hour.
fn calls(clock: &ManualClock) -> Workload {
    let builder =
        WorkloadManager::builder().add_pipeline("out", |p| p).add_workload("calls", |w| {
            w.pipeline("out").timeout(Duration::from_secs(3600)).breaker(true)
        });
    builder.clock(clock).build().unwrap().workload_named("calls").unwrap()
}

#[test]
fn a_client_passes_its_deadline_on_and_learns_from_the_status() {
    let (rig, clock) = (Rig::new(|layer| layer), ManualClock::new());
    let deadline = CallContext::new().with_deadline(clock.now() + Duration::from_secs(7200));
    let calls = calls(&clock).with_context(deadline);
    let mut client = HealthClient::new(ClientLayer::new(calls.clone()).layer(rig.channel.clone()));
    let mut check =
        |service: &str| rig.wait(client.check(HealthCheckRequest { service: service.into() }));
    assert!((7100..=7200).contains(&check("").unwrap().get_ref().status));
    (0..19).for_each(|_| assert_eq!(check("fail").unwrap_err().message(), "busy"));
    assert_eq!(check("").unwrap_err().code(), Code::Unavailable);
    assert_eq!((calls.stats().completed, calls.stats().rejected), (20, 1));
}

#[test]
fn a_stream_outlives_the_time_out_of_its_head() {
    let rig = Rig::new(|layer| layer);
    let mut client =
        HealthClient::new(ClientLayer::new(calls(&rig.clock)).layer(rig.channel.clone()));
    let mut stream = rig.wait(client.watch(HealthCheckRequest::default())).unwrap().into_inner();
    for _ in 0..10 {
        rig.door.let_through(1);
        assert!(rig.wait(stream.message()).unwrap().is_some());
        rig.clock.advance(Duration::from_secs(2000));
    }
}

#[test]
fn a_server_that_hangs_until_its_own_time_out_opens_the_breaker() {
    let rig = Rig::new(|layer| layer);
    let mut client =
        HealthClient::new(ClientLayer::new(calls(&rig.clock)).layer(rig.channel.clone()));
    let mut check = |service: &str| {
        rig.wait(client.check(HealthCheckRequest { service: service.into() })).unwrap_err().code()
    };
    (0..30).for_each(|_| assert_eq!(check("cancel"), Code::Cancelled));
    (0..20).for_each(|_| assert_eq!(check("hang"), Code::Cancelled));
    assert_eq!(check("hang"), Code::Unavailable);
}
