//! What a pipeline tells an item's leases, and what they tell it.

use crate::clock::Nanos;
use crate::stats::FleetStats;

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
    /// The calls and the cost that have started ahead of their rates.
    pub(crate) debts: [f64; 2],
    /// What its own experiments say that an elastic limit should be held at.
    pub(crate) level: Option<f64>,
    pub(crate) elastic_limit: usize,
    pub(crate) recent: Recent,
}

/// Since the last reading.
#[derive(Default)]
pub(crate) struct Recent {
    /// The most work that ran or waited.
    pub(crate) peak: usize,
    /// Arrivals that found no slot, and could not wait.
    pub(crate) refused: usize,
    /// All arrivals, and their cost.
    pub(crate) calls: usize,
    pub(crate) cost: f64,
}

/// What an item may use. `None` is a limit that it does not have.
pub(crate) struct Allowance {
    pub(crate) slots: Option<usize>,
    /// Of calls, and of cost.
    pub(crate) rates: [Option<RateShare>; 2],
    /// The slots and the rates fall to nothing then.
    pub(crate) valid_until: Nanos,
    pub(crate) level: Option<f64>,
    /// What to add to this process's wall clock, in seconds, to get the fleet's.
    pub(crate) clock_offset: f64,
    pub(crate) watch: Watch,
    pub(crate) stats: FleetStats,
}

impl Default for Allowance {
    fn default() -> Self {
        let (slots, rates, level, watch, stats) = Default::default();
        Self { slots, rates, valid_until: Nanos::MAX, level, clock_offset: 0.0, watch, stats }
    }
}

impl Allowance {
    /// Work waits for the first answer.
    pub(crate) fn nothing_of(usage: &Usage) -> Self {
        let [slots, _, rates @ ..] = usage.limits;
        let rates =
            rates.map(|limit| limit.map(|prospect| RateShare { per_second: 0.0, prospect }));
        Self { slots: slots.map(|_| 0), rates, ..Self::default() }
    }

    pub(crate) fn end(&mut self) {
        (self.slots, self.valid_until) = (self.slots.map(|_| 0), Nanos::MAX);
        self.rates.iter_mut().flatten().for_each(|share| share.per_second = 0.0);
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RateShare {
    pub(crate) per_second: f64,
    /// What it can expect if work waits.
    pub(crate) prospect: f64,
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
