#![doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#![warn(missing_docs)]

#[cfg(feature = "actix-web")]
pub mod actix;
#[cfg(feature = "tower")]
pub mod client;
#[cfg(feature = "dashboard")]
pub mod dashboard;
#[cfg(feature = "tower")]
pub mod http;
#[cfg(any(feature = "metrics", feature = "metrics-0-24", feature = "tokio", feature = "tracing"))]
mod integration;
#[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
pub mod metrics;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "tracing")]
mod tracing;

pub use workload_macros::{elastic_workload, pipeline_config, static_workload, workload_mapping};
#[doc(hidden)]
pub use workload_runtime::private as __private;
pub use workload_runtime::{
    Acquire, Bounds, Builder, CallContext, ConfigError, Contender, Error, ErrorKind, Event,
    EventKind, Incident, IncidentKind, InvocationType, Lane, LaneHandle, LaneSettings,
    LimitAlgorithm, ListenerId, ManualClock, Outcome, Percentiles, Permit, Pipeline,
    PipelineSettings, PipelineType, Process, QualifierInUse, QueueDiscipline, RequestType,
    RightsSelector, Run, Sample, Schedulable, SchedulableState, Scoped, Settings, Shutdown,
    ShutdownReport, Stats, TargetShares, Task, WhenFull, Work, Workload, WorkloadManager,
    WorkloadSettings, WorkloadType, caller_is_gone, init, manager, report, time_left,
};
pub use workload_runtime::{
    AdaptiveExecutionStrategy, Job, Producer, StrategyCounts, invoke_non_blocking, is_non_blocking,
};
pub use workload_runtime::{Advice, FleetStats, Limit, Rate, Share, StoreState, snapshot};
