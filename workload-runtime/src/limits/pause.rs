//! Holds back the calls that a host refuses, for as long as it asks with `Retry-After`.
//!
//! A refusal may be meant for one call, one route, one customer or everything, and does not say which. So
//! only calls *like* the refused ones are held back, and only once those are refused every time. Ever rarer
//! probes still go, and one that is served ends the pause.

use std::sync::Arc;

use super::Claim;
use super::partition::Memory;
use crate::clock::{Nanos, nanos};
use crate::fingerprint::{Fingerprint, Outbound, Pattern, Refusing, Reply};

/// No pause is longer, and nothing that a host has done counts for longer.
const MINUTE: Nanos = 60_000_000_000;
/// A host that has served calls must refuse this many in a row, which chance seldom gives.
const IN_A_ROW: u32 = 8;
/// A route or a customer must have been among them this many times.
const TIMES: u32 = 3;
/// The refusals must last twice as long as any that the host has lately broken off itself, up to this.
const MOST_PATIENCE: Nanos = 2_000_000_000;
/// Calls that the host still serves have this long to show that.
const TIME_TO_SHOW: Nanos = 1_000_000_000;
/// Probes are as far apart as the refusals have lasted, and at least this.
const LEAST_PROBE_GAP: Nanos = 10_000_000;

#[derive(Default)]
pub(super) struct Pause {
    /// Until the host has, nothing speaks against its word, and its first refusal is believed.
    has_served: bool,
    refusals: Option<Box<Refusals>>,
}

struct Refusals {
    /// When `lately` and the streak's pattern began. They are learned anew each minute, since they only grow.
    since: Nanos,
    last: Nanos,
    lately: Pattern,
    /// A call that was served and is unlike those, and when.
    exception: Option<(Arc<Outbound>, Nanos)>,
    patience: Nanos,
    streak: Streak,
}

/// Refusals in a row. Once calls are held back, only serving one like those ends it.
#[derive(Default)]
struct Streak {
    pattern: Pattern,
    began: Nanos,
    count: u32,
    /// The end of the pause that the host has asked for.
    asked_until: Nanos,
    /// When the next call like them may go. It is 0 until they are held back.
    held_until: Nanos,
}

impl Streak {
    fn hold(&mut self, now: Nanos) {
        self.held_until = self.asked_until.min(now + (now - self.began).max(LEAST_PROBE_GAP));
    }
}

impl Refusals {
    fn new(now: Nanos) -> Self {
        let (lately, exception, streak) = Default::default();
        Self { since: now, last: now, lately, exception, patience: 0, streak }
    }

    fn served(&mut self, call: &Arc<Outbound>, now: Nanos) {
        if !self.lately.covers(&call.fingerprint, 1) {
            self.exception = Some((Arc::clone(call), now));
        }
        let call = &call.fingerprint;
        if self.streak.count >= IN_A_ROW
            && self.streak.held_until > 0
            && !self.streak.pattern.covers(call, TIMES)
        {
            return self.streak.pattern.forget_rare(call, TIMES);
        }
        let Streak { began, asked_until, .. } = std::mem::take(&mut self.streak);
        if now < asked_until {
            self.patience = self.patience.max(2 * (now - began)).min(MOST_PATIENCE);
        }
    }

    fn refused(&mut self, call: &Fingerprint, wait: Nanos, has_served: bool, now: Nanos) {
        if now - self.since > MINUTE {
            (self.since, self.lately, self.streak) = (now, Pattern::default(), Streak::default());
        }
        self.last = now;
        self.lately.add(call);
        self.exception
            .take_if(|(it, at)| now - *at > MINUTE || self.lately.covers(&it.fingerprint, 1));
        let streak = &mut self.streak;
        if streak.count == 0 {
            streak.began = now;
        }
        streak.pattern.add(call);
        streak.count = streak.count.saturating_add(1);
        streak.asked_until = streak.asked_until.max(now + wait.min(MINUTE));
        if !has_served {
            streak.held_until = streak.asked_until;
        } else if streak.count >= IN_A_ROW && now - streak.began >= self.patience {
            streak.hold(now);
        }
    }
}

impl Pause {
    pub(super) fn hear(&mut self, call: &Arc<Outbound>, reply: Reply, now: Nanos) -> Refusing {
        let Self { has_served, refusals } = self;
        refusals.take_if(|it| now - it.last > MINUTE);
        match reply {
            Reply::Served => {
                *has_served = true;
                refusals.iter_mut().for_each(|it| it.served(call, now));
            }
            Reply::Refused { wait } => {
                let refusals = refusals.get_or_insert_with(|| Box::new(Refusals::new(now)));
                refusals.refused(&call.fingerprint, nanos(wait), *has_served, now);
            }
        }
        match refusals.as_deref() {
            Some(Refusals { exception: Some(_), .. }) => Refusing::Some,
            Some(Refusals { since, .. }) if now - since >= TIME_TO_SHOW => Refusing::Any,
            _ => Refusing::Unknown,
        }
    }

    /// When the next call like this one may go, if those are held back.
    #[inline]
    pub(super) fn held_until(&self, claim: &Claim<'_>) -> Option<Nanos> {
        let (streak, times) =
            (&self.refusals.as_ref()?.streak, if self.has_served { TIMES } else { 1 });
        (streak.held_until > 0 && streak.pattern.covers(&claim.outbound?.fingerprint, times))
            .then_some(streak.held_until)
    }

    /// It may be a probe, and then the next must wait.
    #[inline]
    pub(super) fn acquire(&mut self, claim: &Claim<'_>, now: Nanos) {
        if self.held_until(claim).is_some_and(|until| until <= now)
            && let Some(refusals) = &mut self.refusals
        {
            refusals.streak.hold(now);
        }
    }

    pub(super) fn memory(&self, now: Nanos) -> Memory {
        match &self.refusals {
            Some(refusals) if refusals.streak.asked_until > now => Memory::Needed,
            _ => Memory::None,
        }
    }
}
