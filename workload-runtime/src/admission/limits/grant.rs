//! Leave to start.

use super::LimitKind;

/// A set of kinds of limit.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Kinds(u16);

impl Kinds {
    #[inline]
    pub(super) fn has(self, kind: LimitKind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    #[inline]
    pub(super) fn set(&mut self, kind: LimitKind, is_in: bool) {
        self.0 = self.0 & !(1 << kind as u8) | u16::from(is_in) << kind as u8;
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Leave to start, and which limits it counts against.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Grant {
    pub(super) borrowed: Kinds,
    /// The observed limits, of work that would have been refused.
    pub(super) skipped: Kinds,
}

impl Grant {
    #[inline]
    pub(in crate::admission) fn owns(self, kind: LimitKind) -> bool {
        !Kinds(self.borrowed.0 | self.skipped.0).has(kind)
    }

    #[inline]
    pub(crate) fn borrows(self) -> bool {
        !self.borrowed.is_empty()
    }

    /// A lender that ends leaves its own limit to its borrower.
    pub(in crate::admission) fn pass_on(&mut self, kind: LimitKind, borrower: &mut Self) {
        if self.owns(kind) {
            self.borrowed.set(kind, true);
            borrower.borrowed.set(kind, false);
        }
    }
}
