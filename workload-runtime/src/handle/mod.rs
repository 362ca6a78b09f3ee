//! What users hold: cheap handles on a manager's lanes, pipelines and workloads.

mod lane;
mod pipeline;
mod run;
mod schedulable;

pub use lane::{LaneHandle, QualifierInUse};
pub(crate) use pipeline::Address;
pub use pipeline::{Pipeline, Workload};
pub(crate) use run::Locate;
pub use run::{Permit, Run};
pub use schedulable::{Schedulable, SchedulableState};
