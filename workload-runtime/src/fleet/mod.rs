//! Limits that count over several processes. `README.md` states the protocol.

pub(crate) mod demands;
pub(crate) mod lease;
pub(crate) mod link;
mod member;
#[cfg(feature = "fleet")]
pub(crate) mod store;
#[cfg(feature = "fleet")]
mod threads;

pub use member::{Call, Member};
#[cfg(feature = "fleet")]
pub(crate) use threads::start;

/// The store's side of the protocol.
pub const SCRIPT: &str = include_str!("exchange.lua");
