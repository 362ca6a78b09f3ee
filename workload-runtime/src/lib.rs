//! The scheduler behind the `workload` crate. Depend on that one instead.
#![warn(missing_docs)]

mod admission;
mod call;
mod callbacks;
mod clock;
mod config;
mod contain;
mod coop;
mod cpus;
mod effect;
mod error;
mod handle;
mod hooks;
mod incident;
mod index;
mod lane;
#[doc(hidden)]
pub mod limit;
mod manager;
#[cfg(workload_loom)]
mod models;
mod os;
mod policy;
#[doc(hidden)]
pub mod private;
#[doc(hidden)]
pub mod queue;
mod registry;
mod routing;
mod scheduler;
mod server;
mod snapshot;
mod stats;
mod strategy;
mod sync;
mod task;
mod timer;

pub use call::CallContext;
pub use clock::ManualClock;
pub use config::{
    ConfigError, InvocationType, Lane, LaneSettings, PipelineSettings, QueueDiscipline, Settings,
    WhenFull, WorkloadSettings,
};
pub use error::{Error, ErrorKind};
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
pub use stats::{Percentiles, Stats};
pub use strategy::{
    AdaptiveExecutionStrategy, Job, Producer, invoke_non_blocking, is_non_blocking,
};
pub use task::Task;
