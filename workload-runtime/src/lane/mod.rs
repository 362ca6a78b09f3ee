//! The scheduler: all admission state, and the workers. `README.md` states the invariants.

mod effects;
mod frame;
mod inbox;
mod policy;
mod scheduler;
mod shutdown;
mod slot;
mod state;
mod station;
mod submit;
mod worker;

pub(crate) use frame::{Frame, current_scheduler};
pub use frame::{Scoped, caller_is_gone, report, report_implied, time_left};
pub use policy::{Contender, Event, EventKind, ListenerId, RightsSelector, TargetShares, Work};
pub(crate) use scheduler::{Owner, Parts, Scheduler};
pub use shutdown::{Shutdown, ShutdownReport};
pub(crate) use slot::Slot;
pub(crate) use state::{Kind, Patience, Phase, Policies, Submission};
pub(crate) use state::{Pass, PassHolder, Relief};
pub(crate) use {scheduler::Guard, station::Station};
