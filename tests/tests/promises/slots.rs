//! Promise 3: no slot leaks, and none comes back early.

use std::future::{pending, ready};
use std::sync::mpsc;

use workload::{ErrorKind, Pipeline};
use workload_tests::{
    Gate, OnDrop, Poller, assert_at_rest, block_on, kind, one_pipeline, poll_once, receive,
};

use crate::support::*;

fn one_slot() -> Pipeline {
    one_pipeline(|p| p.max_concurrent(1)).1
}

#[test]
fn a_panic_is_told_to_the_caller_and_leaves_capacity_whole() {
    let (_, pipeline) = one_pipeline(|p| p.max_concurrent(2));
    for _ in 0..10 {
        let error = pipeline.spawn(boom).wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panicked);
        assert!(error.to_string().contains("boom"), "{error}");
        assert_eq!(kind(block_on(pipeline.run(async { boom() }))), ErrorKind::Panicked);
    }
    Stuck::new(&pipeline, 2).finish();
    assert_eq!(pipeline.stats().panicked, 20);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_future_is_submitted_at_its_first_poll_and_keeps_its_slot_across_awaits() {
    let pipeline = one_slot();
    let (resume, resumed) = tokio::sync::oneshot::channel();
    let future = pipeline.run(resumed);
    assert_eq!(pipeline.stats().submitted, 0);
    let future = submitted(future);
    assert_eq!(load(&pipeline), (1, 0));
    resume.send(7).unwrap();
    assert_eq!(block_on(future).unwrap(), Ok(7));
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_future_that_has_ended_holds_nothing_even_if_it_is_kept() {
    let pipeline = one_slot();
    let mut future = pipeline.run(ready(()));
    assert!(poll_once(&mut future).is_ready());
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_dropped_future_gives_back_its_place_or_its_slot() {
    let pipeline = one_slot();
    let [running, queued, granted] = [(); 3].map(|()| occupy(&pipeline));
    let (poller, mut last) = (Poller::new(), pipeline.run(ready(())));
    assert!(poller.poll(&mut last).is_pending());
    drop(queued);
    assert_eq!(load(&pipeline), (1, 2));
    drop(running);
    assert!(!poller.is_woken(), "the slot is another's, though that has not been polled again");
    drop(granted);
    assert!(poller.is_woken());
    finish_all([last]);
    assert_eq!(pipeline.stats().cancelled, 3);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_waiting_future_wakes_its_latest_poller() {
    let pipeline = one_slot();
    let holder = occupy(&pipeline);
    let (mut future, pollers) = (pipeline.run(ready(())), [Poller::new(), Poller::new()]);
    pollers.iter().for_each(|poller| assert!(poller.poll(&mut future).is_pending()));
    drop(holder);
    assert_eq!(pollers.map(|poller| poller.is_woken()), [false, true]);
}

#[test]
fn what_work_owns_is_dropped_before_its_slot_goes_back() {
    let pipeline = one_slot();
    let (note, running_at_drop) = mpsc::channel();
    let probe = || {
        let (note, pipeline) = (note.clone(), pipeline.clone());
        OnDrop::new(move || note.send(pipeline.stats().running).unwrap())
    };
    let owned = probe();
    finish_all([pipeline.spawn(move || _ = std::hint::black_box(&owned))]);
    let owned = probe();
    drop(submitted(Box::pin(pipeline.run(async move { (pending::<()>().await, owned) }))));
    assert_eq!([(); 2].map(|()| receive(&running_at_drop)), [1, 1]);
}

#[test]
fn giving_up_on_a_running_closure_does_not_free_its_slot() {
    let (pipeline, gate) = (one_slot(), Gate::new());
    let task = submitted(pipeline.spawn(gate.job()));
    gate.await_arrivals(1);
    assert!(!task.cancel());
    drop(task);
    let next = pipeline.spawn(|| ());
    assert_eq!(load(&pipeline), (1, 1));
    gate.open();
    finish_all([next]);
}

#[test]
fn a_lent_slot_is_held_until_the_borrower_ends() {
    let (pipeline, gate) = (one_slot(), Gate::new());
    let parent = submitted(Box::pin(pipeline.run(async { pipeline.spawn(gate.job()).await })));
    gate.await_arrivals(1);
    let outsider = pipeline.spawn(|| ());
    drop(parent);
    assert_eq!(load(&pipeline), (1, 1));
    gate.open();
    finish_all([outsider]);
    assert_at_rest(&pipeline.stats());
}

#[test]
fn a_long_chain_of_ended_lenders_goes_back_with_its_last_borrower() {
    let pipeline = one_slot();
    // Each link starts the next, and ends while that one has its slot.
    struct Link(std::pin::Pin<Box<dyn Future<Output = Result<Link, workload::Error>>>>);
    fn link(pipeline: Pipeline) -> Link {
        let mut yielded = false;
        Link(Box::pin(pipeline.clone().run(std::future::poll_fn(move |_| {
            if !std::mem::replace(&mut yielded, true) {
                return std::task::Poll::Pending;
            }
            std::task::Poll::Ready(Link(submitted(link(pipeline.clone()).0)))
        }))))
    }
    let mut last = submitted(link(pipeline.clone()).0);
    for _ in 0..20_000 {
        last = block_on(last).unwrap().0;
    }
    assert_eq!(load(&pipeline), (1, 0));
    drop(last);
    assert_at_rest(&pipeline.stats());
}
