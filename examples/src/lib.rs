//! What the examples share.

pub mod load;
#[cfg(feature = "fleet")]
pub mod store;
