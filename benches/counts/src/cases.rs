//! The operations that are counted.
//!
//! The clock is manual, so that what is sampled does not depend on valgrind's speed. Reading a real one is
//! therefore not counted.

use std::convert::Infallible;
use std::error::Error;
use std::future::{pending, poll_fn, ready};
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, Response};
use axum::routing::get;
use http_body::Body as _;
use tokio::runtime::Builder;
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tower::{Layer, Service, service_fn};
use workload::client::ClientLayer;
use workload::http::WorkloadLayer;
use workload::{
    CallContext, ManualClock, Pipeline, PipelineSettings, QueueDiscipline, RequestType, Workload,
    WorkloadManager, elastic_workload, static_workload,
};

use crate::callgrind::counted;

pub const OPERATIONS: usize = 20 * ROUND;
/// The clock moves after so many operations, as a coarse one does at a million a second.
const ROUND: usize = 2048;
const TICK: Duration = Duration::from_millis(2);
const TASKS: usize = 512;
const SLOTS: usize = 8;

#[elastic_workload(lane = BestEffort)]
struct Elastic;

#[static_workload(lane = BestEffort, max_concurrent = 8, rate = "1000000000/s", burst = 100000, timeout = "1s")]
struct Paced;

#[static_workload(lane = BestEffort, max_concurrent = 8)]
struct Partner;

type Case = fn(&'static Bench);

pub const ALL: [(&str, Case); 21] = [
    ("semaphore", |it| it.awaited(async || drop(GATE.acquire().await))),
    ("slot", |it| it.slot(it.pipeline("Fifo"))),
    ("slot_beside_a_cost", |it| {
        let pipeline = it.pipeline("Fifo");
        block_on(pipeline.clone().with_cost(2).run(async {})).expect("it has a slot");
        it.slot(pipeline);
    }),
    ("slot_with_deadline", |it| {
        let context = CallContext::new().with_deadline(it.clock.now() + Duration::from_secs(60));
        it.slot(it.pipeline("Fifo").with_context(context));
    }),
    ("slot_fair", |it| it.slot(it.tenant("Fair"))),
    ("slot_elastic", |it| it.slot_of(it.manager.workload::<Elastic>())),
    ("slot_rate_timeout", |it| it.slot_of(it.manager.workload::<Paced>())),
    ("crowd_semaphore", |it| {
        it.crowd(async || {
            let _permit = GATE.acquire().await;
            yield_now().await;
        });
    }),
    ("crowd", |it| it.crowd_in(it.pipeline("Fifo"))),
    ("crowd_priority", |it| it.crowd_in(it.pipeline("Priority"))),
    ("crowd_fair", |it| it.crowd_in(it.tenant("Fair"))),
    ("crowd_adaptive_lifo", |it| it.crowd_in(it.pipeline("AdaptiveLifo"))),
    ("execute", Bench::execute),
    ("refused_slot", |it| {
        let full = it.pipeline("full");
        it.while_full(|| it.awaited(async || full.run(async {}).await.expect_err("it is full")));
    }),
    ("refused_execute", |it| {
        let (key, fail) = (RequestType::key("full"), |error| drop(black_box(error)));
        it.while_full(|| it.awaited(async || it.manager.execute(&key, fail, || unreachable!())));
    }),
    // What axum charges for any layer.
    ("http_empty_layer", |it| it.serve(routes().layer(()), "/users/7")),
    ("http_passed", |it| it.serve(routes().layer(WorkloadLayer::new()), "/users/7")),
    ("http_mapped", |it| it.serve(routes().layer(WorkloadLayer::new()), "/mapped")),
    ("http_adaptive", |it| it.serve(routes().layer(WorkloadLayer::new().adaptive()), "/users/7")),
    ("client_empty_layer", |it| it.call(())),
    ("client", |it| it.call(ClientLayer::new(it.manager.workload::<Partner>()))),
];

static GATE: Semaphore = Semaphore::const_new(SLOTS);

pub struct Bench {
    manager: &'static WorkloadManager,
    clock: ManualClock,
}

pub fn run(name: &str) -> Result<(), Box<dyn Error>> {
    let (_, case) = ALL.into_iter().find(|it| it.0 == name).ok_or("there is no such case")?;
    let (clock, queue) = (ManualClock::new(), |discipline| {
        move |it: PipelineSettings| {
            it.queue(discipline).max_concurrent(SLOTS).max_queue_depth(TASKS)
        }
    });
    let manager = WorkloadManager::builder()
        .clock(&clock)
        .add_pipeline("Fifo", |it| queue(QueueDiscipline::Fifo)(it).routes(["/mapped"]))
        .add_pipeline("Priority", queue(QueueDiscipline::Priority))
        .add_pipeline("Fair", queue(QueueDiscipline::Fair))
        .add_pipeline("AdaptiveLifo", queue(QueueDiscipline::AdaptiveLifo))
        .add_pipeline("full", |it| it.max_concurrent(1).max_queue_depth(0).keys(["full"]))
        .add_pipeline("one", |it| {
            it.max_concurrent(1).max_queue_depth(2 * OPERATIONS).keys(["one"])
        })
        .init()?;
    case(Box::leak(Box::new(Bench { manager, clock })));
    Ok(())
}

fn block_on<F: Future>(future: F) -> F::Output {
    Builder::new_current_thread().build().expect("it needs no thread").block_on(future)
}

fn routes() -> Router {
    Router::new().route("/users/{id}", get(async || ())).route("/mapped", get(async || ()))
}

impl Bench {
    fn pipeline(&self, name: &str) -> Pipeline {
        self.manager.pipeline_named(name).expect("it has been added")
    }

    fn tenant(&self, name: &str) -> Pipeline {
        self.pipeline(name).with_context(CallContext::new().with_tenant("shop"))
    }

    /// One round warms up.
    fn rounds(&self, mut round: impl FnMut()) {
        round();
        counted(|| {
            for _ in 0..OPERATIONS / ROUND {
                self.clock.advance(TICK);
                round();
            }
        });
    }

    fn awaited<T>(&self, mut operation: impl AsyncFnMut() -> T) {
        self.rounds(|| {
            block_on(async {
                for _ in 0..ROUND {
                    black_box(operation().await);
                }
            });
        });
    }

    fn slot(&self, pipeline: Pipeline) {
        self.awaited(async || pipeline.run(async {}).await.expect("it has a slot"));
    }

    fn slot_of(&self, workload: Workload) {
        self.awaited(async || workload.run(async {}).await.expect("it has a slot"));
    }

    /// Many tasks take turns at a few slots.
    fn crowd<F: Future + Send>(&self, operation: impl Fn() -> F + Copy + Send + 'static) {
        let task = move || async move {
            for _ in 0..ROUND / TASKS {
                black_box(operation().await);
            }
        };
        self.rounds(|| {
            block_on(async {
                for task in Vec::from_iter((0..TASKS).map(|_| tokio::spawn(task()))) {
                    task.await.expect("it does not panic");
                }
            });
        });
    }

    fn crowd_in(&self, pipeline: Pipeline) {
        let pipeline = &*Box::leak(Box::new(pipeline));
        self.crowd(move || async move { pipeline.run(yield_now()).await.expect("it has room") });
    }

    /// The only worker is held while the closures are submitted, so that no count depends on a race.
    fn execute(&self) {
        let key = RequestType::key("one");
        let fail = |error: workload::Error| panic!("{error}");
        let flood = || {
            let ((open, opened), (tell, told)) = (mpsc::channel(), mpsc::channel());
            let began = tell.clone();
            self.manager.execute(&key, fail, move || _ = (began.send(()), opened.recv()));
            let _ = told.recv();
            for number in 0..OPERATIONS {
                self.manager.execute(&key, fail, move || _ = black_box(number));
            }
            self.manager.execute(&key, fail, move || _ = tell.send(()));
            let _ = (open.send(()), told.recv());
        };
        flood();
        counted(flood);
    }

    fn while_full(&self, body: impl FnOnce()) {
        let mut holder = pin!(self.pipeline("full").run(pending::<()>()));
        assert!(holder.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        body();
    }

    /// As a server does it, but with no socket.
    fn serve(&self, router: Router, path: &'static str) {
        let mut router = router.with_state(());
        self.awaited(async || {
            let request = Request::get(path).body(Body::empty()).expect("it is valid");
            let Ok(response) = router.call(request).await;
            assert!(response.status().is_success());
            let mut body = response.into_body();
            while !body.is_end_stream()
                && poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await.is_some()
            {}
        });
    }

    fn call<L: Layer<Host, Service: Service<Request<()>>>>(&self, layer: L) {
        let mut client = layer.layer(service_fn(|_| ready(Ok(Response::new(())))));
        self.awaited(async || {
            let request = Request::get("http://partner/quotes/7")
                .header("authorization", "Bearer 0123456789abcdef0123456789abcdef")
                .header("accept", "application/json");
            assert!(client.call(request.body(()).expect("it is valid")).await.is_ok());
        });
    }
}

type Host =
    tower::util::ServiceFn<fn(Request<()>) -> std::future::Ready<Result<Response<()>, Infallible>>>;
