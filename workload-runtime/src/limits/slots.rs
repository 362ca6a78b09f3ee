//! Limits on what runs at once: a partition's slots, fixed or elastic, and a tenant's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::FinishedRun;
use crate::config::{ElasticPlan, WorkloadPlan};
use crate::contain;
use crate::control::elastic::{Bounds, ElasticLimit, LimitAlgorithm};
use crate::error::Limit;
use crate::judgement::Downstream;

/// The slots in use, and their number.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub(crate) in_use: usize,
    pub(crate) limit: usize,
}

pub(super) struct PartitionSlots {
    in_use: usize,
    limit: usize,
    elastic: Option<Box<ElasticLimit>>,
}

/// A user's algorithm that has been replaced, and what it did.
pub(super) struct Fault(pub(super) String, pub(super) Box<dyn LimitAlgorithm>);

impl PartitionSlots {
    /// It has none until it is tuned.
    pub(super) fn new(plan: &WorkloadPlan, algorithm: Option<Box<dyn LimitAlgorithm>>) -> Self {
        let elastic = plan.elastic.as_ref().map(|plan| {
            // While it is paused, the plan says nothing of its bounds.
            let max = if plan.max == 0 { usize::MAX } else { plan.max };
            let bounds = Bounds::new(plan.min, max, plan.target_latency);
            Box::new(ElasticLimit::new(bounds, plan.initial, algorithm))
        });
        Self { in_use: 0, limit: 0, elastic }
    }

    pub(super) fn tune(&mut self, plan: &WorkloadPlan, default_limit: usize) {
        self.limit = match (&plan.elastic, &mut self.elastic) {
            // A pause leaves what the limit has learnt.
            (Some(ElasticPlan { max: 0, .. }), _) => 0,
            (Some(plan), Some(elastic)) => {
                elastic.set_bounds(Bounds::new(plan.min, plan.max, plan.target_latency));
                elastic.limit()
            }
            _ => plan.max_concurrent.unwrap_or(default_limit),
        };
    }

    #[inline]
    pub(super) fn get(&self) -> Slots {
        Slots { in_use: self.in_use, limit: self.limit }
    }

    /// Whether its elastic limit can do without hearing that a run which starts now has succeeded. One that is alone,
    /// far below the limit, says nothing of load.
    #[inline(always)]
    pub(super) fn may_miss_success(&self) -> bool {
        const FAR: usize = 4;
        self.in_use == 0
            && self.limit >= FAR
            && self.elastic.as_ref().is_none_or(|it| !it.counts_successes())
    }

    pub(super) fn found_level(&self) -> Option<f64> {
        self.elastic.as_ref()?.found_level()
    }

    pub(super) fn elastic(&mut self) -> Option<&mut ElasticLimit> {
        self.elastic.as_deref_mut()
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Result<(), Limit> {
        match *self {
            Self { in_use, limit, .. } if in_use < limit => Ok(()),
            Self { limit: limit @ 1.., elastic: Some(_), .. } => Err(Limit::ElasticSlots(limit)),
            Self { limit, .. } => Err(Limit::WorkloadSlots(limit)),
        }
    }

    #[inline(always)]
    pub(super) fn count(&mut self, change: isize) {
        self.in_use = self.in_use.wrapping_add_signed(change);
    }

    /// `ended` is counted from the Unix epoch. While a host answers that it finds its own limits, this one stands at
    /// its most. It would only hold back calls that the host serves.
    pub(super) fn learn(&mut self, run: &FinishedRun, ended: Duration) -> Option<Fault> {
        let Self { in_use, limit: limit @ 1.., elastic: Some(elastic) } = self else { return None };
        let is_adaptive = matches!(
            run.report.downstream,
            Downstream::ServedAdaptively | Downstream::FailedAdaptively
        );
        if is_adaptive && elastic.goes_by_load() {
            *limit = elastic.most();
            return None;
        }
        let latency = Duration::from_nanos(run.ended - run.started);
        let outcome = run.report.judgement().outcome();
        let record = || elastic.record(ended, latency, outcome, *in_use, in_use >= limit);
        let fault = contain::pure(record).err().map(|it| Fault(it, elastic.replace_with_default()));
        *limit = elastic.limit();
        fault
    }
}

/// A `Fair` pipeline's `max_per_tenant`.
#[derive(Default)]
pub(super) struct TenantSlots {
    /// Names are untrusted input, hence the keyed hasher.
    in_use: HashMap<Arc<str>, usize>,
}

impl TenantSlots {
    pub(super) fn check(
        &self,
        tenant: Option<&Arc<str>>,
        limit: Option<usize>,
    ) -> Result<(), Limit> {
        let is_full =
            |limit: &usize| tenant.is_some_and(|it| self.in_use.get(it).unwrap_or(&0) >= limit);
        limit.filter(is_full).map_or(Ok(()), |limit| Err(Limit::TenantSlots(limit)))
    }

    pub(super) fn acquire(&mut self, tenant: Option<&Arc<str>>) {
        if let Some(tenant) = tenant {
            *self.in_use.entry(Arc::clone(tenant)).or_default() += 1;
        }
    }

    pub(super) fn release(&mut self, tenant: Option<&Arc<str>>) {
        if let Some((tenant, count @ 2..)) = tenant.and_then(|it| self.in_use.remove_entry(it)) {
            self.in_use.insert(tenant, count - 1);
        }
    }
}

/// How many partitions have over 0, over 1, ... slots in use. None of the counts is 0.
#[derive(Default)]
pub(super) struct Fullest(Vec<usize>);

impl Fullest {
    /// The most that any partition has in use.
    pub(super) fn in_use(&self) -> usize {
        self.0.len()
    }

    /// A partition has gone up from so many slots, or down to so many.
    #[inline(never)]
    pub(super) fn count(&mut self, in_use: usize, change: isize) {
        self.0.resize(self.0.len().max(in_use + 1), 0);
        self.0[in_use] = self.0[in_use].wrapping_add_signed(change);
        self.0.pop_if(|count| *count == 0);
    }
}
