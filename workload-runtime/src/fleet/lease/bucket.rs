//! The tokens that one replica has of a fleet's rate. A call needs one to start, and takes its units.

use crate::clock::{LONGEST, Nanos};

/// Tokens gather for this many seconds beyond the capacity, so that a late timer loses none of the rate.
const CATCH_UP: f64 = 0.01;
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bucket {
    tokens: f64,
    at: Nanos,
    /// Tokens from the store that count only from `usable_at` on.
    reserved: f64,
    usable_at: Nanos,
    /// The bucket is empty from then on.
    valid_until: Nanos,
    refill: Refill,
}

/// What the lease says of the time until its next step.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Refill {
    /// Tokens a second, up to the capacity.
    pub(super) flow: f64,
    pub(super) capacity: f64,
    /// What the store may have to give, and how many a second it would give beyond that.
    pub(super) reserve: Reserve,
    pub(super) prospect: f64,
}

/// The store's tokens, if no other replica takes any.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reserve {
    pub(super) tokens: f64,
    pub(super) at: Nanos,
    pub(super) per_second: f64,
    pub(super) most: f64,
}

fn seconds(from: Nanos, to: Nanos) -> f64 {
    to.saturating_sub(from) as f64 * 1e-9
}

fn after(now: Nanos, seconds: f64) -> Nanos {
    now + ((seconds * 1e9).ceil() as Nanos).min(LONGEST)
}

impl Reserve {
    pub(super) fn at(self, now: Nanos) -> f64 {
        (self.tokens + self.per_second * seconds(self.at, now)).min(self.most)
    }
}

impl Bucket {
    fn tokens(&self, now: Nanos) -> f64 {
        if now >= self.valid_until {
            return self.tokens.min(0.0);
        }
        let room = (self.most() - self.tokens).max(0.0);
        let due = if now >= self.usable_at { self.reserved } else { 0.0 };
        self.tokens + room.min(self.refill.flow * seconds(self.at, now)) + due
    }

    /// The flow adds no more than this.
    pub(super) fn most(&self) -> f64 {
        self.refill.capacity + CATCH_UP * self.refill.flow
    }

    pub(super) fn reserved(&self, now: Nanos) -> f64 {
        if now < self.usable_at { self.reserved } else { 0.0 }
    }

    /// As of the last change.
    pub(super) fn reservation_due(&self) -> Option<Nanos> {
        (self.reserved > 0.0).then_some(self.usable_at)
    }

    /// With those that are reserved.
    pub(super) fn level(&self, now: Nanos) -> f64 {
        self.tokens(now) + self.reserved(now)
    }

    pub(crate) fn take(&mut self, units: f64, now: Nanos) {
        (self.tokens, self.reserved, self.at) = (self.tokens(now) - units, self.reserved(now), now);
    }

    /// Returns the tokens above a level, the reserved ones first. A level above what it has leaves a debt.
    pub(super) fn level_off(&mut self, level: f64, now: Nanos) {
        let surplus = self.level(now) - level;
        let of_reserved = surplus.clamp(0.0, self.reserved(now));
        self.take(surplus - of_reserved, now);
        self.reserved -= of_reserved;
    }

    pub(super) fn add(&mut self, tokens: f64, usable_at: Nanos, now: Nanos) {
        self.take(0.0, now);
        (self.reserved, self.usable_at) = (self.reserved + tokens, self.usable_at.max(usable_at));
    }

    pub(super) fn keep_until(&mut self, valid_until: Nanos, now: Nanos) {
        self.take(0.0, now);
        self.valid_until = valid_until;
    }

    pub(super) fn set_refill(&mut self, refill: Refill, now: Nanos) {
        self.take(0.0, now);
        self.refill = refill;
    }

    /// When work may start that has these units ahead of it, unless the store gives more.
    pub(crate) fn room_at(&self, ahead: f64, now: Nanos) -> Nanos {
        let lack = ahead + 1.0 - self.tokens(now);
        if lack <= ROUNDING {
            now
        } else if self.reserved(now) + ROUNDING >= lack {
            self.usable_at
        } else if self.refill.flow > 0.0 && now < self.valid_until {
            after(now, lack / self.refill.flow)
        } else {
            Nanos::MAX
        }
    }

    /// The same, if the store gives all that it can.
    pub(crate) fn soonest_room(&self, ahead: f64, now: Nanos) -> Nanos {
        let (lack, Refill { reserve, prospect, .. }) = (ahead + 1.0 - self.level(now), self.refill);
        if lack <= ROUNDING {
            return self.room_at(ahead, now);
        }
        // With no prospect at all, work waits for the store to come back.
        if prospect == 0.0 {
            return now;
        }
        let there = reserve.at(now);
        let first = (lack.min(1.0) - there).max(0.0) / reserve.per_second.max(prospect);
        after(now, first + (lack - there.max(1.0)).max(0.0) / prospect)
    }
}
