//! The pages of `docs/`, one module each.
#![cfg(doctest)]

#[doc = include_str!("../../docs/attributes.md")]
mod attributes {}

#[doc = include_str!("../../docs/configuration.md")]
mod configuration {}

#[doc = include_str!("../../docs/strategies.md")]
mod strategies {}

#[cfg(feature = "grpc")]
#[doc = include_str!("../../docs/http.md")]
mod http {}
