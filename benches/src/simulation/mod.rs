//! A seeded discrete-event simulation: real managers on manual clocks, in front of a backend.

mod backend;
pub mod cases;
mod drift;
mod engine;
pub mod fleet;
mod network;
mod record;
mod replica;
mod rivals;
mod scenario;
mod store;
pub mod targets;

pub use crate::random::Shape;
pub use backend::Contention;
pub use drift::Drift;
pub use network::{Faults, Network};
pub use record::{Account, Record, Score, shares};
pub use rivals::Limiter;
pub use scenario::{Conditions, Health, Scenario, Source};
pub use store::Backup;
