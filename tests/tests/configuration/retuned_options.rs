//! The options beside the limits that the manual calls live reach work that is there already.

use std::sync::mpsc;
use std::time::Duration;

use workload::{
    CallContext, ErrorKind, IncidentKind, Lane, ManualClock, QueueDiscipline, Settings, WhenFull,
};
use workload_tests::{Gate, eventually, kind, receive};

use crate::support::*;

#[test]
fn when_full_refuses_newcomers_and_strands_nobody_who_was_blocked() {
    let blocking = builder().pipeline("Reports", |it| it.when_full(WhenFull::Block));
    let manager = blocking.build().unwrap();
    let reports = manager.pipeline::<Reports>();
    let held = hold(&reports, 10);
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| reports.spawn(|| 7).wait());
        eventually(|| reports.stats().blocked == 1);
        let change = Settings::new().pipeline("Reports", |it| it.when_full(WhenFull::Reject));
        manager.retune(change).unwrap();
        assert_eq!(kind(reports.spawn(|| ()).wait()), ErrorKind::Rejected);
        drop(held);
        assert_eq!(blocked.join().unwrap().unwrap(), 7);
    });
}

#[test]
fn max_per_tenant_lets_a_waiting_tenant_start() {
    let fair =
        builder().pipeline("Reports", |it| it.queue(QueueDiscipline::Fair).max_per_tenant(1));
    let manager = fair.build().unwrap();
    let reports = manager.pipeline::<Reports>().with_context(CallContext::new().with_tenant("a"));
    let _held = hold(&reports, 2);
    manager.retune(Settings::new().pipeline("Reports", |it| it.max_per_tenant(None))).unwrap();
    assert_eq!(load(&reports), (2, 0));
}

#[test]
fn watchdog_finds_a_closure_that_is_stuck_already() {
    let (clock, gate, (tell, heard)) = (ManualClock::new(), Gate::new(), mpsc::channel());
    let builder = builder().clock(&clock).on_incident(move |it| tell.send(it.kind()).unwrap());
    let manager = builder.build().unwrap();
    let task = manager.pipeline::<Reports>().spawn(gate.job());
    gate.await_arrivals(1);
    clock.advance(9 * SECOND);
    manager.retune(Settings::new().lane(Lane::WillBlock, |it| it.watchdog(SECOND))).unwrap();
    assert_eq!(receive(&heard), IncidentKind::Overrun);
    gate.open();
    task.wait().unwrap();
}

#[test]
fn keep_alive_retires_a_thread_that_is_idle_already() {
    let idle_for = |time: Duration| Settings::new().pipeline("Reports", |it| it.keep_alive(time));
    let manager = builder().settings(idle_for(3600 * SECOND)).build().unwrap();
    manager.pipeline::<Reports>().spawn(|| ()).wait().unwrap();
    assert!(manager.lane(Lane::WillBlock).threads() > 0);
    manager.retune(idle_for(Duration::from_millis(1))).unwrap();
    eventually(|| manager.lane(Lane::WillBlock).threads() == 0);
}

#[test]
fn description_shows_in_the_dump() {
    let manager = builder().pipeline("Reports", |it| it.description("old")).build().unwrap();
    manager.retune(Settings::new().pipeline("Reports", |it| it.description("new"))).unwrap();
    assert!(manager.dump().contains(r#"pipeline "Reports" (new)"#), "{}", manager.dump());
}

#[test]
fn default_takes_the_unmapped_requests() {
    let manager = builder().workload("quote", |it| it.pipeline("PartnerCalls")).build().unwrap();
    manager.retune(Settings::new().default_pipeline("Reports")).unwrap();
    assert_eq!(destination(&manager, "/other").unwrap(), "Reports");
    manager.undo_retuning().unwrap();
    assert_eq!(destination(&manager, "/other").unwrap(), "PartnerCalls");
}
