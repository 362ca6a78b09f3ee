//! A user's own algorithm.

use std::sync::mpsc;

use workload::{IncidentKind, LimitAlgorithm, Outcome, Sample, WorkloadManager};
use workload_tests::driver::{Ending, Form};
use workload_tests::{block_on, poll_once, receive};

use crate::backend::{Backend, SERVICE, name};

#[derive(Clone)]
struct Rule<F>(F);

impl<F: FnMut(&Sample) -> usize + Send + 'static> LimitAlgorithm for Rule<F> {
    fn next_limit(&mut self, sample: &Sample) -> usize {
        self.0(sample)
    }
}

fn ruled_by(
    form: Form,
    rule: impl Fn(&Sample) -> usize + Clone + Send + Sync + 'static,
) -> Backend {
    Backend::with(form, 1000, |w| {
        w.min_concurrent(2)
            .initial_concurrent(3)
            .max_concurrent(9)
            .algorithm(move || Rule(rule.clone()))
    })
}

#[test]
fn its_answer_is_the_limit_at_once_within_the_bounds() {
    Form::each(|form| {
        let mut backend = ruled_by(form, |sample| match sample.outcome {
            Outcome::Success => sample.limit + 2,
            Outcome::Failure => usize::MAX,
            _ => 0,
        });
        backend.demand = Some(20);
        let mut end_one = |ending| {
            backend.top_up();
            backend.driver.end(&backend.driver.running()[..1], ending);
            (backend.limit(), backend.driver.running().len())
        };
        assert_eq!(end_one(Ending::Success), (5, 5));
        assert_eq!(end_one(Ending::Error), (9, 9));
        assert_eq!(end_one(Ending::Busy), (2, 8));
    });
}

#[test]
fn a_sample_describes_the_run_and_not_the_wait() {
    Form::each(|form| {
        let (sender, samples) = mpsc::channel();
        let mut backend = ruled_by(form, move |sample| (sender.send(*sample), sample.limit).1);
        backend.call(4);
        for _ in 0..4 {
            backend.driver.advance(SERVICE);
            backend.driver.finish_one();
        }
        let seen = [(); 4].map(|()| receive(&samples));
        assert_eq!(seen.map(|it| it.latency), [1, 2, 3, 3].map(|count| SERVICE * count));
        assert_eq!(seen.map(|it| it.now - seen[0].now), [0, 1, 2, 3].map(|count| SERVICE * count));
        assert_eq!(seen.map(|it| it.in_flight), [3, 3, 2, 1]);
        assert_eq!(seen.map(|it| it.saturated), [true, true, false, false]);
    });
}

#[test]
fn asking_whether_it_is_overloaded_is_not_demand() {
    let (sender, samples) = mpsc::channel();
    let mut backend = ruled_by(Form::Future, move |it| (sender.send(*it), it.limit).1);
    backend.call(2);
    assert!(!backend.workload.is_overloaded());
    backend.driver.finish_one();
    assert!(!receive(&samples).saturated);
}

#[test]
fn a_dropped_future_is_a_failure_unless_it_has_reported_otherwise() {
    let (sender, samples) = mpsc::channel();
    let backend = ruled_by(Form::Future, move |it| (sender.send(*it), it.limit).1);
    for report in [None, Some(Outcome::Success), Some(Outcome::Overload)] {
        let work = async {
            report.into_iter().for_each(workload::report);
            std::future::pending::<()>().await;
        };
        assert!(poll_once(&mut Box::pin(backend.workload.run(work))).is_pending());
        assert_eq!(receive(&samples).outcome, report.unwrap_or(Outcome::Failure));
    }
}

#[test]
fn nested_work_that_borrows_a_slot_is_not_sampled_twice() {
    let (sender, samples) = mpsc::channel();
    let rule = Rule(move |sample: &Sample| (sender.send(*sample), 1).1);
    let backend = Backend::with(Form::Closure, 1, |w| {
        w.initial_concurrent(1).algorithm(move || rule.clone())
    });
    let inner = backend.workload.clone();
    backend.workload.spawn(move || inner.spawn(|| ()).wait()).wait().unwrap().unwrap();
    assert_eq!(samples.try_iter().count(), 1);
}

#[test]
fn one_that_panics_or_calls_the_manager_is_reported_and_replaced_by_the_default() {
    let faults: [fn(&Sample) -> usize; 2] = [
        |_| panic!("on purpose"),
        |_| workload::manager().pipeline_named("Database").unwrap().stats().running,
    ];
    for fault in faults {
        let (sender, incidents) = mpsc::channel();
        let builder = WorkloadManager::builder()
            .workload(name(Form::Future), |w| w.algorithm(move || Rule(fault)))
            .on_incident(move |it| sender.send((it.kind(), it.to_string())).unwrap());
        let mut backend = Backend::built_by(builder, Form::Future, 4);
        backend.assert_finds_capacity();
        let (kind, message) = receive(&incidents);
        assert_eq!(kind, IncidentKind::PolicyRemoved);
        assert!(message.contains("limit algorithm") && message.contains("pending"), "{message}");
        assert_eq!((incidents.try_iter().count(), backend.driver.take_failures()), (0, vec![]));
    }
}

#[test]
fn it_hears_of_every_call_however_brief() {
    let (heard, samples) = mpsc::channel();
    let backend = ruled_by(Form::Future, move |_| (heard.send(()).unwrap(), 9).1);
    let workload = backend.driver.manager.workload_named(name(Form::Future)).unwrap();
    (0..1000).for_each(|_| block_on(workload.run(async {})).unwrap());
    assert_eq!(samples.try_iter().count(), 1000);
}
