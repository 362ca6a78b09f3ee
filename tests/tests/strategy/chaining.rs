//! A strategy as a job of another.

use std::sync::mpsc::channel;
use std::thread;

use workload::InvocationType::{Blocking, Either, NonBlocking};
use workload::{AdaptiveExecutionStrategy, Job, Lane};
use workload_tests::{Gate, eventually, one_pipeline, receive};

use crate::support::Mode::{Epc, Pc, Pec, Pic};
use crate::support::{Ran, build, fed, listed, modes, probe, settle};

fn as_plain_job(inner: &AdaptiveExecutionStrategy) -> Job {
    let inner = inner.clone();
    Job::new(Either, move || inner.produce())
}

#[test]
fn with_spare_threads_one_thread_selects_parses_and_runs() {
    for chain in [Job::chain, as_plain_job] {
        let (manager, pipeline) = one_pipeline(|p| p);
        let (job, ran) = probe(Blocking);
        let inner = pipeline.strategy(listed([job]));
        let outer = pipeline.strategy(listed([chain(&inner)]));
        outer.produce();
        assert_eq!(ran.try_recv(), Ok(Ran::here()));
        assert_eq!((modes(&outer), modes(&inner)), (vec![Epc], vec![Epc]));
        settle(&manager, &pipeline);
    }
}

#[test]
fn with_no_spare_thread_the_inner_one_dispatches_its_blocking_jobs() {
    for chain in [Job::chain, as_plain_job] {
        let (manager, pipeline) = one_pipeline(|p| p);
        manager.default_lane().set_max_running(0);
        let [(blocking, queued), (either, passing), (quick, at_once)] =
            [Blocking, Either, NonBlocking].map(probe);
        let inner = pipeline.strategy(listed([blocking, either, quick]));
        let outer = pipeline.strategy(listed([chain(&inner)]));
        outer.produce();

        assert_eq!((modes(&outer), modes(&inner)), (vec![Pic], vec![Pc, Pic, Pec]));
        for ran in [passing, at_once] {
            assert_eq!(ran.try_recv(), Ok(Ran { non_blocking: true, ..Ran::here() }));
        }
        manager.default_lane().set_max_running(1);
        assert_ne!(receive(&queued).thread, thread::current().id());
    }
}

#[test]
fn both_go_on_producing_while_a_job_blocks_and_only_it_has_a_slot() {
    let ((manager, pipeline), gate) = (one_pipeline(|p| p.max_concurrent(1)), Gate::new());
    let [(inner_next, inner_ran), (outer_next, outer_ran)] = [NonBlocking; 2].map(probe);
    let inner = pipeline.strategy(listed([Job::new(Blocking, gate.job()), inner_next]));
    let outer = pipeline.strategy(listed([Job::chain(&inner), outer_next]));
    outer.dispatch();

    gate.await_arrivals(1);
    receive(&inner_ran);
    receive(&outer_ran);
    assert_eq!((modes(&outer), modes(&inner)), (vec![Pc, Epc], vec![Pc, Epc]));
    eventually(|| manager.default_lane().running() == 1);
    gate.open();
    settle(&manager, &pipeline);
    assert_eq!(pipeline.stats().submitted, 1);
}

#[test]
fn a_job_can_wait_for_a_later_one_at_any_thread_count() {
    for threads in 1..=5 {
        let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
        manager.default_lane().set_max_running(threads);
        let ((release, released), (report, done)) = (channel(), channel());
        let waiter = Job::new(Blocking, move || report.send(released.recv()).unwrap());
        let releaser = Job::new(NonBlocking, move || release.send(()).unwrap());
        let [first, second] = [waiter, releaser].map(|job| pipeline.strategy(listed([job])));
        let middle = pipeline.strategy(listed([Job::chain(&first)]));
        pipeline.strategy(listed([Job::chain(&middle), Job::chain(&second)])).dispatch();
        assert_eq!(receive(&done), Ok(()));
        settle(&manager, &pipeline);
    }
}

#[test]
fn the_inner_one_may_belong_to_another_lane() {
    let builder =
        workload_tests::checked_builder().add_pipeline("q", |q| q.lane(Lane::WellBehaved));
    let (manager, pipeline) = build(builder, |p| p);
    let other = manager.pipeline_named("q").unwrap();
    let (job, ran) = probe(Blocking);
    let inner = other.strategy(listed([job]));
    pipeline.strategy(listed([Job::chain(&inner)])).dispatch();
    receive(&ran);
    settle(&manager, &pipeline);
    eventually(|| other.stats().completed == 1);
}

#[test]
fn a_strategy_that_chains_itself_does_not_recurse() {
    const DEPTH: u64 = 50_000;
    let (manager, pipeline) = one_pipeline(|p| p);
    let (feed, producer) = fed();
    let strategy = pipeline.strategy(producer);
    (0..DEPTH).for_each(|_| feed.send(Job::chain(&strategy)).unwrap());
    strategy.dispatch();
    settle(&manager, &pipeline);
    assert_eq!(strategy.counts().epc + strategy.counts().pic, DEPTH);
}
