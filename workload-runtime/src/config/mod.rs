//! What can be configured, and how layers of settings become one plan.

mod kinds;
mod plan;
mod problem;
mod resolve;
mod setting;
mod settings;

pub use kinds::{InvocationType, Lane, QueueDiscipline, WhenFull};
pub(crate) use plan::{
    ElasticPlan, Item, LanePlan, Mapping, Pattern, PipelinePlan, Plan, Target, WorkloadPlan,
};
pub use problem::ConfigError;
pub(crate) use problem::{Origin, Problem};
pub(crate) use resolve::resolve;
pub use setting::Form;
pub(crate) use setting::{Entry, Reference, Setting, Subject, ThreadHook};
pub use settings::{LaneSettings, PipelineSettings, Settings, WorkloadSettings};
