//! A call through the client layer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::call::{CallContext, CallParams};
use crate::config::Target;
use crate::fingerprint::{Fingerprint, Outbound, Refusing, Reply};
use crate::handle::{Address, Run, Workload};
use crate::name::PartitionName;
use crate::scheduler::{Slot, current_scheduler};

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
        let scheduler = current_scheduler().expect("a slot makes its manager the current one");
        scheduler.in_pipeline(pipeline, |it, s| it.hear(s, workload, &params, reply))
    }
}

impl fmt::Debug for OutboundCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundCall").finish_non_exhaustive()
    }
}
