//! The pages of `docs/` that have examples, one module each. Each example is a `standalone_crate`, with
//! its own registry.
#![cfg(doctest)]

#[doc = include_str!("../../docs/attributes.md")]
mod attributes {}

#[cfg(feature = "recipes")]
#[doc = include_str!("../../docs/calls.md")]
mod calls {}

#[doc = include_str!("../../docs/async-service.md")]
mod async_service {}

#[doc = include_str!("../../docs/heavy-function.md")]
mod heavy_function {}

#[cfg(feature = "recipes")]
#[doc = include_str!("../../docs/remote-call.md")]
mod remote_call {}

#[cfg(feature = "recipes")]
#[doc = include_str!("../../docs/chains.md")]
mod chains {}

#[doc = include_str!("../../docs/configuration.md")]
mod configuration {}

#[doc = include_str!("../../docs/fleet.md")]
mod fleet {}

#[doc = include_str!("../../docs/rollout.md")]
mod rollout {}

#[doc = include_str!("../../docs/kubernetes.md")]
mod kubernetes {}

#[cfg(feature = "opentelemetry")]
#[doc = include_str!("../../docs/recipes/opentelemetry.md")]
mod opentelemetry {}

#[doc = include_str!("../../docs/guide.md")]
mod guide {}

#[doc = include_str!("../../docs/http.md")]
mod http {}

#[doc = include_str!("../../docs/strategies.md")]
mod strategies {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../docs/lanes.md")]
mod lanes {}

#[cfg(feature = "integrations")]
#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[cfg(feature = "recipes")]
mod recipes {
    #[doc = include_str!("../../docs/recipes/consumer.md")]
    mod consumer {}

    #[doc = include_str!("../../docs/recipes/customer-quota.md")]
    mod customer_quota {}

    #[doc = include_str!("../../docs/recipes/uploads.md")]
    mod uploads {}
}
