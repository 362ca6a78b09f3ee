//! What errors, panics and dropped futures do to the limit.

use std::time::Duration;

use workload::{ErrorKind, Outcome};
use workload_tests::driver::{Ending, Form};
use workload_tests::poll_once;

use crate::backend::{Backend, INITIAL, SERVICE, name};

const TIMEOUT: Duration = Duration::from_secs(1);

#[test]
fn panics_and_flagged_results_lower_it_however_fast_they_are() {
    Form::each(|form| {
        for ending in [Ending::Panic, Ending::Busy] {
            let mut backend = Backend::new(form, 8);
            let limits = [(); 30].map(|()| backend.wave_of(SERVICE / 100, ending));
            assert!(limits[0] < INITIAL && limits.is_sorted_by(|a, b| a >= b), "{limits:?}");
            assert_eq!(limits[29], 1, "{ending:?}");
            let failures = backend.driver.take_failures();
            assert!(failures.iter().all(|(_, kind)| *kind == ErrorKind::Panicked));
            assert_eq!(failures.is_empty(), ending == Ending::Busy);
        }
    });
}

#[test]
fn it_falls_when_every_call_is_dropped_at_a_timeout_and_then_recovers() {
    for mut backend in [Backend::new(Form::Future, 12), Backend::settled(Form::Future, 12)] {
        for _ in 0..30 {
            backend.top_up();
            backend.driver.advance(TIMEOUT);
            backend.driver.abandon(&backend.driver.running());
        }
        assert_eq!(backend.limit(), 1);
        backend.assert_finds_capacity();
    }
}

#[test]
fn it_falls_when_every_call_returns_a_timeout_that_nothing_flags() {
    Form::each(|form| {
        let mut backend = Backend::settled(form, 8);
        let limits = [(); 30].map(|()| backend.wave_of(TIMEOUT, Ending::Error));
        assert_eq!(limits[29], 1, "{limits:?}");
    });
}

#[test]
fn it_falls_when_every_call_has_timed_out_from_the_first() {
    Form::each(|form| {
        let mut backend = Backend::new(form, 8);
        let limits = [(); 40].map(|()| backend.wave_of(TIMEOUT, Ending::Error));
        assert_eq!(limits[39], 1, "{limits:?}");
    });
}

#[test]
fn fast_errors_neither_raise_nor_lower_it() {
    Form::each(|form| {
        for mut backend in [Backend::new(form, 8), Backend::settled(form, 8)] {
            let before = backend.limit();
            assert_eq!(
                [(); 40].map(|()| backend.wave_of(SERVICE / 100, Ending::Error)),
                [before; 40]
            );
        }
    });
}

#[test]
fn callers_that_leave_early_cost_nothing() {
    let mut backend = Backend::new(Form::Future, 1000);
    backend.demand = Some(16);
    for _ in 0..100 {
        backend.top_up();
        backend.driver.advance(SERVICE / 2);
        backend.driver.abandon(&backend.driver.running()[..4]);
        backend.driver.advance(SERVICE / 2);
        backend.driver.end(&backend.driver.running(), Ending::Success);
        assert!(backend.limit() >= INITIAL);
    }
}

#[test]
fn work_that_never_started_says_nothing_about_the_backend() {
    let mut backend = Backend::new(Form::Future, 8);
    backend.top_up();
    let late = workload::CallContext::new().with_deadline(backend.driver.clock.now());
    for _ in 0..100 {
        assert!(poll_once(&mut Box::pin(backend.workload.run(async {}))).is_pending());
        assert!(backend.workload.spawn(|| ()).cancel());
        assert!(backend.workload.with_context(late.clone()).spawn(|| ()).wait().is_err());
    }
    assert_eq!(backend.limit(), INITIAL);
}

#[test]
fn work_sent_through_a_handle_reports_its_own_outcome() {
    let backend = Backend::new(Form::Closure, 8);
    let run = |outcome| {
        let call = || backend.workload.spawn(move || workload::report(outcome)).wait().unwrap();
        (0..6).for_each(|_| call());
        backend.limit()
    };
    assert_eq!(run(Outcome::Success), INITIAL);
    assert!(run(Outcome::Overload) < INITIAL);
}

#[test]
fn rare_overloads_among_brief_calls_leave_the_limit_alone() {
    let backend = Backend::with(Form::Future, 1000, |w| w);
    let workload = backend.driver.manager.workload_named(name(Form::Future)).unwrap();
    for call in 1..=5000 {
        let outcome = if call % 20 == 0 { Outcome::Overload } else { Outcome::Success };
        workload_tests::block_on(workload.run(async move { workload::report(outcome) })).unwrap();
        assert!(backend.limit() >= INITIAL, "{call}");
    }
}
