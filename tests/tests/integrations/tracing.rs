//! The `tracing` feature. The subscriber is the process's, so each test has names of its own.

use std::io;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use tracing::{Level, Span, Subscriber, info, info_span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use workload::{
    Builder, Lane, ManualClock, Pipeline, PipelineSettings, Settings, WhenFull, WorkloadManager,
};
use workload_tests::{Gate, eventually, poll_once, receive};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn subscriber(&self) -> impl Subscriber + Send + Sync + use<> {
        let log = self.clone();
        tracing_subscriber::fmt().without_time().with_writer(move || log.clone()).finish()
    }

    fn lines_with(&self, text: &str) -> Vec<String> {
        let log = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        log.lines().filter(|line| line.contains(text)).map(|line| line.trim().into()).collect()
    }
}

static LOG: LazyLock<Log> = LazyLock::new(|| {
    let log = Log::default();
    tracing::subscriber::set_global_default(log.subscriber()).unwrap();
    log
});

/// With one slot and no queue.
fn build(builder: Builder, name: &str) -> (WorkloadManager, Pipeline) {
    LazyLock::force(&LOG);
    let builder = builder.add_pipeline(name, |it| it.max_concurrent(1).max_queue_depth(0));
    let manager = builder.build().unwrap();
    let pipeline = manager.pipeline_named(name).unwrap();
    (manager, pipeline)
}

fn refuse(pipeline: &Pipeline, count: usize) {
    let mut holder = Box::pin(pipeline.run(std::future::pending::<()>()));
    assert!(poll_once(&mut holder).is_pending());
    (0..count).for_each(|_| assert!(pipeline.spawn(|| ()).wait().is_err()));
}

#[test]
fn a_span_follows_its_closure_and_nested_work_and_no_other() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "spans");
    let inner = pipeline.clone();
    let work = move || inner.spawn(|| info!(target: "app", "deep inside")).wait().unwrap();
    info_span!("request", id = 7).in_scope(|| pipeline.spawn(work)).wait().unwrap();
    assert_eq!(LOG.lines_with("deep inside"), ["INFO request{id=7}: app: deep inside"]);
    assert_eq!(pipeline.spawn(|| Span::current().id()).wait().unwrap(), None);
}

#[test]
fn a_panic_leaves_the_span_and_its_handler_is_inside_it() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "panics");
    let (span, (sender, receiver)) = (info_span!("doomed"), mpsc::channel());
    let handler = move |_| sender.send(Span::current().id()).unwrap();
    span.in_scope(|| pipeline.execute(handler, || panic!("on purpose")));
    assert_eq!(receive(&receiver), span.id());
    assert_eq!(pipeline.spawn(|| Span::current().id()).wait().unwrap(), None);
}

#[test]
fn a_subscriber_for_one_thread_comes_along_with_its_span() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "scoped");
    let log = Log::default();
    tracing::subscriber::with_default(log.subscriber(), || {
        info_span!("test")
            .in_scope(|| pipeline.spawn(|| info!(target: "app", "just here")).wait().unwrap());
    });
    assert_eq!(log.lines_with("just here"), ["INFO test: app: just here"]);
    assert_eq!(LOG.lines_with("just here"), [""; 0]);
}

#[tokio::test]
async fn a_span_and_a_runtime_travel_together() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "both");
    let span = info_span!("both");
    let look = || (Span::current().id(), tokio::runtime::Handle::try_current().is_ok());
    assert_eq!(span.in_scope(|| pipeline.spawn(look)).await.unwrap(), (span.id(), true));
}

#[test]
fn a_flood_of_refusals_is_cut_short_and_hides_no_other_pipeline() {
    let (_manager, flooded) = build(WorkloadManager::builder(), "flooded");
    let (_manager, quiet) = build(WorkloadManager::builder(), "quiet");
    let began = Instant::now();
    refuse(&flooded, 10_000);
    refuse(&quiet, 1);
    let events = LOG.lines_with("pipeline=\"flooded\"").len() as u64;
    assert!((5..=5 * (began.elapsed().as_secs() + 1)).contains(&events), "{events}");

    let [event] = &LOG.lines_with("pipeline=\"quiet\"")[..] else { panic!("not one event") };
    assert!(event.starts_with("WARN workload::refusal: "), "{event}");
    assert!(event.contains("max_concurrent = 1") && event.contains("kind=Rejected"), "{event}");

    // The first event of the next second accounts for all that were left out.
    let mut refused = 10_000;
    eventually(|| {
        refuse(&flooded, 1);
        refused += 1;
        let events = LOG.lines_with("pipeline=\"flooded\"");
        let suppressed = events.iter().map(|event| {
            let count = event.split_once("suppressed=").unwrap().1.split(' ').next().unwrap();
            count.parse::<usize>().unwrap()
        });
        suppressed.sum::<usize>() + events.len() == refused
    });
}

#[test]
fn an_expiry_is_an_event() {
    let clock = ManualClock::new();
    let (manager, pipeline) = build(WorkloadManager::builder().inline().clock(&clock), "slow");
    let patient = |it: PipelineSettings| it.max_queue_depth(1).max_latency(SECOND);
    manager.retune(Settings::new().pipeline("slow", patient)).unwrap();
    let mut runs = [(); 2].map(|()| Box::pin(pipeline.run(std::future::pending::<()>())));
    runs.iter_mut().for_each(|run| assert!(poll_once(run).is_pending()));
    clock.advance(SECOND);
    assert!(poll_once(&mut runs[1]).is_ready());
    assert_eq!(LOG.lines_with("pipeline=\"slow\" kind=Expired").len(), 1);
}

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_new_limit_is_an_event() {
    let (manager, _) = build(WorkloadManager::builder(), "retuned");
    manager.retune(Settings::new().pipeline("retuned", |it| it.max_concurrent(3))).unwrap();
    let expected = "INFO workload::limit: a limit changed suppressed=0 pipeline=\"retuned\" \
                    workload=\"retuned\" from=1 to=3";
    assert_eq!(LOG.lines_with("\"retuned\""), [expected]);
}

#[test]
fn what_the_watchdog_finds_is_an_event() {
    let (clock, (sender, receiver)) = (ManualClock::new(), mpsc::channel());
    let builder = WorkloadManager::builder()
        .clock(&clock)
        .lane(Lane::BestEffort, |it| it.watchdog(SECOND))
        .on_incident(move |_| sender.send(()).unwrap());
    let ((_manager, pipeline), gate) = (build(builder, "stuck"), Gate::new());
    let task = pipeline.spawn(gate.job());
    gate.await_arrivals(1);
    clock.advance(2 * SECOND);
    receive(&receiver);
    let [event] = &LOG.lines_with("\"stuck\"")[..] else { panic!("not one event") };
    assert!(event.starts_with("WARN workload::incident: ") && event.contains("kind=Overrun"));
    gate.open();
    task.wait().unwrap();
}

#[test]
fn an_eviction_is_not_logged_in_the_newcomers_span() {
    let (manager, pipeline) = build(WorkloadManager::builder().inline(), "evicting");
    let evict = |it: PipelineSettings| it.max_queue_depth(1).when_full(WhenFull::DropOldest);
    manager.retune(Settings::new().pipeline("evicting", evict)).unwrap();
    let mut runs = [(); 3].map(|()| Box::pin(pipeline.run(std::future::pending::<()>())));
    runs[..2].iter_mut().for_each(|run| assert!(poll_once(run).is_pending()));
    let closure = info_span!("newcomer").in_scope(|| pipeline.spawn(|| ()));
    assert!(info_span!("newcomer").in_scope(|| poll_once(&mut runs[2])).is_pending());
    assert!(closure.wait().is_err());

    let events = LOG.lines_with("pipeline=\"evicting\"");
    assert_eq!(events.len(), 2);
    assert!(events.iter().all(|event| event.starts_with("WARN workload::refusal")), "{events:?}");
}

#[test]
fn a_refusal_at_submission_is_in_the_submitters_span() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "prompt");
    info_span!("submitter").in_scope(|| refuse(&pipeline, 1));
    assert!(LOG.lines_with("pipeline=\"prompt\"")[0].starts_with("WARN submitter: "));
}

#[test]
fn a_layer_that_hides_refusals_loses_none_of_the_applications_events() {
    let (_manager, pipeline) = build(WorkloadManager::builder(), "hidden");
    let (everything, application) = (Log::default(), Log::default());
    let layer = |log: Log, targets: Targets| {
        tracing_subscriber::fmt::layer()
            .with_writer(move || log.clone())
            .with_filter(targets)
            .boxed()
    };
    let subscriber = tracing_subscriber::registry().with(vec![
        layer(everything.clone(), Targets::new().with_default(Level::INFO)),
        layer(application.clone(), Targets::new().with_target("app", Level::INFO)),
    ]);
    tracing::subscriber::with_default(subscriber, || {
        for _ in 0..100 {
            refuse(&pipeline, 1);
            tracing::error!(target: "app", "request failed");
        }
    });
    assert_eq!(application.lines_with("request failed").len(), 100);
    assert_eq!(everything.lines_with("request failed").len(), 100);
    assert_eq!(application.lines_with("workload::").len(), 0);
}

#[test]
fn a_change_of_an_adaptive_limit_names_its_routes_and_its_reason() {
    use axum::{Router, body::Body, routing::get};
    use tower::ServiceExt;

    let clock = ManualClock::new();
    let (manager, _) = build(WorkloadManager::builder().clock(&clock), "beside_adaptive");
    let app = Router::new()
        .route("/stuck", get(std::future::pending::<()>))
        .layer(workload::http::WorkloadLayer::with_manager(&manager).adaptive());
    let call = || {
        let request = http::Request::get("/stuck").body(Body::empty()).unwrap();
        let mut response = Box::pin(app.clone().oneshot(request));
        assert!(poll_once(&mut response).is_pending());
        clock.advance(Duration::from_millis(2));
        response
    };
    let _in_flight = Vec::from_iter(std::iter::repeat_with(call).take(100));
    eventually(|| !LOG.lines_with("GET /stuck").is_empty());
    let first = &LOG.lines_with("GET /stuck")[0];
    assert!(
        first.starts_with("INFO workload::limit:") && first.contains("a backlog is growing"),
        "{first}"
    );
}
