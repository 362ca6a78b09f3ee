//! Demand over capacity.
//!
//! The capacity is what the tightest limit lets through. An elastic limit and the adaptive layer know theirs only once
//! they have found it. Observed limits say nothing of it, and a fleet's share follows the demand.

use super::Shared;
use crate::clock::{Nanos, seconds};
use crate::config::Quotas;
use crate::index::WorkloadIndex;
use crate::report::Demand;

/// Of a workload, or else of the pipeline. `threads` is the most that it can get, if its work is closures.
pub(super) fn load(
    p: &Shared,
    of: Option<WorkloadIndex>,
    threads: Option<usize>,
    now: Nanos,
) -> Option<f64> {
    measure(p, of, threads, now).map(|it| if p.counters.is_idle(now) { 0.0 } else { it })
}

fn measure(
    p: &Shared,
    of: Option<WorkloadIndex>,
    threads: Option<usize>,
    now: Nanos,
) -> Option<f64> {
    let plan = p.limits.plan();
    if plan.is_adaptive && of.is_none_or(|it| it == WorkloadIndex::DIRECT) {
        return p.limits.load_of_routes(seconds(now));
    }
    if plan.is_observed || plan.fleet.is_some() {
        return None;
    }
    let places = of.map_or(0..plan.workloads.len(), |it| it.get()..it.get() + 1);
    let (mut all, mut tightest, mut is_known) = (Demand::default(), 0.0_f64, true);
    for workload in places.map(WorkloadIndex::new) {
        let demand = p.counters.demand(workload, p.limits.running(Some(workload)) > 0, now);
        let Some(slots) = demand.slots else { continue };
        all = Demand {
            per_second: all.per_second + demand.per_second,
            slots: Some(all.slots.unwrap_or(0.0) + slots),
        };
        match of_workload(p, workload, demand) {
            Some(own) => tightest = tightest.max(own),
            None => is_known = false,
        }
    }
    let slots = p.limits.slots(None).limit.min(threads.unwrap_or(usize::MAX));
    let load = tightest.max(under(all, slots as f64, plan.quotas)?);
    // A limit that is exceeded is the tightest that matters, whatever the others are.
    (is_known || load >= 1.0).then_some(load)
}

fn of_workload(p: &Shared, workload: WorkloadIndex, demand: Demand) -> Option<f64> {
    let plan = &p.limits.plan().workloads[workload];
    match plan.elastic {
        _ if plan.is_observed || plan.fleet.is_some() => None,
        // Demand is not counted for each partition.
        _ if p.limits.is_split(workload) => None,
        Some(_) => under(demand, p.limits.found_level(workload)?, plan.quotas),
        None => under(demand, p.limits.slots(Some(workload)).limit as f64, plan.quotas),
    }
}

/// A pause has no capacity to compare with.
fn under(demand: Demand, slots: f64, quotas: Quotas) -> Option<f64> {
    let by_rate = quotas.rate.map_or(0.0, |it| demand.per_second / it.per_second());
    (slots > 0.0).then_some(by_rate.max(demand.slots? / slots))
}
