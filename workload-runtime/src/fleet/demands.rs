//! The items of a pipeline whose limits a fleet shares: what they want, and until when they may use
//! their shares.

use super::lease::{Allowance, Recent, Resource, Usage, Watch};
use crate::clock::{Clock, Nanos, nanos};
use crate::config::{PipelinePlan, WhenFull};
use crate::index::WorkloadIndex;
use crate::limits::{Claim, Limits};
use crate::report::FleetStats;

pub(crate) struct Demands {
    items: Vec<ItemDemand>,
    /// The earliest of theirs.
    valid_until: Nanos,
}

struct ItemDemand {
    /// `None` is the pipeline.
    item: Option<WorkloadIndex>,
    recent: Recent,
    allowance: Allowance,
}

impl Demands {
    /// They start with no share of anything.
    pub(crate) fn new(plan: &PipelinePlan, limits: &mut Limits) -> Option<Box<Self>> {
        let items = Vec::from_iter(plan.fleet_items().map(|item| {
            let allowance = Allowance::nothing_of(&configured(plan, item));
            limits.follow_fleet(item, &allowance);
            ItemDemand { item, recent: Recent::default(), allowance }
        }));
        (!items.is_empty()).then(|| Box::new(Self { items, valid_until: Nanos::MAX }))
    }

    #[inline]
    pub(crate) fn arrived(&mut self, claim: &Claim<'_>, is_refused: bool, limits: &Limits) {
        for ItemDemand { item, recent, .. } in &mut self.items {
            if item.is_none_or(|workload| workload == claim.workload) {
                (recent.calls, recent.cost) = (recent.calls + 1, recent.cost + claim.cost as f64);
                recent.refused += usize::from(
                    is_refused && limits.in_use_of_share(*item) >= limits.slots(*item).limit,
                );
            }
        }
    }

    /// The arrival has been refused since it would not wait.
    pub(crate) fn tried(&mut self, claim: &Claim<'_>) {
        for ItemDemand { item, recent, .. } in &mut self.items {
            recent.was_tried |= item.is_none_or(|workload| workload == claim.workload);
        }
    }

    /// Says whether the leases must hear of a change.
    #[inline]
    pub(crate) fn have_news(
        &mut self,
        limits: &Limits,
        waiting: impl Fn(Option<WorkloadIndex>) -> usize,
    ) -> bool {
        let mut have_news = false;
        for ItemDemand { item, recent, allowance } in &mut self.items {
            let (in_use, waiting) = (limits.in_use_of_share(*item), waiting(*item));
            recent.peak = recent.peak.max(in_use + waiting);
            if allowance.watch.is_met(in_use, waiting, recent) {
                (allowance.watch, have_news) = (Watch::default(), true);
            }
        }
        have_news
    }

    pub(crate) fn stats(&self, of: Option<WorkloadIndex>) -> Option<FleetStats> {
        self.items.iter().find(|it| it.item == of).map(|it| it.allowance.stats)
    }

    /// Ends the first leases if they have run out, and says whether they had.
    #[inline]
    pub(crate) fn expire(&mut self, limits: &mut Limits, clock: &Clock) -> bool {
        if clock.tick().unwrap_or_else(|| clock.now()) < self.valid_until {
            return false;
        }
        for ItemDemand { item, allowance, .. } in &mut self.items {
            if allowance.valid_until <= self.valid_until {
                allowance.end();
                limits.follow_fleet(*item, allowance);
            }
        }
        self.note_validity();
        true
    }

    /// Reads an item, and puts what is decided into force. Says whether its figures have changed.
    pub(crate) fn renew(
        &mut self,
        item: Option<WorkloadIndex>,
        limits: &mut Limits,
        (waiting, waiting_cost): (usize, f64),
        decide: impl FnOnce(&Usage) -> Allowance,
    ) -> bool {
        let demand = self.items.iter_mut().find(|it| it.item == item).expect("the fleet has it");
        let (in_use, recent) = (limits.in_use_of_share(item), std::mem::take(&mut demand.recent));
        let mut usage =
            Usage { in_use, waiting, waiting_cost, recent, ..configured(limits.plan(), item) };
        limits.tell_fleet(item, &mut usage);
        let before = std::mem::replace(&mut demand.allowance, decide(&usage));
        limits.follow_fleet(item, &demand.allowance);
        let has_changed = before.stats != demand.allowance.stats;
        self.note_validity();
        has_changed
    }

    fn note_validity(&mut self) {
        self.valid_until =
            self.items.iter().map(|it| it.allowance.valid_until).fold(Nanos::MAX, Nanos::min);
    }
}

fn configured(plan: &PipelinePlan, item: Option<WorkloadIndex>) -> Usage {
    let (fleet, quotas) = plan.fleet_of(item).expect("`fleet` cannot be retuned");
    let max_wait = match plan.max_queue_depth {
        0 if plan.when_full != WhenFull::Block => 0,
        _ => plan.max_latency.map_or(Nanos::MAX, nanos),
    };
    let mut usage = Usage { floor: fleet.floor, max_wait, burst: quotas.burst, ..Usage::default() };
    usage.limits[Resource::Slots as usize] = fleet.slots.map(|slots| slots as f64);
    usage.limits[Resource::Rate as usize] = quotas.rate.map(|rate| rate.per_second());
    usage.limits[Resource::CostRate as usize] = quotas.cost_rate.map(|rate| rate.per_second());
    usage
}
