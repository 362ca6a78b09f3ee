//! The adaptive pipeline's limits: one for each route, which is a partition of its direct work.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::limit::{Ahead, Claim, Limit, Nested, NewPartition, Run, Scope, Surroundings};
use crate::clock::Nanos;
use crate::config::PipelinePlan;
use crate::effect::{Effect, Effects};
use crate::error::{Cause, Obstacle};
use crate::incident::IncidentKind;
use crate::index::{PartitionKey, WorkloadIndex};
use crate::limit::{RequestTimes, RouteLimit};
use crate::snapshot::RouteSnapshot;

/// A poll this long is an incident, which is reported once in `QUIET_FOR` for each route.
const BLOCKING_MILLIS: u16 = 100;
const QUIET_FOR: Nanos = 60_000_000_000;
/// Bounds the time of a review.
const MOST_COMPARED: usize = 64;

pub(crate) struct RouteSlots {
    is_adaptive: bool,
    is_observed: bool,
    routes: Vec<Option<Box<Route>>>,
    limited: BTreeSet<PartitionKey>,
    /// The time since the Unix epoch at the clock's origin, less whole periods of checks, to keep it precise.
    epoch: Nanos,
}

struct Route {
    name: Arc<str>,
    limit: RouteLimit,
    quiet_until: Nanos,
}

impl RouteSlots {
    #[inline]
    fn seconds(&self, time: Nanos) -> f64 {
        (self.epoch + time) as f64 * 1e-9
    }

    #[inline]
    fn route(&self, partition: PartitionKey) -> Option<&RouteLimit> {
        self.routes[partition].as_ref().map(|route| &route.limit)
    }

    /// Tells the route's limit of something, and then ends its round if that is due.
    #[inline]
    fn tell(
        &mut self,
        partition: PartitionKey,
        now: Nanos,
        event: impl FnOnce(&mut RouteLimit, f64),
    ) {
        let now = self.seconds(now);
        let Some(route) = &mut self.routes[partition] else { return };
        event(&mut route.limit, now);
        if route.limit.is_due(now) {
            self.review(partition, now);
        }
    }

    fn review(&mut self, partition: PartitionKey, now: f64) {
        let Some(mut route) = self.routes[partition].take() else { return };
        let others = self.limited.iter().take(MOST_COMPARED).filter_map(|key| self.route(*key));
        let is_busy = |other: &&RouteLimit| other.in_flight() > 0;
        route.limit.review(now, |own| {
            others.filter(is_busy).map(|other| other.load().explains(own)).fold(0.0, f64::max)
        });
        match route.limit.is_overloaded() {
            true => self.limited.insert(partition),
            false => self.limited.remove(&partition),
        };
        self.routes[partition] = Some(route);
    }

    #[inline]
    pub(crate) fn arrived(&mut self, partition: PartitionKey, now: Nanos) {
        self.tell(partition, now, RouteLimit::arrived);
    }

    pub(crate) fn abandoned(&mut self, partition: PartitionKey, now: Nanos) {
        self.tell(partition, now, RouteLimit::abandoned);
    }

    pub(crate) fn time_has_passed(&mut self, partition: PartitionKey, now: Nanos) {
        self.tell(partition, now, |_, _| {});
    }

    pub(super) fn limit(&self, partition: PartitionKey) -> Option<usize> {
        self.route(partition)?.limit()
    }

    pub(super) fn serves_newest_first(&self, partition: PartitionKey, now: Nanos) -> bool {
        self.route(partition).is_some_and(|route| route.serves_newest_first(self.seconds(now)))
    }

    pub(super) fn describe(&self, most: usize) -> Vec<RouteSnapshot> {
        let describe = |route: &Route| {
            let (name, running) = (route.name.to_string(), route.limit.in_flight());
            Some(RouteSnapshot { name, running, limit: route.limit.limit()? })
        };
        let routes = self.limited.iter().filter_map(|key| self.routes[*key].as_deref());
        routes.filter(|it| it.limit.in_flight() > 0).take(most).filter_map(describe).collect()
    }
}

impl Limit for RouteSlots {
    const SCOPE: Scope = Scope::Partition;
    const NESTED: Nested = Nested::Borrows;
    const IS_OF_PIPELINE: bool = true;
    const SEES_ALL_WORK: bool = true;

    fn new(surroundings: &Surroundings, plan: &PipelinePlan) -> Self {
        const WHOLE_PERIODS: u128 = 1_000_000_000 << 16;
        Self {
            is_adaptive: plan.is_adaptive,
            is_observed: plan.is_observed,
            routes: plan.workloads.iter().map(|_| None).collect(),
            limited: BTreeSet::new(),
            epoch: (surroundings.clock.since_epoch(0).as_nanos() % WHOLE_PERIODS) as Nanos,
        }
    }

    fn tune(&mut self, plan: &PipelinePlan, _: Nanos) {
        self.is_observed = plan.is_observed;
        self.routes
            .iter_mut()
            .flatten()
            .for_each(|route| route.limit.set_observed(plan.is_observed));
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        let Some(route) = self.route(claim.partition) else { return Ok(()) };
        let limit =
            route.limit().filter(|_| route.is_full()).or(route.would_refuse(self.seconds(now)));
        limit.map_or(Ok(()), |limit| Err(Obstacle::Route(limit)))
    }

    /// A review may open it.
    fn room_at(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        let obstacle = self.check(claim, now).err()?;
        let wait = self.route(claim.partition)?.review_at()? - self.seconds(now);
        Some((now + (wait.max(0.0) * 1e9) as Nanos + 1_000, obstacle))
    }

    fn refusal(&self, claim: Claim<'_>, ahead: Ahead, now: Nanos) -> Option<Cause> {
        let route = self.route(claim.partition)?;
        if let Some(limit) = route.would_refuse(self.seconds(now)) {
            return Some(Cause::RouteOverloaded { limit });
        }
        let limit = route.limit()?;
        (ahead.calls >= route.most_waiting()? as u64).then_some(Cause::RouteOverloaded { limit })
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        let now = self.seconds(now);
        if let Some(route) = &mut self.routes[claim.partition] {
            route.limit.acquired(now);
        }
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, now: Nanos) {
        self.tell(claim.partition, now, RouteLimit::released);
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.is_adaptive && workload == WorkloadIndex::DIRECT
    }

    #[inline]
    fn learn(&mut self, claim: Claim<'_>, run: &Run, effects: &mut Effects) {
        let (now, report) = (self.seconds(run.ended), run.report);
        let Some(route) = &mut self.routes[claim.partition] else { return };
        let times = RequestTimes {
            waited: (run.granted - run.submitted) as f64 * 1e-9,
            latency: (run.ended - run.granted) as f64 * 1e-9,
            busy: f64::from(report.busy_micros().unwrap_or(0)) * 1e-6,
        };
        route.limit.ended(now, times, report.judgement());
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
            let mut limit = RouteLimit::new(self.seconds(new.now));
            limit.set_observed(self.is_observed);
            Box::new(Route { name: Arc::clone(new.name), limit, quiet_until: 0 })
        });
        self.limited.remove(&new.key);
        new.put(&mut self.routes, route);
    }
}
