use std::cell::Cell;
use std::future::pending;
use std::task::Poll;

use futures_util::{StreamExt, stream};
use workload::{ErrorKind, Outcome};
use workload_tests::driver::Form;
use workload_tests::{assert_at_rest, block_on, poll_once};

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
