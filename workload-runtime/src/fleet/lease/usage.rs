//! What a pipeline tells an item's leases, and what they tell it.

use super::bucket::Bucket;
use crate::clock::Nanos;
use crate::report::FleetStats;

/// The limits of an item that a fleet can share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Slots,
    Elastic,
    Rate,
    CostRate,
}

impl Resource {
    pub(crate) const ALL: [Self; 4] = [Self::Slots, Self::Elastic, Self::Rate, Self::CostRate];
}

/// One reading of an item.
#[derive(Default)]
pub(crate) struct Usage {
    /// For each resource, in slots or in units a second.
    pub(crate) limits: [Option<f64>; 4],
    pub(crate) floor: usize,
    pub(crate) in_use: usize,
    pub(crate) waiting: usize,
    pub(crate) waiting_cost: f64,
    /// How long work may wait, which is 0 if there is no queue.
    pub(crate) max_wait: Nanos,
    pub(crate) burst: u32,
    /// Of calls, and of cost.
    pub(crate) buckets: [Bucket; 2],
    /// What its own experiments say that an elastic limit should be held at.
    pub(crate) level: Option<f64>,
    pub(crate) elastic_limit: usize,
    pub(crate) recent: Recent,
}

/// The part of a reading that is about one rate.
pub(super) struct RateUsage {
    pub(super) bucket: Bucket,
    pub(super) burst: f64,
    /// The waiting work: in calls, and in the rate's units.
    pub(super) calls: usize,
    pub(super) waiting: f64,
    pub(super) can_wait: bool,
    pub(super) was_tried: bool,
}

impl Usage {
    pub(super) fn of_rate(&self, resource: Resource) -> Option<RateUsage> {
        let (bucket, burst, waiting) = match resource {
            Resource::Slots | Resource::Elastic => return None,
            Resource::Rate => (self.buckets[0], self.burst.into(), self.waiting as f64),
            Resource::CostRate => (self.buckets[1], 1.0, self.waiting_cost),
        };
        let (can_wait, was_tried) = (self.max_wait > 0, self.recent.was_tried);
        Some(RateUsage { bucket, burst, calls: self.waiting, waiting, can_wait, was_tried })
    }
}

/// Since the last reading.
#[derive(Default)]
pub(crate) struct Recent {
    /// The most work that ran or waited.
    pub(crate) peak: usize,
    /// Arrivals that found no slot, and could not wait.
    pub(crate) refused: usize,
    /// Whether work was turned away that did not ask to wait.
    pub(crate) was_tried: bool,
    /// All arrivals, and their cost.
    pub(crate) calls: usize,
    pub(crate) cost: f64,
}

/// What an item may use. `None` is a limit that it does not have.
pub(crate) struct Allowance {
    pub(crate) slots: Option<usize>,
    /// Of calls, and of cost. Each takes the place of the one that was read.
    pub(crate) buckets: [Option<Bucket>; 2],
    /// The slots fall to nothing then.
    pub(crate) valid_until: Nanos,
    pub(crate) level: Option<f64>,
    /// What to add to this process's wall clock, in seconds, to get the fleet's.
    pub(crate) clock_offset: f64,
    pub(crate) watch: Watch,
    pub(crate) stats: FleetStats,
}

impl Default for Allowance {
    fn default() -> Self {
        let (slots, buckets, level, watch, stats) = Default::default();
        Self { slots, buckets, valid_until: Nanos::MAX, level, clock_offset: 0.0, watch, stats }
    }
}

impl Allowance {
    /// Work waits for the first answer.
    pub(crate) fn nothing_of(usage: &Usage) -> Self {
        let [slots, _, rates @ ..] = usage.limits;
        let buckets = rates.map(|limit| limit.map(|_| Bucket::default()));
        Self { slots: slots.map(|_| 0), buckets, ..Self::default() }
    }

    pub(crate) fn end(&mut self) {
        (self.slots, self.valid_until) = (self.slots.map(|_| 0), Nanos::MAX);
        self.buckets = [None; 2];
    }
}

/// The changes for which the leases must be woken. By default there are none.
#[derive(Clone, Copy)]
pub(crate) struct Watch {
    most_demand: usize,
    least_demand: usize,
    least_in_use: usize,
    most_waiting: usize,
    most_calls: usize,
}

impl Default for Watch {
    fn default() -> Self {
        let most = usize::MAX;
        Self {
            most_demand: most,
            least_demand: 0,
            least_in_use: 0,
            most_waiting: most,
            most_calls: most,
        }
    }
}

impl Watch {
    pub(super) fn demand_above(&mut self, most: usize) {
        self.most_demand = self.most_demand.min(most);
    }

    pub(super) fn demand_below(&mut self, least: usize) {
        self.least_demand = self.least_demand.max(least);
    }

    pub(super) fn in_use_below(&mut self, least: usize) {
        self.least_in_use = self.least_in_use.max(least);
    }

    pub(super) fn waiting_above(&mut self, most: usize) {
        self.most_waiting = self.most_waiting.min(most);
    }

    pub(super) fn calls_above(&mut self, most: usize) {
        self.most_calls = self.most_calls.min(most);
    }

    #[inline]
    pub(crate) fn is_met(&self, in_use: usize, waiting: usize, recent: &Recent) -> bool {
        in_use + waiting + recent.refused > self.most_demand
            || in_use + waiting < self.least_demand
            || in_use < self.least_in_use
            || waiting > self.most_waiting
            || recent.calls > self.most_calls
    }
}
