//! What the client layer tells of a call to another service, so that it can be compared with others.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::name::PartitionName;

/// A field that has had more values than this, as an id does, tells no calls apart.
const MOST_VALUES: usize = 16;
/// Bounds the memory of a pattern. Further fields tell no calls apart either.
const MOST_FIELDS: usize = 64;
/// A call with no more fields than this has them in place.
const USUAL_FIELDS: usize = 16;

/// What a host has done with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With any status but a refusal or a failure.
    Served,
    /// It has said to come back later.
    Refused {
        /// How much later.
        wait: Duration,
    },
}

/// Which calls a host refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusing {
    /// It has lately served calls that are unlike the refused ones.
    Some,
    /// It has only just begun to refuse, or does not.
    Unknown,
    /// Any call may be refused.
    Any,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    name: u32,
    value: u32,
}

/// Hashes of a call's fields, such as its headers and the segments of its path.
#[derive(Clone, Debug, Default)]
pub struct Fingerprint(SmallVec<[Field; USUAL_FIELDS]>);

/// What the client layer says of a call. Its slot and its response share this.
#[derive(Debug)]
pub(crate) struct Outbound {
    pub(crate) partition: PartitionName,
    pub(crate) fingerprint: Fingerprint,
}

impl Fingerprint {
    /// Its first so many fields.
    #[must_use]
    pub fn first(&self, fields: usize) -> Self {
        Self(self.0[..fields].into())
    }

    /// How many it has.
    pub fn fields(&self) -> usize {
        self.0.len()
    }

    /// Adds a field.
    #[inline]
    pub fn add(&mut self, name: impl Hash, value: impl Hash) {
        let [name, value] = [FxBuildHasher.hash_one(name), FxBuildHasher.hash_one(value)];
        self.0.push(Field { name: name as u32, value: value as u32 });
    }
}

/// The values that some calls have had in each field.
#[derive(Default)]
pub(crate) struct Pattern(Vec<Values>);

struct Values {
    name: u32,
    seen: SmallVec<[Seen; 2]>,
}

struct Seen {
    value: u32,
    times: u32,
}

impl Values {
    fn are_many(&self) -> bool {
        self.seen.len() > MOST_VALUES
    }
}

impl Pattern {
    pub(crate) fn add(&mut self, call: &Fingerprint) {
        for &Field { name, value } in &call.0 {
            if self.0.len() < MOST_FIELDS && self.0.iter().all(|it| it.name != name) {
                self.0.push(Values { name, seen: SmallVec::new() });
            }
            let Some(values) = self.open_field(name) else { continue };
            match values.seen.iter_mut().find(|it| it.value == value) {
                Some(seen) => seen.times = seen.times.saturating_add(1),
                None => values.seen.push(Seen { value, times: 1 }),
            }
        }
    }

    /// Forgets those of this call's values that it has seen fewer than so many times.
    pub(crate) fn forget_rare(&mut self, call: &Fingerprint, times: u32) {
        for &Field { name, value } in &call.0 {
            if let Some(values) = self.open_field(name) {
                values.seen.retain(|it| it.value != value || it.times >= times);
            }
        }
    }

    /// A field that still tells calls apart.
    fn open_field(&mut self, name: u32) -> Option<&mut Values> {
        self.0.iter_mut().find(|it| it.name == name && !it.are_many())
    }

    /// Whether it has seen each of this call's values so many times, where they tell calls apart.
    pub(crate) fn covers(&self, call: &Fingerprint, times: u32) -> bool {
        call.0.iter().all(|field| match self.0.iter().find(|it| it.name == field.name) {
            Some(values) => {
                let is_it = |it: &Seen| it.value == field.value && it.times >= times;
                values.are_many() || values.seen.iter().any(is_it)
            }
            None => self.0.len() == MOST_FIELDS,
        })
    }
}
