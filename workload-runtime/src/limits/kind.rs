//! The kinds of limit, sets of them, and leave to start.

use super::LimitScope;

/// In the order in which they are asked. Narrow limits come before wide ones, which hold up the work behind
/// what they block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LimitKind {
    PipelineSlots,
    WorkloadSlots,
    TenantSlots,
    Breaker,
    Route,
    Pause,
    PartitionRate,
    TenantRate,
    WorkloadCost,
    WorkloadCostRate,
    PipelineCost,
    PipelineCostRate,
    /// It stays last, so that a kind that is missing from `ALL` does not compile.
    PipelineRate,
}

use LimitKind::*;

/// What a limit without room does with work whose waiting ancestor holds it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nested {
    Borrows,
    /// Only time makes room, so waiting cannot deadlock.
    Waits,
    IsRefused,
}

impl LimitKind {
    pub(crate) const COUNT: usize = PipelineRate as usize + 1;
    #[rustfmt::skip]
    pub(crate) const ALL: [Self; Self::COUNT] = [
        PipelineSlots, WorkloadSlots, TenantSlots, Breaker, Route, Pause, PartitionRate, TenantRate,
        WorkloadCost, WorkloadCostRate, PipelineCost, PipelineCostRate, PipelineRate,
    ];

    #[inline]
    pub(crate) fn scope(self) -> LimitScope {
        match self {
            PipelineSlots | PipelineCost | PipelineCostRate | PipelineRate => LimitScope::Pipeline,
            WorkloadCost | WorkloadCostRate => LimitScope::Workload,
            WorkloadSlots | Breaker | Route | PartitionRate => LimitScope::Partition,
            TenantSlots | TenantRate => LimitScope::Tenant,
            Pause => LimitScope::Paused,
        }
    }

    #[inline]
    pub(crate) fn nested(self) -> Nested {
        match self {
            PipelineSlots | WorkloadSlots | TenantSlots | Route => Nested::Borrows,
            WorkloadCost | PipelineCost => Nested::IsRefused,
            Breaker | Pause | PartitionRate | TenantRate | WorkloadCostRate | PipelineCostRate
            | PipelineRate => Nested::Waits,
        }
    }

    /// Whether it is among the pipeline's options, or else a workload's.
    #[inline]
    pub(super) fn is_of_pipeline(self) -> bool {
        self == Route || matches!(self.scope(), LimitScope::Pipeline | LimitScope::Tenant)
    }
}

/// A set of kinds of limit.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Kinds(u16);

impl Kinds {
    /// All that most work meets.
    pub(super) const COMMON: Self = Self::of(&[PipelineSlots, WorkloadSlots]);
    /// All that the adaptive layer's requests meet, unless the user has set more.
    pub(super) const ADAPTIVE: Self = Self::of(&[PipelineSlots, WorkloadSlots, Route]);
    /// Their room goes by nothing but how much runs: not by the time, or by what the work is.
    pub(super) const SLOTS: Self = Self::of(&[PipelineSlots, WorkloadSlots, TenantSlots]);

    /// Only time makes room in them, so they are told of starts and not of ends.
    pub(super) const RATES: Self =
        Self::of(&[PartitionRate, TenantRate, WorkloadCostRate, PipelineCostRate, PipelineRate]);

    const fn of(kinds: &[LimitKind]) -> Self {
        match kinds {
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
            [] => Self(0),
        }
    }

    pub(super) fn that(is_in: impl Fn(LimitKind) -> bool) -> Self {
        Self(LimitKind::ALL.into_iter().map(|it| u16::from(is_in(it)) << it as u8).sum())
    }

    #[inline]
    pub(super) fn has(self, kind: LimitKind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    #[inline]
    pub(super) fn set(&mut self, kind: LimitKind, is_in: bool) {
        self.0 = self.0 & !(1 << kind as u8) | u16::from(is_in) << kind as u8;
    }

    #[inline]
    pub(super) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    #[inline]
    pub(super) fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Applies a rule to each. The two commonest get copies of the rule that have no code for the others.
    #[inline(always)]
    pub(super) fn try_each<E>(
        self,
        mut rule: impl FnMut(LimitKind) -> Result<(), E>,
    ) -> Result<(), E> {
        #[inline(never)]
        fn rare<E>(
            mut kinds: Kinds,
            rule: impl FnMut(LimitKind) -> Result<(), E>,
        ) -> Result<(), E> {
            kinds.try_for_each(rule)
        }
        if self.has(PipelineSlots) {
            rule(PipelineSlots)?;
        }
        if self.has(WorkloadSlots) {
            rule(WorkloadSlots)?;
        }
        let others = self.without(Self::COMMON);
        if others.is_empty() { Ok(()) } else { rare(others, rule) }
    }

    #[inline(always)]
    pub(super) fn each(self, mut rule: impl FnMut(LimitKind)) {
        let Ok(()) = self.try_each::<std::convert::Infallible>(
            #[inline(always)]
            move |kind| {
                rule(kind);
                Ok(())
            },
        );
    }
}

impl Iterator for Kinds {
    type Item = LimitKind;

    #[inline]
    fn next(&mut self) -> Option<LimitKind> {
        let kind = *LimitKind::ALL.get(self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(kind)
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
        self.met.without(self.borrowed).without(self.skipped)
    }

    pub(crate) fn owns(self, kind: LimitKind) -> bool {
        self.owned().has(kind)
    }

    #[inline]
    pub(crate) fn borrowed(self) -> impl Iterator<Item = LimitKind> {
        self.borrowed
    }

    #[inline]
    pub(crate) fn borrows(self) -> bool {
        !self.borrowed.is_empty()
    }

    #[inline]
    pub(crate) fn has_met(self, kind: LimitKind) -> bool {
        self.met.has(kind)
    }

    /// Whether it has met only the commonest limits, and owns them.
    #[inline]
    pub(crate) fn is_common(self) -> bool {
        self == Self::of(Kinds::COMMON)
    }

    /// The same, but for rates, which get nothing back.
    #[inline]
    pub(crate) fn holds_only_common(self) -> bool {
        Self { met: self.met.without(Kinds::RATES), ..self }.is_common()
    }

    /// The same grant. If it is known to be common, the compiler knows that too.
    #[inline(always)]
    pub(crate) fn known_as<const IS_COMMON: bool>(self) -> Self {
        debug_assert!(!IS_COMMON || self.holds_only_common());
        if IS_COMMON { Self::of(Kinds::COMMON) } else { self }
    }

    /// A lender that ends leaves its own limit to its borrower.
    pub(crate) fn pass_on(&mut self, kind: LimitKind, borrower: &mut Self) {
        if self.owns(kind) {
            self.borrowed.set(kind, true);
            borrower.borrowed.set(kind, false);
        }
    }
}
