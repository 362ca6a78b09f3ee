//! Promise 8: user code is contained. Nothing deadlocks, and no worker dies.

use std::future::{pending, ready};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use workload::{Contender, ErrorKind, IncidentKind, Lane, Pipeline, WhenFull, WorkloadManager};
use workload_tests::{OnDrop, assert_at_rest, block_on, kind, receive};

use crate::support::*;

struct Fixture {
    manager: WorkloadManager,
    pipeline: Pipeline,
    incidents: mpsc::Receiver<workload::Incident>,
    visits: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

impl Fixture {
    fn new() -> Self {
        let (note, incidents) = mpsc::channel();
        let (manager, pipeline) = build(
            builder(|p| p.max_concurrent(1).max_queue_depth(2))
                .add_pipeline("other", |p| p)
                .on_incident(move |incident| drop(note.send(incident.clone()))),
        );
        Self { manager, pipeline, incidents, visits: mpsc::channel() }
    }

    /// Code that takes every lock of the manager, and then panics.
    fn rogue(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let (manager, visited) = (self.manager.clone(), self.visits.0.clone());
        move || {
            manager.dump();
            retune(&manager, |p| p.description("retuned"));
            block_on(manager.pipeline_named("other").unwrap().run(ready(()))).unwrap();
            let _ = visited.send(());
            boom();
        }
    }

    fn rogue_value(&self) -> impl Send + use<> {
        OnDrop::new(self.rogue())
    }

    #[track_caller]
    fn survives(&self, visits: usize) {
        (0..visits).for_each(|_| receive(&self.visits.1));
        finish_all([self.pipeline.spawn(|| ())]);
        drain(&self.manager);
        assert_at_rest(&self.pipeline.stats());
    }
}

#[test]
fn a_handler_may_call_the_manager_and_panic() {
    let it = Fixture::new();
    let held = [(); 3].map(|()| occupy(&it.pipeline));
    let (at_once, later) = (it.rogue(), it.rogue());
    it.pipeline.execute(move |_| at_once(), never_runs);
    drop(held);
    it.pipeline.execute(move |_| later(), boom);
    assert_eq!([(); 2].map(|()| receive(&it.incidents).kind()), [IncidentKind::Panic; 2]);
    it.survives(2);
}

#[test]
fn so_may_the_destructor_of_a_closure_that_never_runs() {
    let it = Fixture::new();
    let spawn = || {
        let value = it.rogue_value();
        it.pipeline.spawn(move || drop(value))
    };
    let holder = occupy(&it.pipeline);
    let [cancelled, evicted, rejected] = [(); 3].map(|()| spawn());
    assert_eq!(kind(rejected.wait()), ErrorKind::Rejected);
    assert!(cancelled.cancel());
    retune(&it.manager, |p| p.when_full(WhenFull::DropOldest));
    let newcomers = [(); 2].map(|()| occupy(&it.pipeline));
    assert_eq!(kind(evicted.wait()), ErrorKind::Rejected);
    drop((holder, newcomers));
    it.survives(3);
}

#[test]
fn so_may_the_destructor_of_an_unused_handler_or_an_unwanted_result() {
    let it = Fixture::new();
    let value = it.rogue_value();
    it.pipeline.execute(move |_| drop(value), || ());
    let (early, late) = (it.rogue_value(), it.rogue_value());
    it.pipeline.spawn(move || early).detach();
    let unread = it.pipeline.spawn(move || late);
    (0..2).for_each(|_| receive(&it.visits.1));
    finish_all([it.pipeline.spawn(|| ())]);
    drop(unread);
    it.survives(1);
}

#[test]
fn so_may_the_destructor_of_a_future() {
    let it = Fixture::new();
    let future = || {
        let value = it.rogue_value();
        Box::pin(it.pipeline.run(async move { (pending::<()>().await, value).0 }))
    };
    let held = [(); 3].map(|()| submitted(future()));
    assert_eq!(kind(block_on(future())), ErrorKind::Rejected);
    for future in held.into_iter().rev() {
        // Whoever drops a future may see its destructor's panic, as with any other value.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(future)));
    }
    it.survives(4);
}

#[test]
fn so_may_the_destructor_of_a_panic() {
    let it = Fixture::new();
    let payload = it.rogue_value();
    let task = it.pipeline.spawn(move || std::panic::resume_unwind(Box::new(payload)));
    assert_eq!(kind::<()>(block_on(task)), ErrorKind::Panicked);
    it.survives(1);
}

#[test]
fn so_may_a_listener() {
    let it = Fixture::new();
    let (lane, rogue) = (it.manager.lane(Lane::BestEffort), it.rogue());
    let id = lane.add_listener(move |event| {
        if event.consumer() == "p" {
            rogue();
        }
    });
    finish_all([it.pipeline.spawn(|| ())]);
    (0..4).for_each(|_| assert_eq!(receive(&it.incidents).kind(), IncidentKind::Panic));
    assert!(lane.remove_listener(id));
    it.survives(4);
}

#[test]
fn so_may_a_waker() {
    struct Rogue<F>(F);
    impl<F: Fn()> Wake for Rogue<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    let it = Fixture::new();
    let waker = Waker::from(Arc::new(Rogue(it.rogue())));
    let stuck = Stuck::new(&it.pipeline, 1);
    let (mut task, mut future) = (it.pipeline.spawn(|| ()), it.pipeline.run(ready(())));
    assert!(std::pin::pin!(&mut task).poll(&mut Context::from_waker(&waker)).is_pending());
    assert!(std::pin::pin!(&mut future).poll(&mut Context::from_waker(&waker)).is_pending());
    stuck.finish();
    (0..2).for_each(|_| receive(&it.visits.1));
    finish_all([future]);
    it.survives(0);
}

#[test]
fn a_policy_that_panics_or_calls_the_manager_is_reported_and_removed() {
    for (policy, calls_manager) in (0..4).flat_map(|policy| [(policy, false), (policy, true)]) {
        let it = Fixture::new();
        let (lane, pipeline) = (it.manager.lane(Lane::BestEffort), it.pipeline.clone());
        let misbehave = move || if calls_manager { _ = pipeline.stats() } else { boom() };
        match policy {
            0 => lane.set_comparator(move |a, b| (misbehave(), a.sequence.cmp(&b.sequence)).1),
            1 => lane.set_qualifier(move |_| (misbehave(), false).1).unwrap(),
            2 => lane.set_child_qualifier(move |_| (misbehave(), false).1).unwrap(),
            _ => lane.set_rights_selector(move |_: &[Contender<'_>]| (misbehave(), 0).1),
        }
        retune(&it.manager, |p| p.max_concurrent(2));
        let stuck = Stuck::new(&it.pipeline, 2);
        let tasks = [(); 2].map(|()| it.pipeline.spawn(|| ()));
        let incident = receive(&it.incidents);
        assert_eq!(incident.kind(), IncidentKind::PolicyRemoved);
        let cause = if calls_manager { "called the manager" } else { "boom" };
        assert!(incident.to_string().contains(cause), "{incident}");
        stuck.finish();
        finish_all(tasks);
        it.survives(0);
    }
}

#[test]
fn hooks_may_panic() {
    let (note, called) = mpsc::channel();
    let hook = move |name: &'static str| {
        let note = note.clone();
        move || (note.send(name), boom()).1
    };
    let (on_error, on_incident) = (hook("error"), hook("incident"));
    let (manager, pipeline) = build(
        builder(|p| p)
            .lane(Lane::BestEffort, |l| l.on_thread_start(hook("start")))
            .on_unobserved_error(move |_| on_error())
            .on_incident(move |_| on_incident()),
    );
    pipeline.spawn(boom).detach();
    let mut calls = [(); 3].map(|()| receive(&called));
    calls.sort_unstable();
    assert_eq!(calls, ["error", "incident", "start"]);
    finish_all([pipeline.spawn(|| ())]);
    drain(&manager);
}

#[test]
fn a_worker_outlives_the_panic_of_its_closure() {
    let it = Fixture::new();
    let (note, workers) = mpsc::channel();
    let gate = workload_tests::Gate::new();
    let tasks = [(); 3].map(|()| {
        let (note, pass) = (note.clone(), gate.job());
        it.pipeline.spawn(move || (pass(), note.send(thread::current().id()), boom()).2)
    });
    gate.open();
    tasks.into_iter().for_each(|task| assert_eq!(kind(block_on(task)), ErrorKind::Panicked));
    let first = receive(&workers);
    assert_eq!(workers.try_iter().collect::<Vec<_>>(), [first; 2]);
}

#[test]
fn the_destructor_of_a_dismissed_policy_may_wait_for_its_lane() {
    let builder = workload_tests::checked_builder().on_incident(|_| ());
    let manager = builder.add_pipeline("p", |it| it).build().unwrap();
    let pipeline = manager.pipeline_named("p").unwrap();
    let (inner, (sender, receiver)) = (pipeline.clone(), mpsc::channel());
    let owned = OnDrop::new(move || sender.send(block_on(inner.spawn(|| 7))).unwrap());
    let qualifier = move |_: &workload::Work<'_>| -> bool {
        let _owned = &owned;
        panic!("a bad qualifier")
    };
    manager.default_lane().set_qualifier(qualifier).unwrap();
    pipeline.spawn(|| ()).wait().unwrap();
    assert_eq!(receive(&receiver).unwrap(), 7);
}
