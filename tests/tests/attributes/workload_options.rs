//! Each option that both workload attributes take reaches the runtime.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use workload::{
    ManualClock, Settings, WorkloadManager, WorkloadType, elastic_workload, pipeline_config,
    static_workload,
};
use workload_tests::{Gate, receive};

use crate::support::{Roomy, manager, occupy, stats_of};

#[pipeline_config(max_concurrent = 4)]
struct Chosen;

#[test]
fn the_pipeline_is_the_named_one_or_else_the_default() {
    #[static_workload(pipeline = self::Chosen)]
    fn placed() {}
    #[static_workload]
    fn unplaced() {}

    let manager = manager();
    let submitted = || {
        [manager.pipeline::<Chosen>(), manager.pipeline::<Roomy>()].map(|it| it.stats().submitted)
    };
    manager.scope(|| placed().wait()).unwrap();
    assert_eq!(submitted(), [1, 0]);
    manager.scope(|| unplaced().wait()).unwrap();
    assert_eq!(submitted(), [1, 1]);
    assert_eq!(stats_of(&manager, "placed").limit, 4);
}

#[test]
fn max_concurrent_holds_back_the_rest() {
    #[static_workload(max_concurrent = 2)]
    fn limited(gate: Gate) {
        gate.pass();
    }

    let (manager, gate) = (manager(), Gate::new());
    let tasks = manager.scope(|| [(); 3].map(|()| limited(gate.clone())));
    gate.await_arrivals(2);
    let stats = stats_of(&manager, "limited");
    assert_eq!((stats.running, stats.queued), (2, 1));
    gate.open();
    assert!(tasks.into_iter().all(|task| task.wait().is_ok()));
}

#[tokio::test]
async fn a_type_is_reached_through_its_handle() {
    #[static_workload(pipeline = Chosen, max_concurrent = 3)]
    struct Fixed;
    #[elastic_workload(pipeline = Chosen)]
    enum Tuned {}

    let manager = manager();
    assert_eq!(manager.workload::<Fixed>().spawn(|| 1).wait().unwrap(), 1);
    assert_eq!(manager.workload::<Tuned>().run(async { 2 }).await.unwrap(), 2);
    assert_eq!(manager.pipeline::<Chosen>().stats().submitted, 2);

    let pipelines = manager.snapshot().lanes.into_iter().flat_map(|lane| lane.pipelines);
    let workloads: Vec<_> = pipelines.flat_map(|pipeline| pipeline.workloads).collect();
    let is_elastic = |name| workloads.iter().find(|it| it.name == name).unwrap().elastic;
    assert_eq!(["Fixed", "Tuned"].map(is_elastic), [false, true]);
}

#[test]
fn priority_orders_the_queue() {
    #[pipeline_config(max_concurrent = 1, queue = Priority)]
    struct Ranked;
    #[static_workload(pipeline = Ranked, priority = -1)]
    fn low(log: Sender<&'static str>) {
        log.send("low").unwrap();
    }
    #[static_workload(pipeline = Ranked)]
    fn usual(log: Sender<&'static str>) {
        log.send("usual").unwrap();
    }
    #[elastic_workload(pipeline = Ranked, priority = 1)]
    fn high(log: Sender<&'static str>) {
        log.send("high").unwrap();
    }

    let manager = WorkloadManager::builder().clock(&ManualClock::new()).build().unwrap();
    let gate = occupy(&manager.pipeline::<Ranked>());
    let (log, order) = mpsc::channel();
    manager.scope(|| [low, usual, high].map(|submit| submit(log.clone()).detach()));
    gate.open();
    assert_eq!([(); 3].map(|()| receive(&order)), ["high", "usual", "low"]);
}

#[test]
fn weight_shares_out_slot_time() {
    #[pipeline_config(max_concurrent = 1, queue = Fair)]
    struct Shared;
    #[static_workload(pipeline = Shared)]
    fn light(clock: ManualClock, log: Sender<&'static str>) {
        clock.advance(Duration::from_millis(1));
        log.send("light").unwrap();
    }
    #[static_workload(pipeline = Shared, weight = 3)]
    fn heavy(clock: ManualClock, log: Sender<&'static str>) {
        clock.advance(Duration::from_millis(1));
        log.send("heavy").unwrap();
    }

    let clock = ManualClock::new();
    let manager = WorkloadManager::builder().clock(&clock).build().unwrap();
    let gate = occupy(&manager.pipeline::<Shared>());
    let (log, order) = mpsc::channel();
    for submit in [light, heavy].repeat(40) {
        manager.scope(|| submit(clock.clone(), log.clone()).detach());
    }
    gate.open();
    let order = [(); 80].map(|()| receive(&order));
    let heavy_turns = order[..40].iter().filter(|name| **name == "heavy").count();
    assert!((28..=32).contains(&heavy_turns), "{order:?}");
}

#[test]
fn every_invocation_type_can_be_named() {
    macro_rules! check {
        ($($invocation:ident),*) => {$(
            #[static_workload(invocation = $invocation)]
            struct $invocation;
            let settings = Settings::new().add_workload("copy", $invocation::def().settings);
            let expected = concat!("Invocation(", stringify!($invocation), ")");
            assert!(format!("{settings:?}").contains(expected), "{settings:?}");
        )*};
    }
    check!(Blocking, NonBlocking, Either);
}
