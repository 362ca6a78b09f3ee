//! What expansions, the `workload` crate and this project's tests need, and users do not.
//! None of it is covered by any promise of stability.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

pub use inventory;
use pin_project_lite::pin_project;

use crate::call::CallContext;
pub use crate::config::Form;
pub use crate::coop::Refusal;
pub use crate::handle::Permit;
use crate::handle::Run;
pub use crate::hooks::{Attachments, Notice};
pub use crate::incident::RateLimit;
use crate::limit::Outcome;
pub use crate::manager::Integration;
use crate::manager::{Builder, WorkloadManager, with_current};
pub use crate::os::ThreadGate;
pub use crate::registry::{
    Index, MappingDef, MappingTarget, PipelineDef, PipelineType, Registration, Site, WorkloadDef,
    WorkloadType,
};
pub use crate::routing::{RouteSet, route_problem};
pub use crate::scheduler::{Testing, report_implied};
pub use crate::server::*;
pub use crate::snapshot::*;
use crate::task::Task;
pub use crate::task::{Ambient, Carried};

/// Submits the body of an annotated function. `judge` says what is wrong with a result, if anything.
#[inline]
pub fn spawn<T: Send + 'static>(
    def: &'static WorkloadDef,
    body: impl FnOnce() -> T + Send + 'static,
    judge: impl Fn(&T) -> Option<Outcome> + Send + 'static,
) -> Task<T> {
    with_current(|scheduler| {
        let submission = scheduler.submission(def.target_in(scheduler), &CallContext::new());
        scheduler.spawn(&submission, move || judged(body(), &judge))
    })
}

/// Runs the body of an annotated async function.
#[inline]
pub fn run<F: Future, J: Fn(&F::Output) -> Option<Outcome>>(
    def: &'static WorkloadDef,
    body: F,
    judge: J,
) -> Run<Judged<F, J>> {
    Run::in_current_manager(def, Judged { body, judge })
}

#[inline]
fn judged<T>(result: T, judge: &impl Fn(&T) -> Option<Outcome>) -> T {
    if let Some(outcome) = judge(&result) {
        report_implied(outcome);
    }
    result
}

pin_project! {
    /// Judges a future's result while the slot is held. An async block would store the future twice.
    pub struct Judged<F, J> {
        #[pin]
        body: F,
        judge: J,
    }
}

impl<F: Future, J: Fn(&F::Output) -> Option<Outcome>> Future for Judged<F, J> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        Poll::Ready(judged(ready!(this.body.poll(cx)), this.judge))
    }
}

/// With both traits in scope, `(&Verdict(&value)).failed()` says whether a value of any type is a
/// `Result::Err`: method look-up prefers the impl that needs no further reference.
pub struct Verdict<'a, T>(pub &'a T);

/// See [`Verdict`].
pub trait IsResult {
    /// Whether it is an `Err`.
    fn failed(&self) -> bool;
}

/// See [`Verdict`].
pub trait IsOther {
    /// Never.
    fn failed(&self) -> bool {
        false
    }
}

impl<T, E> IsResult for Verdict<'_, Result<T, E>> {
    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

impl<T> IsOther for &Verdict<'_, T> {}

/// Everything about a manager at this moment.
pub fn snapshot(manager: &WorkloadManager) -> Snapshot {
    manager.snapshot()
}

/// Has `gate` asked before each thread is started, so that a test can play an OS that refuses.
/// The manager then publishes no metrics, which would ask for threads of their own.
pub fn with_thread_gate(mut builder: Builder, gate: ThreadGate) -> Builder {
    builder.spawner.gate = Some(gate);
    builder.plugs = (builder.plugs.0, None);
    builder
}

/// Builds as if `metrics`, `tracing` and `tokio` were off, so that a benchmark can price them.
pub fn without_integrations(mut builder: Builder) -> Builder {
    builder.plugs = Default::default();
    builder
}

/// Sets how the manager differs from the usual, for a test.
pub fn with_testing(mut builder: Builder, testing: Testing) -> Builder {
    builder.testing = testing;
    builder
}

/// How many closures have come through the inboxes, so that a test can tell that they were used.
pub fn arrivals(manager: &WorkloadManager) -> u64 {
    manager.scheduler.arrivals()
}
