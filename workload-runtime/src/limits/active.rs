//! The limits that a workload's work meets.

use super::LimitKind;
use super::grant::Kinds;
use super::limit::{Limit, Stated};
use crate::index::WorkloadIndex;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Active {
    kinds: [Kinds; Stated::ALL.len()],
    /// The limits that only count, whether they are active or not.
    observed: Kinds,
    /// Whether one of them learns from its runs.
    learns: bool,
}

impl Active {
    pub(super) fn add(
        &mut self,
        kind: LimitKind,
        limit: &impl Limit,
        workload: WorkloadIndex,
        is_observed: bool,
    ) {
        for stated in Stated::ALL {
            self.kinds[stated as usize].set(kind, limit.applies_to(workload, stated));
        }
        self.observed.set(kind, is_observed);
        self.learns |= limit.learns_from(workload);
    }

    #[inline]
    pub(super) fn kinds(&self, stated: Stated) -> Kinds {
        self.kinds[stated as usize]
    }

    #[inline]
    pub(super) fn observed(&self) -> Kinds {
        self.observed
    }

    #[inline]
    pub(super) fn learns(&self) -> bool {
        self.learns
    }
}

/// Applies a rule to some kinds. The commonest set gets a copy of the rule that has no code for the others.
#[inline(always)]
pub(super) fn specialised<R>(kinds: Kinds, rule: impl FnOnce(Kinds) -> R) -> R {
    #[inline(never)]
    fn general<R>(kinds: Kinds, rule: impl FnOnce(Kinds) -> R) -> R {
        rule(kinds)
    }
    if kinds == Kinds::COMMON { rule(Kinds::COMMON) } else { general(kinds, rule) }
}
