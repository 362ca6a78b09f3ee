//! Leave to start.

use super::LimitKind;

/// A set of kinds of limit.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Kinds(u16);

impl Kinds {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(u16::MAX);
    /// All that most work meets.
    pub(super) const COMMON: Self =
        Self::NONE.with(LimitKind::Pipeline, true).with(LimitKind::Workload, true);

    #[inline]
    pub(super) const fn with(self, kind: LimitKind, is_in: bool) -> Self {
        Self(self.0 & !(1 << kind as u8) | (is_in as u16) << kind as u8)
    }

    #[inline]
    pub(super) fn is_within(self, others: Self) -> bool {
        self.0 & !others.0 == 0
    }

    #[inline]
    pub(super) fn has(self, kind: LimitKind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    #[inline]
    pub(super) fn set(&mut self, kind: LimitKind, is_in: bool) {
        *self = self.with(kind, is_in);
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Leave to start, and which limits it counts against.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Grant {
    /// Those that have been active for it.
    pub(super) met: Kinds,
    pub(super) borrowed: Kinds,
    /// The observed limits, of work that would have been refused.
    pub(super) skipped: Kinds,
}

impl Grant {
    #[inline]
    pub(super) fn of(met: Kinds) -> Self {
        Self { met, ..Self::default() }
    }

    #[inline]
    pub(super) fn owned(self) -> Kinds {
        Kinds(self.met.0 & !(self.borrowed.0 | self.skipped.0))
    }

    #[inline]
    pub(crate) fn has_borrowed(self, kind: LimitKind) -> bool {
        self.borrowed.has(kind)
    }

    #[inline]
    pub(crate) fn owns(self, kind: LimitKind) -> bool {
        self.owned().has(kind)
    }

    #[inline]
    pub(crate) fn borrows(self) -> bool {
        !self.borrowed.is_empty()
    }

    #[inline]
    pub(crate) fn counts_only_slots(self) -> bool {
        self.met.is_within(LimitKind::SLOTS)
    }

    /// Whether it has met only the commonest limits, and owns them.
    #[inline]
    pub(crate) fn is_common(self) -> bool {
        self == Self::of(Kinds::COMMON)
    }

    /// A lender that ends leaves its own limit to its borrower.
    pub(crate) fn pass_on(&mut self, kind: LimitKind, borrower: &mut Self) {
        if self.owns(kind) {
            self.borrowed.set(kind, true);
            borrower.borrowed.set(kind, false);
        }
    }
}
