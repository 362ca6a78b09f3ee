//! What users hold: cheap handles on a manager's lanes, pipelines and workloads.

mod lane;
mod permit;
mod pipeline;
mod process;
mod run;
mod schedulable;

pub use lane::{LaneHandle, QualifierInUse};
pub use permit::{Acquire, Permit};
pub(crate) use pipeline::Address;
pub use pipeline::{Pipeline, Workload};
pub use process::Process;
pub(crate) use run::Locate;
pub use run::{KeptSlot, Run, Served};
pub use schedulable::{Schedulable, SchedulableState};
