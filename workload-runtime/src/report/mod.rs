//! Counters, snapshots and incidents.

mod counters;
mod fleet;
mod incident;
mod overloads;
mod profile;
pub mod snapshot;
mod stats;
mod times;
mod top;

pub(crate) use counters::Counters;
pub use fleet::{FleetStats, Share, StoreState};
pub(crate) use incident::Reporter;
pub use incident::{Incident, IncidentKind, LogLimit};
pub use overloads::{AdaptiveChange, CallerSnapshot, Overload};
pub(crate) use overloads::{Caller, OverloadLog};
pub(crate) use profile::{Level, Profile};
pub(crate) use stats::{Forecast, Gauge, Reason};
pub use stats::{Percentiles, Stats};
pub(crate) use times::{RecentTimes, Times};
pub(crate) use top::shortened;
