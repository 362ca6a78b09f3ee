//! The ten promises, a module each.

mod nesting;
