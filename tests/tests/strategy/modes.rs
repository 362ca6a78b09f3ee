//! Which mode each job gets.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use workload::InvocationType::{self, Blocking, Either, NonBlocking};
use workload::{CallContext, Job, ManualClock, invoke_non_blocking, is_non_blocking};
use workload_tests::{Gate, eventually, one_pipeline, receive};

use crate::support::Mode::{self, Epc, Pc, Pec, Pic};
use crate::support::{Ran, build, listed, modes, probe, settle, take_slot};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Producing {
    Caller,
    Lane,
    CallerNonBlocking,
    LaneNonBlocking,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Free {
    SlotAndThread,
    Slot,
    Thread,
    Nothing,
}

fn check(invocation: InvocationType, producing: Producing, free: Free, expected: Mode) {
    let case = format!("{invocation:?}, {producing:?}, {free:?}");
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let lane = manager.default_lane();
    let on_lane = matches!(producing, Producing::Lane | Producing::LaneNonBlocking);
    let holder = matches!(free, Free::Thread | Free::Nothing).then(|| take_slot(&pipeline));
    if matches!(free, Free::Slot | Free::Nothing) {
        lane.set_max_running(usize::from(on_lane));
    }
    let submitted_before = pipeline.stats().submitted;

    let ((job, ran), (report, produced)) = (probe(invocation), channel());
    let mut job = Some(job);
    let strategy =
        pipeline.strategy(move || job.take().inspect(|_| report.send(Ran::here()).unwrap()));
    let handle = strategy.clone();
    let without_blocking = move || invoke_non_blocking(|| handle.produce());
    match producing {
        Producing::Caller => strategy.produce(),
        Producing::Lane => strategy.dispatch(),
        Producing::CallerNonBlocking => without_blocking(),
        Producing::LaneNonBlocking => assert!(lane.try_execute(without_blocking).is_ok()),
    }
    let producer = receive(&produced);
    assert_eq!(producer.thread != thread::current().id(), on_lane, "{case}");
    eventually(|| !modes(&strategy).is_empty());
    assert_eq!(modes(&strategy), [expected], "{case}");

    // Only a queued job may need what was withheld.
    let early = (expected != Pec).then(|| receive(&ran));
    drop(holder);
    lane.set_max_running(8);
    let ran = early.unwrap_or_else(|| receive(&ran));
    match expected {
        Pc | Epc => assert_eq!(ran, producer, "{case}"),
        Pic => assert_eq!(ran, Ran { non_blocking: true, ..producer }, "{case}"),
        Pec => assert!(!ran.non_blocking && ran.thread != thread::current().id(), "{case}"),
    }
    settle(&manager, &pipeline);
    let slots_taken = pipeline.stats().submitted - submitted_before;
    assert_eq!(slots_taken, u64::from(matches!(expected, Epc | Pec)), "{case}");
}

#[test]
fn every_job_type_thread_mode_and_availability() {
    let frees = [Free::SlotAndThread, Free::Slot, Free::Thread, Free::Nothing];
    let may_block = [Producing::Caller, Producing::Lane];
    let may_not = [Producing::CallerNonBlocking, Producing::LaneNonBlocking];
    let table = [
        (NonBlocking, may_block, [Pc, Pc, Pc, Pc]),
        (NonBlocking, may_not, [Pc, Pc, Pc, Pc]),
        (Either, may_block, [Epc, Pic, Pic, Pic]),
        (Either, may_not, [Pic, Pic, Pic, Pic]),
        (Blocking, may_block, [Epc, Pec, Pec, Pec]),
        (Blocking, may_not, [Pec, Pec, Pec, Pec]),
    ];
    for (invocation, threads, row) in table {
        for producing in threads {
            for (free, expected) in frees.into_iter().zip(row) {
                check(invocation, producing, free, expected);
            }
        }
    }
}

#[test]
fn production_goes_on_while_handed_over_jobs_block() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(3));
    let gate = Gate::new();
    let (last, last_ran) = probe(NonBlocking);
    let blocking = (0..5).map(|_| Job::new(Blocking, gate.job()));
    let strategy = pipeline.strategy(listed(blocking.chain([last])));
    strategy.dispatch();

    receive(&last_ran);
    gate.await_arrivals(3);
    assert_eq!(modes(&strategy), [Pc, Pec, Pec, Epc, Epc, Epc]);
    let stats = pipeline.stats();
    assert_eq!((stats.running, stats.threads, stats.queued), (3, 3, 2));
    eventually(|| manager.default_lane().running() == 3);
    gate.open();
    settle(&manager, &pipeline);
    assert_eq!(pipeline.stats().completed, 5);
}

#[test]
fn a_workloads_limit_holds_for_handed_over_jobs() {
    let builder =
        workload_tests::checked_builder().add_workload("w", |w| w.pipeline("p").max_concurrent(1));
    let (manager, pipeline) = build(builder, |p| p.max_concurrent(4));
    let (workload, gate) = (manager.workload_named("w").unwrap(), Gate::new());
    let strategy = workload.strategy(listed([(); 2].map(|()| Job::new(Blocking, gate.job()))));
    strategy.dispatch();

    eventually(|| workload.stats().queued == 1);
    assert_eq!((modes(&strategy), workload.stats().running), (vec![Pec, Epc], 1));
    gate.open();
    settle(&manager, &pipeline);
}

#[test]
fn a_qualifier_holds_back_a_job_that_would_be_handed_over() {
    let (manager, pipeline) = one_pipeline(|p| p);
    let lane = manager.default_lane();
    lane.set_child_qualifier(|contender| contender.pipeline != Some("p")).unwrap();
    let (job, ran) = probe(Blocking);
    let strategy = pipeline.strategy(listed([job]));
    strategy.produce();
    assert_eq!((modes(&strategy), pipeline.stats().queued), (vec![Pec], 1));
    lane.clear_child_qualifier();
    receive(&ran);
}

#[test]
fn a_handed_over_job_lends_its_slot_to_nested_work() {
    for on_lane in [false, true] {
        let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
        let ((report, answer), nested) = (channel(), pipeline.clone());
        let job = Job::new(Blocking, move || report.send(nested.spawn(|| 7).wait()).unwrap());
        let strategy = pipeline.strategy(listed([job]));
        if on_lane {
            strategy.dispatch()
        } else {
            strategy.produce()
        }
        assert_eq!(receive(&answer).unwrap(), 7);
        assert_eq!(modes(&strategy), [Epc]);
        settle(&manager, &pipeline);
    }
}

#[test]
fn in_every_mode_a_job_has_its_strategys_context_and_not_its_threads() {
    let cases = [(NonBlocking, Pc), (Either, Pic), (Blocking, Pec), (Blocking, Epc)];
    for (invocation, mode) in cases {
        let (_manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
        let holder = (mode != Epc).then(|| take_slot(&pipeline));
        let (report, seen) = channel();
        let job = Job::new(invocation, move || report.send(CallContext::current()).unwrap());
        let for_tenant = pipeline.with_context(CallContext::new().with_tenant("a"));
        let strategy = for_tenant.strategy(listed([job]));
        CallContext::new().with_priority(9).scope(|| strategy.produce());
        drop(holder);
        let seen = receive(&seen);
        assert_eq!(modes(&strategy), [mode]);
        assert_eq!((seen.tenant(), seen.priority()), (Some("a"), None), "{mode:?}");
    }
}

#[test]
fn a_handed_over_job_is_timed_like_any_other() {
    let clock = ManualClock::new();
    let (report, incidents) = channel();
    let builder = workload_tests::checked_builder().clock(&clock);
    let builder = builder.on_incident(move |it| report.send(it.to_string()).unwrap());
    let ((manager, pipeline), gate) = (build(builder, |p| p), Gate::new());
    manager.default_lane().set_watchdog(Duration::from_secs(1));
    let strategy = pipeline.strategy(listed([Job::new(Blocking, gate.job())]));
    thread::scope(|scope| {
        scope.spawn(|| strategy.produce());
        gate.await_arrivals(1);
        eventually(|| manager.default_lane().running() == 0);
        clock.advance(Duration::from_secs(2));
        assert!(receive(&incidents).contains("has been running for 2s"));
        gate.open();
    });
}

#[test]
fn an_inline_manager_runs_everything_on_the_caller() {
    let (_manager, pipeline) = build(workload_tests::checked_builder().inline(), |p| p);
    let (jobs, ran): (Vec<_>, Vec<_>) =
        [Blocking, Either, NonBlocking].map(probe).into_iter().unzip();
    let strategy = pipeline.strategy(listed(jobs));
    strategy.dispatch();
    assert!(ran.iter().all(|ran| ran.try_recv().unwrap().thread == thread::current().id()));
    assert_eq!(modes(&strategy), [Pc, Pic, Pec]);
}

#[test]
fn nesting_and_panics_restore_the_non_blocking_flag() {
    let panic_inside = || std::panic::catch_unwind(|| invoke_non_blocking(|| panic!("on purpose")));
    assert!(!is_non_blocking());
    invoke_non_blocking(|| {
        assert!(invoke_non_blocking(is_non_blocking));
        assert!(panic_inside().is_err());
        assert!(is_non_blocking());
        assert!(!thread::spawn(is_non_blocking).join().unwrap());
    });
    assert!(panic_inside().is_err());
    assert!(!is_non_blocking());
}
