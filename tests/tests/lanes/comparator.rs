//! The queue comparator.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use workload::{CallContext, ErrorKind, QueueDiscipline, Work};
use workload_tests::{Gate, kind};

use crate::support::{Rig, SECOND};

fn by_initial(a: &Work<'_>, b: &Work<'_>) -> Ordering {
    a.name[..1].cmp(&b.name[..1])
}

fn newest_first(a: &Work<'_>, b: &Work<'_>) -> Ordering {
    b.sequence.cmp(&a.sequence)
}

#[test]
fn it_orders_what_waits_already_and_what_comes_later_with_ties_by_arrival() {
    let rig = Rig::new().paused();
    rig.start("c1 a1 b1 a2");
    rig.lane.set_comparator(by_initial);
    rig.start("b2 a3 c2");
    assert_eq!(rig.run_in_turn(), "a1 a2 a3 b1 b2 c1 c2");
}

#[test]
fn another_replaces_it_and_clearing_it_restores_arrival_order() {
    let rig = Rig::new().paused();
    rig.start("b c a");
    rig.lane.set_comparator(by_initial);
    rig.lane.set_comparator(newest_first);
    assert_eq!(rig.run_in_turn(), "a c b");
    let rig = rig.paused();
    rig.start("b c a");
    rig.lane.clear_comparator();
    assert_eq!(rig.run_in_turn(), "b c a");
}

#[test]
fn it_reorders_the_backlog_of_a_busy_pipeline() {
    let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))), Gate::new());
    rig.pipeline("a").spawn(gate.job()).detach();
    rig.submit("a", "1 2 3");
    rig.lane.set_comparator(newest_first);
    rig.submit("a", "4 5");
    gate.open();
    assert_eq!(rig.ran(), "5 4 3 2 1");
}

#[test]
fn it_orders_across_workloads_and_skips_one_at_its_limit() {
    let rig = Rig::with(|builder| {
        let workloads = ["x", "y", "z"].into_iter();
        workloads
            .fold(builder, |it, name| it.add_workload(name, |w| w.pipeline("a").max_concurrent(1)))
    });
    let (gate, workload) = (Gate::new(), |name| rig.manager.workload_named(name).unwrap());
    workload("x").spawn(gate.job()).detach();
    rig.lane.set_max_running(0);
    rig.lane.set_comparator(by_initial);
    for name in ["z", "x", "y", "z", "y"] {
        workload(name).spawn(rig.log.entry(name)).detach();
    }
    rig.lane.set_max_running(2);
    assert_eq!(rig.log.take_at_least(4), ["y", "y", "z", "z"]);
    gate.open();
    assert_eq!(rig.ran(), "x");
}

#[test]
fn it_sees_the_tenant_priority_and_deadline_of_a_call() {
    let rig = Rig::new().paused();
    rig.lane.set_comparator(|a, b| {
        assert_eq!((a.name, a.consumer), ("a", "a"));
        (a.tenant, a.priority, a.deadline).cmp(&(b.tenant, b.priority, b.deadline))
    });
    for (tenant, priority, seconds) in [("y", 0, 1), ("x", 2, 1), ("x", 1, 3), ("x", 1, 2)] {
        let deadline = rig.clock.now() + seconds * SECOND;
        let call = CallContext::new().with_tenant(tenant).with_priority(priority);
        let work = rig.log.entry(&format!("{tenant}{priority}{seconds}"));
        rig.pipeline("a").with_context(call.with_deadline(deadline)).spawn(work).detach();
    }
    assert_eq!(rig.run_in_turn(), "x12 x13 x21 y01");
}

#[test]
fn it_leaves_a_pipeline_with_an_order_of_its_own_alone() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.queue(QueueDiscipline::Priority))).paused();
    rig.lane.set_comparator(newest_first);
    rig.submit("a", "1 2 3");
    assert_eq!(rig.run_in_turn(), "1 2 3");
}

#[test]
fn reconsider_applies_a_change_in_the_data_that_it_reads() {
    let (rig, reversed) = (Rig::new().paused(), Arc::new(AtomicBool::new(false)));
    let read = Arc::clone(&reversed);
    rig.lane.set_comparator(move |a, b| match read.load(SeqCst) {
        true => by_initial(b, a),
        false => by_initial(a, b),
    });
    rig.start("b d a c");
    reversed.store(true, SeqCst);
    rig.lane.reconsider();
    assert_eq!(rig.run_in_turn(), "d c b a");
}

#[test]
fn ranked_work_is_still_cancelled_and_still_expires() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.max_latency(2 * SECOND))).paused();
    rig.lane.set_comparator(newest_first);
    let oldest = rig.pipeline("a").spawn(|| ());
    rig.clock.advance(SECOND);
    rig.submit("a", "1 2");
    let middle = rig.pipeline("a").spawn(|| ());
    rig.submit("a", "3 4");
    assert!(middle.cancel());
    rig.clock.advance(SECOND);
    assert_eq!(kind(oldest.wait()), ErrorKind::Expired);
    assert_eq!(rig.run_in_turn(), "4 3 2 1");
}

#[test]
fn a_queue_of_100_000_takes_a_logarithmic_number_of_comparisons_per_task() {
    const TASKS: usize = 100_000;
    const RUNS: usize = 1000;
    let rig = Rig::with(|it| it.inline().pipeline("a", |p| p.max_queue_depth(TASKS))).paused();
    let [comparisons, ran] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&comparisons);
    rig.lane.set_comparator(move |a, b| {
        counter.fetch_add(1, SeqCst);
        a.priority.cmp(&b.priority)
    });
    let (pipeline, mut random) = (rig.pipeline("a"), fastrand::Rng::with_seed(1));
    let mut priorities: Vec<_> = (0..TASKS).collect();
    random.shuffle(&mut priorities);
    for priority in priorities {
        let (lane, ran) = (rig.lane.clone(), Arc::clone(&ran));
        let work = move || {
            assert_eq!(ran.fetch_add(1, SeqCst), priority);
            lane.set_max_running(usize::from(priority + 1 < RUNS));
        };
        let call = CallContext::new().with_priority(priority as i32);
        pipeline.with_context(call).spawn(work).detach();
    }
    let to_queue = comparisons.swap(0, SeqCst) / TASKS;
    rig.run_in_turn();
    assert_eq!(pipeline.stats().completed, RUNS as u64);
    let per_task = to_queue + comparisons.load(SeqCst) / RUNS;
    println!("{per_task} comparisons per task");
    assert!(per_task <= 3 * TASKS.ilog2() as usize, "{per_task} comparisons per task");
}
