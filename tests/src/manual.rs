//! The pages of `docs/`, one module each. Each example is a `standalone_crate`, with its own registry.
#![cfg(doctest)]

#[doc = include_str!("../../docs/attributes.md")]
mod attributes {}

#[doc = include_str!("../../docs/configuration.md")]
mod configuration {}

#[doc = include_str!("../../docs/guide.md")]
mod guide {}

#[doc = include_str!("../../docs/http.md")]
mod http {}

#[doc = include_str!("../../docs/moving.md")]
mod moving {}

#[doc = include_str!("../../docs/strategies.md")]
mod strategies {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../docs/lanes.md")]
mod lanes {}

#[cfg(feature = "integrations")]
#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[doc = include_str!("../../docs/promises.md")]
mod promises {}

#[doc = include_str!("../../docs/queues-and-limits.md")]
mod queues_and_limits {}
