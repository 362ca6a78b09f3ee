//! Callers' names for tenants and partitions, in a form whose size does not depend on theirs.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::LazyLock;

/// Names are untrusted input, so the hash has a secret key. Among a million, two have the same in one
/// process of thirty million.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameHash(NonZeroU64);

impl NameHash {
    pub(crate) fn of(name: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZeroU64::new(HASHER.hash_one(name)).unwrap_or(NonZeroU64::MIN))
    }
}
