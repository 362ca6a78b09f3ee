//! A `Fair` pipeline's `max_per_tenant`.

use std::collections::HashMap;
use std::sync::Arc;

use super::limit::{Claim, Limit, LimitScope, Nested, Stated, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::Obstacle;
use crate::index::WorkloadIndex;

pub(super) struct TenantSlots {
    /// Names are untrusted input, hence the keyed hasher.
    in_use: HashMap<Arc<str>, usize>,
    limit: Option<usize>,
}

impl TenantSlots {
    pub(super) fn limit(&self) -> Option<usize> {
        self.limit
    }
}

impl Limit for TenantSlots {
    const SCOPE: LimitScope = LimitScope::Tenant;
    const NESTED: Nested = Nested::Borrows;
    const COUNTS_SLOTS: bool = true;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        Self { in_use: HashMap::new(), limit: plan.max_per_tenant }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.limit = plan.max_per_tenant;
    }

    fn applies_to(&self, _: WorkloadIndex, _: Stated) -> bool {
        self.limit.is_some()
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, _: Nanos) -> Result<(), Obstacle> {
        match self.limit.zip(claim.tenant) {
            Some((limit, tenant)) if self.in_use.get(tenant).copied().unwrap_or(0) >= limit => {
                Err(Obstacle::Tenant(limit))
            }
            _ => Ok(()),
        }
    }

    fn acquire(&mut self, claim: Claim<'_>, _: Nanos) {
        if let Some(tenant) = claim.tenant {
            *self.in_use.entry(Arc::clone(tenant)).or_default() += 1;
        }
    }

    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        if let Some((tenant, count @ 2..)) =
            claim.tenant.and_then(|it| self.in_use.remove_entry(it))
        {
            self.in_use.insert(tenant, count - 1);
        }
    }
}
