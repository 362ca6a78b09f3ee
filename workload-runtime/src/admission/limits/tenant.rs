//! A `Fair` pipeline's `max_per_tenant`.

use std::collections::HashMap;
use std::sync::Arc;

use super::limit::{Claim, Limit, Nested, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::{PipelinePlan, QueueDiscipline};
use crate::error::Obstacle;

pub(super) struct TenantSlots {
    /// Counted even with no limit, since a retuning may set one. Names are untrusted input, hence
    /// the keyed hasher.
    in_use: Option<HashMap<Arc<str>, usize>>,
    limit: Option<usize>,
}

impl TenantSlots {
    pub(super) fn limit(&self) -> Option<usize> {
        self.limit
    }
}

impl Limit for TenantSlots {
    const SCOPE: Scope = Scope::Tenant;
    const NESTED: Nested = Nested::Borrows;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let in_use = (plan.queue == QueueDiscipline::Fair).then(HashMap::new);
        Self { in_use, limit: plan.max_per_tenant }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.limit = plan.max_per_tenant;
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match (self.limit, claim.tenant, &self.in_use) {
            (Some(limit), Some(tenant), Some(in_use))
                if in_use.get(tenant).copied().unwrap_or(0) >= limit =>
            {
                Err(Obstacle::Tenant(limit))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        if let (Some(in_use), Some(tenant)) = (&mut self.in_use, claim.tenant) {
            *in_use.entry(Arc::clone(tenant)).or_default() += 1;
        }
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        if let (Some(in_use), Some(tenant)) = (&mut self.in_use, claim.tenant)
            && let Some((tenant, count @ 2..)) = in_use.remove_entry(tenant)
        {
            in_use.insert(tenant, count - 1);
        }
    }
}
