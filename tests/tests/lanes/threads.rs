//! How a lane's threads are started and ended.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use workload::{IncidentKind, Lane};
use workload_tests::{Gate, eventually, receive};

use crate::support::{Rig, SECOND, explode};

/// Uses at least `kib` KiB of stack.
fn descend(kib: usize) -> usize {
    let frame = black_box([0_u8; 1024]);
    if kib == 0 { 0 } else { descend(kib - 1) + 1 + usize::from(black_box(&frame)[0]) }
}

/// The default stack, of 2 MiB, would overflow.
#[test]
fn a_larger_stack_takes_deeper_work() {
    let rig = Rig::with(|it| it.lane(Lane::BestEffort, |lane| lane.stack_size(64 << 20)));
    assert_eq!(rig.pipeline("a").spawn(|| descend(8192)).wait().unwrap(), 8192);
}

#[test]
fn hooks_run_on_each_thread_before_its_first_closure_and_after_its_last() {
    let (sender, calls) = mpsc::channel();
    let note = |what| {
        let sender = sender.clone();
        move || sender.send((thread::current().id(), what)).unwrap()
    };
    let rig = Rig::with(|builder| {
        builder.lane(Lane::BestEffort, |lane| {
            lane.on_thread_start(note("start")).on_thread_stop(note("stop"))
        })
    });
    let gate = Gate::new();
    for _ in 0..3 {
        let (work, wait) = (note("work"), gate.job());
        rig.pipeline("a").spawn(move || (work(), wait())).detach();
    }
    gate.await_arrivals(3);
    gate.open();
    rig.manager.lane(Lane::WillBlock).schedulable("test", "other lane", || ()).start();
    assert!(rig.manager.shutdown(SECOND).wait().is_clean());

    let seen: Vec<_> = (0..9).map(|_| receive(&calls)).collect();
    for (thread, _) in &seen {
        let of_thread = seen.iter().filter(|(id, _)| id == thread).map(|(_, what)| *what);
        assert_eq!(of_thread.collect::<Vec<_>>(), ["start", "work", "stop"]);
    }
    drop((rig, sender));
    assert_eq!(calls.iter().count(), 0);
}

#[test]
fn hooks_that_panic_are_reported_and_cost_no_work() {
    let rig = Rig::with(|builder| {
        builder
            .lane(Lane::BestEffort, |it| {
                it.on_thread_start(|| explode()).on_thread_stop(|| explode())
            })
            .pipeline("a", |p| p.keep_alive(Duration::ZERO))
    });
    assert_eq!(rig.pipeline("a").spawn(|| 7).wait().unwrap(), 7);
    let incidents = [(); 2].map(|()| receive(&rig.incidents));
    for hook in ["start hook", "stop hook"] {
        let incident = incidents.iter().find(|it| it.to_string().contains(hook)).unwrap();
        assert_eq!(incident.kind(), IncidentKind::Panic);
    }
    assert_eq!(rig.pipeline("a").spawn(|| 8).wait().unwrap(), 8);
}

#[test]
fn a_burst_takes_no_more_threads_than_the_cap_and_they_retire() {
    let rig = Rig::with(|builder| {
        builder
            .lane(Lane::BestEffort, |lane| lane.max_running(5))
            .pipeline("a", |p| p.max_concurrent(100).keep_alive(Duration::from_millis(1)))
    });
    let gate = Gate::new();
    let tasks: Vec<_> = (0..300).map(|_| rig.pipeline("a").spawn(gate.job())).collect();
    gate.await_arrivals(4);
    gate.open();
    tasks.into_iter().for_each(|task| task.wait().unwrap());
    assert_eq!(rig.lane.peak_threads(), 4);
    eventually(|| rig.lane.threads() == 0);
}

#[test]
fn options_out_of_range_are_refused() {
    let builder = workload::WorkloadManager::builder();
    let bad =
        builder.lane(Lane::WillBlock, |it| it.nice(20).stack_size(0).watchdog(Duration::ZERO));
    let report = bad.build().unwrap_err().to_string();
    assert!(["nice", "stack_size", "watchdog"].iter().all(|it| report.contains(it)), "{report}");
}
