//! What the code on this thread runs inside of: a manager, a call, and work that holds a slot.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::num::NonZeroU64;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use pin_project_lite::pin_project;

use super::{Scheduler, SchedulerRef};
use crate::admission::Submission;
use crate::call::CallContext;
use crate::config::{Lane, PipelineId};
use crate::judgement::{Downstream, Judgement, Outcome, RunReport};
use crate::sync::per_thread;
use crate::task::{Holder, Lineage, Runnable, WorkId};

const EMPTY: ManuallyDrop<Vec<Frame>> = ManuallyDrop::new(Vec::new());

per_thread! {
    /// Innermost last. No user code runs while it is taken out. With no destructor, using it needs no check.
    static STACK: Cell<ManuallyDrop<Vec<Frame>>> = Cell::new(EMPTY);
}

per_thread! {
    static FREES_STACK: FreeStack = FreeStack;
}

struct FreeStack;

impl Drop for FreeStack {
    fn drop(&mut self) {
        let _ = STACK.try_with(|stack| ManuallyDrop::into_inner(stack.replace(EMPTY)));
    }
}

#[derive(Default)]
pub(super) struct Frame {
    /// `None` keeps the manager of the frame below.
    pub(super) scheduler: Option<SchedulerRef>,
    /// With what it inherits already applied.
    pub(super) call: CallContext,
    /// A future's time-out, by its scheduler's clock. It joins the context only when that is read, which is seldom.
    pub(super) times_out_at: Option<NonZeroU64>,
    pub(super) role: Role,
    pub(super) report: RunReport,
    /// What runs here is no part of the work that happens to be below it.
    pub(super) stands_alone: bool,
}

#[derive(Default)]
pub(super) enum Role {
    #[default]
    Scope,
    /// The bottom of a worker's stack.
    Worker(Lane),
    /// A handler or listener, which borrows nothing from the work below it.
    Callback,
    /// Work that is run by the code below it, which therefore waits for it.
    Future(Holder),
    /// A closure. Its task, if it has one, knows who waits for it.
    Closure(Holder, Option<Arc<dyn Runnable>>),
}

#[inline(always)]
fn with_stack<R>(read: impl FnOnce(&mut Vec<Frame>) -> R) -> R {
    let mut stack = STACK.try_with(|it| it.replace(EMPTY)).unwrap_or(EMPTY);
    let result = read(&mut stack);
    let _ = STACK.try_with(|it| it.set(stack));
    result
}

/// With room made first, the frame is written in place.
#[inline(always)]
fn push(frame: impl FnOnce() -> Frame) {
    #[cold]
    fn with_room(mut stack: Vec<Frame>) -> Vec<Frame> {
        let _unless_the_thread_is_ending = FREES_STACK.try_with(|_| ());
        stack.reserve(1);
        stack
    }
    with_stack(
        #[inline(always)]
        |stack| {
            while stack.len() == stack.capacity() {
                *stack = with_room(mem::take(stack));
            }
            stack.push(frame());
        },
    );
}

/// A manager and a call's context, kept between the steps that are taken in them.
#[derive(Default)]
pub struct Scope {
    pub(super) scheduler: Option<SchedulerRef>,
    pub(super) call: CallContext,
}

impl Scope {
    #[inline]
    pub(crate) fn of_manager(scheduler: SchedulerRef) -> Self {
        Self { scheduler: Some(scheduler), call: current_call() }
    }

    /// Says whether the code on this thread runs in anything.
    #[inline(always)]
    pub(super) fn inherit_call(&mut self) -> bool {
        with_stack(
            #[inline(always)]
            |stack| stack.last().map(|top| self.inherit_from(top)).is_some(),
        )
    }

    #[inline(never)]
    fn inherit_from(&mut self, outer: &Frame) {
        self.call = self.call.inside(&outer.call());
    }

    /// Makes them current for one step.
    #[inline(always)]
    pub fn enter<R>(&mut self, step: impl FnOnce() -> R) -> R {
        self.enter_as(None, None, &mut RunReport::default(), step)
    }

    /// The same, for a step of a future that may hold a slot. It is moved to the stack and back, not copied.
    #[inline(always)]
    pub(super) fn enter_as<R>(
        &mut self,
        future: Option<WorkId>,
        times_out_at: Option<NonZeroU64>,
        report: &mut RunReport,
        step: impl FnOnce() -> R,
    ) -> R {
        struct Leave<'a>(&'a mut Scope, &'a mut RunReport);
        impl Drop for Leave<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                with_stack(|stack| {
                    let Some(Frame { scheduler, call, role, report, .. }) = stack.pop() else {
                        return;
                    };
                    *self.1 = report;
                    // Neither holds anything, so the code to drop them can be spared.
                    mem::forget((mem::replace(self.0, Scope { scheduler, call }), role));
                });
            }
        }
        push(
            #[inline(always)]
            || {
                let (Self { scheduler, call }, report) = (mem::take(self), *report);
                let role =
                    future.map_or(Role::Scope, |id| Role::Future(Holder { id, closure: None }));
                Frame { scheduler, call, times_out_at, role, report, stands_alone: false }
            },
        );
        let _leave = Leave(self, report);
        step()
    }
}

impl Frame {
    #[inline]
    fn call(&self) -> Cow<'_, CallContext> {
        match self.times_out_at.zip(self.scheduler.as_ref()) {
            Some((due, scheduler)) => {
                Cow::Owned(self.call.ending_by(scheduler.clock.instant_at(due.get())))
            }
            None => Cow::Borrowed(&self.call),
        }
    }

    #[inline(always)]
    pub(super) fn of_work(scheduler: Option<SchedulerRef>, call: CallContext, role: Role) -> Self {
        Self {
            scheduler,
            call,
            times_out_at: None,
            role,
            report: RunReport::default(),
            stands_alone: false,
        }
    }

    pub(super) fn of_worker(scheduler: &Arc<Scheduler>, lane: Lane) -> Self {
        Self { scheduler: Some(scheduler.share()), role: Role::Worker(lane), ..Self::default() }
    }

    pub(super) fn alone(scheduler: &Arc<Scheduler>) -> Self {
        Self { scheduler: Some(scheduler.share()), stands_alone: true, ..Self::default() }
    }

    pub(super) fn callback(scheduler: &Arc<Scheduler>) -> Self {
        Self { role: Role::Callback, ..Self::alone(scheduler) }
    }

    /// Runs `body` with this frame on the stack. Also gives what that has reported.
    #[inline(always)]
    pub(super) fn enter<R>(self, body: impl FnOnce() -> R) -> (R, RunReport) {
        Self::enter_new(|| self, body)
    }

    /// The same for a frame that is yet to be made, which spares copying it.
    #[inline(always)]
    pub(super) fn enter_new<R>(
        frame: impl FnOnce() -> Self,
        body: impl FnOnce() -> R,
    ) -> (R, RunReport) {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                with_stack(Vec::pop);
            }
        }
        push(frame);
        let (on_unwind, result) = (Leave, body());
        mem::forget(on_unwind);
        // Whoever has made the frame still has its scheduler and its task, so dropping it runs no user's code.
        let Some(Self { scheduler, call, role, report, .. }) = with_stack(Vec::pop) else {
            return (result, RunReport::default());
        };
        let task = if let Role::Closure(_, task) = role { task } else { None };
        drop(scheduler);
        drop(call);
        drop(task);
        (result, report)
    }
}

/// The frames of the work that is running, innermost first.
fn own_frames(stack: &mut [Frame]) -> impl Iterator<Item = &mut Frame> {
    let floor = stack.iter().rposition(|frame| frame.stands_alone).unwrap_or(0);
    stack[floor..].iter_mut().rev()
}

fn scheduler_of(stack: &[Frame]) -> Option<&SchedulerRef> {
    stack.iter().rev().find_map(|frame| frame.scheduler.as_ref())
}

#[inline]
pub(crate) fn current_scheduler() -> Option<SchedulerRef> {
    with_stack(|stack| scheduler_of(stack).cloned())
}

#[inline]
fn current_call() -> CallContext {
    with_stack(|stack| stack.last().map(|frame| frame.call().into_owned()).unwrap_or_default())
}

fn owns(scheduler: &Scheduler, stack: &[Frame]) -> bool {
    scheduler_of(stack).is_some_and(|it| std::ptr::eq(&****it, scheduler))
}

/// Gives a submission the context of the code on this thread, and the holders that it runs in.
#[inline]
pub(super) fn inherit(scheduler: &Scheduler, submission: &mut Submission) {
    with_stack(|stack| {
        if !stack.is_empty() {
            inherit_from(scheduler, stack, submission);
        }
    });
}

fn inherit_from(scheduler: &Scheduler, stack: &[Frame], submission: &mut Submission) {
    submission.call = submission.call.inside(&stack[stack.len() - 1].call());
    submission.lineage = lineage(scheduler, stack);
}

pub(super) fn current_lineage(scheduler: &Scheduler) -> Lineage {
    with_stack(|stack| lineage(scheduler, stack))
}

fn lineage(scheduler: &Scheduler, stack: &[Frame]) -> Lineage {
    let mut lineage = Lineage::default();
    for (depth, frame) in stack.iter().enumerate().rev() {
        let is_ours = || owns(scheduler, &stack[..=depth]);
        match &frame.role {
            Role::Future(id) if is_ours() => lineage.holders.push(*id),
            // Whatever is below a closure that runs inline cannot go on before it ends.
            Role::Closure(id, _) if scheduler.is_inline && is_ours() => lineage.holders.push(*id),
            Role::Closure(id, task) if is_ours() => {
                lineage.holders.push(*id);
                lineage.task.clone_from(task);
                break;
            }
            Role::Closure(..) | Role::Callback => break,
            _ => {}
        }
    }
    lineage
}

pub(crate) fn innermost_holder(scheduler: &Scheduler) -> Option<Holder> {
    with_stack(|stack| {
        stack.last()?;
        lineage(scheduler, stack).holders.first().copied()
    })
}

/// Whether the code on this thread is part of work that holds a slot of the pipeline.
pub(crate) fn runs_in(scheduler: &Scheduler, pipeline: PipelineId) -> bool {
    let is_in_it = |holder: &Holder| holder.id.pipeline == pipeline;
    with_stack(|stack| !stack.is_empty() && lineage(scheduler, stack).holders.iter().any(is_in_it))
}

pub(super) fn is_worker_of(scheduler: &Scheduler, lane: Lane) -> bool {
    with_stack(|stack| {
        matches!(stack.first(), Some(Frame { role: Role::Worker(own), .. }) if *own == lane)
            && owns(scheduler, &stack[..1])
    })
}

impl CallContext {
    /// The context that work submitted from here would inherit.
    pub fn current() -> Self {
        current_call()
    }

    /// Sets the deadline to this long from now, by the current manager's clock.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        match now().checked_add(timeout) {
            Some(deadline) => self.with_deadline(deadline),
            None => self,
        }
    }

    /// Applies the context to all that `body` submits, annotated functions included.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        Scope { scheduler: None, call: self.inside(&current_call()) }.enter(body)
    }

    /// Applies the context to all that the future submits, wherever it is polled.
    pub fn scope_future<F: IntoFuture>(&self, future: F) -> Scoped<F::IntoFuture> {
        Scoped::new(None, self.inside(&current_call()), future.into_future())
    }
}

fn now() -> Instant {
    with_stack(|stack| scheduler_of(stack).map(|it| it.clock.instant()))
        .unwrap_or_else(Instant::now)
}

/// How long the current call has until its deadline, if it has one.
pub fn time_left() -> Option<Duration> {
    current_call().deadline().map(|deadline| deadline.saturating_duration_since(now()))
}

/// Whether nobody wants the running closure's result any more: its task has timed out, was cancelled or
/// was dropped while awaited, or the call's deadline has passed. Long work can ask, and stop early.
pub fn caller_is_gone() -> bool {
    let task = with_stack(|stack| {
        own_frames(stack).find_map(|frame| match &frame.role {
            Role::Closure(_, task) => Some(task.clone()),
            _ => None,
        })
    });
    task.flatten().is_some_and(|task| task.caller_is_gone()) || time_left() == Some(Duration::ZERO)
}

/// Tells an elastic limit and a breaker how the work that calls this has gone. The last call counts.
///
/// Without it, an annotated function is judged by its result, a request in the HTTP layer by its
/// status, and other work that returns is a success.
pub fn report(outcome: Outcome) {
    with_report(|it| it.judgement = Some(Judgement::Is(outcome)));
}

/// Reports what a result implies, unless the work has said otherwise.
pub fn report_implied(judgement: Judgement) {
    with_report(|it| *it = it.or(judgement));
}

/// The same for a call through the client layer, which its host has served.
pub fn report_served(judgement: Judgement) {
    with_report(|it| (*it, it.downstream) = (it.or(judgement), Downstream::Served));
}

/// Says of a call through the client layer, after its judgement, that its host finds its own limits.
pub fn report_adaptive_host() {
    with_report(|it| {
        it.downstream = match it.downstream {
            Downstream::Served => Downstream::ServedAdaptively,
            _ => Downstream::FailedAdaptively,
        }
    });
}

/// Tells all the work that this runs in that one of our own services has refused a call.
pub fn report_refused() {
    with_stack(|stack| own_frames(stack).for_each(|it| it.report.downstream = Downstream::Refused));
}

fn with_report(change: impl FnOnce(&mut RunReport)) {
    let is_work = |frame: &&mut Frame| matches!(frame.role, Role::Future(_) | Role::Closure(..));
    with_stack(|stack| own_frames(stack).find(is_work).map(|it| change(&mut it.report)));
}

pin_project! {
    /// A future with a manager or a [`CallContext`] set while it is polled.
    #[must_use = "a future does nothing until it is awaited"]
    pub struct Scoped<F> {
        #[pin]
        future: F,
        scope: Scope,
        call: CallContext,
    }
}

impl<F> Scoped<F> {
    pub(crate) fn new(scheduler: Option<SchedulerRef>, call: CallContext, future: F) -> Self {
        Self { future, scope: Scope { scheduler, call: CallContext::new() }, call }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.scope.call = this.call.inside(&current_call());
        this.scope.enter(|| this.future.poll(cx))
    }
}

impl<F> fmt::Debug for Scoped<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scoped").field("call", &self.call).finish_non_exhaustive()
    }
}
