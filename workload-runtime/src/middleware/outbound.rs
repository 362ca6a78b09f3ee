//! A call through the client layer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Envelope;
use crate::call::{CallContext, CallParams};
use crate::chain::{Progress, ServiceKey, new_ticket};
use crate::config::Target;
use crate::fingerprint::{Fingerprint, Outbound, Refusing, Reply};
use crate::handle::{Address, Run, Workload};
use crate::manager::Catalog;
use crate::name::PartitionName;
use crate::report::{Incident, IncidentKind};
use crate::retry::{Retries, most_retries};
use crate::scheduler::{Slot, current_scheduler, time_left};

const IN_SLOT: &str = "a slot makes its manager the current one";

/// A call to another service, in its host's partition unless the handle names one.
pub struct OutboundCall {
    target: Target,
    call: Arc<Outbound>,
}

impl OutboundCall {
    /// `fingerprint` is given the tenant too.
    #[inline]
    pub fn new(workload: &Workload, host: PartitionName, mut fingerprint: Fingerprint) -> Self {
        let address = &workload.0;
        fingerprint.add("tenant", address.call.inside(&CallContext::current()).tenant());
        let partition = address.params.partition().cloned().unwrap_or(host);
        Self { target: address.target, call: Arc::new(Outbound { partition, fingerprint }) }
    }

    /// What it was made with, and the tenant.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.call.fingerprint
    }

    /// Whether the same workload's calls to this host go by the same limits.
    pub fn is_beside(&self, workload: &Workload, host: &PartitionName) -> bool {
        self.call.partition == *workload.0.params.partition().unwrap_or(host)
    }

    /// What it tells one of our own services. Call it inside the slot.
    pub fn envelope(&self) -> Envelope {
        let (call, scheduler) = (CallContext::current(), current_scheduler().expect(IN_SLOT));
        let (timeout, own_priority) = Catalog::of(&scheduler).read(|live| {
            let (pipeline, workload) =
                (live.plan.pipeline(self.target), live.plan.workload(self.target));
            (
                workload.quotas.timeout.into_iter().chain(pipeline.quotas.timeout).min(),
                workload.priority,
            )
        });
        Envelope {
            time_left: time_left(),
            timeout,
            priority: call.priority().or(Some(own_priority).filter(|it| *it != 0)),
            tenant: call.tenant_key().cloned(),
            ticket: Some(call.attempt().map_or_else(new_ticket, |it| it.ticket())),
            progress: call.attempt().map_or(Progress::New, |it| it.progress_at(self.service())),
        }
    }

    /// One of our own services has served it.
    pub fn note_served(&self) {
        CallContext::current().attempt().inspect(|it| it.served_by(self.service()));
    }

    /// Tells its host from those of other calls.
    pub fn service(&self) -> ServiceKey {
        ServiceKey::of((self.target.pipeline, self.target.workload, self.call.partition.text()))
    }

    /// The attempts at a call to this host, if the workload has `retry`.
    #[inline]
    pub fn retries(workload: &Workload, host: impl FnOnce() -> PartitionName) -> Option<Retries> {
        let address = &workload.0;
        Self::has_retry(workload)
            .then(|| Retries::of_handle(address, address.params.clone().or_partition(host())))
    }

    #[inline]
    fn has_retry(workload: &Workload) -> bool {
        most_retries(&workload.0.scheduler, workload.0.target) > 0
    }

    /// Reports a workload with `retry`, for a client that cannot repeat its requests.
    pub fn check_without_retry(workload: &Workload) {
        if Self::has_retry(workload) {
            let message = "has `retry`, but a tower client cannot repeat a request; put `retry` on the function that makes the call";
            Self::report_misconfigured(workload, message);
        }
    }

    /// The message follows the workload's name.
    pub fn report_misconfigured(workload: &Workload, message: &str) {
        let message = format!("the workload {:?} {message}", workload.name());
        workload.0.scheduler.report(Incident::new(IncidentKind::Misconfigured, message));
    }

    /// Makes the call, once it has a slot, by a deadline that is `within` this long at the latest.
    #[inline]
    pub fn run<F>(
        self,
        workload: &Workload,
        within: Option<Duration>,
        call: impl FnOnce(Self) -> F,
    ) -> Run<F> {
        let Address { scheduler, call: context, params, .. } = &workload.0;
        let deadline = within.and_then(|time| scheduler.clock.instant().checked_add(time));
        let context = deadline.map_or_else(|| context.clone(), |it| context.ending_by(it));
        let params = params.for_outbound(Arc::clone(&self.call));
        Run::in_slot(Slot::new(scheduler.share(), self.target, context, params), call(self))
    }

    /// Takes in the reply, inside the slot of a call of the same workload. For the call's own, `report_served` does
    /// that without a lock.
    pub fn hear(&self, reply: Reply) -> Refusing {
        let (Target { pipeline, workload }, params) =
            (self.target, CallParams::NONE.for_outbound(Arc::clone(&self.call)));
        let scheduler = current_scheduler().expect(IN_SLOT);
        scheduler.in_pipeline(pipeline, |it, s| it.hear(s, workload, &params, reply))
    }
}

impl fmt::Debug for OutboundCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundCall").finish_non_exhaustive()
    }
}
