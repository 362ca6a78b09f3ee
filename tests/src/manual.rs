//! The pages of `docs/`, one module each.
#![cfg(doctest)]
