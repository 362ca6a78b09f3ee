//! Choosing among the lines of routes that share one of the adaptive layer's limits.

use std::cmp::Reverse;

use super::lines::Lines;
use crate::control::adaptive::Order;
use crate::index::{EntryKey, PartitionKey};
use crate::limits::{RouteSlots, Subject};

/// Bounds the time of a choice. More routes than this are looked at in turns.
const MOST_COMPARED: usize = 256;

/// The route whose parked work starts next, if this one shares a limit.
pub(super) fn next_route(
    routes: &RouteSlots,
    lines: &Lines,
    partition: PartitionKey,
) -> Option<PartitionKey> {
    let order = routes.order(partition);
    let rank = |route| {
        let line = lines.parked(&Subject::Partition(route))?;
        let (priority, seq, _) = line.first(order == Order::Newest)?;
        let within = match order {
            Order::Oldest => seq as f64,
            Order::Newest => -(seq as f64),
            Order::Ranked => routes.start_rank(route),
        };
        Some((priority, within, route))
    };
    least(routes.waiting_with(partition).take(MOST_COMPARED).filter_map(rank))
}

/// The work that makes way: of the lowest priority, the oldest of the route with the greatest rank.
pub(super) fn surplus(
    routes: &RouteSlots,
    lines: &Lines,
    partition: PartitionKey,
) -> Option<EntryKey> {
    let rank = |route| {
        let (priority, ..) = lines.waiting(route)?.last()?;
        Some((Reverse(priority), -routes.refusal_rank(route), route))
    };
    lines
        .waiting(least(routes.waiting_with(partition).take(MOST_COMPARED).filter_map(rank))?)?
        .stalest()
}

fn least<P: Ord>(ranked: impl Iterator<Item = (P, f64, PartitionKey)>) -> Option<PartitionKey> {
    ranked.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(.., route)| route)
}
