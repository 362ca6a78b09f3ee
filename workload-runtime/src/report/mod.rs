//! Counters, snapshots and incidents.

mod counters;
mod demand;
mod fleet;
mod incident;
mod observed;
mod overloads;
mod profile;
mod routes;
mod sample;
pub mod snapshot;
mod stats;
mod stretch;
mod times;
mod top;

pub(crate) use counters::Counters;
pub(crate) use demand::Demand;
pub use fleet::{FleetStats, Share, StoreState};
pub(crate) use incident::Reporter;
pub use incident::{Incident, IncidentKind, LogLimit};
pub(crate) use observed::ObservedLog;
pub use observed::ObservedOverload;
pub use overloads::{AdaptiveChange, CallerSnapshot, Overload};
pub(crate) use overloads::{Caller, OverloadLog};
pub(crate) use profile::Profile;
pub use routes::RouteCounts;
pub(crate) use routes::RouteLog;
pub(crate) use sample::Call;
pub(crate) use stats::{Forecast, Gauge, Reason};
pub use stats::{Percentiles, Stats};
pub(crate) use stretch::Flood;
pub(crate) use times::{RecentTimes, Times};
pub(crate) use top::shortened;
