//! Every option of `workload`, declared once for its attributes and its runtime.
//!
//! This is a part of the `workload` crate, and promises no stability of its own.

pub mod duration;
mod key;
mod rate;
mod table;

pub use key::{Change, Key, Kind, Place, Range};
pub use rate::Rate;
pub use table::{ORDERED, Order};
