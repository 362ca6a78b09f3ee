//! What expansions, the `workload` crate and this project's tests need, and users do not.
//! None of it is covered by any promise of stability.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

pub use inventory;

use crate::call::CallContext;
pub use crate::config::Form;
use crate::error::Error;
pub use crate::handle::Permit;
use crate::handle::Run;
pub use crate::hooks::Notice;
pub use crate::incident::RateLimit;
use crate::lane::{Kind, Submission};
pub use crate::manager::Integration;
use crate::manager::{Builder, WorkloadManager, with_current};
pub use crate::os::ThreadGate;
pub use crate::registry::{
    Index, MappingDef, MappingTarget, PipelineDef, PipelineType, Registration, Site, WorkloadDef,
    WorkloadType,
};
use crate::routing::RequestType;
pub use crate::routing::route_problem;
pub use crate::snapshot::*;
use crate::task::Task;
pub use crate::task::{Ambient, Carried};

/// Submits the body of an annotated function.
#[inline]
pub fn spawn<T: Send + 'static>(
    def: &'static WorkloadDef,
    body: impl FnOnce() -> T + Send + 'static,
) -> Task<T> {
    with_current(|scheduler| {
        let submission = scheduler.submission(def.target_in(scheduler), &CallContext::new());
        scheduler.spawn(&submission, body)
    })
}

/// Runs the body of an annotated async function.
#[inline]
pub fn run<F: Future>(def: &'static WorkloadDef, body: F) -> Run<F> {
    Run::in_current_manager(def, body)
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

/// What a server does with a request.
pub enum Admission<F> {
    /// Serve it without a slot: it maps to nothing, or to a function that takes its own.
    Pass(F),
    /// The function that it maps to would refuse it. This has been counted.
    Refuse(Error),
    /// Serve it through this future.
    Run(Run<F>),
}

/// Routes a request that `serve` would answer, in `manager` or else the current one.
pub fn admit<F>(
    manager: Option<&WorkloadManager>,
    request: &RequestType<'_>,
    serve: impl FnOnce() -> F,
) -> Admission<F> {
    let admit = |scheduler: &Arc<crate::lane::Scheduler>| {
        let live = crate::manager::Catalog::of(scheduler).live.load();
        let found = live.router.find(request).map(|it| (it, live.plan.workload(it).form));
        drop(live);
        let Some((target, form)) = found else { return Admission::Pass(serve()) };
        let kind = match form {
            Form::Closure => Kind::Closure,
            Form::Future => Kind::Future,
            Form::Type => {
                let call = request.call.clone();
                return Admission::Run(Run::at(Arc::clone(scheduler), target, call, serve()));
            }
        };
        let submission: Submission = scheduler.submission(target, &request.call);
        let refusal = scheduler.lock(target.lane).refuse_early(&submission, kind);
        let Some(error) = refusal else { return Admission::Pass(serve()) };
        scheduler.hooks.notice(Notice::Refused(&error));
        Admission::Refuse(error)
    };
    match manager {
        Some(manager) => admit(&manager.scheduler),
        None => with_current(admit),
    }
}

/// Polls a `Run`, and at its end hands over the slot instead of giving it back.
pub fn poll_keeping_slot<F: Future>(
    run: Pin<&mut Run<F>>,
    cx: &mut Context<'_>,
) -> Poll<Result<(F::Output, Permit), Error>> {
    run.poll_keeping_slot(cx)
}

/// Whether it is the call's own deadline that has passed, rather than a pipeline's patience.
pub fn is_past_deadline(error: &Error) -> bool {
    error.is_past_deadline()
}

/// Everything about a manager at this moment.
pub fn snapshot(manager: &WorkloadManager) -> Snapshot {
    manager.snapshot()
}

/// Has `gate` asked before each thread is started, so that a test can play an OS that refuses.
pub fn with_thread_gate(mut builder: Builder, gate: ThreadGate) -> Builder {
    builder.spawner.gate = Some(gate);
    builder
}
