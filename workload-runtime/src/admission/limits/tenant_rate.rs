//! A pipeline's `rate_per_tenant`. Only the tenants that owe something are remembered.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use workload_options::Key;

use super::limit::{Ahead, Claim, Limit, Scope, Surroundings};
use super::rate::{CATCH_UP, Pace, PaidUntil};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::error::Obstacle;

/// While this many tenants owe, all others share one rate.
const MOST: usize = 100_000;

#[derive(Default)]
pub(super) struct TenantRates {
    pace: Option<Pace>,
    /// Names are untrusted input, hence the keyed hasher.
    owing: HashMap<Arc<str>, PaidUntil>,
    by_time: BTreeSet<(PaidUntil, Arc<str>)>,
    others: PaidUntil,
}

impl TenantRates {
    fn is_full(&self, now: Nanos) -> bool {
        self.owing.len() >= MOST && self.by_time.first().is_some_and(|it| it.0.is_owing(now))
    }

    fn paid_by(&self, tenant: &str, now: Nanos) -> PaidUntil {
        // It may be among those who have run up the shared debt.
        let shared = if self.others.is_owing(now) { self.others } else { PaidUntil::default() };
        self.owing.get(tenant).copied().unwrap_or(shared)
    }
}

impl Limit for TenantRates {
    const SCOPE: Scope = Scope::Tenant;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let mut rates = Self::default();
        rates.tune(plan, 0);
        rates
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        let new = plan.rate_per_tenant.map(|rate| Pace::new(rate, plan.quotas.burst));
        let Some(old) = std::mem::replace(&mut self.pace, new).filter(|old| Some(*old) != new)
        else {
            return;
        };
        for paid in self.owing.values_mut().chain([&mut self.others]) {
            *paid = old.convert(*paid, new, now);
        }
        self.owing.retain(|_, paid| paid.is_owing(now));
        self.by_time = self.owing.iter().map(|(name, paid)| (*paid, Arc::clone(name))).collect();
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        match self.room_at(claim, Ahead::default(), now) {
            Some((at, obstacle)) if at > now => Err(obstacle),
            _ => Ok(()),
        }
    }

    #[inline]
    fn room_at(&self, claim: Claim<'_>, ahead: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        let (pace, paid) = (self.pace?, self.paid_by(claim.tenant?, now));
        Some((pace.room_at(paid, ahead.calls, now), pace.obstacle(Key::RatePerTenant)))
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        let Some((pace, tenant)) = self.pace.zip(claim.tenant) else { return };
        let paid = pace.charge(self.paid_by(tenant, now), 1, claim.since, now);
        if self.is_full(now) && !self.owing.contains_key(tenant) {
            self.others = paid;
            return;
        }
        if let Some(old) = self.owing.insert(Arc::clone(tenant), paid) {
            self.by_time.remove(&(old, Arc::clone(tenant)));
        }
        self.by_time.insert((paid, Arc::clone(tenant)));
        // Work that has waited may yet be charged from a moment ago, so a debt is kept that much longer.
        let forgiven = if self.owing.len() > MOST { now } else { now.saturating_sub(CATCH_UP) };
        for _ in 0..2 {
            if self.by_time.first().is_some_and(|(paid, _)| !paid.is_owing(forgiven)) {
                self.by_time.pop_first().map(|(_, name)| self.owing.remove(&name));
            }
        }
    }
}
