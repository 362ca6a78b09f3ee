//! Refusals go by the limit of the moment.

use workload::{QueueDiscipline, RequestType, WorkloadManager};
use workload_tests::driver::{Ending, Form};

use crate::backend::{Backend, INITIAL, SERVICE, name};

fn with_queue(form: Form, queue: QueueDiscipline, depth: usize) -> Backend {
    let builder = WorkloadManager::builder()
        .pipeline("Database", |p| p.queue(queue).max_queue_depth(depth).keys(["other"]))
        .workload(name(form), |w| w.keys(["query"]));
    Backend::built_by(builder, form, 8)
}

fn lower_to_one(backend: &mut Backend) {
    backend.demand = Some(1);
    while backend.wave_of(SERVICE, Ending::Busy) > 1 {}
}

#[test]
fn the_workload_is_overloaded_at_its_limit_while_its_pipeline_has_room() {
    Form::each(|form| {
        let mut backend = with_queue(form, QueueDiscipline::Unqueued, 0);
        let manager = backend.driver.manager.clone();
        let is_overloaded = |key| manager.is_pipeline_overloaded(&RequestType::key(key));
        for limit in [INITIAL, 1] {
            for _ in 0..limit {
                assert!(!is_overloaded("query"));
                backend.call(1);
            }
            assert!(is_overloaded("query") && !is_overloaded("other"));
            backend.call(1);
            let message = backend.driver.take_errors()[0].1.to_string();
            assert!(message.contains(&format!("elastic limit ({limit} ")), "{message}");
            backend.driver.drain();
            lower_to_one(&mut backend);
        }
    });
}

#[test]
fn retry_after_grows_as_the_limit_falls() {
    Form::each(|form| {
        let mut backend = with_queue(form, QueueDiscipline::Fifo, 39);
        backend.demand = Some(1);
        backend.waves(1);
        for (limit, runs) in [(INITIAL, 2), (1, 40)] {
            backend.call(limit + 40);
            assert_eq!(backend.driver.take_errors()[0].1.retry_after(), Some(SERVICE * runs));
            backend.demand = Some(0);
            while backend.driver.outstanding() > 0 {
                backend.wave_of(SERVICE, Ending::Success);
            }
            lower_to_one(&mut backend);
        }
    });
}

#[test]
fn it_finds_the_capacity_behind_every_queue() {
    for queue in [QueueDiscipline::Priority, QueueDiscipline::Fair, QueueDiscipline::AdaptiveLifo] {
        with_queue(Form::Future, queue, 256).assert_finds_capacity();
    }
}
