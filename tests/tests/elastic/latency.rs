//! The limit follows the latency of running work.

use workload_tests::driver::{Ending, Form};

use crate::backend::{Backend, INITIAL, SERVICE};

#[test]
fn it_falls_to_a_small_backend_and_rises_when_that_grows() {
    Form::each(|form| {
        let mut backend = Backend::new(form, 4);
        backend.assert_finds_capacity();
        backend.servers = 10;
        backend.assert_finds_capacity();
    });
}

#[test]
fn it_follows_a_backend_through_changes_of_size_and_speed() {
    let mut backend = Backend::new(Form::Future, 16);
    for (servers, slower) in [(16, 1), (4, 1), (32, 1), (16, 3), (16, 1)] {
        (backend.servers, backend.service) = (servers, SERVICE * slower);
        backend.assert_finds_capacity();
    }
}

#[test]
fn time_in_the_queue_is_not_latency() {
    let mut backend = Backend::settled(Form::Future, 8);
    backend.demand = Some(600);
    backend.assert_finds_capacity();
    assert!(backend.workload.stats().wait_time.max > SERVICE * 50);
}

#[test]
fn it_stays_ahead_of_demand_that_a_slower_backend_multiplies() {
    Form::each(|form| {
        let mut backend = Backend::new(form, 1000);
        for slower in [1, 5, 2] {
            let demand = 5 * slower as usize;
            (backend.service, backend.demand) = (SERVICE * slower, Some(demand));
            assert!(backend.waves(60).iter().all(|&limit| limit > demand), "{slower}× slower");
        }
    });
}

#[test]
fn it_is_not_lowered_while_other_work_holds_the_pipelines_slots() {
    let mut backend = Backend::new(Form::Future, 1000);
    let others = crate::backend::SLOTS - 5;
    (0..others).for_each(|_| backend.driver.submit("other", workload::CallContext::new()));
    backend.demand = Some(others + 40);
    for _ in 0..200 {
        backend.top_up();
        backend.driver.advance(SERVICE);
        backend.driver.end(&backend.driver.running()[others..], Ending::Success);
        assert!(backend.limit() >= INITIAL);
    }
}

#[test]
fn one_fast_call_in_a_steady_stream_moves_nothing() {
    Form::each(|form| {
        let mut backend = Backend::settled(form, 12);
        let before = backend.limit();
        backend.top_up();
        backend.driver.finish_one();
        assert_eq!(backend.waves(20), [before; 20]);
    });
}
