//! From a request to a slot, a refusal or a free pass.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::admission::Kind;
use crate::call::CallContext;
use crate::config::{Form, Target};
use crate::error::Error;
use crate::handle::{Permit, Run};
use crate::incident::{Incident, IncidentKind};
use crate::manager::{Catalog, with_current};
use crate::routing::{RequestType, RouteSet, unknown_methods};
use crate::scheduler::{Frame, SchedulerRef};

/// What a server does with a request.
pub enum Admission {
    /// Serve it without a slot: it maps to nothing, or to a function that takes its own.
    Pass,
    /// The function that it maps to would refuse it. This has been counted.
    Refuse(Error),
    /// Serve it in a slot.
    Run(Destination),
}

/// The pipeline or workload that a request maps to.
pub struct Destination(SchedulerRef, Target);

impl Destination {
    /// Runs `serve` there, once it has a slot.
    pub fn run<F>(self, serve: F) -> Run<F> {
        Run::at(self.0, self.1, CallContext::new(), serve)
    }
}

/// Routes a request in the current manager, with the current call's context.
pub fn admit(method: &str, path: &str) -> Admission {
    with_current(|scheduler| {
        let found = Catalog::of(scheduler).read(|live| {
            let target = live.router.find(&RequestType::http(method, path))?;
            Some((target, live.plan.workload(target).form))
        });
        let Some((target, form)) = found else { return Admission::Pass };
        let kind = match form {
            Form::Closure => Kind::Closure,
            Form::Future => Kind::Future,
            Form::Type => return Admission::Run(Destination(scheduler.share(), target)),
        };
        let submission = scheduler.submission(target, &CallContext::new());
        scheduler.refuse_early(&submission, kind).map_or(Admission::Pass, Admission::Refuse)
    })
}

/// Reports what would make a layer with these exemptions useless in the current manager.
pub fn check_layer(exempt: &RouteSet) {
    with_current(|scheduler| {
        if !Catalog::of(scheduler).read(|live| live.router.maps_http()) {
            let message = "a WorkloadLayer limits nothing, since no route is mapped and there is \
                           no default pipeline; map routes, or mark a pipeline `default`";
            scheduler.report(Incident::new(IncidentKind::Misconfigured, message.to_owned()));
        }
        if let Some(incident) = unknown_methods(exempt.routes().map(|it| (it, &"exempt" as _))) {
            scheduler.report(incident);
        }
    });
}

/// A manager and a call's context, kept so that a response and then its body are made in them.
pub struct Scope(Frame);

impl Scope {
    /// Those that are current.
    pub fn current() -> Self {
        Self(with_current(Frame::of_manager))
    }

    /// Makes them current for one step.
    #[inline]
    pub fn enter<R>(&mut self, step: impl FnOnce() -> R) -> R {
        self.0.enter(step)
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
