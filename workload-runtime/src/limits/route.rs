//! What is said of the adaptive pipeline's routes. Each is a partition of its direct work, and the controller
//! says which of them share a limit.

use super::partition::Partition;
use super::{Claim, FinishedRun, SlotUse};
use crate::chain::Attempt;
use crate::clock::{Nanos, seconds};
use crate::control::adaptive::{Change, Controller, End, Fate, RouteKey};
use crate::effect::{Effect, Effects};
use crate::error::Cause;
use crate::report::snapshot::RouteSnapshot;
use crate::report::{AdaptiveChange, IncidentKind};

/// A poll this long is an incident, which is reported once in `QUIET_FOR` for each route.
pub(crate) const BLOCKING_MILLIS: u16 = 100;
const QUIET_FOR: Nanos = 60_000_000_000;
/// A change names this many of its routes.
const MOST_NAMED: usize = 5;

fn name(route: &Partition) -> String {
    route.name.as_deref().unwrap_or("(all others)").to_owned()
}

#[inline]
pub(super) fn end_of(
    claim: &Claim<'_>,
    SlotUse { granted, time_allowed, executor_delay, was_answered }: SlotUse,
) -> End {
    End {
        started: seconds(granted),
        waited: seconds(granted - claim.since),
        fate: if was_answered { Fate::Answered } else { Fate::Abandoned },
        time_allowed: time_allowed.map(seconds),
        executor_delay: executor_delay.map(seconds),
    }
}

/// Why a request of a chain is refused as it arrives.
pub(super) fn screen(
    controller: &mut Controller,
    route: RouteKey,
    attempt: &Attempt,
    priority: i32,
    now: f64,
) -> Option<Cause> {
    let rank = attempt.rank(priority);
    if controller.is_cut_off(route, rank, now) {
        return Some(Cause::RefusedDownstream);
    }
    let limit = controller.limit(route).filter(|_| attempt.is_internal())?;
    (!controller.admits(route, rank, now)).then_some(Cause::RouteOverloaded { limit })
}

#[inline]
pub(super) fn report_long_poll(route: &mut Partition, run: &FinishedRun, effects: &mut Effects) {
    let millis = run.report.longest_poll_millis;
    if millis < BLOCKING_MILLIS || run.ended < route.quiet_until || !route.is_route {
        return;
    }
    route.quiet_until = run.ended + QUIET_FOR;
    let message = format!(
        "the handler of {:?} blocked its executor's thread for {millis} ms; move that work into a \
         plain function with `#[static_workload(lane = ...)]`",
        name(route)
    );
    effects.push(Effect::report(IncidentKind::BlockedExecutor, message));
}

pub(super) fn describe_change(change: Change, all: &[Partition]) -> AdaptiveChange {
    let Change { routes, from, to, reason } = change;
    let other_routes = routes.len().saturating_sub(MOST_NAMED);
    let routes = routes.iter().take(MOST_NAMED).map(|key| name(&all[key.0])).collect();
    AdaptiveChange { routes, other_routes, from, to, reason: reason.text() }
}

/// The routes that have a limit and requests in flight.
pub(super) fn describe_limited(
    controller: &Controller,
    all: &[Partition],
    most: usize,
) -> Vec<RouteSnapshot> {
    let describe = |(key, running): (RouteKey, _)| {
        Some(RouteSnapshot { name: name(&all[key.0]), running, limit: controller.limit(key)? })
    };
    let in_use = controller.limited_routes().filter(|(_, running)| *running > 0);
    in_use.take(most).filter_map(describe).collect()
}
