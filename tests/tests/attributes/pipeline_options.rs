//! Each option of `#[pipeline_config]` reaches the runtime.

use std::sync::mpsc;
use std::time::Duration;

use workload::snapshot::PipelineSnapshot;
use workload::{
    CallContext, ErrorKind, Lane, ManualClock, QueueDiscipline, WorkloadManager, pipeline_config,
};
use workload_tests::{Gate, PATIENCE, kind, poll_once};

use crate::support::{manager, occupy};

fn describe(name: &str) -> (Lane, PipelineSnapshot) {
    let lanes = manager().snapshot().lanes.into_iter();
    let mut pipelines = lanes.flat_map(|it| it.pipelines.into_iter().map(move |p| (it.lane, p)));
    pipelines.find(|(_, pipeline)| pipeline.name == name).unwrap()
}

#[test]
fn without_options_the_defaults_hold() {
    #[pipeline_config]
    struct Bare;

    let (lane, bare) = describe("Bare");
    assert_eq!((lane, bare.queue), (Lane::BestEffort, QueueDiscipline::Fifo));
    assert_eq!((bare.core_threads, bare.max_queue_depth, bare.max_latency), (1, 1024, None));
}

#[test]
fn values_may_be_constant_expressions() {
    const CORES: usize = 2;
    const fn at_least<const N: usize, const M: usize>() -> usize {
        if N > M { N } else { M }
    }
    #[pipeline_config(
        description = concat!("Two ", "words"),
        core_threads = CORES,
        max_concurrent = 2 * CORES + 1,
        max_queue_depth = at_least::<3, 9>(),
        max_latency = Duration::from_millis(5),
    )]
    struct Computed;

    let (_, computed) = describe("Computed");
    assert_eq!(computed.description, "Two words");
    assert_eq!((computed.core_threads, computed.stats.limit, computed.max_queue_depth), (2, 5, 9));
    assert_eq!(computed.max_latency, Some(Duration::from_millis(5)));
}

#[test]
fn a_duration_is_read_as_in_a_file() {
    #[pipeline_config(max_latency = "1 Second 250 milliseconds")]
    struct Wordy;

    assert_eq!(describe("Wordy").1.max_latency, Some(Duration::from_millis(1250)));
}

#[test]
fn every_lane_and_queue_can_be_named() {
    macro_rules! check {
        ($($name:ident: $lane:ident, $queue:ident;)*) => {$(
            #[pipeline_config(lane = $lane, queue = $queue)]
            struct $name;
            let (lane, pipeline) = describe(stringify!($name));
            assert_eq!((lane, pipeline.queue), (Lane::$lane, QueueDiscipline::$queue));
        )*};
    }
    check! {
        First: BestEffort, Fifo;
        Second: WillBlock, Unqueued;
        Third: CpuIntense, Priority;
        Fourth: WellBehaved, Fair;
        Fifth: WillBlock, AdaptiveLifo;
    }
}

#[test]
fn max_latency_expires_waiting_work() {
    #[pipeline_config(max_concurrent = 1, max_latency = "1m 30s")]
    struct Impatient;

    let clock = ManualClock::new();
    let manager = WorkloadManager::builder().clock(&clock).build().unwrap();
    let pipeline = manager.pipeline::<Impatient>();
    let gate = occupy(&pipeline);
    let waiting = pipeline.spawn(|| ());
    clock.advance(Duration::from_secs(89));
    assert_eq!(pipeline.stats().queued, 1);
    clock.advance(Duration::from_secs(2));
    assert_eq!(kind(waiting.wait()), ErrorKind::Expired);
    gate.open();
}

#[test]
fn when_full_chooses_who_is_refused() {
    #[pipeline_config(max_concurrent = 1, max_queue_depth = 1, when_full = Reject)]
    struct Rejecting;
    #[pipeline_config(max_concurrent = 1, max_queue_depth = 1, when_full = DropOldest)]
    struct Dropping;

    let manager = manager();
    let pipelines = [manager.pipeline::<Rejecting>(), manager.pipeline::<Dropping>()];
    let served = pipelines.map(|pipeline| {
        let gate = occupy(&pipeline);
        let older_and_newer = [pipeline.spawn(|| ()), pipeline.spawn(|| ())];
        gate.open();
        older_and_newer.map(|task| task.wait().is_ok())
    });
    assert_eq!(served, [[true, false], [false, true]]);
}

#[tokio::test]
async fn when_full_may_wait_for_room() {
    #[pipeline_config(max_concurrent = 1, queue = Unqueued, when_full = Block)]
    struct Blocking;

    let manager = manager();
    let pipeline = manager.pipeline::<Blocking>();
    let gate = occupy(&pipeline);
    let mut waiting = Box::pin(pipeline.run(async { 1 }));
    assert!(poll_once(&mut waiting).is_pending());
    gate.open();
    assert_eq!(waiting.await.unwrap(), 1);
}

#[test]
fn keep_alive_retires_an_idle_thread() {
    #[pipeline_config(lane = WellBehaved, keep_alive = "1ms")]
    struct ShortLived;

    let (stopped, has_stopped) = mpsc::channel();
    let on_stop = move || stopped.send(()).unwrap_or_default();
    let builder =
        WorkloadManager::builder().lane(Lane::WellBehaved, |it| it.on_thread_stop(on_stop));
    let manager = builder.build().unwrap();
    manager.pipeline::<ShortLived>().spawn(|| ()).wait().unwrap();
    // Well short of the default.
    assert_eq!(has_stopped.recv_timeout(PATIENCE / 2), Ok(()));
}

#[test]
fn max_per_tenant_leaves_slots_for_other_tenants() {
    #[pipeline_config(queue = Fair, max_concurrent = 3, max_per_tenant = 1)]
    struct Tenanted;

    let (manager, gate) = (manager(), Gate::new());
    let pipeline = manager.pipeline::<Tenanted>();
    for tenant in ["a", "a", "b"] {
        CallContext::new().with_tenant(tenant).scope(|| pipeline.spawn(gate.job()).detach());
    }
    gate.await_arrivals(2);
    assert_eq!((pipeline.stats().running, pipeline.stats().queued), (2, 1));
    gate.open();
}
