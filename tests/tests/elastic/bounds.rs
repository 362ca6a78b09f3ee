//! `min_concurrent`, `initial_concurrent`, `max_concurrent` and `target_latency`.

use workload_tests::driver::{Ending, Form};

use crate::backend::{Backend, INITIAL, SERVICE, SLOTS};

#[test]
fn the_first_limit_is_exact() {
    Form::each(|form| {
        let cases = [
            (Backend::new(form, 1), INITIAL),
            (Backend::with(form, 1, |w| w.initial_concurrent(3)), 3),
            (Backend::with(form, 1, |w| w.max_concurrent(5)), 5),
            (Backend::with(form, 1, |w| w.min_concurrent(20)), 20),
        ];
        for (mut backend, first) in cases {
            backend.top_up();
            assert_eq!((backend.limit(), backend.driver.running().len()), (first, first));
        }
    });
}

#[test]
fn it_stops_at_the_maximum() {
    Form::each(|form| {
        let mut backend = Backend::with(form, 1000, |w| w.initial_concurrent(2).max_concurrent(7));
        let running = (0..150).map(|_| (backend.waves(1), backend.driver.running().len()).1);
        assert_eq!(running.max(), Some(7));
    });
}

#[test]
fn without_a_maximum_it_stops_at_the_pipelines_and_comes_back_from_there() {
    let mut backend = Backend::new(Form::Future, 1000);
    assert_eq!(backend.usual_limit(), SLOTS);
    backend.servers = 8;
    backend.assert_finds_capacity();
}

#[test]
fn it_stops_at_the_minimum() {
    Form::each(|form| {
        let mut backend = Backend::with(form, 1, |w| w.min_concurrent(5));
        assert_eq!(backend.waves(300).into_iter().min(), Some(5));
        assert!((0..10).all(|_| backend.wave_of(SERVICE, Ending::Busy) >= 5));
        assert_eq!(backend.driver.running().len(), 5);
    });
}

#[test]
fn a_target_latency_holds_it_under_what_it_would_choose() {
    let latency = |limit| SERVICE * limit as u32 / 20;
    let target = SERVICE * 23 / 20;
    let limit = Backend::with(Form::Future, 20, |w| w.target_latency(target)).usual_limit();
    assert!(limit >= 19 && latency(limit) <= target, "{limit}");
    assert!(latency(Backend::new(Form::Future, 20).usual_limit()) > target);
}

#[test]
fn a_target_that_cannot_be_met_leaves_the_minimum() {
    Form::each(|form| {
        let mut backend =
            Backend::with(form, 1000, |w| w.min_concurrent(3).target_latency(SERVICE / 2));
        assert_eq!(backend.usual_limit(), 3);
    });
}

#[test]
fn a_retuned_target_latency_lowers_it_until_it_is_taken_away() {
    let mut backend = Backend::settled(Form::Future, 20);
    backend.retune(|w| w.min_concurrent(3).target_latency(SERVICE / 2));
    assert_eq!(backend.usual_limit(), 3);
    backend.retune(|w| w.target_latency(None));
    backend.assert_finds_capacity();
}

#[test]
fn new_bounds_apply_at_once_and_stop_only_new_starts() {
    Form::each(|form| {
        let mut backend = Backend::new(form, 1000);
        backend.top_up();
        backend.retune(|w| w.min_concurrent(20));
        assert_eq!((backend.limit(), backend.driver.running().len()), (20, 20));
        backend.retune(|w| w.min_concurrent(1).max_concurrent(4));
        assert_eq!((backend.limit(), backend.driver.running().len()), (4, 20));
        backend.waves(1);
        assert_eq!(backend.driver.running().len(), 4);
    });
}

#[test]
fn it_grows_into_a_raised_maximum() {
    let mut backend = Backend::with(Form::Future, 24, |w| w.max_concurrent(6));
    assert_eq!(backend.usual_limit(), 6);
    backend.retune(|w| w.max_concurrent(SLOTS));
    backend.assert_finds_capacity();
}

#[test]
fn a_workload_that_is_made_fixed_does_not_move() {
    let mut backend = Backend::with(Form::Future, 2, |w| w.fixed().max_concurrent(12));
    assert_eq!(backend.waves(60), [12; 60]);
}
