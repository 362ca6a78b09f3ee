//! The pipeline `p` with the workload `w`, on a manual clock.

use std::time::Duration;

use workload::{CallContext, PipelineSettings, Settings, Workload, WorkloadSettings};
use workload_tests::checked_builder;
use workload_tests::driver::{Driver, Form};

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// `p` has 16 slots, unless `pipeline` changes that.
pub fn driver(
    form: Form,
    pipeline: impl FnOnce(PipelineSettings) -> PipelineSettings,
    workload: impl FnOnce(WorkloadSettings) -> WorkloadSettings,
) -> (Driver, Workload) {
    let builder = checked_builder()
        .add_pipeline("p", |p| pipeline(p.max_concurrent(16)))
        .add_workload("w", |w| workload(w.pipeline("p")));
    let driver = Driver::new(form, builder, "p");
    let workload = driver.manager.workload_named("w").unwrap();
    (driver, workload)
}

pub fn retune(driver: &mut Driver, set: impl FnOnce(WorkloadSettings) -> WorkloadSettings) {
    driver.manager.retune(Settings::new().workload("w", set)).unwrap();
    driver.advance(Duration::ZERO);
}

pub fn for_tenant(workload: &Workload, tenant: &str) -> Workload {
    workload.with_context(CallContext::new().with_tenant(tenant))
}
