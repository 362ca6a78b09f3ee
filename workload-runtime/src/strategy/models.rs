//! Loom models of production and of the hand-over. A lost request shows as a deadlock.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use loom::sync::atomic::{AtomicUsize, Ordering};

use crate::InvocationType::{Blocking, NonBlocking};
use crate::models::harness::{Count, Latch, at_rest, check, one_pipeline, spawn};
use crate::{AdaptiveExecutionStrategy, Job, ManualClock, Pipeline};

/// Loom does not see the channel, so only the strategy orders a job and the request for it.
fn fed(pipeline: &Pipeline) -> (Sender<Job>, AdaptiveExecutionStrategy) {
    let (feed, jobs) = channel();
    (feed, pipeline.strategy(move || jobs.try_recv().ok()))
}

fn opening(latch: &Latch) -> impl FnOnce() + Send + use<> {
    let latch = latch.clone();
    move || latch.open()
}

/// A blocking job, and a later one that it waits for. The latch opens when the first has ended.
fn feed_dependent_jobs(feed: &Sender<Job>) -> Latch {
    let (released, done) = (Latch::default(), Latch::default());
    let (release, finish) = (opening(&released), opening(&done));
    let waiter = move || {
        released.wait();
        finish();
    };
    feed.send(Job::new(Blocking, waiter)).unwrap();
    feed.send(Job::new(NonBlocking, release)).unwrap();
    done
}

#[test]
fn callers_meet_a_producer_that_runs_dry() {
    check(4, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p);
        let ((feed, strategy), ran) = (fed(&pipeline), Count::default());
        let callers = [(); 2].map(|()| {
            let (feed, strategy, ran) = (feed.clone(), strategy.clone(), ran.clone());
            spawn(move || {
                feed.send(Job::new(NonBlocking, move || _ = ran.add())).unwrap();
                strategy.produce();
            })
        });
        strategy.produce();
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        assert_eq!((ran.get(), strategy.counts().pc), (2, 2));
    });
}

#[test]
fn a_dispatch_meets_a_producer_that_runs_dry() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p);
        let ((feed, strategy), ran) = (fed(&pipeline), Latch::default());
        strategy.dispatch();
        feed.send(Job::new(NonBlocking, opening(&ran))).unwrap();
        strategy.dispatch();
        ran.wait();
    });
}

#[test]
fn a_start_meets_a_producer_that_stops() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p);
        let ((feed, strategy), ran) = (fed(&pipeline), Latch::default());
        feed.send(Job::new(NonBlocking, opening(&ran))).unwrap();
        strategy.dispatch();
        strategy.stop();
        strategy.start();
        ran.wait();
    });
}

#[test]
fn a_lane_thread_hands_production_over_before_it_blocks() {
    check(3, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (feed, strategy) = fed(&pipeline);
        let done = feed_dependent_jobs(&feed);
        strategy.dispatch();
        done.wait();
        assert_eq!(strategy.counts().epc, 1);
    });
}

#[test]
fn a_hand_over_meets_a_worker_that_retires() {
    check(3, || {
        let (_, pipeline) =
            one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1).keep_alive(Duration::ZERO));
        let (feed, strategy) = fed(&pipeline);
        pipeline.spawn(|| ()).wait().unwrap();
        let done = feed_dependent_jobs(&feed);
        strategy.produce();
        done.wait();
        assert_eq!((strategy.counts().epc, at_rest(&pipeline).completed), (1, 2));
    });
}

#[test]
fn a_chain_hands_over_both_productions() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let ((inner_feed, inner), (outer_feed, outer)) = (fed(&pipeline), fed(&pipeline));
        let (done, went_on) = (feed_dependent_jobs(&inner_feed), Latch::default());
        outer_feed.send(Job::chain(&inner)).unwrap();
        outer_feed.send(Job::new(NonBlocking, opening(&went_on))).unwrap();
        outer.produce();
        done.wait();
        went_on.wait();
    });
}

#[test]
fn a_queued_closure_gets_the_only_thread_from_the_next_producer() {
    check(3, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(2));
        manager.default_lane().set_max_running(1);
        let (feed, strategy) = fed(&pipeline);
        let (ran, submitter) = (Latch::default(), pipeline.clone());
        let job = move || {
            submitter.spawn(opening(&ran)).detach();
            ran.wait();
        };
        feed.send(Job::new(Blocking, job)).unwrap();
        strategy.produce();
        assert_eq!(strategy.counts().epc, 1);
    });
}

#[test]
fn racing_requests_to_a_saturated_lane_queue_one_closure() {
    check(3, || {
        let (manager, pipeline) = one_pipeline(&ManualClock::new(), |p| p);
        let (lane, (_feed, strategy)) = (manager.default_lane(), fed(&pipeline));
        lane.set_max_running(0);
        let other = strategy.clone();
        let other = spawn(move || (other.dispatch(), other.produce(), other.dispatch()));
        strategy.dispatch();
        other.join().unwrap();
        assert_eq!(lane.pending(), 1);
        lane.set_max_running(1);
    });
}

/// The submission comes before, during or after the others.
#[test]
fn a_submission_meets_brief_jobs() {
    check(2, || {
        let (_, pipeline) = one_pipeline(&ManualClock::new(), |p| p.max_concurrent(1));
        let (feed, strategy) = fed(&pipeline);
        let (inside, ended, done) =
            (Arc::new(AtomicUsize::new(0)), Count::default(), Latch::default());
        let alone = || {
            let (inside, ended, finish) = (Arc::clone(&inside), ended.clone(), opening(&done));
            move || {
                assert_eq!(inside.fetch_add(1, Ordering::Relaxed), 0);
                inside.fetch_sub(1, Ordering::Relaxed);
                if ended.add() == 3 {
                    finish();
                }
            }
        };
        (0..2).for_each(|_| feed.send(Job::new(Blocking, alone())).unwrap());
        let (submitter, work) = (pipeline.clone(), alone());
        let other = spawn(move || submitter.spawn(work).wait());
        strategy.produce();
        other.join().unwrap().unwrap();
        done.wait();
        assert_eq!(pipeline.stats().submitted, 3);
    });
}
