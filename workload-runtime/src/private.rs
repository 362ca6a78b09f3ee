//! What expansions and the `workload` crate need, and users do not.
//! None of it is covered by any promise of stability.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

pub use inventory;

use crate::call::CallContext;
pub use crate::call::CallParams;
pub use crate::chain::{Attempt, DownstreamWait, Progress, Retrier, Setback, TICKETS};
pub use crate::config::{Form, Purpose};
pub use crate::coop::Refusal;
use crate::error::Error;
pub use crate::fingerprint::{Fingerprint, Refusing, Reply};
use crate::handle::Run;
pub use crate::handle::{KeptSlot, Served};
pub use crate::hooks::{Attachments, Notice};
pub use crate::judgement::Judgement;
pub use crate::manager::Integration;
use crate::manager::with_current;
pub use crate::middleware::*;
pub use crate::name::PartitionName;
pub use crate::registry::{
    Index, MappingDef, MappingTarget, PipelineDef, PipelineType, Registration, Site, WorkloadDef,
    WorkloadType,
};
pub use crate::report::LogLimit;
use crate::retry::Attempting;
pub use crate::retry::Retries;
pub use crate::routing::{RouteSet, route_problem};
pub use crate::scheduler::{report_adaptive_host, report_implied, report_refused, report_served};
use crate::task::Task;
pub use crate::task::{Ambient, Carried};
pub use crate::waits::has_waited;

/// Tells the advice that this workload is a client in a chain, whether or not its hosts ever refuse.
pub fn note_client_in_chain(crate::Workload(address): &crate::Workload) {
    address.scheduler.in_pipeline(address.target.pipeline, |it, _| it.called_own_service());
}

/// Submits the body of an annotated function. `judge` says what is wrong with a result, if anything.
#[inline]
pub fn spawn<T: Send + 'static>(
    def: &'static WorkloadDef,
    params: CallParams,
    body: impl FnOnce() -> T + Send + 'static,
    judge: impl Fn(&T) -> Option<Judgement> + Send + 'static,
) -> Task<T> {
    with_current(|scheduler| {
        let mut submission = scheduler.submission(def.target_in(scheduler), &CallContext::new());
        submission.params = params;
        scheduler.spawn(&submission, move || judged(body(), &judge))
    })
}

/// The task of a plain function with `map_err`.
#[inline]
pub fn map_err<T, E>(task: Task<Result<T, E>>, convert: fn(Error) -> E) -> Task<T, E> {
    task.flatten(convert)
}

/// The parts of a `Result` that is written as an alias.
#[diagnostic::on_unimplemented(
    message = "`map_err` needs a function that returns a `Result`, not `{Self}`"
)]
pub trait Fallible {
    /// `T`.
    type Ok;
    /// `E`.
    type Err;
}

impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
    type Err = E;
}

/// The value of `cost = ...`.
#[diagnostic::on_unimplemented(
    message = "`cost` must be an integer, not `{Self}`",
    note = "write something like `cost = body.len()`, or convert it with `as u64`"
)]
pub trait Cost {
    /// A negative one is 0.
    fn into_cost(self) -> u64;
}

macro_rules! costs {
    ($($integer:ty)*) => {$(
        impl Cost for $integer {
            #[inline]
            fn into_cost(self) -> u64 {
                self.max(0).try_into().unwrap_or(u64::MAX)
            }
        }
    )*};
}

costs!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl<T: Cost + Copy> Cost for &T {
    fn into_cost(self) -> u64 {
        (*self).into_cost()
    }
}

/// The value of `partition = ...`.
pub fn partition(value: &(impl std::fmt::Display + ?Sized)) -> std::sync::Arc<str> {
    value.to_string().into()
}

/// Runs the body of an annotated async function, which that keeps in its own frame. The compiler gives up on
/// types that are 128 deep, and each wrapper around the body would count for each function in a chain of calls.
#[inline]
pub fn run<'a, F: Future, J: Fn(&F::Output) -> Option<Judgement> + Unpin>(
    def: &'static WorkloadDef,
    params: CallParams,
    body: Pin<&'a mut Option<F>>,
    judge: J,
) -> Run<Judged<'a, F, J>> {
    Run::in_current_manager(def, params, Judged { body, judge })
}

/// The same as [`run`], for one attempt at a function with `retry`.
pub fn attempt<
    'a,
    F: Future<Output: Repeatable>,
    J: Fn(&F::Output) -> Option<Judgement> + Unpin,
>(
    retries: &'a mut Retries,
    body: Pin<&'a mut Option<F>>,
    judge: J,
) -> Attempting<'a, Judged<'a, F, J>> {
    retries.run(Judged { body, judge })
}

/// The result of a function with `retry`.
#[diagnostic::on_unimplemented(
    message = "`retry` needs a function that returns a `Result`, not `{Self}`",
    note = "an `Err` is what says that an attempt has failed"
)]
pub trait Repeatable {}

impl<T, E> Repeatable for Result<T, E> {}

/// An argument of a function with `retry`, unless it is a reference.
#[diagnostic::on_unimplemented(
    message = "`retry` needs arguments that are references or `Clone`, and `{Self}` is neither",
    label = "each attempt needs its own copy of this",
    note = "take a reference or an `Arc`, or derive `Clone`"
)]
pub trait Argument {
    /// The copy for one attempt.
    fn for_attempt(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Argument for T {
    fn for_attempt(&self) -> Self {
        self.clone()
    }
}

#[inline]
fn judged<T>(result: T, judge: &impl Fn(&T) -> Option<Judgement>) -> T {
    if let Some(judgement) = judge(&result) {
        report_implied(judgement);
    }
    result
}

/// Judges a future's result while the slot is held, and drops the future with itself.
pub struct Judged<'a, F, J> {
    body: Pin<&'a mut Option<F>>,
    judge: J,
}

impl<F: Future, J: Fn(&F::Output) -> Option<Judgement> + Unpin> Future for Judged<'_, F, J> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { body, judge } = self.get_mut();
        let body = body.as_mut().as_pin_mut().expect("it is there until this is dropped");
        Poll::Ready(judged(ready!(body.poll(cx)), judge))
    }
}

impl<F, J> Drop for Judged<'_, F, J> {
    #[inline]
    fn drop(&mut self) {
        self.body.set(None);
    }
}

/// With both traits in scope, `(&ResultProbe(&value)).failed()` says whether a value of any type is a
/// `Result::Err`: method look-up prefers the impl that needs no further reference.
pub struct ResultProbe<'a, T>(pub &'a T);

/// See [`ResultProbe`].
pub trait IsResult {
    /// Whether it is an `Err`.
    fn failed(&self) -> bool;
}

/// See [`ResultProbe`].
pub trait IsOther {
    /// Never.
    fn failed(&self) -> bool {
        false
    }
}

impl<T, E> IsResult for ResultProbe<'_, Result<T, E>> {
    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

impl<T> IsOther for &ResultProbe<'_, T> {}
