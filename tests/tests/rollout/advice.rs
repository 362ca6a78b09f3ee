//! Advice is a configuration file that does about as well as the best numbers.

use workload::{
    Builder, Lane, PipelineSettings, RequestType, Settings, WhenFull, WorkloadManager,
    static_workload,
};

use crate::threads::Threads;
use crate::traffic::{Traffic, ms};

fn with(set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> Builder {
    WorkloadManager::builder().add_pipeline("p", set)
}

fn apply(advice: &str) -> Settings {
    toml::from_str(advice).unwrap_or_else(|error| panic!("{error}\n{advice}"))
}

#[test]
fn after_an_observed_flood_it_reaches_the_capacity_and_spares_ordinary_load() {
    for (servers, poor_limit) in [(2, 100), (6, 1), (20, 3)] {
        let capacity = 25.0 * servers as f64;
        let poor = || with(|p| p.max_concurrent(poor_limit).observe(true));
        let mut observed = Traffic::new(poor(), servers);
        observed.offer(0.6 * capacity, 8);
        observed.offer(2.5 * capacity, 3);
        let advice = observed.manager.advice().to_string();
        assert!(advice.contains("more only got slower"), "{advice}");

        let mut advised = Traffic::new(poor().settings(apply(&advice)), servers);
        assert_eq!(advised.offer(0.6 * capacity, 10).rejected, 0, "{advice}");
        let goodput = advised.offer(3.0 * capacity, 5).completed as f64 / 5.0;
        assert!(goodput >= 0.95 * capacity, "{goodput} of {capacity}\n{advice}");
    }
}

#[test]
fn the_wait_inside_a_pool_does_not_pass_for_run_time() {
    let mut traffic = Traffic::new(with(|p| p.max_concurrent(8).observe(true)), 8);
    traffic.offer(40.0, 6);
    traffic.offer(280.0, 5);
    let advice = traffic.manager.advice().to_string();
    traffic.manager.retune(apply(&advice)).unwrap();
    assert!((8..=16).contains(&traffic.pipeline.stats().limit), "{advice}");
}

#[test]
fn it_says_when_it_has_seen_too_little_or_never_the_capacity() {
    let mut traffic = Traffic::new(with(|p| p.max_concurrent(50)), 1000);
    traffic.offer(20.0, 2);
    let advice = traffic.manager.advice().to_string();
    assert!(advice.contains("seen too little") && !advice.contains("max_concurrent ="), "{advice}");

    traffic.offer(100.0, 4);
    traffic.offer(300.0, 4);
    let advice = traffic.manager.advice().to_string();
    assert!(advice.contains("never seen the capacity: it kept up"), "{advice}");
    traffic.manager.retune(apply(&advice)).unwrap();
    assert!(traffic.pipeline.stats().limit >= 50);
    assert_eq!(traffic.offer(450.0, 3).rejected, 0, "{advice}");

    let mut limited = Traffic::new(with(|p| p.max_concurrent(4).max_queue_depth(4)), 1000);
    limited.offer(300.0, 5);
    let advice = limited.manager.advice().to_string();
    assert!(advice.contains("a limit held it") && !advice.contains("max_concurrent ="), "{advice}");
}

#[test]
fn it_names_what_looks_wrong() {
    let hostile = "a\"\n[lane.WillBlock]";
    let builder = with(|p| p.max_concurrent(4).max_latency(ms(100)))
        .add_pipeline(hostile, |p| p.routes(["/used", "/unused"]).keys([hostile]))
        .add_pipeline("wide", |p| {
            p.lane(Lane::WillBlock).max_concurrent(8).max_latency(ms(100)).max_queue_depth(0)
        })
        .lane(Lane::WillBlock, |lane| lane.max_running(3));
    let mut traffic = Traffic::new(builder, 1000);
    traffic.offer(50.0, 4);
    let manager = &traffic.manager;
    manager.pipeline_named("wide").unwrap().spawn(|| ()).wait().unwrap();
    for path in ["/used", "/other", "/other"] {
        let _ = manager.submit(&RequestType::http("GET", path), || ()).wait();
    }
    // What has been seen outlasts a retuning.
    manager.retune(Settings::new().pipeline("p", |p| p.routes(["/new"]))).unwrap();

    let advice = manager.advice();
    let expected = [
        r#""p" has max_queue_depth = 1024, but only about 1"#,
        r#"[lane.WillBlock]" has no max_latency"#,
        r#""wide" has max_concurrent = 8, but its lane gives it at most 3 threads"#,
        r#"no request has matched ["/unused", "a"#,
        "2 requests mapped to nothing",
    ];
    assert_eq!(advice.warnings().len(), expected.len(), "{advice}");
    assert!(
        advice.warnings().zip(expected).all(|(warning, words)| warning.contains(words)),
        "{advice}"
    );
    manager.retune(apply(&advice.to_string())).unwrap();
}

#[test]
fn a_load_test_of_dearer_calls_fills_the_pool_and_spares_the_cheap_ones() {
    let poor = || with(|p| p.max_concurrent(1).observe(true));
    let mut observed = Traffic::new(poor(), 50);
    observed.service = 2;
    observed.offer(300.0, 5);
    observed.service = 100;
    observed.offer(1500.0, 4);
    let advice = observed.manager.advice().to_string();
    assert!(advice.contains("calls of ordinary traffic, these numbers refused none"), "{advice}");

    let mut advised = Traffic::new(poor().settings(apply(&advice)), 50);
    assert!((50..100).contains(&advised.pipeline.stats().limit), "{advice}");
    advised.service = 2;
    assert_eq!(advised.offer(300.0, 10).rejected, 0, "{advice}");
}

#[test]
fn bursts_are_ordinary_traffic_and_get_room() {
    let poor = || with(|p| p.max_concurrent(1).max_latency(ms(10)).observe(true));
    let with_bursts = |traffic: &mut Traffic| {
        let burst = |_| {
            (0..80).for_each(|_| traffic.arrive());
            traffic.offer(10.0, 4);
        };
        (0..4).for_each(burst);
    };
    let mut observed = Traffic::new(poor(), 4);
    with_bursts(&mut observed);
    assert!(observed.manager.advice().to_string().contains("it kept up"));
    observed.offer(300.0, 4);
    let advice = observed.manager.advice().to_string();

    let mut advised = Traffic::new(poor().settings(apply(&advice)), 4);
    with_bursts(&mut advised);
    let stats = advised.pipeline.stats();
    assert_eq!((stats.rejected + stats.expired, stats.would_wait), (0, 0), "{advice}");
}

#[test]
fn it_proposes_nothing_where_its_best_numbers_refuse_ordinary_traffic() {
    for (rate, fault) in [("1/s", "refused"), ("70/s", "fell ever further behind")] {
        let mut traffic = Traffic::new(with(|p| p.rate(rate).observe(true)), 1000);
        traffic.offer(100.0, 5);
        let advice = traffic.manager.advice().to_string();
        assert!(
            advice.contains("It proposes nothing")
                && advice.contains(fault)
                && !advice.contains(" = "),
            "{advice}"
        );
    }
}

#[test]
fn it_leaves_a_pause_and_a_batch_alone() {
    type Set = fn(PipelineSettings) -> PipelineSettings;
    let cases: [(Set, _); 2] = [
        (|p| p.max_concurrent(0), "It is paused"),
        (|p| p.when_full(WhenFull::Block), "wait for room"),
    ];
    for (set, reason) in cases {
        let mut traffic = Traffic::new(with(|p| p), 1000);
        traffic.offer(100.0, 3);
        traffic.manager.retune(Settings::new().pipeline("p", set)).unwrap();
        let advice = traffic.manager.advice().to_string();
        assert!(advice.contains(reason) && !advice.contains(" = "), "{advice}");
    }
}

#[static_workload(lane = BestEffort, max_concurrent = 4, max_latency = "10s")]
struct PerHost;

#[test]
fn a_limit_for_each_partition_stays_what_it_is() {
    let mut traffic = Traffic::new(with(|p| p), 1000);
    let host = traffic.manager.workload::<PerHost>().with_partition("one");
    traffic.workload = Some(host.clone());
    traffic.offer(50.0, 6);
    let advice = traffic.manager.advice().to_string();
    assert!(advice.contains("[pipeline.PerHost]"), "{advice}");
    traffic.manager.retune(apply(&advice)).unwrap();
    traffic.offer(0.0, 1);
    assert_eq!([(); 5].map(|()| host.try_acquire()).iter().flatten().count(), 4, "{advice}");
}

#[test]
fn a_flood_of_one_partition_sets_no_limit_for_all() {
    let mut traffic = Traffic::new(with(|p| p), 6);
    for (host, rate) in [("one", 50.0), ("other", 50.0), ("other", 400.0)] {
        traffic.workload = Some(traffic.manager.workload::<PerHost>().with_partition(host));
        traffic.offer(rate, 4);
    }
    let advice = traffic.manager.advice().to_string();
    assert!(advice.contains("Its partitions") && !advice.contains(" = "), "{advice}");
}

#[test]
fn a_closure_among_futures_does_not_bound_them_by_the_threads() {
    let builder =
        with(|p| p.max_concurrent(20).observe(true)).lane(Lane::BestEffort, |it| it.max_running(4));
    let mut traffic = Traffic::new(builder, 1000);
    traffic.pipeline.spawn(|| ()).wait().unwrap();
    traffic.offer(1000.0, 5);
    traffic.manager.retune(apply(&traffic.manager.advice().to_string())).unwrap();
    let stats = traffic.offer(1000.0, 3);
    assert!(stats.rejected == 0 && stats.load.is_some_and(|it| it < 1.0), "{stats:?}");
}

#[test]
fn a_flood_of_callers_that_wait_is_remembered_after_its_queue_has_drained() {
    let mut pool = Traffic::new(with(|p| p.observe(true)), 6);
    pool.patience = 60_000;
    for (rate, seconds) in [(60.0, 6), (400.0, 3), (60.0, 20)] {
        pool.offer(rate, seconds);
    }
    assert!(pool.pipeline.stats().running < 10);
    assert!(pool.manager.advice().to_string().contains("more only got slower"));

    let mut threads = Threads::new(|p| p.max_concurrent(1).observe(true));
    [(10, 4), (75, 3), (5, 12)]
        .into_iter()
        .for_each(|(rate, seconds)| threads.offer(rate, seconds, None));
    let advice = threads.driver.manager.advice().to_string();
    assert_eq!(threads.driver.pipeline.stats().queued, 0);
    assert!(
        advice.contains("max_concurrent = 3") && advice.contains("threads were full at 25 calls"),
        "{advice}"
    );
}

#[test]
fn calls_of_which_most_time_out_are_a_load_test() {
    let mut threads = Threads::new(|p| p.max_concurrent(1).observe(true));
    threads.offer(400, 1, Some(1000));
    threads.offer(0, 2, None);
    let advice = threads.driver.manager.advice().to_string();
    assert!(threads.driver.pipeline.stats().completed < 75);
    assert!(
        advice.contains("max_concurrent = 3") && !advice.contains("\"p\": It has seen too little"),
        "{advice}"
    );
}
