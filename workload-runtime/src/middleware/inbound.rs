//! From a request to a slot, a refusal or a free pass.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::admission::Kind;
use crate::call::{CallContext, CallParams};
use crate::clock::nanos;
use crate::config::{Form, Target};
use crate::error::{Cause, Error};
use crate::handle::{Run, Served};
use crate::judgement::Judgement;
use crate::manager::{Catalog, manager, with_current};
use crate::name::PartitionName;
use crate::report::{Incident, IncidentKind};
use crate::routing::{RequestType, RouteSet, unknown_methods};
use crate::scheduler::{Scope, Slot, current_scheduler, runs_in};

/// What a server does with a request.
pub enum Disposition {
    /// Serve it without a slot: it maps to nothing, or to a function that takes its own.
    Pass,
    /// The function that it maps to would refuse it. This has been counted.
    Refuse(Error),
    /// Serve it in a slot.
    Run(Destination),
}

/// The pipeline or workload that a request maps to.
pub struct Destination(Slot, Target);

impl Destination {
    /// Whether it or its pipeline has a `timeout`.
    pub fn has_timeout(&self) -> bool {
        let Self(slot, target) = self;
        Catalog::of(slot.scheduler()).read(|live| {
            let (pipeline, workload) = (live.plan.pipeline(*target), live.plan.workload(*target));
            pipeline.quotas.timeout.or(workload.quotas.timeout).is_some()
        })
    }

    /// Whether its limits are the adaptive layer's, and are enforced.
    pub fn is_adaptive(&self) -> bool {
        let Self(slot, target) = self;
        Catalog::of(slot.scheduler()).read(|live| {
            *target == live.plan.adaptive_pipeline && !live.plan.pipeline(*target).is_observed
        })
    }

    /// Runs `serve` there, once it has a slot.
    pub fn run<F>(self, serve: F) -> Run<F> {
        Run::in_slot(self.0, serve)
    }
}

/// What a server tells of a request, when it is asked.
pub trait Head {
    /// In any letter case.
    fn method(&self) -> &str;

    /// As the router sees it.
    fn path(&self) -> &str;

    /// Its cost and partition.
    fn params(&self) -> CallParams;

    /// The name of its route, if unmapped requests go to the adaptive pipeline.
    fn adaptive_route(&self) -> Option<PartitionName>;
}

/// Routes a request in the current manager, with the current call's context.
pub fn admit(head: &impl Head) -> Disposition {
    with_current(|scheduler| {
        let request = RequestType::http(head.method(), head.path());
        let (mapped, default, adaptive) = Catalog::of(scheduler).read(|live| {
            let with_form = |target| (target, live.plan.workload(target).form);
            let default = live.plan.default_pipeline;
            (live.router.find_mapped(&request).map(with_form), default, live.plan.adaptive_pipeline)
        });
        let run_in = |target, mut params: CallParams| {
            params.is_request = true;
            let slot = Slot::new(scheduler.share(), target, CallContext::new(), params);
            Disposition::Run(Destination(slot, target))
        };
        let Some((target, form)) = mapped else {
            return match (head.adaptive_route(), default) {
                // An outer layer has admitted it. Its slot there may be the one that it would wait for.
                (Some(_), _) if runs_in(scheduler, adaptive.pipeline) => Disposition::Pass,
                (Some(route), _) => run_in(adaptive, head.params().or_partition(route)),
                (None, Some(default)) => run_in(default, head.params()),
                (None, None) => Disposition::Pass,
            };
        };
        let kind = match form {
            Form::Closure => Kind::Closure,
            Form::Future => Kind::Future,
            Form::Type => return run_in(target, head.params()),
        };
        let submission = scheduler.submission(target, &CallContext::new());
        scheduler.refuse_early(&submission, kind).map_or(Disposition::Pass, Disposition::Refuse)
    })
}

/// Reports what would make a layer with these exemptions useless in the current manager.
pub fn check_layer(exempt: &RouteSet, is_adaptive: bool) {
    with_current(|scheduler| {
        if !is_adaptive && !Catalog::of(scheduler).read(|live| live.router.maps_http()) {
            let message = "a WorkloadLayer limits nothing, since no route is mapped and there is \
                           no default pipeline; map routes, or mark a pipeline `default`, or call \
                           `.adaptive()`";
            scheduler.report(Incident::new(IncidentKind::Misconfigured, message.to_owned()));
        }
        if let Some(incident) = unknown_methods(exempt.routes().map(|it| (it, &"exempt" as _))) {
            scheduler.report(incident);
        }
    });
}

/// The manager and the call's context that are current, so that a response and then its body are made in them.
#[inline]
pub fn current_scope() -> Scope {
    Scope::of_manager(current_scheduler().unwrap_or_else(|| manager().scheduler.share()))
}

/// Polls a request's `Run`. `judge` says what is wrong with its response, if anything.
#[inline(always)]
pub fn poll_request<F: Future>(
    run: Pin<&mut Run<F>>,
    cx: &mut Context<'_>,
    keeps_slot: bool,
    judge: impl FnOnce(&F::Output) -> Option<Judgement>,
) -> Poll<Result<Served<F::Output>, Error>> {
    run.poll_request(cx, keeps_slot, judge)
}

/// The future of a `Run` that has no slot yet.
pub fn unstarted<F>(run: Pin<&mut Run<F>>) -> Option<Pin<&mut F>> {
    run.unstarted()
}

/// Whether a `Run` has its slot, and has just yielded so that its executor gets a turn.
pub fn is_taking_turn<F>(run: &Run<F>) -> bool {
    run.is_taking_turn()
}

/// Rejects a request that is in the queue, because its body cannot be kept meanwhile.
pub fn reject_body<F>(run: Pin<&mut Run<F>>, max_bytes: usize) {
    run.reject(Cause::BodiesWaiting { max_bytes });
}

/// The same error, for a request whose handler has work in a queue.
pub fn body_error(max_bytes: usize) -> Error {
    Error::of_request(Cause::BodiesWaiting { max_bytes })
}

/// Rejects a request that is in the queue once all that it waits for has stood still for so long, since its
/// unread body may be why.
pub fn reject_if_stalled<F>(run: Pin<&mut Run<F>>, patience: Duration) {
    run.reject_if_stalled(nanos(patience));
}

/// Whether it is the call's own deadline that has passed, rather than a pipeline's patience.
pub fn is_past_deadline(error: &Error) -> bool {
    error.is_past_deadline()
}
