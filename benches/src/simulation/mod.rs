//! A seeded discrete-event simulation of the library's limits and queues, in simulated time.

mod backend;
pub mod cases;
mod engine;
mod record;
mod rivals;
mod scenario;

pub use backend::{Contention, Shape};
pub use record::{Account, Course, Record, Score, shares};
pub use rivals::Limiter;
pub use scenario::{Phase, Scenario, Source};
