//! What the modules share.

use std::time::Duration;

use workload::{Builder, CallContext, Lane, PipelineSettings, QueueDiscipline};
use workload_tests::driver::{Driver, Form};

pub const NOBODY: CallContext = CallContext::new();

/// Has a pipeline `p`, to which the key `p` maps.
pub fn builder(queue: QueueDiscipline, slots: usize, depth: usize) -> Builder {
    workload_tests::checked_builder().add_pipeline("p", |p| {
        p.lane(Lane::WillBlock)
            .queue(queue)
            .max_concurrent(slots)
            .max_queue_depth(depth)
            .keys(["p"])
    })
}

pub fn driver(form: Form, queue: QueueDiscipline, slots: usize, depth: usize) -> Driver {
    Driver::new(form, builder(queue, slots, depth), "p")
}

pub fn driver_with(
    form: Form,
    builder: Builder,
    set: impl FnOnce(PipelineSettings) -> PipelineSettings,
) -> Driver {
    Driver::new(form, builder.pipeline("p", set), "p")
}

pub fn tenant(name: &str) -> CallContext {
    CallContext::new().with_tenant(name)
}

pub fn priority(level: i32) -> CallContext {
    CallContext::new().with_priority(level)
}

pub fn due_in(driver: &Driver, time: Duration) -> CallContext {
    CallContext::new().with_deadline(driver.clock.now() + time)
}

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Submits `count` calls for the tenant, under its name.
pub fn send(driver: &mut Driver, name: &'static str, count: usize) {
    (0..count).for_each(|_| driver.submit(name, tenant(name)));
}

/// Shows an idle pipeline how long its work takes.
pub fn teach_run_time(driver: &mut Driver, time: Duration) {
    driver.submit("lesson", NOBODY);
    driver.advance(time);
    driver.finish_one();
}

pub fn count(names: &[&str], name: &str) -> usize {
    names.iter().filter(|other| **other == name).count()
}
