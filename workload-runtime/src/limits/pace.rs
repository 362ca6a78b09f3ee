//! The generic cell rate algorithm: work may start while its debt is within the burst.
//!
//! Work is charged when it gets its slot. But a future starts only when it is polled, and a busy executor
//! would then start many together. So starts are counted too, and one that is too soon is given a later turn.

use workload_options::Rate;

use crate::clock::{LONGEST, Nanos};

/// Work that has waited is charged as of when it could have started, but at most this long ago. So a
/// late timer loses none of the rate.
pub(crate) const CATCH_UP: Nanos = 10_000_000;

/// A rate, and how far ahead of it work may run.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pace {
    rate: Rate,
    /// The time for one unit, which spares most calls a division.
    interval: Nanos,
    tolerance: Nanos,
}

/// When each kind of charge will have been paid off. `granted` is never before the other two.
#[derive(Clone, Copy, Default)]
pub(super) struct Debt {
    granted: Nanos,
    started: Nanos,
    /// With the turns that have been given.
    promised: Nanos,
    /// How much more it would be, had the burst not been lowered. That counts again if the burst is raised.
    written_off: Nanos,
}

/// When work may next start, and when if it lets all go first that has been given a turn.
#[derive(Clone, Copy)]
pub(crate) struct StartTimes {
    pub(crate) next: Nanos,
    pub(crate) free: Nanos,
}

impl Debt {
    pub(super) fn paid_at(self) -> Nanos {
        self.granted
    }
}

impl Pace {
    pub(super) fn new(rate: Rate, burst: u32) -> Self {
        let interval = rate.time_for(1);
        Self {
            rate,
            interval,
            tolerance: interval.saturating_mul(u64::from(burst) - 1).min(LONGEST),
        }
    }

    pub(super) fn rate(self) -> Rate {
        self.rate
    }

    #[inline]
    fn after(self, from: Nanos, units: u64) -> Nanos {
        let time = if units == 1 { self.interval } else { self.rate.time_for(units) };
        from.saturating_add(time).min(LONGEST)
    }

    /// When work may have its slot that has these units ahead of it.
    #[inline]
    pub(super) fn room_at(self, debt: Debt, ahead: u64, now: Nanos) -> Nanos {
        let paid = debt.granted.max(now);
        if ahead == 0 { paid } else { self.after(paid, ahead) }.saturating_sub(self.tolerance)
    }

    /// For work that arrived at `since`.
    #[inline]
    pub(super) fn grant(self, debt: Debt, units: u64, since: Nanos, now: Nanos) -> Debt {
        let from = debt.granted.max(since).max(now.saturating_sub(CATCH_UP));
        let written_off = debt.written_off.saturating_sub(from - debt.granted);
        Debt { granted: self.after(from, units), written_off, ..debt }
    }

    /// If work that has its slot must not start now.
    #[inline]
    pub(super) fn start_times(self, debt: Debt, now: Nanos) -> Option<StartTimes> {
        (debt.started > now + self.tolerance).then(|| StartTimes {
            next: debt.started - self.tolerance,
            free: debt.started.max(debt.promised) - self.tolerance,
        })
    }

    pub(super) fn promise(self, debt: Debt, units: u64) -> Debt {
        let promised = self.after(debt.started.max(debt.promised), units);
        Debt { granted: debt.granted.max(promised), promised, ..debt }
    }

    #[inline]
    pub(super) fn start(self, debt: Debt, units: u64, now: Nanos) -> Debt {
        let started = self.after(debt.started.max(now.saturating_sub(CATCH_UP)), units);
        Debt { granted: debt.granted.max(started), started, ..debt }
    }

    /// The same debt in units, at another pace. What was within the old limits does not make the next work
    /// wait longer than it would have, or than one unit takes.
    pub(super) fn convert(self, debt: Debt, to: Self, now: Nanos) -> Debt {
        let owed = (debt.granted + debt.written_off).saturating_sub(now);
        let scale = self.rate.per_second() / to.rate.per_second();
        let owed = ((owed as f64 * scale).ceil() as Nanos).min(LONGEST);
        let wait = debt.granted.saturating_sub(now + self.tolerance).max(to.interval);
        let kept = owed.min(to.tolerance.saturating_add(wait));
        let granted = (now + kept).min(LONGEST);
        Debt { granted, written_off: owed - kept, ..Debt::default() }
    }
}
