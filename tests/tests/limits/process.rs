use std::cell::Cell;
use std::future::pending;
use std::task::Poll;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use workload::{ErrorKind, Outcome, Settings, Workload};
use workload_tests::driver::Form;
use workload_tests::{PATIENCE, Poller, assert_at_rest, block_on, checked_builder, poll_once};

use crate::support::{driver, ms};

#[test]
fn it_pulls_at_most_one_item_that_has_no_slot() {
    let (_driver, w) = driver(Form::Future, |p| p.max_concurrent(4), |w| w);
    let pulled = Cell::new(0);
    let items = stream::repeat(()).inspect(|()| pulled.set(pulled.get() + 1));
    let mut results = Box::pin(w.process(items, |()| pending::<()>()));
    (0..10).for_each(|_| assert!(poll_once(&mut results.next()).is_pending()));
    assert_eq!(w.stats().running, 4);
    assert!(pulled.get() <= 5, "{pulled:?}");
    drop(results);
    assert_at_rest(&w.stats());
}

#[test]
fn it_holds_no_slot_while_the_stream_is_pending() {
    let (_driver, w) = driver(Form::Future, |p| p, |w| w);
    let items = stream::iter([1]).chain(stream::pending());
    let mut results = Box::pin(w.process(items, async |it| it));
    assert_eq!(block_on(results.next()).unwrap().unwrap(), 1);
    assert!(poll_once(&mut results.next()).is_pending());
    assert_at_rest(&w.stats());
}

#[tokio::test]
async fn the_body_of_the_loop_may_call_the_same_pipeline() {
    for slots in [1, 2, 7] {
        let (_driver, w) = driver(Form::Future, |p| p.max_concurrent(slots), |w| w);
        let work = async |number: u32| {
            for _ in 0..number % 3 {
                tokio::task::yield_now().await;
            }
            number
        };
        let (mut results, mut seen) = (Box::pin(w.process(stream::iter(0..500), work)), vec![]);
        while let Some(number) = results.next().await {
            seen.push(w.run(work(number.unwrap())).await.unwrap());
        }
        seen.sort();
        assert!(seen.into_iter().eq(0..500));
    }
}

#[test]
fn an_item_waits_out_queues_rates_and_breakers() {
    let (driver, w) = driver(
        Form::Future,
        |p| p.max_queue_depth(0).max_latency(ms(10)),
        |w| w.rate("1/s").burst(20).breaker(true),
    );
    (0..20).for_each(|_| w.try_acquire().unwrap().report(Outcome::Failure));
    let began = driver.clock.now();
    let mut results = Box::pin(w.process(stream::iter(0..10), async |it| it));
    let mut seen = Vec::new();
    loop {
        match poll_once(&mut results.next()) {
            Poll::Ready(Some(result)) => seen.push(result.unwrap()),
            Poll::Ready(None) => break,
            Poll::Pending => driver.clock.advance(ms(50)),
        }
    }
    assert_eq!(seen, Vec::from_iter(0..10));
    assert!((ms(10_000)..ms(10_200)).contains(&(driver.clock.now() - began)));
    assert_at_rest(&w.stats());
}

#[test]
fn shutdown_ends_it() {
    let (driver, w) = driver(Form::Future, |p| p.max_concurrent(1), |w| w);
    let work = async |number| drop((number == 2).then(|| driver.manager.shutdown(ms(1000))));
    let results = w.process(stream::iter(0..), work).map(|it| it.map_err(|it| it.kind()));
    let results: Vec<_> = block_on(results.collect());
    assert_eq!(results[..3], [Ok(()); 3]);
    assert_eq!(results.last(), Some(&Err(ErrorKind::ShutDown)));
    assert!(results.len() <= 5, "{results:?}");
}

/// Each item takes a few polls, and may make calls of its own. `body` is given how many results there have been.
async fn consume(items: &Workload, nested: usize, body: impl AsyncFn(usize)) {
    let pause = async |number: usize| {
        for _ in 0..=number % 3 {
            tokio::task::yield_now().await;
        }
    };
    let work = async |number: usize| {
        pause(number).await;
        try_join_all((0..nested).map(|it| items.run(pause(number + it)))).await.unwrap();
    };
    let results = Box::pin(items.process(stream::iter(0..200), work)).enumerate();
    let all = results.for_each(async |(count, result)| (result.unwrap(), body(count).await).1);
    tokio::time::timeout(PATIENCE, all).await.expect("it hangs");
}

#[tokio::test]
async fn the_loop_goes_on_when_its_body_lowers_the_limit() {
    for form in [Form::Future, Form::Closure] {
        let (driver, w) = driver(form, |p| p.max_concurrent(8), |w| w);
        let body = async |count: usize| {
            let slots = [8, 1, 8, 8, 3][count % 5];
            let settings = match count % 2 {
                0 => Settings::new().workload("w", |w| w.max_concurrent(slots)),
                _ => Settings::new().pipeline("p", |p| p.max_concurrent(slots)),
            };
            driver.manager.retune(settings).unwrap();
            let running = match form {
                Form::Future => w.run(async { w.stats().running }).await,
                Form::Closure => w.spawn(|| 0).await,
            };
            assert!(running.unwrap() <= 8);
        };
        consume(&w, 0, body).await;
    }
}

#[tokio::test]
async fn the_loop_goes_on_within_max_cost() {
    for (item, body) in [(1, 1), (3, 1), (3, 3), (10, 10)] {
        let (_driver, w) = driver(Form::Future, |p| p.max_cost(10), |w| w);
        let call =
            async |_| assert!(w.with_cost(body).run(async { w.stats().cost }).await.unwrap() <= 10);
        consume(&w.with_cost(item), 0, call).await;
    }
}

#[tokio::test]
async fn a_body_that_costs_more_than_an_item_is_served_and_exceeds_max_cost_once_at_most() {
    for (item, body) in [(1, 2), (1, 9), (3, 10), (2, 7)] {
        let (_driver, w) = driver(Form::Future, |p| p.max_concurrent(64).max_cost(10), |w| w);
        let excesses = Cell::new(0);
        let call = async |_| {
            let cost = w.with_cost(body).run(async { w.stats().cost }).await.unwrap();
            excesses.set(excesses.get() + u32::from(cost > 10));
        };
        consume(&w.with_cost(item), 0, call).await;
        assert!(excesses.get() <= 1, "{item}, {body}: {excesses:?}");
    }
}

#[tokio::test]
async fn the_loop_goes_on_when_the_items_own_calls_have_taken_every_slot() {
    let (_driver, w) = driver(Form::Future, |p| p.max_concurrent(6), |w| w);
    consume(&w, 3, async |_| w.run(async {}).await.unwrap()).await;
}

#[test]
fn only_the_loop_itself_passes_a_limit_that_the_items_hold_elsewhere() {
    let (_driver, w) = driver(Form::Future, |p| p, |w| w);
    let builder = checked_builder().add_pipeline("one", |p| p.max_concurrent(1));
    let one = builder.build().unwrap().pipeline_named("one").unwrap();
    let work = async |number| number > 0 || one.run(pending::<()>()).await.is_err();
    let (mut results, consumer) = (Box::pin(w.process(stream::iter(0..2), work)), Poller::new());
    assert!(matches!(consumer.poll(&mut results.next()), Poll::Ready(Some(Ok(true)))));

    let mut other = Box::pin(one.run(async {}));
    assert!((0..2).all(|_| poll_once(&mut other).is_pending()));
    let mut own = Box::pin(one.run(async {}));
    assert!((0..2).any(|_| consumer.poll(&mut own).is_ready()));
    assert!(poll_once(&mut other).is_pending());
}
