//! Demand over capacity, where the limits are numbers.

use workload::{PipelineSettings, WorkloadManager, WorkloadSettings};

use crate::threads::Threads;
use crate::traffic::{Traffic, ms};

fn traffic(servers: usize, set: impl FnOnce(PipelineSettings) -> PipelineSettings) -> Traffic {
    Traffic::new(
        WorkloadManager::builder().add_pipeline("p", |p| set(p.max_latency(ms(200)))),
        servers,
    )
}

#[track_caller]
fn assert_near(load: Option<f64>, expected: f64) {
    assert!(
        load.is_some_and(|it| (it - expected).abs() <= 0.15 * expected),
        "{load:?} is not {expected}"
    );
}

#[test]
fn it_follows_what_arrives_under_the_tightest_limit_and_falls_to_nothing() {
    let limits: [fn(PipelineSettings) -> PipelineSettings; 2] =
        [|p| p.max_concurrent(8), |p| p.max_concurrent(100).rate("200/s")];
    for limit in limits {
        let mut traffic = traffic(1000, limit);
        assert_eq!(traffic.pipeline.stats().load, None);
        for times in [0.5, 3.0, 0.25, 0.0] {
            assert_near(traffic.offer(times * 200.0, 7).load, times);
        }
    }
    let mut threads = Threads::new(|p| p.max_concurrent(8).max_latency(ms(200)));
    threads.offer(50, 3, None);
    assert_near(threads.driver.pipeline.stats().load, 2.0);
}

#[test]
fn it_is_unknown_where_the_limits_say_nothing_of_the_capacity() {
    assert_eq!(traffic(1000, |p| p.max_concurrent(8).observe(true)).offer(100.0, 3).load, None);

    let of = |set: fn(WorkloadSettings) -> WorkloadSettings, per_second| {
        let builder = WorkloadManager::builder()
            .add_pipeline("p", |p| p.max_concurrent(1000).max_latency(ms(100)));
        let mut traffic = Traffic::new(builder.add_workload("w", |w| set(w.pipeline("p"))), 8);
        traffic.workload = traffic.manager.workload_named("w").ok();
        traffic.offer(per_second, 20).load
    };
    assert_eq!(of(|w| w.elastic(), 100.0), None);
    assert_near(of(|w| w.max_concurrent(8), 100.0), 0.5);
    assert!(of(|w| w.elastic(), 600.0).is_some_and(|it| (2.3..3.7).contains(&it)));
}

#[test]
fn it_rises_while_nothing_ends() {
    let mut traffic = traffic(1000, |p| p.max_concurrent(8));
    assert_near(traffic.offer(50.0, 7).load, 0.25);
    (traffic.service, traffic.patience) = (60_000, 60_000);
    assert!(traffic.offer(50.0, 7).load.is_some_and(|it| it > 10.0));
}
