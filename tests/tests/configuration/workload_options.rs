//! Each option of a workload has its effect.

use std::sync::mpsc;
use std::time::Duration;

use workload::{
    InvocationType, Job, LimitAlgorithm, ManualClock, QueueDiscipline, RequestType, Sample,
    Settings, Workload, WorkloadManager, WorkloadSettings,
};
use workload_tests::receive;

use crate::support::*;

fn with(
    name: &str,
    set: impl FnOnce(WorkloadSettings) -> WorkloadSettings,
) -> (WorkloadManager, Workload) {
    let manager = builder().inline().workload(name, set).build().unwrap();
    let workload = manager.workload_named(name).unwrap();
    (manager, workload)
}

fn slots(workload: &Workload) -> usize {
    let _held = offer(50, |work| workload.run(work));
    workload.stats().running
}

struct Always(usize);

impl LimitAlgorithm for Always {
    fn next_limit(&mut self, _: &Sample) -> usize {
        self.0
    }
}

#[test]
fn pipeline_moves_an_annotated_function() {
    let (manager, _) = with("render", |it| it.pipeline("PartnerCalls"));
    manager.scope(|| render().wait()).unwrap();
    assert_eq!(manager.pipeline::<PartnerCalls>().stats().submitted, 1);
}

#[test]
fn the_limits_bound_its_slots() {
    assert_eq!(slots(&with("render", |it| it.max_concurrent(1)).1), 1);
    assert_eq!(slots(&with("quote", |it| it).1), 20);
    assert_eq!(slots(&with("quote", |it| it.initial_concurrent(5)).1), 5);
    assert_eq!(slots(&with("quote", |it| it.fixed()).1), 40);
    assert_eq!(slots(&with("render", |it| it.pipeline("PartnerCalls").elastic()).1), 20);
}

#[test]
fn algorithm_moves_the_limit_between_min_concurrent_and_max_concurrent() {
    let settled = |wish| {
        let bounded = |it: WorkloadSettings| it.min_concurrent(4).max_concurrent(30);
        let (_, quote) = with("quote", |it| bounded(it).algorithm(move || Always(wish)));
        quote.spawn(|| ()).wait().unwrap();
        slots(&quote)
    };
    assert_eq!([1, 9, 99].map(settled), [4, 9, 30]);
}

#[test]
fn target_latency_lowers_the_limit_of_slow_work() {
    let limit_after_slow_work = |target: Option<Duration>| {
        let clock = ManualClock::new();
        let builder = builder().clock(&clock).workload("quote", |it| it.target_latency(target));
        let quote = builder.build().unwrap().workload_named("quote").unwrap();
        for _ in 0..100 {
            let step = || std::future::poll_fn(waiting_once());
            let mut round: Vec<_> = (0..50).map(|_| Box::pin(quote.run(step()))).collect();
            while !round.is_empty() {
                round.retain_mut(|work| workload_tests::poll_once(work).is_pending());
                clock.advance(SECOND / 10);
            }
        }
        quote.stats().limit
    };
    assert!(limit_after_slow_work(None) > 16);
    assert!(limit_after_slow_work(Some(SECOND / 100)) <= 4);
}

fn waiting_once() -> impl FnMut(&mut std::task::Context<'_>) -> std::task::Poll<()> {
    let mut answers = [std::task::Poll::Pending].into_iter();
    move |_| answers.next().unwrap_or(std::task::Poll::Ready(()))
}

/// The order in which one slot serves 40 closures each of `a` and `b`, after `b` is changed.
fn turns(queue: QueueDiscipline, is_live: bool, change: Settings) -> Vec<&'static str> {
    let clock = ManualClock::new();
    let (at_start, later) =
        if is_live { (Settings::new(), change) } else { (change, Settings::new()) };
    let manager = builder()
        .clock(&clock)
        .add_pipeline("Single", |it| it.max_concurrent(1).queue(queue))
        .add_workload("a", |it| it.pipeline("Single"))
        .add_workload("b", |it| it.pipeline("Single"))
        .settings(at_start)
        .build()
        .unwrap();
    let held = hold(&manager.pipeline_named("Single").unwrap(), 1);
    manager.retune(later).unwrap();
    let (log, order) = mpsc::channel();
    for name in ["a", "b"].repeat(40) {
        let (clock, log) = (clock.clone(), log.clone());
        let work = move || {
            clock.advance(Duration::from_millis(1));
            log.send(name).unwrap();
        };
        manager.workload_named(name).unwrap().spawn(work).detach();
    }
    drop(held);
    (0..80).map(|_| receive(&order)).collect()
}

#[test]
fn priority_goes_first_whether_it_is_built_or_retuned() {
    for is_live in [false, true] {
        let change = Settings::new().workload("b", |it| it.priority(1));
        assert_eq!(turns(QueueDiscipline::Priority, is_live, change)[..4], ["b"; 4]);
    }
}

#[test]
fn weight_shares_out_turns_whether_it_is_built_or_retuned() {
    for is_live in [false, true] {
        let change = Settings::new().workload("b", |it| it.weight(3));
        let order = turns(QueueDiscipline::Fair, is_live, change);
        let heavy = order[..40].iter().filter(|name| **name == "b").count();
        assert!((28..=32).contains(&heavy), "{order:?}");
    }
}

#[test]
fn invocation_tells_a_strategy_whether_it_may_run_the_job_itself() {
    let run_in_place = |invocation| {
        let builder = builder().workload("render", |it| it.invocation(invocation).keys(["job"]));
        let (manager, (tell, heard)) = (builder.build().unwrap(), mpsc::channel());
        let work = move || tell.send(()).unwrap();
        let mut jobs = [Job::for_request(&RequestType::key("job"), work)].into_iter();
        let strategy = manager.strategy(move || jobs.next());
        strategy.produce();
        receive(&heard);
        strategy.counts().pc
    };
    assert_eq!([InvocationType::Blocking, InvocationType::NonBlocking].map(run_in_place), [0, 1]);
}

#[test]
fn routes_and_keys_lead_to_the_workload() {
    let (manager, render) = with("render", |it| it.routes(["POST /pdf"]).keys(["pdf"]));
    for request in [RequestType::http("POST", "/pdf/7"), RequestType::key("pdf")] {
        manager.submit(&request, || ()).wait().unwrap();
    }
    assert_eq!(render.stats().submitted, 2);
}
