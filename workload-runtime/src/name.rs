//! Callers' names for tenants and partitions.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxBuildHasher;

/// A thread remembers this many names, each of at most so many bytes.
const REMEMBERED: usize = 256;
const LONGEST_REMEMBERED: usize = 256;

/// A name in a fixed size. Names are untrusted input, so the hash has a secret key. Among a million, two have
/// the same in one process of thirty million.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameHash(NonZeroU64);

impl NameHash {
    pub(crate) fn of(name: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZeroU64::new(HASHER.hash_one(name)).unwrap_or(NonZeroU64::MIN))
    }
}

/// A partition's name. Its hash is worked out before any lock is taken.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionName {
    hash: NameHash,
    text: Arc<str>,
}

impl PartitionName {
    pub(crate) fn new(text: Arc<str>) -> Self {
        Self { hash: NameHash::of(&text), text }
    }

    /// One text after another, for a name that comes again and again, such as a route's.
    #[inline]
    pub fn recurring(first: &str, second: &str) -> Self {
        thread_local! {
            /// A name takes the place of any that it collides with.
            static KNOWN: RefCell<Vec<Option<PartitionName>>> = const { RefCell::new(Vec::new()) };
        }
        let new = || Self::new([first, second].concat().into());
        let find = |known: &RefCell<Vec<Option<Self>>>| {
            let mut known = known.borrow_mut();
            if known.is_empty() {
                known.resize(REMEMBERED, None);
            }
            let place = &mut known[FxBuildHasher.hash_one((first, second)) as usize % REMEMBERED];
            match place {
                Some(name) if name.text.strip_prefix(first) == Some(second) => name.clone(),
                _ if first.len() + second.len() > LONGEST_REMEMBERED => new(),
                _ => place.insert(new()).clone(),
            }
        };
        KNOWN.try_with(find).unwrap_or_else(|_| new())
    }

    #[inline]
    pub(crate) fn hash(&self) -> NameHash {
        self.hash
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_collide_or_are_too_long_to_remember_stay_what_they_are() {
        for number in (0..4 * REMEMBERED).chain(0..4 * REMEMBERED) {
            let path = "/x".repeat(number % LONGEST_REMEMBERED) + &number.to_string();
            let expected = PartitionName::new(format!("GET {path}").into());
            assert_eq!(PartitionName::recurring("GET ", &path), expected);
        }
    }
}
