//! Limits that count over several processes. `README.md` states the protocol.

mod member;
#[cfg(feature = "fleet")]
mod threads;

pub use member::{Call, Member};
#[cfg(feature = "fleet")]
pub(crate) use threads::start;

pub use crate::lease::Answer;

/// The store's side of the protocol.
pub const SCRIPT: &str = include_str!("exchange.lua");
