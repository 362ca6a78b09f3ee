//! `is_pipeline_overloaded` foretells what a submission with the same context would meet.

use workload::QueueDiscipline::{AdaptiveLifo, Fair, Fifo, Priority};
use workload::{CallContext, RequestType};
use workload_tests::driver::{Driver, Form};

use crate::adaptive_lifo::congest;
use crate::support::{
    NOBODY, builder, driver, driver_with, due_in, ms, priority, send, teach_run_time, tenant,
};

fn is_overloaded(driver: &Driver, context: CallContext) -> bool {
    let request = RequestType::key("p");
    let by_scope = context.scope(|| driver.manager.is_pipeline_overloaded(&request));
    assert_eq!(driver.pipeline.with_context(context.clone()).is_overloaded(), by_scope);
    assert_eq!(driver.manager.is_pipeline_overloaded(&request.with_context(context)), by_scope);
    by_scope
}

#[test]
fn a_full_priority_queue_has_room_for_higher_work() {
    let mut driver = driver(Form::Closure, Priority, 1, 2);
    (0..3).for_each(|_| driver.submit("call", priority(5)));
    assert_eq!([4, 5, 6].map(|level| is_overloaded(&driver, priority(level))), [true, true, false]);
    assert_eq!(driver.drain().len(), 3, "asking evicts nothing");
    assert_eq!(driver.pipeline.stats().submitted, 3, "asking counts for nothing");
}

#[test]
fn a_full_fair_queue_has_room_for_all_but_the_tenant_that_filled_it() {
    let mut driver = driver(Form::Closure, Fair, 1, 4);
    send(&mut driver, "noisy", 4);
    send(&mut driver, "quiet", 1);
    let answers = ["noisy", "quiet", "new"].map(|name| is_overloaded(&driver, tenant(name)));
    assert_eq!(answers, [true, false, false]);
}

#[test]
fn a_tenant_at_its_cap_finds_no_room_beside_free_slots() {
    let mut driver = driver_with(Form::Closure, builder(Fair, 4, 1), |p| p.max_per_tenant(1));
    send(&mut driver, "a", 2);
    assert_eq!(["a", "b"].map(|name| is_overloaded(&driver, tenant(name))), [true, false]);
}

#[test]
fn a_congested_adaptive_lifo_queue_has_room_for_the_newest() {
    let mut driver = driver(Form::Closure, AdaptiveLifo, 1, 1);
    teach_run_time(&mut driver, ms(10));
    (0..2).for_each(|_| driver.submit("call", NOBODY));
    assert!(is_overloaded(&driver, NOBODY));
    driver.drain();

    let mut driver = self::driver(Form::Closure, AdaptiveLifo, 1, 1);
    teach_run_time(&mut driver, ms(10));
    congest(&mut driver);
    driver.submit("call", NOBODY);
    assert!(!is_overloaded(&driver, NOBODY));
}

#[test]
fn there_is_never_room_for_a_call_past_its_deadline() {
    let driver = driver(Form::Closure, Fifo, 1, 8);
    assert_eq!([0, 1].map(|left| is_overloaded(&driver, due_in(&driver, ms(left)))), [true, false]);
}

#[test]
fn the_answer_always_agrees_with_the_submission_that_follows() {
    for (seed, queue) in (0..).zip([Fifo, Priority, Fair, AdaptiveLifo]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut driver = driver_with(Form::Future, builder(queue, 3, 5), |p| {
            p.max_latency(ms(300)).max_per_tenant((queue == Fair).then_some(2))
        });
        let mut answers = [0; 2];
        for index in 0..1000 {
            let context = due_in(&driver, ms(random.u64(..400)))
                .with_tenant(["a", "a", "b", "c"][random.usize(..4)])
                .with_priority(random.i32(0..3));
            let foretold = is_overloaded(&driver, context.clone());
            let name = &*format!("call {index}").leak();
            driver.submit(name, context);
            let refused = driver.take_failures().iter().any(|(failed, _)| *failed == name);
            assert_eq!(foretold, refused, "{name} under {queue:?}");
            answers[usize::from(refused)] += 1;
            driver.advance(ms(random.u64(..10)));
            if random.u8(..3) == 0 && !driver.running().is_empty() {
                driver.finish_one();
            }
        }
        assert!(answers.iter().all(|&count| count >= 10), "{answers:?} under {queue:?}");
    }
}
