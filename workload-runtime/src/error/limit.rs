//! What keeps work from starting, as the scheduler knows it and as users are told.

use std::fmt;
use std::time::Duration;

use workload_options::{Key, Rate};

/// What kept work from starting at once.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle {
    Pipeline(usize),
    Workload(usize),
    Elastic(usize),
    Tenant(usize),
    Lane(usize),
    Qualifier,
    Rate(Key, Rate),
    /// The other side has asked for a pause.
    RetryAfter,
    Cost(u64),
    Breaker,
    Route(usize),
    FleetSlots(usize),
    /// With the rate of the whole fleet.
    FleetRate(Key, Rate),
}

/// A limit that work has hit, with its value at that moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The pipeline's `max_concurrent`.
    PipelineSlots(usize),
    /// The workload's `max_concurrent`.
    WorkloadSlots(usize),
    /// The workload's elastic limit.
    ElasticSlots(usize),
    /// `max_per_tenant`.
    TenantSlots(usize),
    /// The limit that the adaptive layer has found for the route, and those that share its bottleneck.
    RouteSlots(usize),
    /// This process's share of a fleet's `max_concurrent`.
    FleetSlots(usize),
    /// The lane's `max_running`.
    LaneThreads(usize),
    /// A qualifier of the lane.
    Qualifier,
    /// `rate`, or this process's share of it.
    Rate(Rate),
    /// `rate_per_tenant`.
    TenantRate(Rate),
    /// `cost_rate`, or this process's share of it.
    CostRate(Rate),
    /// `max_cost`.
    Cost(u64),
    /// A pause that the other side has asked for.
    RetryAfter,
    /// An open breaker.
    Breaker,
    /// `max_queue_depth`.
    QueueDepth(usize),
    /// `max_latency`.
    MaxLatency(Duration),
    /// The call's deadline.
    Deadline,
    /// `timeout`.
    Timeout(Duration),
    /// The HTTP layer's `max_waiting_bytes`.
    WaitingBytes(usize),
}

impl Obstacle {
    /// Whether only time removes it.
    pub(crate) fn is_rate(self) -> bool {
        matches!(self, Self::Rate(..) | Self::FleetRate(..) | Self::RetryAfter)
    }

    /// Whether it lets nothing run at all.
    pub(crate) fn is_closed(self) -> bool {
        matches!(self, Self::FleetSlots(0)) || self.calls_at_once(1) == Some(0.0)
    }

    /// How many calls of this cost it lets run at once, if that is what it limits.
    pub(crate) fn calls_at_once(self, cost: u64) -> Option<f64> {
        match self {
            Self::Pipeline(slots)
            | Self::Workload(slots)
            | Self::Elastic(slots)
            | Self::Tenant(slots)
            | Self::Route(slots) => Some(slots as f64),
            // A replica with no share is about to ask for one.
            Self::FleetSlots(slots) => Some(slots.max(1) as f64),
            Self::Cost(most) => Some(most as f64 / cost.max(1) as f64),
            _ => None,
        }
    }
}

impl From<Obstacle> for Limit {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Pipeline(slots) => Self::PipelineSlots(slots),
            Obstacle::Workload(slots) => Self::WorkloadSlots(slots),
            Obstacle::Elastic(slots) => Self::ElasticSlots(slots),
            Obstacle::Tenant(slots) => Self::TenantSlots(slots),
            Obstacle::Route(slots) => Self::RouteSlots(slots),
            Obstacle::FleetSlots(slots) => Self::FleetSlots(slots),
            Obstacle::Lane(threads) => Self::LaneThreads(threads),
            Obstacle::Qualifier => Self::Qualifier,
            Obstacle::Rate(key, rate) | Obstacle::FleetRate(key, rate) => match key {
                Key::RatePerTenant => Self::TenantRate(rate),
                Key::CostRate => Self::CostRate(rate),
                _ => Self::Rate(rate),
            },
            Obstacle::RetryAfter => Self::RetryAfter,
            Obstacle::Cost(most) => Self::Cost(most),
            Obstacle::Breaker => Self::Breaker,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline(n) => write!(f, "the pipeline is at its limit (max_concurrent = {n})"),
            Self::Workload(n) => write!(f, "the workload is at its limit (max_concurrent = {n})"),
            Self::Elastic(n) => write!(f, "the workload is at its elastic limit ({n} for now)"),
            Self::Tenant(n) => write!(f, "the tenant is at its limit (max_per_tenant = {n})"),
            Self::Lane(n) => write!(f, "the lane has no thread to spare (max_running = {n})"),
            Self::Qualifier => f.write_str("a qualifier holds it back"),
            Self::Rate(key, rate) => write!(f, "the rate is used up ({} = \"{rate}\")", key.name()),
            Self::RetryAfter => f.write_str("the other side has asked for a pause (Retry-After)"),
            Self::Cost(n) => write!(f, "its cost does not fit yet (max_cost = {n})"),
            Self::Breaker => f.write_str("its breaker is open"),
            Self::Route(n) => write!(f, "its route's bottleneck is at its limit ({n} for now)"),
            Self::FleetSlots(n) => {
                write!(f, "this replica is at its share of the fleet's slots ({n} for now)")
            }
            Self::FleetRate(key, rate) => {
                write!(
                    f,
                    "this replica has used up its share of the fleet's {} = \"{rate}\"",
                    key.name()
                )
            }
        }
    }
}
