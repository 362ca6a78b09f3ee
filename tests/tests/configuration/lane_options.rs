//! Each option of a lane has its effect.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use workload::{IncidentKind, Lane, LaneSettings, ManualClock, Pipeline};
use workload_tests::{Gate, receive};

use crate::support::*;

fn reports_with(set: impl FnOnce(LaneSettings) -> LaneSettings) -> Pipeline {
    builder().lane(Lane::WillBlock, set).build().unwrap().pipeline::<Reports>()
}

#[test]
fn max_running_caps_the_closures_of_the_lane() {
    let (reports, gate) = (reports_with(|it| it.max_running(1)), Gate::new());
    let tasks = [(); 2].map(|()| reports.spawn(gate.job()));
    gate.await_arrivals(1);
    assert_eq!(load(&reports), (1, 1));
    gate.open();
    assert!(tasks.into_iter().all(|task| task.wait().is_ok()));
}

#[test]
fn stack_size_makes_room_for_deep_calls() {
    fn descend(levels: usize) -> usize {
        let frame = [1_u8; 1 << 16];
        let below = if levels > 1 { descend(black_box(levels - 1)) } else { 0 };
        below + usize::from(black_box(&frame)[levels])
    }
    // 8 MiB, which is four times a thread's usual stack.
    let task = reports_with(|it| it.stack_size(64 << 20)).spawn(|| descend(128));
    assert_eq!(task.wait().unwrap(), 128);
}

#[cfg(target_os = "linux")]
#[test]
fn nice_lowers_the_priority_of_its_threads() {
    fn nice() -> i32 {
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(16).unwrap().parse().unwrap()
    }
    for increment in [0, 3] {
        let on_the_lane = reports_with(|it| it.nice(increment)).spawn(nice).wait().unwrap();
        assert_eq!(on_the_lane, (nice() + i32::from(increment)).min(19));
    }
}

#[test]
fn watchdog_reports_a_closure_that_overruns() {
    let (clock, gate, (tell, heard)) = (ManualClock::new(), Gate::new(), mpsc::channel());
    let builder = builder().clock(&clock).lane(Lane::WillBlock, |it| it.watchdog(5 * SECOND));
    let manager = builder.on_incident(move |it| tell.send(it.clone()).unwrap()).build().unwrap();
    let task = manager.pipeline::<Reports>().spawn(gate.job());
    gate.await_arrivals(1);
    clock.advance(4 * SECOND);
    clock.advance(SECOND);
    let incident = receive(&heard);
    assert_eq!(incident.kind(), IncidentKind::Overrun);
    assert!(incident.to_string().contains("running for 5s"), "{incident}");
    gate.open();
    task.wait().unwrap();
}

#[test]
fn on_thread_start_comes_before_the_first_closure() {
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    let reports = reports_with(|it| it.on_thread_start(|| IS_PREPARED.set(true)));
    assert!(reports.spawn(|| IS_PREPARED.get()).wait().unwrap());
}

#[test]
fn on_thread_stop_comes_when_keep_alive_retires_a_thread() {
    let (tell, heard) = mpsc::channel();
    let on_stop = move || tell.send(thread::current().id()).unwrap_or_default();
    let manager = builder()
        .lane(Lane::WillBlock, |it| it.on_thread_stop(on_stop))
        .pipeline("Reports", |it| it.keep_alive(Duration::from_millis(1)))
        .build()
        .unwrap();
    let worker = manager.pipeline::<Reports>().spawn(|| thread::current().id()).wait().unwrap();
    // Well short of the default.
    assert_eq!(heard.recv_timeout(30 * SECOND), Ok(worker));
}
