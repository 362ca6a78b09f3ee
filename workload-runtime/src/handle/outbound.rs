//! A call through the client layer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Address, Run, Workload};
use crate::call::CallContext;
use crate::outbound::{Fingerprint, Refusing, Reply};

/// A call to another service, in its host's partition unless the handle names one.
#[derive(Clone)]
pub struct OutboundCall(Address);

impl OutboundCall {
    /// `fingerprint` is given the tenant too.
    pub fn new(workload: &Workload, host: &str, mut fingerprint: Fingerprint) -> Self {
        let mut address = workload.0.clone();
        fingerprint.add("tenant", address.call.inside(&CallContext::current()).tenant());
        address.terms = address.terms.or_partition(host.into());
        address.terms.fingerprint = Some(Arc::new(fingerprint));
        Self(address)
    }

    /// Gives it a deadline, unless it has an earlier one.
    #[must_use]
    pub fn within(mut self, time: Duration) -> Self {
        if let Some(deadline) = self.0.scheduler.clock.instant().checked_add(time) {
            self.0.call = self.0.call.ending_by(deadline);
        }
        self
    }

    /// Whether they go by the same limits.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.0.terms.partition() == other.0.terms.partition()
    }

    /// Makes the call, once it has a slot.
    pub fn run<F>(&self, call: F) -> Run<F> {
        Run::in_slot(self.0.slot(), call)
    }

    /// Takes in the reply.
    pub fn hear(&self, reply: Reply) -> Refusing {
        let Address { scheduler, target, terms, .. } = &self.0;
        scheduler.in_pipeline(target.pipeline, |it, s| it.hear(s, target.workload, terms, reply))
    }
}

impl fmt::Debug for OutboundCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboundCall").finish_non_exhaustive()
    }
}
