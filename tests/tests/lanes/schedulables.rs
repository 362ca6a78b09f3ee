//! Starting, cancelling and suspending.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use workload::SchedulableState::{Idle, Queued, Running, Suspended};
use workload::{CallContext, ErrorKind, Lane, Schedulable};
use workload_tests::{Gate, eventually, receive};

use crate::support::{Rig, SECOND, explode};

/// Starts a job that starts itself until it has run `runs` times.
fn restart_itself(rig: &Rig, name: &str, mut runs: usize) {
    let (me, log) = (Arc::new(OnceLock::<Schedulable>::new()), rig.log.entry(name));
    let mut inner = Some(Arc::clone(&me));
    let job = rig.lane.schedulable("test", name, move || {
        log();
        runs -= 1;
        inner.take_if(|_| runs == 0);
        inner.iter().for_each(|me| me.wait().start());
    });
    me.get_or_init(|| job).start();
}

#[test]
fn each_start_of_an_idle_job_runs_it_with_its_state_kept() {
    let (rig, (sender, runs), mut count) = (Rig::new(), mpsc::channel(), 0);
    let job = rig.lane.schedulable("test", "job", move || {
        count += 1;
        sender.send(count).unwrap();
    });
    assert_eq!((job.state(), rig.lane.threads()), (Idle, 0));
    for run in 1..=3 {
        job.start();
        assert_eq!(receive(&runs), run);
        eventually(|| job.state() == Idle);
    }
}

#[test]
fn starting_a_queued_job_does_nothing() {
    let rig = Rig::new().paused();
    let job = rig.job("first");
    job.start();
    rig.start("second");
    job.start();
    assert_eq!((job.state(), rig.lane.pending()), (Queued, 2));
    assert_eq!(rig.run_in_turn(), "first second");
}

#[test]
fn starts_during_a_run_ask_for_exactly_one_more() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let job = rig.gated_job("job", &gate);
    job.start();
    gate.await_arrivals(1);
    (0..5).for_each(|_| job.start());
    assert_eq!((job.state(), rig.lane.running()), (Running, 1));
    gate.open();
    rig.ran();
    assert_eq!((gate.arrivals(), job.state()), (2, Idle));
}

#[test]
fn a_job_that_restarts_itself_takes_turns_with_the_others() {
    let rig = Rig::new().paused();
    restart_itself(&rig, "x", 3);
    restart_itself(&rig, "y", 2);
    assert_eq!(rig.run_in_turn(), "x y x y x");
}

#[test]
fn a_job_that_restarts_itself_needs_one_thread() {
    let rig = Rig::new();
    restart_itself(&rig, "x", 1000);
    assert_eq!(rig.ran().split(' ').count(), 1000);
    assert_eq!(rig.lane.peak_threads(), 1);
}

#[test]
fn a_job_that_restarts_itself_on_an_inline_manager_keeps_the_stack_flat() {
    let rig = Rig::with(|builder| builder.inline());
    restart_itself(&rig, "x", 20_000);
    assert_eq!(rig.log.take().len(), 20_000);
}

#[test]
fn a_run_follows_the_last_of_many_racing_starts() {
    let rig = Rig::new();
    let [asked, seen] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (ask, see) = (Arc::clone(&asked), Arc::clone(&seen));
    let job = rig.lane.schedulable("test", "job", move || see.store(ask.load(SeqCst), SeqCst));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..2000 {
                    asked.fetch_add(1, SeqCst);
                    job.start();
                }
            });
        }
    });
    rig.ran();
    assert_eq!(seen.load(SeqCst), 8000);
}

#[test]
fn cancel_withdraws_a_queued_run_and_the_job_can_start_again() {
    let rig = Rig::new().paused();
    let job = rig.job("job");
    assert!(!job.cancel());
    job.start();
    assert!(job.cancel());
    assert_eq!((job.state(), rig.lane.pending()), (Idle, 0));
    assert_eq!(rig.run_in_turn(), "");
    job.start();
    assert_eq!(rig.ran(), "job");
    assert!(rig.manager.shutdown(SECOND).wait().is_clean());
    assert!(rig.errors.try_recv().is_err(), "a cancellation is no error");
}

#[test]
fn cancel_during_a_run_drops_only_the_next_one() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let job = rig.gated_job("job", &gate);
    job.start();
    gate.await_arrivals(1);
    assert!(!job.cancel());
    job.start();
    assert!(job.cancel());
    assert_eq!(job.state(), Running);
    gate.open();
    rig.ran();
    assert_eq!(gate.arrivals(), 1);
}

#[test]
fn a_suspended_job_keeps_its_starts_for_one_run() {
    let rig = Rig::new();
    let job = rig.job("job");
    job.suspend();
    job.resume();
    assert_eq!(rig.ran(), "");
    job.suspend();
    (0..3).for_each(|_| job.start());
    assert_eq!((job.state(), &*rig.ran()), (Suspended, ""));
    job.resume();
    job.resume();
    assert_eq!(rig.ran(), "job");
}

#[test]
fn suspending_a_queued_job_takes_it_out_of_the_queue_until_it_resumes() {
    let rig = Rig::new().paused();
    let job = rig.job("job");
    job.start();
    job.suspend();
    assert_eq!((rig.lane.pending(), &*rig.run_in_turn()), (0, ""));
    job.resume();
    assert_eq!(rig.ran(), "job");
}

#[test]
fn suspending_a_running_job_holds_back_its_next_run() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let job = rig.gated_job("job", &gate);
    job.start();
    gate.await_arrivals(1);
    job.start();
    job.suspend();
    gate.open();
    rig.ran();
    assert_eq!((gate.arrivals(), job.state()), (1, Suspended));
    job.resume();
    rig.ran();
    assert_eq!((gate.arrivals(), job.state()), (2, Idle));
}

#[test]
fn a_panic_is_reported_and_the_run_asked_for_still_comes() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let inner = gate.clone();
    let job = rig.lane.schedulable("billing", "flush", move || {
        inner.pass();
        explode()
    });
    job.start();
    gate.await_arrivals(1);
    job.start();
    gate.open();
    for _ in 0..2 {
        let error = receive(&rig.errors);
        assert_eq!(error.kind(), ErrorKind::Panicked);
        assert_eq!(error.to_string(), r#""flush" in "billing" panicked: "boom""#);
        assert_eq!(error.pipeline(), None);
    }
    assert_eq!(job.state(), Idle);
}

#[test]
fn a_job_runs_in_the_lane_that_it_was_made_in() {
    let (rig, (sender, names)) = (Rig::new(), mpsc::channel());
    let job = rig.manager.lane(Lane::WillBlock).schedulable("test", "job", move || {
        sender.send(thread::current().name().map(str::to_owned)).unwrap();
    });
    rig.manager.set_default_lane(Lane::WellBehaved);
    job.start();
    assert_eq!(receive(&names).as_deref(), Some("wl-will-block"));
}

#[test]
fn a_queued_job_outlives_its_handle_and_its_body_is_dropped_after_the_run() {
    let (rig, (sender, runs)) = (Rig::new().paused(), mpsc::channel());
    rig.lane.schedulable("test", "job", move || sender.send(()).unwrap()).start();
    rig.run_in_turn();
    assert_eq!(runs.iter().count(), 1);
}

#[test]
fn shutdown_fails_a_queued_run_and_each_later_start() {
    let rig = Rig::new().paused();
    let job = rig.job("job");
    job.start();
    let shutdown = rig.manager.shutdown(SECOND);
    rig.clock.advance(SECOND);
    assert_eq!(shutdown.wait().refused(), 1);
    assert_eq!(receive(&rig.errors).kind(), ErrorKind::ShutDown);
    job.start();
    assert_eq!(receive(&rig.errors).kind(), ErrorKind::ShutDown);
    assert_eq!((job.state(), &*rig.run_in_turn()), (Idle, ""));
}

#[test]
fn shutdown_drains_the_run_that_was_asked_for_before_it_and_no_later_one() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let job = rig.gated_job("job", &gate);
    job.start();
    gate.await_arrivals(1);
    job.start();
    let shutdown = rig.manager.shutdown(SECOND);
    gate.let_through(1);
    gate.await_arrivals(2);
    job.start();
    gate.open();
    assert!(shutdown.wait().is_clean());
    assert_eq!((gate.arrivals(), receive(&rig.errors).kind()), (2, ErrorKind::ShutDown));
}

#[test]
fn shutdown_drains_what_running_work_starts() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let (wait, job) = (gate.job(), rig.job("job"));
    rig.pipeline("a").spawn(move || (wait(), job.start())).detach();
    let shutdown = rig.manager.shutdown(SECOND);
    gate.open();
    assert!(shutdown.wait().is_clean());
    assert_eq!(rig.ran(), "job");
}

#[test]
fn a_run_does_not_take_the_deadline_of_whoever_started_it() {
    let rig = Rig::new().paused();
    CallContext::new().with_deadline(rig.clock.now() + SECOND).scope(|| rig.start("job"));
    rig.clock.advance(2 * SECOND);
    assert_eq!(rig.run_in_turn(), "job");
}
