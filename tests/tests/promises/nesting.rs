//! Promise 6: nesting does not deadlock.

use std::future::{pending, poll_fn, ready};
use std::sync::mpsc::channel;
use std::task::Poll;
use std::thread;

use futures_util::future::{BoxFuture, join_all};
use workload::{CallContext, ErrorKind, Lane, Pipeline, QueueDiscipline, WhenFull};
use workload_tests::{Gate, OnDrop, assert_at_rest, block_on, kind, one_pipeline};

use crate::support::*;

fn fibonacci(pipeline: &Pipeline, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let [a, b] = [1, 2].map(|back| {
        let inner = pipeline.clone();
        pipeline.spawn(move || fibonacci(&inner, n - back))
    });
    a.wait().unwrap() + b.wait().unwrap()
}

#[derive(Clone, Copy)]
enum Form {
    Closure,
    Future,
}

/// Each step is submitted and awaited by the one before. Returns how many ran.
fn chain(mut steps: Vec<(Pipeline, Form)>) -> BoxFuture<'static, usize> {
    Box::pin(async move {
        let result = match steps.pop() {
            None => return 0,
            Some((to, Form::Closure)) => to.spawn(move || block_on(chain(steps))).await,
            Some((to, Form::Future)) => to.run(chain(steps)).await,
        };
        result.unwrap() + 1
    })
}

/// Runs a chain through these pipelines in every mix of closures and futures.
fn every_chain_finishes(pipelines: &[&Pipeline]) {
    for mix in 0..1 << pipelines.len() {
        let form = |place: usize| [Form::Closure, Form::Future][mix >> place & 1];
        let steps = pipelines.iter().enumerate().map(|(place, &to)| (to.clone(), form(place)));
        assert_eq!(block_on(chain(steps.collect())), pipelines.len());
    }
    pipelines.iter().for_each(|pipeline| assert_at_rest(&pipeline.stats()));
}

#[test]
fn recursion_finishes_at_any_limit() {
    for limit in [1, 2, 7] {
        let (_, pipeline) = one_pipeline(|p| p.max_concurrent(limit));
        let inner = pipeline.clone();
        assert_eq!(block_on(pipeline.spawn(move || fibonacci(&inner, 15))).unwrap(), 610);
        assert_at_rest(&pipeline.stats());
    }
}

#[test]
fn closures_and_futures_nest_in_one_slot_with_no_queue() {
    for queue in QUEUES.into_iter().chain([QueueDiscipline::Unqueued]) {
        for when_full in [WhenFull::Reject, WhenFull::Block] {
            let (_, p, _) = on_manual_clock(|p| {
                p.max_concurrent(1).queue(queue).max_queue_depth(0).when_full(when_full)
            });
            every_chain_finishes(&[&p, &p, &p]);
        }
    }
}

#[test]
fn a_slot_is_lent_through_other_pipelines_and_lanes() {
    for lane in [Lane::BestEffort, Lane::WillBlock] {
        let (manager, p) = build(
            builder(|p| p.max_concurrent(1).max_queue_depth(0))
                .add_pipeline("q", |p| p.max_concurrent(1).max_queue_depth(0).lane(lane)),
        );
        let q = manager.pipeline_named("q").unwrap();
        every_chain_finishes(&[&p, &q, &p, &q]);
    }
}

#[test]
fn a_lanes_only_thread_is_lent() {
    let (manager, p) = build(builder(|p| p).add_pipeline("q", |p| p));
    manager.lane(Lane::BestEffort).set_max_running(1);
    every_chain_finishes(&[&p, &manager.pipeline_named("q").unwrap(), &p]);
}

#[test]
fn a_tenants_only_slot_is_lent() {
    let (_, p) = one_pipeline(|p| p.queue(QueueDiscipline::Fair).max_per_tenant(1));
    let p = p.with_context(CallContext::new().with_tenant("a"));
    every_chain_finishes(&[&p, &p, &p]);
}

#[test]
fn a_free_slot_is_taken_before_one_is_borrowed() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    let nested = pipeline.run(async { pipeline.run(async { load(&pipeline) }).await });
    assert_eq!(block_on(nested).unwrap().unwrap(), (2, 0));
}

#[test]
fn a_slot_has_one_borrower_at_a_time() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let gate = Gate::new();
    let children = async { join_all([(); 3].map(|()| pipeline.spawn(gate.job()))).await };
    let parent = submitted(Box::pin(pipeline.run(children)));
    for started in 1..=3 {
        gate.await_arrivals(started);
        assert_eq!(load(&pipeline), (1, 3 - started));
        gate.let_through(1);
    }
    assert!(block_on(parent).unwrap().iter().all(Result::is_ok));
}

#[test]
fn a_slot_is_not_lent_until_its_holder_waits() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let inner = pipeline.clone();
    let parent = pipeline.spawn(move || {
        let child = inner.spawn(|| ());
        (load(&inner), child.wait().is_ok())
    });
    assert_eq!(block_on(parent).unwrap(), ((1, 1), true));
}

#[test]
fn a_slot_has_room_for_one_nested_submission_beyond_a_full_queue() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1));
    let (inner, gate) = (pipeline.clone(), Gate::new());
    let wait_for_full_queue = gate.job();
    let parent = pipeline.spawn(move || {
        wait_for_full_queue();
        for _ in 0..3 {
            let first = inner.spawn(|| ());
            assert_eq!(kind(inner.spawn(never_runs).wait()), ErrorKind::Rejected);
            first.wait().unwrap();
        }
    });
    let outsider = pipeline.spawn(|| ());
    gate.open();
    finish_all([parent, outsider]);
}

#[test]
fn a_borrower_reuses_its_ancestors_limits_and_queues_for_any_other() {
    let narrow = |w: workload::WorkloadSettings| w.pipeline("p").max_concurrent(1);
    let (manager, pipeline) =
        build(builder(|p| p.max_concurrent(2)).add_workload("a", narrow).add_workload("b", narrow));
    let [a, b] = ["a", "b"].map(|name| manager.workload_named(name).unwrap());
    let stranger = submitted(b.run(pending::<()>()));
    finish_all([a.run(async { a.run(ready(())).await.unwrap() })]);

    let parent = submitted(Box::pin(a.run(async { b.run(ready(())).await.unwrap() })));
    assert_eq!((b.stats().running, b.stats().queued), (1, 1));
    drop(stranger);
    finish_all([parent]);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn wait_on_a_lane_thread_runs_the_closure_there_only_in_the_same_lane() {
    let (manager, pipeline) =
        build(builder(|p| p.max_concurrent(1)).add_pipeline("io", |p| p.lane(Lane::WillBlock)));
    let (same, other) = (pipeline.clone(), manager.pipeline_named("io").unwrap());
    let parent = pipeline.spawn(move || {
        let here = thread::current().id();
        [same, other].map(|to| to.spawn(move || thread::current().id() == here).wait().unwrap())
    });
    assert_eq!(block_on(parent).unwrap(), [true, false]);
}

#[test]
fn a_holder_lends_to_a_task_that_somebody_else_submitted() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let (hand_over, handed) = std::sync::mpsc::channel::<workload::Task<u32>>();
    let holder = pipeline.spawn(move || handed.recv().unwrap().wait().unwrap());
    hand_over.send(pipeline.spawn(|| 7)).unwrap();
    assert_eq!(block_on(holder).unwrap(), 7);
}

#[test]
fn a_nested_submitter_that_waits_for_room_lends_its_slot() {
    let (manager, pipeline) =
        one_pipeline(|p| p.max_concurrent(1).max_queue_depth(1).when_full(WhenFull::Block));
    let inner = pipeline.clone();
    finish_all([pipeline.spawn(move || (0..10).for_each(|_| inner.spawn(|| ()).detach()))]);
    drain(&manager);
    assert_eq!(pipeline.stats().completed, 11);
}

#[test]
fn a_destructor_of_running_work_can_wait_for_nested_work() {
    let (manager, pipeline) = one_pipeline(|p| p.max_concurrent(1));
    let (note, nested) = std::sync::mpsc::channel();
    let guard = || {
        let (inner, note) = (pipeline.clone(), note.clone());
        OnDrop::new(move || note.send(block_on(inner.spawn(|| 7)).unwrap()).unwrap())
    };
    let of_handler = guard();
    pipeline.execute(move |_| drop(of_handler), || ());
    assert_eq!(workload_tests::receive(&nested), 7);
    workload_tests::eventually(|| load(&pipeline) == (0, 0));

    let of_future = guard();
    drop(submitted(Box::pin(pipeline.run(async move { (pending::<()>().await, of_future) }))));
    assert_eq!(nested.try_recv(), Ok(7));
    drain(&manager);
}

#[test]
fn max_latency_breaks_a_cycle_between_limits() {
    let (manager, p, clock) = {
        let clock = workload::ManualClock::new();
        let set = |p: workload::PipelineSettings| p.max_concurrent(1).max_latency(SECOND);
        let (manager, p) = build(builder(set).add_pipeline("q", set).clock(&clock));
        (manager, p, clock)
    };
    let q = manager.pipeline_named("q").unwrap();
    let cycle = [(&p, &q), (&q, &p)].map(|(outer, inner)| {
        submitted(Box::pin(outer.run(async {
            tokio::task::yield_now().await;
            inner.run(ready(())).await
        })))
    });
    let cycle = cycle.map(submitted);
    clock.advance(SECOND);
    cycle.into_iter().for_each(|it| assert_eq!(kind(block_on(it).unwrap()), ErrorKind::Expired));
}

#[test]
fn work_that_ended_holders_leave_behind_is_bounded() {
    let (manager, pipeline) =
        one_pipeline(|it| it.lane(Lane::WillBlock).max_concurrent(3).max_queue_depth(2));
    manager.lane(Lane::WillBlock).set_max_running(0);
    let leave_one = || block_on(pipeline.run(async { [pipeline.spawn(|| ())] })).unwrap();
    let tasks: Vec<_> = (0..20).flat_map(|_| leave_one()).collect();
    assert_eq!(pipeline.stats().queued, 2 + 3);

    manager.lane(Lane::WillBlock).set_max_running(8);
    assert_eq!(tasks.into_iter().filter_map(|task| task.wait().ok()).count(), 5);

    manager.lane(Lane::WillBlock).set_max_running(0);
    let tasks: Vec<_> = (0..5).flat_map(|_| leave_one()).collect();
    assert!(tasks.iter().all(|task| task.cancel()), "the spare room did not come back");
}

#[test]
fn evictions_do_not_add_to_the_spare_room() {
    for queue in QUEUES {
        let (_, pipeline, _) = on_manual_clock(|p| {
            p.max_concurrent(1).queue(queue).max_queue_depth(1).when_full(WhenFull::DropOldest)
        });
        let submit_many = async {
            (0..50).for_each(|_| pipeline.execute(drop, || ()));
            load(&pipeline)
        };
        assert_eq!(block_on(pipeline.run(submit_many)).unwrap(), (1, 2), "{queue:?}");
    }
}

#[test]
fn a_closure_that_borrows_a_futures_slot_gets_its_turn_at_a_thread() {
    let (manager, p) = build(builder(|p| p.max_concurrent(1)).add_pipeline("flood", |p| p));
    manager.lane(Lane::BestEffort).set_max_running(1);
    let flood = manager.pipeline_named("flood").unwrap();
    let stuck = Stuck::new(&flood, 1);
    let backlog: Vec<_> = (0..100).map(|_| flood.spawn(|| ())).collect();
    let child = async { p.spawn(move || flood.stats().completed).await.unwrap() };
    let parent = submitted(Box::pin(p.run(child)));
    stuck.finish();
    assert!(block_on(parent).unwrap() <= 2, "it waited for the flood to end");
    finish_all(backlog);
}

#[test]
fn a_closure_that_borrows_is_first_for_its_pipelines_only_thread() {
    let narrow = |w: workload::WorkloadSettings| w.pipeline("p").max_concurrent(1);
    let (manager, p) = build(
        builder(|p| p.max_concurrent(4))
            .add_workload("narrow", narrow)
            .lane(Lane::BestEffort, |lane| lane.max_running(1)),
    );
    let narrow = manager.workload_named("narrow").unwrap();
    let stuck = Stuck::new(&p, 1);
    let backlog: Vec<_> = (0..100).map(|_| p.spawn(|| ())).collect();
    let child = async { narrow.spawn(move || p.stats().completed).await.unwrap() };
    let parent = submitted(Box::pin(narrow.run(child)));
    stuck.finish();
    assert_eq!(block_on(parent).unwrap(), 1);
    finish_all(backlog);
}

#[test]
fn closures_that_borrow_take_turns_with_the_queue() {
    let capped = builder(|p| p.queue(QueueDiscipline::Fair).max_concurrent(20).max_per_tenant(1));
    let (_, p) = build(capped.lane(Lane::BestEffort, |lane| lane.max_running(1)));
    let (log, order) = channel();
    let logging = |name| {
        let log = log.clone();
        move || log.send(name).unwrap()
    };
    let stuck = Stuck::new(&p, 1);
    let backlog = [(); 3].map(|()| p.spawn(logging("queued")));
    let parents = ["a", "b", "c"].map(|tenant| {
        let parent = p.run(async { p.spawn(logging("borrower")).await.unwrap() });
        submitted(Box::pin(CallContext::new().with_tenant(tenant).scope_future(parent)))
    });
    stuck.finish();
    finish_all(backlog);
    finish_all(parents);
    assert_eq!(Vec::from_iter(order.try_iter()), ["borrower", "queued"].repeat(3));
}

#[test]
fn running_work_that_is_moved_borrows_from_its_new_ancestors() {
    for form in [Form::Closure, Form::Future] {
        let (manager, p) = build(builder(|p| p.max_concurrent(1)).add_pipeline("other", |p| p));
        let other = manager.pipeline_named("other").unwrap();
        let (hand_over, handed) = channel::<BoxFuture<'_, _>>();
        let mut handed_work = None;
        let holder = submitted(Box::pin(p.run(poll_fn(move |cx| {
            handed_work = handed_work.take().or_else(|| handed.try_recv().ok());
            handed_work.as_mut().map_or(Poll::Pending, |work| work.as_mut().poll(cx))
        }))));
        let middle = submitted(Box::pin(other.run(async {
            match form {
                Form::Closure => p.spawn(|| 7).await,
                Form::Future => p.run(ready(7)).await,
            }
        })));
        assert_eq!(load(&p), (1, 1));
        hand_over.send(Box::pin(middle)).unwrap();
        assert_eq!(block_on(holder).unwrap().unwrap().unwrap(), 7);
    }
}
