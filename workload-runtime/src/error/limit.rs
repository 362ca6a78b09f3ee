//! What keeps work from starting.

use std::time::Duration;

use workload_options::Rate;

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

impl Limit {
    /// Whether only time makes room in it.
    pub(crate) fn is_rate(self) -> bool {
        matches!(self, Self::Rate(_) | Self::TenantRate(_) | Self::CostRate(_) | Self::RetryAfter)
    }

    /// Whether it lets nothing run at all.
    pub(crate) fn is_closed(self) -> bool {
        self == Self::FleetSlots(0) || self.calls_at_once(1) == Some(0.0)
    }

    /// How many calls of this cost it lets run at once, if that is what it limits.
    pub(crate) fn calls_at_once(self, cost: u64) -> Option<f64> {
        match self {
            Self::PipelineSlots(slots)
            | Self::WorkloadSlots(slots)
            | Self::ElasticSlots(slots)
            | Self::TenantSlots(slots)
            | Self::RouteSlots(slots) => Some(slots as f64),
            // A replica with no share is about to ask for one.
            Self::FleetSlots(slots) => Some(slots.max(1) as f64),
            Self::Cost(most) => Some(most as f64 / cost.max(1) as f64),
            _ => None,
        }
    }

    /// Why work cannot start, as a clause. `is_shared` says whether a rate is a fleet's.
    pub(crate) fn explain(self, is_shared: bool) -> String {
        let used_up = |option, rate| match is_shared {
            true => {
                format!("this replica has used up its share of the fleet's {option} = \"{rate}\"")
            }
            false => format!("the rate is used up ({option} = \"{rate}\")"),
        };
        match self {
            Self::PipelineSlots(n) => {
                format!("the pipeline is at its limit (max_concurrent = {n})")
            }
            Self::WorkloadSlots(n) => {
                format!("the workload is at its limit (max_concurrent = {n})")
            }
            Self::ElasticSlots(n) => format!("the workload is at its elastic limit ({n} for now)"),
            Self::TenantSlots(n) => format!("the tenant is at its limit (max_per_tenant = {n})"),
            Self::RouteSlots(n) => format!("its route's bottleneck is at its limit ({n} for now)"),
            Self::FleetSlots(n) => {
                format!("this replica is at its share of the fleet's slots ({n} for now)")
            }
            Self::LaneThreads(n) => format!("the lane has no thread to spare (max_running = {n})"),
            Self::Qualifier => "a qualifier holds it back".to_owned(),
            Self::Rate(rate) => used_up("rate", rate),
            Self::TenantRate(rate) => used_up("rate_per_tenant", rate),
            Self::CostRate(rate) => used_up("cost_rate", rate),
            Self::Cost(n) => format!("its cost does not fit yet (max_cost = {n})"),
            Self::RetryAfter => "the other side has asked for a pause (Retry-After)".to_owned(),
            Self::Breaker => "its breaker is open".to_owned(),
            // These end a wait or a run, and hold nothing back.
            Self::QueueDepth(_)
            | Self::MaxLatency(_)
            | Self::Deadline
            | Self::Timeout(_)
            | Self::WaitingBytes(_) => format!("it has hit {self:?}"),
        }
    }
}
