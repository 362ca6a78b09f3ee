//! The scheduler behind the `workload` crate. Depend on that one instead.
#![warn(missing_docs)]

mod admission;
mod advice;
mod call;
mod callbacks;
mod clock;
mod config;
mod consumer;
mod contain;
mod control;
mod coop;
mod cpus;
mod effect;
mod error;
#[doc(hidden)]
pub mod fleet;
mod handle;
mod hooks;
mod incident;
mod index;
mod lane;
mod lease;
#[doc(hidden)]
pub mod limit;
mod manager;
#[cfg(workload_loom)]
mod models;
mod name;
mod obstacle;
mod os;
mod outbound;
mod policy;
#[doc(hidden)]
pub mod private;
#[doc(hidden)]
pub mod queue;
mod registry;
mod routing;
mod scheduler;
mod server;
pub mod snapshot;
mod stats;
#[cfg(feature = "fleet")]
mod store;
mod strategy;
mod sync;
mod task;
mod timer;
mod waits;

pub use advice::Advice;
pub use call::CallContext;
pub use clock::ManualClock;
pub use config::{
    ConfigError, InvocationType, Lane, LaneSettings, PipelineSettings, QueueDiscipline, Settings,
    WhenFull, WorkloadSettings,
};
pub use error::{Error, ErrorKind, Limit};
pub use handle::{
    Acquire, LaneHandle, Permit, Pipeline, Process, QualifierInUse, Run, Schedulable,
    SchedulableState, Workload,
};
pub use incident::{Incident, IncidentKind};
pub use limit::{Bounds, LimitAlgorithm, Outcome, Sample};
pub use manager::{Builder, WorkloadManager, init, manager};
pub use policy::{Contender, Event, EventKind, ListenerId, RightsSelector, TargetShares, Work};
pub use registry::{PipelineType, WorkloadType};
pub use routing::RequestType;
pub use scheduler::{Scoped, Shutdown, ShutdownReport, caller_is_gone, report, time_left};
pub use snapshot::StrategyCounts;
pub use stats::{FleetStats, Percentiles, Share, Stats, StoreState};
pub use strategy::{
    AdaptiveExecutionStrategy, Job, Producer, invoke_non_blocking, is_non_blocking,
};
pub use task::Task;
pub use workload_options::Rate;
