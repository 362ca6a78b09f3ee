//! What can be configured, and how layers of settings become one plan.

mod callback;
mod diff;
mod edit;
mod items;
mod kinds;
mod options;
mod plan;
mod print;
mod problem;
mod reference;
mod resolve;
mod setting;
mod settings;
#[cfg(feature = "config")]
mod text;
mod value;

pub(crate) use callback::ThreadHook;
pub(crate) use diff::differences;
pub(crate) use edit::{Edit, EditedFile};
pub(crate) use items::{Item, Items, PipelineId, Spelling, Target};
pub use kinds::{InvocationType, Lane, QueueDiscipline, WhenFull};
pub(crate) use options::{Options, option};
pub use plan::Quotas;
pub(crate) use plan::{
    BreakerOptions, ElasticPlan, FleetPlan, LanePlan, Mapping, Pattern, PipelinePlan, Plan,
    WorkloadPlan,
};
pub(crate) use print::Printed;
pub use problem::ConfigError;
pub(crate) use problem::{Origin, Problem};
pub(crate) use reference::Reference;
pub use reference::{Form, Purpose};
pub(crate) use resolve::resolve;
pub(crate) use setting::{Entry, Setting, Subject};
pub use settings::{LaneSettings, PipelineSettings, Settings, WorkloadSettings};
#[cfg(feature = "config")]
pub(crate) use text::{Environment, File};
