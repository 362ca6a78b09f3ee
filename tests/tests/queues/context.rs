//! Where a call's tenant, priority and deadline come from.

use std::sync::mpsc;

use workload::QueueDiscipline::{Fifo, Priority};
use workload::{CallContext, RequestType, Task, pipeline_config, static_workload};
use workload_tests::driver::{Answer, Cue, Driver, Form};
use workload_tests::receive;

use crate::support::{NOBODY, builder, driver, due_in, ms, priority, tenant};

#[pipeline_config(lane = WillBlock, queue = Priority, max_concurrent = 1)]
struct Ranked;

#[static_workload(pipeline = Ranked)]
fn blocking(cue: Cue) -> Answer {
    cue.block()
}

#[static_workload(pipeline = Ranked)]
async fn pending(cue: Cue) -> Answer {
    cue.pend().await
}

#[static_workload(pipeline = Ranked)]
fn seen_by_closure() -> CallContext {
    CallContext::current()
}

#[static_workload(pipeline = Ranked)]
async fn seen_by_future() -> CallContext {
    tokio::task::yield_now().await;
    CallContext::current()
}

fn parts(context: &CallContext) -> (Option<&str>, Option<i32>) {
    (context.tenant(), context.priority())
}

#[test]
fn every_way_to_submit_carries_a_context() {
    let driver = driver(Form::Closure, Fifo, 1, 8);
    let context = due_in(&driver, ms(50)).with_tenant("a").with_priority(3);
    let request = RequestType::key("p").with_context(context.clone());
    let pipeline = driver.pipeline.with_context(context.clone());
    let workload = driver.manager.workload_named("seen_by_closure").unwrap();
    let (sender, executed) = mpsc::channel();
    let tell = || {
        let sender = sender.clone();
        move || sender.send(CallContext::current()).unwrap()
    };
    driver.manager.execute(&request, drop, tell());
    pipeline.execute(drop, tell());
    let tasks = [
        driver.manager.submit(&request, CallContext::current),
        pipeline.spawn(CallContext::current),
        workload.with_context(context.clone()).spawn(CallContext::current),
        driver.manager.scope(|| context.scope(seen_by_closure)),
        context.scope(|| driver.manager.scope(seen_by_closure)),
    ];
    let awaited = tasks.map(|task| task.wait().unwrap());
    for seen in awaited.into_iter().chain([receive(&executed), receive(&executed)]) {
        assert_eq!((parts(&seen), seen.deadline()), ((Some("a"), Some(3)), context.deadline()));
    }
}

#[test]
fn a_scope_orders_annotated_functions() {
    Form::each(|form| {
        let mut driver = Driver::new(form, builder(Fifo, 1, 1), "Ranked");
        for (name, level) in [("running", 0), ("low", 1), ("high", 2)] {
            let context = priority(level);
            match form {
                Form::Closure => driver.submit_by(name, |cue| context.scope(|| blocking(cue))),
                Form::Future => driver.submit_by(name, |cue| context.scope_future(pending(cue))),
            }
        }
        assert_eq!(driver.drain(), ["running", "high", "low"]);
    });
}

#[test]
fn the_inner_tenant_and_priority_and_the_earlier_deadline_hold() {
    let driver = driver(Form::Closure, Fifo, 1, 8);
    let (soon, late) = (due_in(&driver, ms(10)), due_in(&driver, ms(99)));
    for (outer, inner) in [(&soon, &late), (&late, &soon)] {
        let outer = outer.clone().with_tenant("outer").with_priority(1);
        let inner = inner.clone().with_priority(2);
        let handle = driver.pipeline.with_context(inner.clone());
        let stacked = driver.pipeline.with_context(outer.clone()).with_context(inner.clone());
        for seen in [
            outer.scope(|| inner.scope(CallContext::current)),
            outer.scope(|| handle.spawn(CallContext::current)).wait().unwrap(),
            stacked.spawn(CallContext::current).wait().unwrap(),
        ] {
            assert_eq!(
                (parts(&seen), seen.deadline()),
                ((Some("outer"), Some(2)), soon.deadline())
            );
        }
    }
}

#[test]
fn nested_closures_inherit_across_pipelines_and_threads() {
    let driver = driver(Form::Closure, Fifo, 2, 8);
    let pipeline = driver.pipeline.clone();
    let outer = driver.pipeline.with_context(tenant("a").with_priority(4));
    let innermost: Task<Task<_>> =
        outer.spawn(move || pipeline.spawn(seen_by_closure)).wait().unwrap();
    let seen = innermost.wait().unwrap().wait().unwrap();
    assert_eq!(parts(&seen), (Some("a"), Some(4)));
}

#[test]
fn inherited_priority_orders_nested_work() {
    let mut driver = Driver::new(Form::Closure, builder(Priority, 1, 8), "Ranked");
    let other = driver.manager.pipeline_named("p").unwrap();
    for (name, level) in [("running", 0), ("low", 1), ("high", 2)] {
        let parent = other.with_context(priority(level));
        driver.submit_by(name, |cue| parent.spawn(|| blocking(cue)).wait().unwrap());
    }
    assert_eq!(driver.drain(), ["running", "high", "low"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn futures_that_share_threads_each_keep_their_own_context() {
    let driver = driver(Form::Future, Fifo, 8, 32);
    let call = |level| {
        let nested = driver
            .pipeline
            .run(async { [seen_by_future().await.unwrap(), seen_by_closure().await.unwrap()] });
        tokio::spawn(driver.manager.scope_future(priority(level).scope_future(nested)))
    };
    for (level, task) in (0..16).map(|level| (level, call(level))).collect::<Vec<_>>() {
        assert_eq!(task.await.unwrap().unwrap().map(|seen| seen.priority()), [Some(level); 2]);
    }
}

#[test]
fn a_context_ends_with_its_scope_or_its_work() {
    let driver = driver(Form::Closure, Fifo, 1, 32);
    let unwound = std::panic::catch_unwind(|| tenant("a").scope(|| panic!("on purpose")));
    assert!(unwound.is_err());
    assert_eq!(parts(&CallContext::current()), (None, None));

    // Queued together, so that each closure follows another on the one thread.
    let contexts = (0..20).map(|index| if index % 2 == 0 { tenant("a") } else { NOBODY });
    let submit = |context| driver.pipeline.with_context(context).spawn(CallContext::current);
    for (index, task) in contexts.map(submit).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(task.wait().unwrap().tenant(), (index % 2 == 0).then_some("a"));
    }
}
