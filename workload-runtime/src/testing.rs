//! What this repository's tests and benchmarks need. The feature `test-hooks` turns it on, and it is not published.

pub use crate::fleet::lease::Answer;
pub use crate::fleet::{Call, Member, SCRIPT};
use crate::manager::{Builder, WorkloadManager};
pub use crate::os::ThreadGate;
pub use crate::queue::{Item, Queue};
pub use crate::scheduler::Testing;
use crate::scheduler::view;

/// Builds a manager whose fleet has no threads and no store, so that a simulation can play both.
pub fn build_with_member(builder: Builder) -> (WorkloadManager, Member) {
    let (manager, member) = builder.build_with_member().expect("the configuration is valid");
    (manager, member.expect("an item has `fleet`, and a store is named"))
}

/// How far a simulation may move a manual clock with nothing falling due.
pub fn time_to_next_alarm(manager: &WorkloadManager) -> Option<std::time::Duration> {
    let due = manager.scheduler.timer.next_due()?;
    Some(std::time::Duration::from_nanos(due.saturating_sub(manager.scheduler.clock.now())))
}

/// Has `gate` asked before each thread is started, so that a test can play an OS that refuses.
/// The manager then publishes no metrics, which would ask for threads of their own.
pub fn with_thread_gate(mut builder: Builder, gate: ThreadGate) -> Builder {
    builder.spawner.gate = Some(gate);
    builder.integrations.publish = None;
    builder
}

/// Builds as if `metrics`, `tracing` and `tokio` were off, so that a benchmark can price them.
pub fn without_integrations(mut builder: Builder) -> Builder {
    builder.integrations = Default::default();
    builder
}

/// Sets how the manager differs from the usual, for a test.
pub fn with_testing(mut builder: Builder, testing: Testing) -> Builder {
    builder.testing = testing;
    builder
}

/// How many closures have come through the inboxes, so that a test can tell that they were used.
pub fn arrivals(manager: &WorkloadManager) -> u64 {
    view::sum(&manager.scheduler, |it| it.arrivals())
}

/// How many running requests have not taken their pipeline's lock, as of the last reading of its figures.
pub fn bypassing(manager: &WorkloadManager) -> u64 {
    view::sum(&manager.scheduler, |it| it.unadopted() as u64)
}
