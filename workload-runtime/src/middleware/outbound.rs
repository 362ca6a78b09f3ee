//! A call through the client layer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::call::{CallContext, CallParams};
use crate::config::Target;
use crate::fingerprint::{Fingerprint, Refusing, Reply};
use crate::handle::{Run, Workload};
use crate::name::PartitionName;
use crate::scheduler::{SchedulerRef, Slot};

/// A call to another service, in its host's partition unless the handle names one.
pub struct OutboundCall {
    scheduler: SchedulerRef,
    target: Target,
    params: CallParams,
}

impl OutboundCall {
    /// `fingerprint` is given the tenant too.
    pub fn new(workload: &Workload, host: PartitionName, mut fingerprint: Fingerprint) -> Self {
        let address = &workload.0;
        fingerprint.add("tenant", address.call.inside(&CallContext::current()).tenant());
        let mut params = address.params.clone().or_partition(host);
        params.fingerprint = Some(Arc::new(fingerprint));
        Self { scheduler: address.scheduler.share(), target: address.target, params }
    }

    /// What it was made with, and the tenant.
    pub fn fingerprint(&self) -> &Fingerprint {
        self.params.fingerprint.as_ref().expect("it has been made with one")
    }

    /// Whether the same workload's calls to this host go by the same limits.
    pub fn is_beside(&self, workload: &Workload, host: &PartitionName) -> bool {
        self.params.partition() == workload.0.params.partition().or(Some(host))
    }

    /// Makes the call, once it has a slot, by a deadline that is `within` this long at the latest.
    #[inline]
    pub fn run<F>(
        self,
        workload: &Workload,
        within: Option<Duration>,
        call: impl FnOnce(Self) -> F,
    ) -> Run<F> {
        let deadline = within.and_then(|time| self.scheduler.clock.instant().checked_add(time));
        let context =
            deadline.map_or_else(|| workload.0.call.clone(), |it| workload.0.call.ending_by(it));
        let slot =
            Slot::new(Arc::clone(&self.scheduler), self.target, context, self.params.clone());
        Run::in_slot(slot, call(self))
    }

    /// Takes in the reply. For a call that is running, `report_served` does that without a lock.
    pub fn hear(&self, reply: Reply) -> Refusing {
        let Self { scheduler, target, params } = self;
        scheduler.in_pipeline(target.pipeline, |it, s| it.hear(s, target.workload, params, reply))
    }
}

impl fmt::Debug for OutboundCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundCall").finish_non_exhaustive()
    }
}
