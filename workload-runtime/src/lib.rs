//! The scheduler behind the `workload` crate. Depend on that one instead.
#![warn(missing_docs)]

mod admission;
mod call;
mod callbacks;
mod chain;
mod clock;
mod config;
mod consumer;
mod contain;
mod control;
mod coop;
mod cpus;
mod effect;
mod error;
mod fingerprint;
#[cfg_attr(not(feature = "fleet"), allow(dead_code, unused_imports))]
mod fleet;
mod handle;
mod hooks;
mod index;
mod judgement;
mod lane;
mod limits;
mod manager;
mod middleware;
#[cfg(workload_loom)]
mod models;
mod name;
mod os;
mod policy;
#[doc(hidden)]
pub mod private;
mod queue;
mod registry;
mod report;
mod retry;
mod routing;
mod scheduler;
mod strategy;
mod sync;
mod task;
#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub mod testing;
mod timer;
mod waits;

pub use call::CallContext;
pub use clock::ManualClock;
pub use config::{
    ConfigError, InvocationType, Lane, LaneSettings, PipelineSettings, QueueDiscipline, Settings,
    WhenFull, WorkloadSettings,
};
pub use control::advice::Advice;
pub use control::elastic::{Bounds, LimitAlgorithm, Sample};
pub use error::{Error, ErrorKind, Limit};
pub use handle::{
    Acquire, LaneHandle, Permit, Pipeline, Process, QualifierInUse, Run, Schedulable,
    SchedulableState, Workload,
};
pub use judgement::Outcome;
pub use manager::{Builder, WorkloadManager, init, manager};
pub use policy::{Contender, Event, EventKind, ListenerId, RightsSelector, TargetShares, Work};
pub use registry::{PipelineType, WorkloadType};
pub use report::snapshot::StrategyCounts;
pub use report::{FleetStats, Percentiles, Share, Stats, StoreState, snapshot};
pub use report::{Incident, IncidentKind};
pub use routing::RequestType;
pub use scheduler::{Scoped, Shutdown, ShutdownReport, caller_is_gone, report, time_left};
pub use strategy::{
    AdaptiveExecutionStrategy, Job, Producer, invoke_non_blocking, is_non_blocking,
};
pub use task::Task;
pub use workload_options::Rate;
