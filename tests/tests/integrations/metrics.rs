//! The `metrics` feature, read through the Prometheus exporter. The recorder is the process's, so
//! each test has pipelines of its own name.

use std::sync::LazyLock;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use workload::metrics::flush;
use workload::{
    Builder, InvocationType, Job, Lane, ManualClock, Pipeline, Settings, WorkloadManager,
    static_workload,
};
use workload_tests::{Gate, eventually, poll_once};

static EXPORTER: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets(&[0.1, 1.0, 10.0]).unwrap();
    builder.install_recorder().unwrap()
});

/// With 2 slots and room for 2 more.
fn builder(name: &str) -> Builder {
    LazyLock::force(&EXPORTER);
    WorkloadManager::builder()
        .add_pipeline(name, |it| it.lane(Lane::WillBlock).max_concurrent(2).max_queue_depth(2))
}

fn build(builder: Builder, name: &str) -> (WorkloadManager, Pipeline) {
    let manager = builder.build().unwrap();
    let pipeline = manager.pipeline_named(name).unwrap();
    (manager, pipeline)
}

/// The sum of the series of this name and pipeline that also have `label`.
fn scrape(name: &str, pipeline: &str, label: &str) -> Option<f64> {
    let (text, pipeline) = (EXPORTER.render(), format!("pipeline=\"{pipeline}\""));
    let series = text.lines().filter(|line| line.starts_with(&format!("workload_{name}{{")));
    let series = series.filter(|line| line.contains(&pipeline) && line.contains(label));
    series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a: f64, b| a + b)
}

#[test]
fn an_overloaded_pipeline_shows_its_load_and_each_outcome() {
    let (manager, pipeline) = build(builder("loaded"), "loaded");
    let gate = Gate::new();
    let tasks: Vec<_> = (0..7).map(|_| pipeline.spawn(gate.job())).collect();
    gate.await_arrivals(2);
    flush(&manager);
    for (name, value) in [
        ("pipeline_running", 2.0),
        ("pipeline_queued", 2.0),
        ("pipeline_limit", 2.0),
        ("pipeline_threads", 2.0),
        ("pipeline_queue_limit", 2.0),
        ("pipeline_blocked", 0.0),
        ("pipeline_overloaded", 1.0),
        ("running", 2.0),
        ("queued", 2.0),
        ("submitted_total", 7.0),
    ] {
        assert_eq!(scrape(name, "loaded", "lane=\"WillBlock\""), Some(value), "{name}");
    }

    gate.open();
    assert_eq!(tasks.into_iter().filter_map(|task| task.wait().ok()).count(), 4);
    flush(&manager);
    assert_eq!(scrape("outcomes_total", "loaded", "outcome=\"completed\""), Some(4.0));
    assert_eq!(scrape("outcomes_total", "loaded", "outcome=\"queue_full\""), Some(3.0));
    assert_eq!(scrape("outcomes_total", "loaded", ""), Some(7.0));
    assert_eq!(scrape("pipeline_running", "loaded", ""), Some(0.0));
}

#[test]
fn figures_are_published_without_a_flush() {
    let (_manager, pipeline) = build(builder("unflushed"), "unflushed");
    pipeline.spawn(|| ()).wait().unwrap();
    eventually(|| scrape("outcomes_total", "unflushed", "completed") == Some(1.0));
}

#[test]
fn a_flush_before_any_work_gives_zeros_and_follows_retuning() {
    let (manager, _) = build(builder("fresh"), "fresh");
    flush(&manager);
    assert_eq!(scrape("outcomes_total", "fresh", "max_latency"), Some(0.0));
    manager.retune(Settings::new().pipeline("fresh", |it| it.max_concurrent(9))).unwrap();
    eventually(|| scrape("pipeline_limit", "fresh", "") == Some(9.0));
}

#[test]
fn waits_and_runs_land_in_their_buckets() {
    let clock = ManualClock::new();
    let (manager, pipeline) = build(builder("timed").inline().clock(&clock), "timed");
    let mut holders = [(); 2].map(|()| Box::pin(pipeline.run(std::future::pending::<()>())));
    holders.iter_mut().for_each(|holder| assert!(poll_once(holder).is_pending()));
    let during = clock.clone();
    let task = pipeline.spawn(move || during.advance(Duration::from_millis(50)));
    clock.advance(Duration::from_secs(5));
    drop(holders);
    task.wait().unwrap();
    flush(&manager);

    assert_eq!(scrape("wait_seconds_bucket", "timed", "le=\"1\""), Some(2.0));
    assert_eq!(scrape("wait_seconds_bucket", "timed", "le=\"10\""), Some(3.0));
    assert!((4.7..5.3).contains(&scrape("wait_seconds_sum", "timed", "").unwrap()));
    assert_eq!(scrape("run_seconds_bucket", "timed", "le=\"0.1\""), Some(1.0));
}

#[test]
fn flushes_that_race_with_work_and_each_other_count_nothing_twice() {
    let (manager, pipeline) = build(builder("raced"), "raced");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..100 {
                    pipeline.spawn(|| ()).wait().unwrap();
                    flush(&manager);
                }
            });
        }
    });
    for name in ["submitted_total", "outcomes_total", "wait_seconds_count", "run_seconds_count"] {
        assert_eq!(scrape(name, "raced", ""), Some(400.0), "{name}");
    }
}

#[test]
fn managers_with_the_same_names_add_up_and_one_that_ends_keeps_only_its_counts() {
    let clock = ManualClock::new();
    let [first, second] = [3, 4].map(|count| {
        let (manager, pipeline) = build(builder("twin").inline().clock(&clock), "twin");
        (0..count).for_each(|_| pipeline.spawn(|| ()).wait().unwrap());
        flush(&manager);
        manager
    });
    flush(&first);
    assert_eq!(scrape("submitted_total", "twin", ""), Some(7.0));
    assert_eq!(scrape("run_seconds_count", "twin", ""), Some(7.0));
    assert_eq!(scrape("pipeline_limit", "twin", ""), Some(4.0));

    drop(second);
    assert_eq!(scrape("submitted_total", "twin", ""), Some(7.0));
    assert_eq!(scrape("pipeline_limit", "twin", ""), Some(2.0));
}

#[test]
fn a_workload_has_its_own_series_and_a_tenant_has_none() {
    let builder = builder("parent").add_workload("child", |it| it.pipeline("parent"));
    let (manager, pipeline) = build(builder, "parent");
    let context = workload::CallContext::new().with_tenant("some-tenant");
    manager.workload_named("child").unwrap().with_context(context).spawn(|| ()).wait().unwrap();
    (0..2).for_each(|_| pipeline.spawn(|| ()).wait().unwrap());
    flush(&manager);
    assert_eq!(scrape("submitted_total", "parent", "workload=\"child\""), Some(1.0));
    assert_eq!(scrape("submitted_total", "parent", "workload=\"parent\""), Some(2.0));
    assert!(!EXPORTER.render().contains("some-tenant"));
}

#[test]
fn a_recorder_that_comes_late_gets_whole_counts() {
    let clock = ManualClock::new();
    let (manager, pipeline) = build(builder("late").inline().clock(&clock), "late");
    pipeline.spawn(|| ()).wait().unwrap();
    metrics::with_local_recorder(&metrics::NoopRecorder, || flush(&manager));
    assert_eq!(scrape("submitted_total", "late", ""), None);
    flush(&manager);
    assert_eq!(scrape("submitted_total", "late", ""), Some(1.0));
    assert_eq!(scrape("pipeline_limit", "late", ""), Some(2.0));
}

#[test]
fn a_strategy_counts_its_jobs_by_mode() {
    let (manager, pipeline) = build(builder("produced"), "produced");
    let mut jobs = (0..3).map(|_| Job::new(InvocationType::NonBlocking, || ()));
    pipeline.strategy(move || jobs.next()).produce();
    flush(&manager);
    assert_eq!(scrape("strategy_jobs_total", "produced", "mode=\"pc\""), Some(3.0));
    assert_eq!(scrape("strategy_jobs_total", "produced", "mode=\"epc\""), Some(0.0));
}

#[test]
fn a_name_stays_inside_its_label() {
    let name = "a\"} 1\nforged{b=\"";
    let (manager, _) = build(builder(name), name);
    flush(&manager);
    assert_eq!(scrape("pipeline_limit", r#"a\"} 1\nforged{b=\""#, ""), Some(2.0));
}

#[test]
fn an_exporter_on_the_older_facade_gets_the_same_series() {
    let older = prometheus_on_0_24::PrometheusBuilder::new().install_recorder().unwrap();
    let (manager, pipeline) = build(builder("older"), "older");
    for count in 1..=2 {
        pipeline.spawn(|| ()).wait().unwrap();
        flush(&manager);
        let labels = r#"lane="WillBlock",pipeline="older""#;
        for line in [
            format!("workload_submitted_total{{{labels},workload=\"older\"}} {count}\n"),
            format!("workload_run_seconds_count{{{labels},workload=\"older\"}} {count}\n"),
            format!("workload_pipeline_limit{{{labels}}} 2\n"),
        ] {
            assert!(older.render().contains(&line) && EXPORTER.render().contains(&line), "{line}");
        }
    }
}

#[static_workload(lane = BestEffort, retry = 1)]
async fn always_fails() -> Result<(), ()> {
    Err(())
}

#[test]
fn retries_are_counted_by_what_the_budget_said() {
    LazyLock::force(&EXPORTER);
    let clock = ManualClock::new();
    let manager = WorkloadManager::builder().clock(&clock).build().unwrap();
    for _ in 0..20 {
        let mut call = Box::pin(manager.scope_future(always_fails()));
        while poll_once(&mut call).is_pending() {
            clock.advance(Duration::from_millis(10));
        }
    }
    flush(&manager);
    let stats = manager.workload_named("always_fails").unwrap().stats();
    assert!(stats.retries > 0 && stats.retries_denied > 0);
    assert_eq!(stats.retries + stats.retries_denied, 20);
    for (budget, count) in [("allowed", stats.retries), ("denied", stats.retries_denied)] {
        assert_eq!(scrape("retries_total", "always_fails", budget), Some(count as f64));
    }
}

#[test]
fn overload_and_load_fall_by_themselves_and_a_load_that_is_unknown_is_no_number() {
    let clock = ManualClock::new();
    let builder = builder("falling").inline().clock(&clock);
    let (manager, pipeline) = build(
        builder.pipeline("falling", |it| it.max_latency(Duration::from_millis(100))),
        "falling",
    );
    let read = |name| scrape(name, "falling", "");
    flush(&manager);
    assert_eq!(read("pipeline_load"), None);

    // The queue never fills, but its work expires.
    let mut calls = [(); 3].map(|()| Box::pin(pipeline.run(std::future::pending::<()>())));
    calls.iter_mut().for_each(|call| assert!(poll_once(call).is_pending()));
    clock.advance(Duration::from_secs(1));
    drop(calls);
    clock.advance(Duration::from_millis(500));
    assert_eq!((read("pipeline_overloaded"), read("pipeline_load")), (Some(1.0), Some(1.0)));
    clock.advance(Duration::from_secs(5));
    assert_eq!((read("pipeline_overloaded"), read("pipeline_load")), (Some(0.0), Some(0.0)));

    manager.retune(Settings::new().pipeline("falling", |it| it.observe(true))).unwrap();
    flush(&manager);
    assert!(read("pipeline_load").unwrap().is_nan());
}

#[test]
fn a_workload_that_is_named_as_its_pipeline_has_its_own_limit() {
    let builder = builder("namesake")
        .add_workload("namesake", |it| it.pipeline("namesake").max_concurrent(1));
    let (manager, _) = build(builder, "namesake");
    flush(&manager);
    assert_eq!(scrape("limit", "namesake", ""), Some(1.0));
}
