//! The items of a pipeline whose limits a fleet shares: what they want, and until when they may use
//! their shares.

use super::backlog::Backlog;
use super::request::Request;
use super::{Admission, Section};
use crate::clock::{Nanos, nanos};
use crate::config::{PipelinePlan, WhenFull};
use crate::effect::Effect;
use crate::fleet::lease::{Allowance, Recent, Resource, Usage, Watch};
use crate::index::WorkloadIndex;
use crate::limits::Limits;
use crate::report::FleetStats;

pub(super) struct Demands {
    items: Vec<Demand>,
    /// The earliest of theirs.
    valid_until: Nanos,
}

struct Demand {
    /// `None` is the pipeline.
    item: Option<WorkloadIndex>,
    recent: Recent,
    allowance: Allowance,
}

impl Demands {
    /// They start with no share of anything.
    pub(super) fn new(plan: &PipelinePlan, limits: &mut Limits) -> Option<Box<Self>> {
        let items = Vec::from_iter(plan.fleet_items().map(|item| {
            let allowance = Allowance::nothing_of(&configured(plan, item));
            limits.follow_fleet(item, &allowance, 0);
            Demand { item, recent: Recent::default(), allowance }
        }));
        (!items.is_empty()).then(|| Box::new(Self { items, valid_until: Nanos::MAX }))
    }

    #[inline]
    pub(super) fn arrived(&mut self, request: &Request, is_refused: bool, limits: &Limits) {
        for Demand { item, recent, .. } in &mut self.items {
            if item.is_none_or(|workload| workload == request.workload) {
                (recent.calls, recent.cost) = (recent.calls + 1, recent.cost + request.cost as f64);
                recent.refused +=
                    usize::from(is_refused && limits.in_use(*item) >= limits.slots(*item).1);
            }
        }
    }

    /// The arrival has been refused since it would not wait.
    pub(super) fn tried(&mut self, request: &Request) {
        for Demand { item, recent, .. } in &mut self.items {
            recent.was_tried |= item.is_none_or(|workload| workload == request.workload);
        }
    }

    /// Says whether the leases must hear of a change.
    #[inline]
    pub(super) fn have_news(&mut self, limits: &Limits, backlog: &Backlog) -> bool {
        let mut have_news = false;
        for Demand { item, recent, allowance } in &mut self.items {
            let (in_use, (queued, blocked)) = (limits.in_use(*item), backlog.len(*item));
            recent.peak = recent.peak.max(in_use + queued + blocked);
            if allowance.watch.is_met(in_use, queued + blocked, recent) {
                (allowance.watch, have_news) = (Watch::default(), true);
            }
        }
        have_news
    }

    pub(super) fn stats(&self, of: Option<WorkloadIndex>) -> Option<FleetStats> {
        self.items.iter().find(|it| it.item == of).map(|it| it.allowance.stats)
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

impl Admission {
    /// Any thread may be the first to run after the process has been stopped, so each section looks.
    #[inline(always)]
    pub(super) fn check_leases(&mut self, s: &mut Section) {
        if let Some(demands) = &self.demands
            && self.clock.tick().unwrap_or_else(|| self.clock.now()) >= demands.valid_until
        {
            self.end_leases(s);
        }
    }

    #[cold]
    fn end_leases(&mut self, s: &mut Section) {
        s.read_clock(&self.clock);
        let Some(demands) = &mut self.demands else { return };
        for Demand { item, allowance, .. } in &mut demands.items {
            if allowance.valid_until <= demands.valid_until {
                allowance.end();
                self.limits.follow_fleet(*item, allowance, s.now);
            }
        }
        demands.note_validity();
        s.effects.push(Effect::WakeFleet(self.id));
        self.note_change();
    }

    /// Says whether the item's figures have changed.
    pub(crate) fn renew(
        &mut self,
        s: &mut Section,
        item: Option<WorkloadIndex>,
        decide: impl FnOnce(&Usage) -> Allowance,
    ) -> bool {
        s.read_clock(&self.clock);
        let demands = self.demands.as_mut().expect("the member knows only the fleet's items");
        let demand =
            demands.items.iter_mut().find(|it| it.item == item).expect("it is one of them");
        let (queued, blocked) = self.backlog.len(item);
        let mut usage = Usage {
            in_use: self.limits.in_use(item),
            waiting: queued + blocked,
            waiting_cost: self.backlog.cost(item) as f64,
            recent: std::mem::take(&mut demand.recent),
            ..configured(self.limits.plan(), item)
        };
        self.limits.tell_fleet(item, &mut usage, s.now);
        let before = std::mem::replace(&mut demand.allowance, decide(&usage));
        self.limits.follow_fleet(item, &demand.allowance, s.now);
        let has_changed = before.stats != demand.allowance.stats;
        demands.note_validity();
        self.loans.retuned();
        self.backlog.lines().note_all_changed();
        self.note_change();
        has_changed
    }
}
