//! Observed limits hold nothing back, and count what they would have done.

use workload::{
    CallContext, PipelineSettings, QueueDiscipline, Settings, Stats, WorkloadManager,
    WorkloadSettings, static_workload,
};
use workload_tests::checked_builder;
use workload_tests::driver::{Driver, Ending, Form};

use crate::threads::Threads;
use crate::traffic::{Traffic, ms};

type OfPipeline = fn(PipelineSettings) -> PipelineSettings;
type OfWorkload = fn(WorkloadSettings) -> WorkloadSettings;

fn driver(form: Form, pipeline: OfPipeline, workload: OfWorkload) -> Driver {
    let builder = checked_builder().add_pipeline("p", |p| pipeline(p.max_concurrent(16)));
    Driver::new(form, builder.add_workload("w", |w| workload(w.pipeline("p"))), "p")
}

fn submit(driver: &mut Driver, count: usize) -> Stats {
    (0..count).for_each(|_| driver.submit_to("w", CallContext::new().with_tenant("acme")));
    driver.pipeline.stats()
}

fn figures(stats: &Stats) -> [u64; 5] {
    [
        stats.running as u64,
        stats.queued as u64,
        stats.rejected + stats.expired,
        stats.would_wait,
        stats.would_refuse,
    ]
}

#[test]
fn each_kind_of_limit_counts_what_it_does_when_enforced() {
    let cases: [(OfPipeline, OfWorkload); 9] = [
        (|p| p.max_concurrent(2).max_queue_depth(3), |w| w),
        (|p| p.max_concurrent(2).queue(QueueDiscipline::Unqueued), |w| w),
        (|p| p.queue(QueueDiscipline::Fair).max_per_tenant(3).max_queue_depth(1), |w| w),
        (|p| p.rate("10/s").max_latency(ms(350)), |w| w),
        (|p| p.rate_per_tenant("10/s").burst(2).max_queue_depth(2), |w| w),
        (|p| p.max_cost(4).max_queue_depth(2), |w| w),
        (|p| p.max_queue_depth(4), |w| w.max_concurrent(1)),
        (|p| p.max_latency(ms(250)), |w| w.rate("10/s")),
        (|p| p.max_queue_depth(0), |w| w.cost_rate("1/s")),
    ];
    Form::each(|form| {
        for (case, (pipeline, workload)) in cases.into_iter().enumerate() {
            let [_, waiting, refused, ..] =
                figures(&submit(&mut driver(form, pipeline, workload), 8));
            let mut observed = driver(form, pipeline, workload);
            let both = Settings::new()
                .pipeline("p", |p| p.observe(true))
                .workload("w", |w| w.observe(true));
            observed.manager.retune(both).unwrap();
            assert!(refused > 0);
            assert_eq!(
                figures(&submit(&mut observed, 8)),
                [8, 0, 0, waiting, refused],
                "case {case}"
            );
            observed.drain();
            workload_tests::assert_at_rest(&observed.pipeline.stats());
        }
    });
}

#[test]
fn other_items_limits_and_deadlines_still_apply() {
    Form::each(|form| {
        let mut of_workload = driver(
            form,
            |p| p.max_concurrent(3).max_queue_depth(1),
            |w| w.max_concurrent(1).observe(true),
        );
        assert_eq!(figures(&submit(&mut of_workload, 5))[..3], [3, 1, 1]);

        let mut elastic = driver(form, |p| p.max_concurrent(1).observe(true), |w| w.elastic());
        assert_eq!(figures(&submit(&mut elastic, 5))[..3], [5, 0, 0]);

        let mut of_pipeline = driver(
            form,
            |p| p.max_queue_depth(0).max_latency(ms(5)).observe(true),
            |w| w.max_concurrent(1),
        );
        submit(&mut of_pipeline, 2);
        let deadline = of_pipeline.clock.now() + ms(50);
        of_pipeline.submit_to("w", CallContext::new().with_deadline(deadline));
        of_pipeline.advance(ms(60));
        assert_eq!(figures(&of_pipeline.pipeline.stats())[..3], [1, 1, 1]);
    });
}

#[test]
fn a_time_out_and_a_breaker_only_count() {
    Form::each(|form| {
        let mut driver = driver(form, |p| p, |w| w.timeout(ms(10)).observe(true));
        submit(&mut driver, 2);
        driver.finish_one();
        driver.advance(ms(20));
        driver.finish_one();
        let stats = driver.pipeline.stats();
        assert_eq!((stats.completed, stats.timed_out, stats.would_time_out), (2, 0, 1));

        driver.manager.retune(Settings::new().workload("w", |w| w.breaker(true))).unwrap();
        for _ in 0..25 {
            submit(&mut driver, 1);
            driver.end(&driver.running(), Ending::Panic);
        }
        let stats = driver.pipeline.stats();
        assert_eq!((stats.panicked, stats.rejected, stats.would_refuse), (25, 0, 5));
    });
}

#[test]
fn it_is_switched_on_and_off_while_running() {
    Form::each(|form| {
        let mut driver = driver(form, |p| p.max_concurrent(2).max_queue_depth(1), |w| w);
        let set = |driver: &mut Driver, is_on| {
            driver.manager.retune(Settings::new().pipeline("p", |p| p.observe(is_on))).unwrap();
            driver.advance(ms(0));
        };
        assert_eq!(figures(&submit(&mut driver, 4))[..3], [2, 1, 1]);
        set(&mut driver, true);
        assert_eq!(figures(&submit(&mut driver, 3))[..3], [6, 0, 1]);
        set(&mut driver, false);
        assert_eq!(figures(&submit(&mut driver, 2))[..3], [6, 1, 2]);
        // All six count against the limit, also those that it would have refused.
        for _ in 0..4 {
            driver.finish_one();
        }
        assert_eq!(figures(&driver.pipeline.stats())[..2], [2, 1]);
        assert_eq!(driver.drain().len(), 3);
    });
}

#[test]
fn its_estimate_is_near_the_truth_under_random_traffic() {
    for (load, depth) in [(100.0, 0), (150.0, 50), (400.0, 10), (600.0, 1000)] {
        let run = |is_observed| {
            let limits = |p: PipelineSettings| {
                p.max_concurrent(8).max_queue_depth(depth).max_latency(ms(200))
            };
            let builder =
                WorkloadManager::builder().add_pipeline("p", |p| limits(p).observe(is_observed));
            Traffic::new(builder, 1000).offer(load, 10)
        };
        let (enforced, observed) = (run(false), run(true));
        let error =
            observed.would_refuse.abs_diff(enforced.rejected) as f64 / enforced.submitted as f64;
        assert!(observed.rejected == 0 && error < 0.04, "{load}: {enforced:?} {observed:?}");
    }
}

#[static_workload(lane = BestEffort, max_concurrent = 1, max_queue_depth = 0, observe)]
async fn with_its_own_pipeline() {
    std::future::pending().await
}

#[test]
fn a_pipeline_of_a_workloads_own_is_observed_with_it() {
    let manager = checked_builder().build().unwrap();
    let mut calls = [(); 3].map(|()| Box::pin(manager.scope_future(with_its_own_pipeline())));
    assert!(calls.iter_mut().all(|call| workload_tests::poll_once(call).is_pending()));
    let stats = manager.workload_named("with_its_own_pipeline").unwrap().stats();
    assert_eq!(figures(&stats), [3, 0, 0, 0, 2]);
}

#[static_workload(lane = BestEffort, rate = "1/h", max_queue_depth = 0)]
async fn metered_alone() {}

#[test]
fn and_the_workload_with_its_pipeline() {
    let manager = checked_builder().pipeline("metered_alone", |p| p.observe(true)).build().unwrap();
    for _ in 0..3 {
        workload_tests::block_on(manager.scope_future(metered_alone())).unwrap();
    }
    assert_eq!(manager.workload_named("metered_alone").unwrap().stats().would_refuse, 2);
}

#[test]
fn nested_work_that_would_borrow_is_not_counted() {
    let (_manager, pipeline) = workload_tests::one_pipeline(|p| p.max_concurrent(1).observe(true));
    workload_tests::block_on(pipeline.run(async { pipeline.run(async {}).await }))
        .unwrap()
        .unwrap();
    assert_eq!(figures(&pipeline.stats()), [0; 5]);
}

#[test]
fn the_estimate_follows_a_pause_and_a_raised_limit() {
    let builder = WorkloadManager::builder()
        .add_pipeline("p", |p| p.max_concurrent(2).max_queue_depth(20).observe(true));
    let mut traffic = Traffic::new(builder, 1000);
    for limit in [2, 0] {
        let set = |traffic: &Traffic, limit| {
            traffic.manager.retune(Settings::new().pipeline("p", |p| p.max_concurrent(limit)))
        };
        set(&traffic, limit).unwrap();
        let before = traffic.pipeline.stats().would_wait;
        assert!(
            traffic.offer(200.0, 2).would_refuse + traffic.pipeline.stats().would_wait - before
                > 200
        );
        set(&traffic, 100).unwrap();
        assert_eq!(traffic.offer(200.0, 2).would_refuse, 0);
    }
}

#[test]
fn work_that_waits_for_threads_is_counted_as_it_arrives() {
    for (slots, depth, wait) in [(8, 1024, 300), (2, 1024, 300), (3, 10, 60_000)] {
        let [enforced, observed] = [false, true].map(|is_observed| {
            let mut threads = Threads::new(|p| {
                p.max_concurrent(slots)
                    .max_queue_depth(depth)
                    .max_latency(ms(wait))
                    .observe(is_observed)
            });
            threads.offer(150, 4, None);
            let stats = threads.driver.pipeline.stats();
            threads.driver.drain();
            (stats, threads.driver.pipeline.stats().would_refuse)
        });
        let (refused, (during, at_last)) = (enforced.0.rejected + enforced.0.expired, observed);
        assert!(
            refused > 400 && refused.abs_diff(during.would_refuse) < refused / 8,
            "{refused} {during:?}"
        );
        assert_eq!(at_last, during.would_refuse);
    }
}

#[test]
fn an_overload_that_it_lets_through_is_recorded_even_if_no_limit_would_refuse() {
    for max_latency in [Some(ms(300)), None] {
        let mut threads = Threads::new(|p| p.max_latency(max_latency).observe(true));
        let read = |threads: &Threads| {
            threads.driver.manager.snapshot().pipelines().find(|it| it.name == "p").unwrap().clone()
        };
        threads.offer(10, 2, None);
        assert!(read(&threads).observed_overloads.is_empty());
        threads.offer(100, 2, None);
        threads.offer(25, 6, None);
        assert!(read(&threads).observed_overloads[0].is_ongoing && !read(&threads).overloaded);
        threads.offer(0, 13, None);
        let [overload] = &read(&threads).observed_overloads[..] else { panic!("there was one") };
        assert_eq!(
            (overload.is_ongoing, overload.would_refuse > 0),
            (false, max_latency.is_some())
        );
        assert!((ms(5500)..ms(6500)).contains(&overload.longest_wait.unwrap()), "{overload:?}");
    }
}
