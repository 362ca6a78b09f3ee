//! A schedulable's timers.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use workload::WorkloadManager;
use workload_tests::{Gate, PATIENCE, receive};

use crate::support::{Rig, SECOND, explode};

const INSTANT: Duration = Duration::from_nanos(1);

#[test]
fn a_delay_starts_the_job_once_and_not_early() {
    let rig = Rig::new();
    let job = rig.job("job");
    job.start_after(SECOND);
    assert_eq!(rig.ran_after(SECOND - INSTANT), "");
    assert_eq!(rig.ran_after(INSTANT), "job");
    assert_eq!(rig.ran_after(100 * SECOND), "");
    assert!(!job.cancel_timer());
}

#[test]
fn delays_of_nothing_and_of_for_ever_work() {
    let rig = Rig::new();
    rig.job("now").start_after(Duration::ZERO);
    rig.job("never").start_at_fixed_rate(Duration::MAX, Duration::MAX);
    assert_eq!(rig.ran(), "now");
    assert_eq!(rig.ran_after(1_000_000 * SECOND), "");
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    let (rig, gate) = (Rig::new(), Gate::new());
    rig.gated_job("job", &gate).start_with_fixed_delay(SECOND, 10 * SECOND);
    rig.clock.advance(SECOND);
    gate.await_arrivals(1);
    rig.clock.advance(25 * SECOND);
    gate.open();
    rig.ran();
    for runs in 1..=3 {
        rig.ran_after(10 * SECOND - INSTANT);
        assert_eq!(gate.arrivals(), runs);
        rig.ran_after(INSTANT);
        assert_eq!(gate.arrivals(), runs + 1);
    }
}

#[test]
fn a_fixed_rate_keeps_its_beat_and_does_not_catch_up() {
    let rig = Rig::new();
    rig.job("job").start_at_fixed_rate(SECOND, 10 * SECOND);
    assert_eq!(rig.ran_after(SECOND), "job");
    assert_eq!(rig.ran_after(57 * SECOND), "job");
    assert_eq!(rig.ran_after(3 * SECOND - INSTANT), "");
    assert_eq!(rig.ran_after(INSTANT), "job");
}

#[test]
fn beats_during_a_long_run_become_one_more_run() {
    let (rig, gate) = (Rig::new(), Gate::new());
    rig.gated_job("job", &gate).start_at_fixed_rate(Duration::ZERO, SECOND);
    gate.await_arrivals(1);
    (0..10).for_each(|_| rig.clock.advance(SECOND));
    gate.open();
    rig.ran();
    assert_eq!(gate.arrivals(), 2);
}

#[test]
#[should_panic = "a period above zero"]
fn a_fixed_rate_needs_a_period() {
    Rig::new().job("job").start_at_fixed_rate(SECOND, Duration::ZERO);
}

#[test]
fn a_new_timer_replaces_the_old_whether_it_is_sooner_or_later() {
    let rig = Rig::new();
    let job = rig.job("job");
    job.start_at_fixed_rate(SECOND, SECOND);
    job.start_after(5 * SECOND);
    assert_eq!(rig.ran_after(4 * SECOND), "");
    assert_eq!(rig.ran_after(SECOND), "job");
    job.start_after(5 * SECOND);
    job.start_after(SECOND);
    assert_eq!(rig.ran_after(SECOND), "job");
    assert_eq!(rig.ran_after(100 * SECOND), "");
}

#[test]
fn cancel_timer_leaves_a_queued_run_and_cancel_does_not() {
    let rig = Rig::new().paused();
    let [kept, dropped] = ["kept", "dropped"].map(|name| rig.job(name));
    kept.start_at_fixed_rate(Duration::ZERO, SECOND);
    dropped.start_at_fixed_rate(Duration::ZERO, SECOND);
    assert!(kept.cancel_timer() && dropped.cancel());
    assert_eq!(rig.run_in_turn(), "kept");
    assert_eq!(rig.ran_after(100 * SECOND), "");
}

#[test]
fn a_fixed_delay_can_be_cancelled_during_a_run() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let job = rig.gated_job("job", &gate);
    job.start_with_fixed_delay(Duration::ZERO, SECOND);
    gate.await_arrivals(1);
    assert!(job.cancel_timer());
    gate.open();
    rig.ran();
    rig.ran_after(100 * SECOND);
    assert_eq!(gate.arrivals(), 1);
}

#[test]
fn repeating_timers_go_on_after_a_suspension() {
    let rig = Rig::new();
    let [delay, rate] = ["job", "job"].map(|name| rig.job(name));
    delay.start_with_fixed_delay(SECOND, SECOND);
    rate.start_at_fixed_rate(SECOND, SECOND);
    for job in [&delay, &rate] {
        job.suspend();
    }
    (0..3).for_each(|_| assert_eq!(rig.ran_after(SECOND), ""));
    for job in [&delay, &rate] {
        job.resume();
    }
    assert_eq!(rig.ran(), "job job");
    assert_eq!(rig.ran_after(SECOND), "job job");
}

#[test]
fn a_fixed_delay_goes_on_after_a_panic() {
    let rig = Rig::new();
    rig.lane.schedulable("test", "job", || explode()).start_with_fixed_delay(SECOND, SECOND);
    for _ in 0..3 {
        rig.ran_after(SECOND);
        assert!(receive(&rig.errors).to_string().contains("boom"));
    }
}

#[test]
fn thousands_of_timers_fall_due_together() {
    let rig = Rig::new().paused();
    (0..10_000).for_each(|_| rig.job("job").start_at_fixed_rate(SECOND, SECOND));
    rig.clock.advance(SECOND);
    assert_eq!(rig.lane.pending(), 10_000);
}

#[test]
fn timers_end_quietly_at_shutdown() {
    let rig = Rig::new();
    rig.job("job").start_at_fixed_rate(SECOND, SECOND);
    assert!(rig.manager.shutdown(SECOND).wait().is_clean());
    assert_eq!(rig.ran_after(10 * SECOND), "");
    assert!(rig.errors.try_recv().is_err());
}

#[test]
fn a_timer_runs_on_the_real_clock_and_ends_with_its_manager() {
    let (manager, (sender, runs)) = (WorkloadManager::builder().build().unwrap(), mpsc::channel());
    let (began, period) = (Instant::now(), Duration::from_millis(5));
    let job = manager.default_lane().schedulable("test", "job", move || sender.send(()).unwrap());
    job.start_at_fixed_rate(period, period);
    (0..3).for_each(|_| receive(&runs));
    assert!(began.elapsed() >= 3 * period);
    drop((job, manager));
    workload_tests::eventually(|| runs.try_recv() == Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_distant_timer_lets_go_of_its_body_when_the_manager_ends() {
    for shuts_down in [false, true] {
        let (rig, (sender, runs)) = (Rig::new(), mpsc::channel());
        rig.lane.schedulable("test", "job", move || sender.send(()).unwrap()).start_after(SECOND);
        match shuts_down {
            true => drop(rig.manager.shutdown(SECOND)),
            false => drop(rig),
        }
        assert_eq!(runs.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}

#[test]
fn a_manual_clock_never_wraps_around() {
    let rig = Rig::new();
    for _ in 0..8 {
        let before = rig.clock.now();
        rig.clock.advance(Duration::MAX);
        assert!(rig.clock.now() >= before);
    }
}
