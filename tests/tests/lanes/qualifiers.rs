//! Holding work back, by the closure and by the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;

use workload::{CallContext, ErrorKind, QueueDiscipline, SchedulableState};
use workload_tests::{Gate, kind, poll_once};

use crate::support::{Rig, SECOND};

#[test]
fn held_work_blocks_nobody_and_runs_in_order_once_the_qualifier_is_cleared() {
    let rig = Rig::new().paused();
    rig.start("no1 yes1 no2");
    rig.lane.set_qualifier(|work| work.name.starts_with("yes")).unwrap();
    assert_eq!(rig.run_in_turn(), "yes1");
    rig.start("no3 yes2");
    assert_eq!((&*rig.ran(), rig.lane.pending()), ("yes2", 3));
    rig.lane.clear_qualifier();
    assert_eq!(rig.ran(), "no1 no2 no3");
}

#[test]
fn held_work_is_looked_at_again_only_on_request() {
    for whole_pipelines in [false, true] {
        let (rig, allowed) = (Rig::new(), Arc::new(AtomicBool::new(false)));
        let read = Arc::clone(&allowed);
        let set = match whole_pipelines {
            true => rig.lane.set_child_qualifier(move |_| read.load(SeqCst)),
            false => rig.lane.set_qualifier(move |_| read.load(SeqCst)),
        };
        set.unwrap();
        rig.submit("a", "held");
        rig.lane.reconsider();
        allowed.store(true, SeqCst);
        rig.submit("b", "later");
        assert_eq!(rig.ran(), "later");
        rig.lane.reconsider();
        assert_eq!(rig.ran(), "held");
    }
}

#[test]
fn a_second_qualifier_of_a_kind_is_refused_until_the_first_is_cleared() {
    let rig = Rig::new();
    rig.lane.set_qualifier(|work| work.consumer != "test").unwrap();
    rig.lane.set_child_qualifier(|_| false).unwrap();
    let refusal = rig.lane.set_qualifier(|_| true).unwrap_err();
    assert!(refusal.to_string().contains("clear"));
    rig.lane.set_child_qualifier(|_| true).unwrap_err();
    rig.start("own");
    rig.submit("a", "a");
    assert_eq!(rig.ran(), "");
    rig.lane.clear_qualifier();
    rig.lane.set_qualifier(|_| true).unwrap();
    assert_eq!(rig.ran(), "own");
    rig.lane.clear_child_qualifier();
    rig.lane.set_child_qualifier(|_| true).unwrap();
    assert_eq!(rig.ran(), "a");
}

#[test]
fn a_qualifier_holds_one_tenant_in_each_kind_of_queue() {
    use QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
    for queue in [Fifo, Priority, Fair, AdaptiveLifo] {
        let rig = Rig::with(|it| it.pipeline("a", |p| p.queue(queue).max_concurrent(1))).paused();
        for (tenant, name) in [("x", "x1"), ("y", "y1"), ("x", "x2"), ("y", "y2")] {
            let call = CallContext::new().with_tenant(tenant);
            rig.pipeline("a").with_context(call).spawn(rig.log.entry(name)).detach();
        }
        rig.lane.set_qualifier(|work| work.tenant != Some("x")).unwrap();
        assert_eq!(rig.run_in_turn(), "y1 y2", "{queue:?}");
        rig.lane.clear_qualifier();
        assert_eq!(rig.ran(), "x1 x2", "{queue:?}");
    }
}

#[test]
fn either_kind_stops_the_backlog_of_a_busy_pipeline() {
    for whole_pipelines in [false, true] {
        let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))), Gate::new());
        rig.pipeline("a").spawn(gate.job()).detach();
        rig.submit("a", "1 2 3");
        let set = match whole_pipelines {
            true => rig.lane.set_child_qualifier(|_| false),
            false => rig.lane.set_qualifier(|_| false),
        };
        set.unwrap();
        gate.open();
        assert_eq!((&*rig.ran(), rig.lane.pending()), ("", 3));
        rig.lane.clear_qualifier();
        rig.lane.clear_child_qualifier();
        assert_eq!(rig.ran(), "1 2 3");
    }
}

#[test]
fn held_work_keeps_its_room_and_can_be_cancelled_or_expire() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.max_queue_depth(2).max_latency(SECOND)));
    rig.lane.set_qualifier(|_| false).unwrap();
    let [first, second, third] = [(); 3].map(|()| rig.pipeline("a").spawn(|| ()));
    assert!(third.wait().unwrap_err().to_string().contains("a qualifier holds it back"));
    assert!(first.cancel());
    rig.clock.advance(SECOND);
    assert_eq!(kind(second.wait()), ErrorKind::Expired);

    let job = rig.job("job");
    job.start();
    assert_eq!(job.state(), SchedulableState::Queued);
    assert!(job.cancel());
    rig.lane.clear_qualifier();
    assert_eq!((&*rig.ran(), rig.lane.active()), ("", 0));
}

#[test]
fn a_child_qualifier_holds_one_pipeline_even_from_its_core_thread() {
    let rig = Rig::new();
    rig.lane.set_child_qualifier(|child| child.pipeline == Some("b")).unwrap();
    rig.submit("a", "a");
    rig.submit("b", "b");
    assert_eq!(rig.ran(), "b");
    rig.start("own");
    assert_eq!((&*rig.ran(), rig.lane.pending()), ("own", 1));
    rig.lane.clear_child_qualifier();
    assert_eq!(rig.ran(), "a");
}

#[test]
fn neither_kind_holds_a_future() {
    let rig = Rig::new();
    rig.lane.set_qualifier(|_| false).unwrap();
    rig.lane.set_child_qualifier(|_| false).unwrap();
    rig.submit("a", "held");
    let mut future = Box::pin(rig.pipeline("a").run(async { 7 }));
    assert!(matches!(poll_once(&mut future), Poll::Ready(Ok(7))));
}

#[test]
fn a_loan_does_not_get_nested_work_past_a_qualifier() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1)));
    rig.lane.set_qualifier(|work| work.priority == 0).unwrap();
    let inner = rig.pipeline("a").with_context(CallContext::new().with_priority(1));
    let (gate, work) = (Gate::new(), rig.log.entry("nested"));
    let signal = gate.job();
    let outer = rig.pipeline("a").spawn(move || {
        let mut nested = inner.spawn(work);
        assert!(poll_once(&mut nested).is_pending());
        signal();
        nested.wait()
    });
    gate.await_arrivals(1);
    assert_eq!(rig.lane.pending(), 1);
    gate.open();
    rig.lane.clear_qualifier();
    outer.wait().unwrap().unwrap();
    assert_eq!(rig.ran(), "nested");
}

#[test]
fn released_work_takes_its_place_in_the_comparators_order() {
    let rig = Rig::new().paused();
    rig.lane.set_comparator(|a, b| a.name.cmp(b.name));
    rig.lane.set_qualifier(|_| false).unwrap();
    rig.start("c a b");
    assert_eq!(rig.run_in_turn(), "");
    rig.lane.clear_qualifier();
    assert_eq!(rig.ran(), "a b c");
}

#[test]
fn asking_about_a_pipeline_does_not_hold_it() {
    let (rig, gate) = (Rig::new(), Gate::new());
    rig.lane.set_child_qualifier(|pipeline| pipeline.threads == 0).unwrap();
    let running = rig.pipeline("a").spawn(gate.job());
    rig.pipeline("a").is_overloaded();
    rig.manager.dump();
    gate.open();
    running.wait().unwrap();
    rig.submit("a", "later");
    assert_eq!(rig.ran(), "later");
}
