//! What listeners hear.

use std::sync::mpsc::{self, Receiver};

use workload::{Event, EventKind, IncidentKind, Lane, LaneHandle, ListenerId};
use workload_tests::{Gate, poll_once, receive};

use crate::support::{Rig, SECOND, explode};

const AT_ONCE: &str = "RightGiven Started Stopped RightReturned";

fn listen(lane: &LaneHandle) -> (ListenerId, Receiver<Event>) {
    let (sender, events) = mpsc::channel();
    (lane.add_listener(move |event| drop(sender.send(event.clone()))), events)
}

/// Removes a listener, and returns all that it has heard.
fn heard(lane: &LaneHandle, (id, events): (ListenerId, Receiver<Event>)) -> Vec<Event> {
    assert!(lane.remove_listener(id));
    events.iter().collect()
}

fn kinds<'a>(events: impl IntoIterator<Item = &'a Event>) -> String {
    events.into_iter().map(|event| format!("{:?}", event.kind())).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_schedulable_that_waits_has_all_six_events_with_its_name_and_consumer() {
    let rig = Rig::new().paused();
    let listener = listen(&rig.lane);
    rig.lane.schedulable("billing", "flush", || ()).start();
    rig.run_in_turn();
    let events = heard(&rig.lane, listener);
    assert_eq!(kinds(&events), format!("Queued Dequeued {AT_ONCE}"));
    assert!(events.iter().all(|it| (it.consumer(), it.name()) == ("billing", "flush")));
}

#[test]
fn a_closure_is_named_by_its_pipeline_and_workload_and_stops_even_by_a_panic() {
    let rig = Rig::with(|builder| builder.add_workload("w", |w| w.pipeline("a")));
    let listener = listen(&rig.lane);
    rig.manager.workload_named("w").unwrap().spawn(|| -> () { explode() }).wait().unwrap_err();
    let events = heard(&rig.lane, listener);
    assert_eq!(kinds(&events), AT_ONCE);
    assert!(events.iter().all(|it| (it.consumer(), it.name()) == ("a", "w")));
}

#[test]
fn work_that_is_cancelled_or_expires_is_only_dequeued() {
    let rig = Rig::with(|it| it.pipeline("a", |p| p.max_latency(SECOND))).paused();
    let (listener, job) = (listen(&rig.lane), rig.job("job"));
    job.start();
    job.cancel();
    rig.submit("a", "late");
    rig.clock.advance(SECOND);
    assert_eq!(kinds(&heard(&rig.lane, listener)), "Queued Dequeued Queued Dequeued");
}

#[test]
fn a_second_run_starts_only_after_the_first_has_stopped() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let (listener, job) = (listen(&rig.lane), rig.gated_job("job", &gate));
    job.start();
    gate.await_arrivals(1);
    job.start();
    gate.open();
    rig.ran();
    let events = heard(&rig.lane, listener);
    let queueing = [EventKind::Queued, EventKind::Dequeued];
    let runs = kinds(events.iter().filter(|it| !queueing.contains(&it.kind())));
    assert_eq!(runs, format!("{AT_ONCE} {AT_ONCE}"));
}

#[test]
fn a_listener_added_to_a_busy_pipeline_hears_of_the_whole_backlog() {
    let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_concurrent(1))), Gate::new());
    rig.pipeline("a").spawn(gate.job()).detach();
    gate.await_arrivals(1);
    rig.submit("a", "1 2");
    let listener = listen(&rig.lane);
    rig.submit("a", "3");
    gate.open();
    assert_eq!(rig.ran(), "1 2 3");
    let backlog = format!(" Dequeued {AT_ONCE}").repeat(3);
    assert_eq!(
        kinds(&heard(&rig.lane, listener)),
        format!("Queued Stopped RightReturned{backlog}")
    );
}

#[test]
fn a_borrowed_thread_needs_no_right() {
    let rig = Rig::new();
    rig.lane.set_max_running(1);
    let (listener, inner) = (listen(&rig.lane), rig.pipeline("b"));
    rig.pipeline("a").spawn(move || inner.spawn(|| ()).wait()).wait().unwrap().unwrap();
    let events = heard(&rig.lane, listener);
    let nested = kinds(events.iter().filter(|it| it.name() == "b"));
    assert_eq!(nested, "Queued Dequeued Started Stopped");
}

#[test]
fn a_listener_hears_neither_other_lanes_nor_futures() {
    let rig = Rig::new();
    let other = rig.manager.lane(Lane::WillBlock);
    let (listener, elsewhere) = (listen(&rig.lane), listen(&other));
    assert!(poll_once(&mut Box::pin(rig.pipeline("a").run(async {}))).is_ready());
    rig.pipeline("a").spawn(|| ()).wait().unwrap();
    assert!(!other.remove_listener(listener.0));
    assert_eq!(kinds(&heard(&rig.lane, listener)), AT_ONCE);
    assert_eq!(kinds(&heard(&other, elsewhere)), "");
}

#[test]
fn a_listener_hears_exactly_what_happened_while_it_was_there_however_late() {
    let (rig, gate) = (Rig::new(), Gate::new());
    let slow = gate.clone();
    rig.lane.add_listener(move |_| slow.pass());
    let run = |name| {
        rig.start(name);
        rig.ran();
    };
    run("before");
    gate.await_arrivals(1);
    let (id, events) = listen(&rig.lane);
    run("during");
    assert!(rig.lane.remove_listener(id) && !rig.lane.remove_listener(id));
    run("after");
    gate.open();
    assert_eq!(events.iter().map(|it| it.name().to_owned()).collect::<Vec<_>>(), ["during"; 4]);
}

#[test]
fn a_listener_may_panic_or_call_the_manager() {
    let rig = Rig::new().paused();
    let lane = rig.lane.clone();
    let rude = rig.lane.add_listener(move |_| {
        lane.set_max_running(1);
        explode();
    });
    let listener = listen(&rig.lane);
    rig.pipeline("a").spawn(|| ()).wait().unwrap();
    assert!(rig.lane.remove_listener(rude));
    assert_eq!(kinds(&heard(&rig.lane, listener)), format!("Queued Dequeued {AT_ONCE}"));
    (0..6).for_each(|_| assert_eq!(receive(&rig.incidents).kind(), IncidentKind::Panic));
}

#[test]
fn a_stuck_listener_holds_up_no_work_and_what_it_misses_is_counted() {
    const TASKS: usize = 12_000;
    let (rig, gate) = (Rig::with(|it| it.pipeline("a", |p| p.max_queue_depth(TASKS))), Gate::new());
    let (rig, stuck) = (rig.paused(), gate.clone());
    let listener = listen(&rig.lane);
    rig.lane.add_listener(move |_| stuck.pass());
    let pipeline = rig.pipeline("a");
    for _ in 0..TASKS {
        pipeline.spawn(|| ()).detach();
        gate.await_arrivals(1);
    }
    rig.run_in_turn();
    assert_eq!(pipeline.stats().completed, TASKS as u64);
    gate.open();
    let incident = receive(&rig.incidents);
    assert_eq!(incident.kind(), IncidentKind::EventsDropped);
    let missed = 6 * TASKS - heard(&rig.lane, listener).len();
    assert!(incident.to_string().contains(&format!("missed {missed} events")), "{incident}");
}
