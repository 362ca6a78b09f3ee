//! The adaptive pipeline's limits. Each route is a partition of its direct work, and the controller
//! says which of them share a limit.

use std::sync::Arc;

use super::limit::{
    Ahead, Claim, FinishedRun, Limit, LimitScope, Nested, NewPartition, Stated, Surroundings,
};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::control::adaptive::{Change, Controller, End, Fate, Order, RouteKey};
use crate::effect::{Effect, Effects};
use crate::error::{Cause, Obstacle};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::judgement::Judgement;
use crate::report::snapshot::RouteSnapshot;
use crate::report::{AdaptiveChange, IncidentKind};

/// A poll this long is an incident, which is reported once in `QUIET_FOR` for each route.
const BLOCKING_MILLIS: u16 = 100;
const QUIET_FOR: Nanos = 60_000_000_000;
/// A change names this many of its routes.
const MOST_NAMED: usize = 5;

pub(crate) struct RouteSlots {
    is_adaptive: bool,
    controller: Controller,
    routes: Vec<Option<Route>>,
    /// Of the work that is about to give its slot back. Work that never ran has none.
    last_run: Option<(Fate, Option<f64>)>,
}

struct Route {
    name: Arc<str>,
    quiet_until: Nanos,
}

fn seconds(time: Nanos) -> f64 {
    time as f64 * 1e-9
}

impl RouteSlots {
    #[inline]
    pub(super) fn is_adaptive(&self) -> bool {
        self.is_adaptive
    }

    #[inline]
    fn key(&self, partition: PartitionKey) -> Option<RouteKey> {
        self.routes[partition].as_ref().map(|_| RouteKey(partition.get()))
    }

    #[inline]
    fn tell(&mut self, partition: PartitionKey, event: impl FnOnce(&mut Controller, RouteKey)) {
        if let Some(key) = self.key(partition) {
            event(&mut self.controller, key);
        }
    }

    #[inline]
    pub(crate) fn arrived(&mut self, partition: PartitionKey, now: Nanos) {
        self.tell(partition, |it, key| it.arrived(key, seconds(now)));
    }

    pub(crate) fn queued(&mut self, partition: PartitionKey, change: isize) {
        self.tell(partition, |it, key| it.queued(key, change));
    }

    pub(crate) fn left_queue(&mut self, partition: PartitionKey) {
        self.tell(partition, Controller::left_queue);
    }

    pub(crate) fn refused(&mut self, partition: PartitionKey, now: Nanos) {
        self.tell(partition, |it, key| it.refused(key, seconds(now)));
    }

    /// It stands in for `release`, which is not told when the slot was granted.
    #[inline]
    pub(super) fn ended(&mut self, claim: Claim<'_>, granted: Nanos, now: Nanos) {
        let (fate, executor_delay) = self.last_run.take().unwrap_or((Fate::Abandoned, None));
        let (started, waited) = (seconds(granted), seconds(granted - claim.since));
        let end = End { started, waited, fate, executor_delay };
        self.tell(claim.partition, |it, key| it.ended(key, end, seconds(now)));
    }

    /// Has the controller draw its conclusions, if it is time to.
    #[inline]
    pub(crate) fn review(&mut self, now: Nanos) {
        self.controller.review(seconds(now));
    }

    #[inline]
    pub(crate) fn next_change(&mut self) -> Option<AdaptiveChange> {
        let Change { routes, from, to, reason } = self.controller.next_change()?;
        let named = routes.iter().take(MOST_NAMED).map(|key| self.name(*key).to_owned());
        let other_routes = routes.len().saturating_sub(MOST_NAMED);
        Some(AdaptiveChange {
            routes: named.collect(),
            other_routes,
            from,
            to,
            reason: reason.text(),
        })
    }

    #[inline]
    pub(crate) fn has_affected(&self) -> bool {
        self.controller.has_affected()
    }

    /// A partition whose waiting work, with all that shares its limit, must be looked at again.
    #[inline]
    pub(crate) fn next_affected(&mut self) -> Option<PartitionKey> {
        self.controller.next_affected().map(|key| PartitionKey::new(key.0))
    }

    /// The partitions with waiting work that share this one's limit, beginning with its own.
    pub(crate) fn waiting_with(
        &self,
        partition: PartitionKey,
    ) -> impl Iterator<Item = PartitionKey> {
        let routes =
            self.key(partition).into_iter().flat_map(|it| self.controller.waiting_with(it));
        routes.map(|key| PartitionKey::new(key.0))
    }

    /// Why some of that work must be refused, if it must.
    pub(crate) fn crowding(&self, partition: PartitionKey) -> Option<Cause> {
        let key = self.key(partition).filter(|key| self.controller.is_crowded(*key))?;
        Some(Cause::RouteOverloaded { limit: self.controller.limit(key)? })
    }

    pub(crate) fn order(&self, partition: PartitionKey) -> Order {
        self.key(partition).map_or(Order::Oldest, |key| self.controller.order(key))
    }

    pub(crate) fn is_newest_first(&self, partition: PartitionKey) -> bool {
        self.key(partition).is_some_and(|key| self.controller.is_newest_first(key))
    }

    pub(crate) fn start_rank(&self, partition: PartitionKey) -> f64 {
        self.key(partition).map_or(0.0, |key| self.controller.start_rank(key))
    }

    pub(crate) fn refusal_rank(&self, partition: PartitionKey) -> f64 {
        self.key(partition).map_or(0.0, |key| self.controller.refusal_rank(key))
    }

    pub(super) fn limit(&self, partition: PartitionKey) -> Option<usize> {
        self.controller.limit(self.key(partition)?)
    }

    fn name(&self, key: RouteKey) -> &str {
        self.routes[key.0].as_ref().map_or("", |route| &route.name)
    }

    pub(super) fn describe(&self, most: usize) -> Vec<RouteSnapshot> {
        let describe = |(key, running)| {
            let limit = self.controller.limit(key)?;
            Some(RouteSnapshot { name: self.name(key).to_owned(), running, limit })
        };
        let in_use = self.controller.limited_routes().filter(|(_, running)| *running > 0);
        in_use.take(most).filter_map(describe).collect()
    }
}

impl Limit for RouteSlots {
    const SCOPE: LimitScope = LimitScope::Partition;
    const NESTED: Nested = Nested::Borrows;
    const IS_OF_PIPELINE: bool = true;
    const SEES_ALL_WORK: bool = true;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        Self {
            is_adaptive: plan.is_adaptive,
            controller: Controller::new(plan.is_observed),
            routes: plan.workloads.iter().map(|_| None).collect(),
            last_run: None,
        }
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        self.controller.set_observed(plan.is_observed, seconds(now));
    }

    fn applies_to(&self, workload: WorkloadIndex, _: Stated) -> bool {
        self.learns_from(workload)
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        let Some(key) = self.key(claim.partition) else { return Ok(()) };
        let limit = match self.controller.has_room(key) {
            true => self.controller.would_refuse(key, seconds(now)),
            false => self.controller.limit(key),
        };
        limit.map_or(Ok(()), |limit| Err(Obstacle::Route(limit)))
    }

    /// A review may make room.
    fn room_at(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        let obstacle = self.check(claim, now).err()?;
        let wait = self.controller.review_at(self.key(claim.partition)?)? - seconds(now);
        Some((now + (wait.max(0.0) * 1e9) as Nanos + 1_000, obstacle))
    }

    /// A limit that is enforced refuses no newcomer: the oldest of the greediest route makes way.
    fn refusal(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<Cause> {
        let limit = self.controller.would_refuse(self.key(claim.partition)?, seconds(now))?;
        Some(Cause::RouteOverloaded { limit })
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        self.tell(claim.partition, |it, key| it.started(key, seconds(now)));
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.is_adaptive && workload == WorkloadIndex::DIRECT
    }

    #[inline]
    fn learn(&mut self, claim: Claim<'_>, run: &FinishedRun, effects: &mut Effects) {
        let Some(route) = &mut self.routes[claim.partition] else { return };
        let report = run.report;
        let fate = if report.judgement() == Judgement::CutShort {
            Fate::Abandoned
        } else {
            Fate::Answered
        };
        self.last_run = Some((fate, run.took_turn.then(|| seconds(run.started - run.granted))));
        if report.longest_poll_millis >= BLOCKING_MILLIS && run.ended >= route.quiet_until {
            route.quiet_until = run.ended + QUIET_FOR;
            let message = format!(
                "the handler of {:?} blocked its executor's thread for {} ms; move that work into a \
                 plain function with `#[static_workload(lane = ...)]`",
                route.name, report.longest_poll_millis
            );
            effects.push(Effect::report(IncidentKind::BlockedExecutor, message));
        }
    }

    fn open(&mut self, new: &NewPartition<'_>, _: &mut Effects) {
        let route = self.learns_from(new.workload).then(|| {
            self.controller.open(RouteKey(new.key.get()), seconds(new.now));
            Route { name: Arc::clone(new.name), quiet_until: 0 }
        });
        new.put(&mut self.routes, route);
    }
}
