//! How much of a limit a replica may use: its share, or its floor while it is cut off from the store.

use super::exchange::Exchange;
use super::others::Others;
use super::{MILLI, Resource, VALID_FOR};
use crate::clock::Nanos;

/// Work that wakes an idle replica waits this long for the store, or half of its `max_latency`.
const FIRST_PATIENCE: Nanos = 250 * MILLI;
/// A replica with no share of a rate takes the fleet to have at least this many.
const LEAST_REPLICAS: f64 = 4.0;

pub(super) struct Holding {
    resource: Resource,
    share: f64,
    valid_until: Nanos,
    floor: f64,
    /// From when it takes its floor, while the store has not answered the work that woke it.
    floor_from: Option<Nanos>,
    /// The store is lost, or it has taken its floor before that is known.
    is_cut_off: bool,
    others: Others,
}

impl Holding {
    pub(super) fn new(resource: Resource) -> Self {
        Self {
            resource,
            share: 0.0,
            valid_until: 0,
            floor: 0.0,
            floor_from: None,
            is_cut_off: false,
            others: Others::default(),
        }
    }

    pub(super) fn share(&self) -> f64 {
        self.share
    }

    pub(super) fn valid_until(&self) -> Nanos {
        self.valid_until
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    pub(super) fn awaits_first_answer(&self) -> bool {
        self.floor_from.is_some()
    }

    pub(super) fn floor_due_at(&self) -> Option<Nanos> {
        self.floor_from.filter(|_| !self.is_cut_off)
    }

    pub(super) fn ceiling(&self) -> f64 {
        match self.resource {
            Resource::Rate | Resource::CostRate if self.share > 0.0 => self.share,
            _ if self.is_cut_off => self.share.max(self.floor),
            _ => self.share,
        }
    }

    /// What it may grow to while the store learns: what it has no reason to think that others hold.
    pub(super) fn benefit_of_doubt(&self, limit: f64) -> f64 {
        let free = limit - self.others.held();
        match self.resource {
            _ if self.floor == 0.0 => 0.0,
            Resource::Slots | Resource::Elastic => free.max(self.floor),
            // Shares of a rate take up what nobody needs too.
            Resource::Rate | Resource::CostRate => free.max(limit / self.others.most_replicas()),
        }
    }

    /// A rate's floor is for a replica with no share, and is small enough for all replicas to take at once.
    pub(super) fn follow_time(
        &mut self,
        now: Nanos,
        limit: f64,
        floor: usize,
        units_per_call: f64,
    ) {
        if now >= self.valid_until {
            self.share = 0.0;
        }
        self.floor = match self.resource {
            Resource::Slots | Resource::Elastic => (floor as f64).min(limit),
            Resource::Rate | Resource::CostRate => (floor as f64 * units_per_call)
                .min(limit / self.others.most_replicas().max(LEAST_REPLICAS)),
        };
    }

    /// Gives up what is no longer wanted, and takes the floor if wanted work has waited too long for the store.
    pub(super) fn follow_want(
        &mut self,
        now: Nanos,
        limit: f64,
        want: f64,
        max_wait: Nanos,
        exchange: &Exchange,
    ) {
        if !exchange.is_active() {
            self.others.forget_if_old(now);
        }
        if want == 0.0 || self.floor == 0.0 {
            self.floor_from = None;
        } else if !exchange.is_active() && self.floor_from.is_none() {
            let patience = if max_wait > 0 { max_wait / 2 } else { FIRST_PATIENCE };
            self.floor_from = Some(now + patience.min(FIRST_PATIENCE));
        }
        self.is_cut_off = exchange.is_lost() || self.floor_from.is_some_and(|from| now >= from);
        if self.is_cut_off {
            self.valid_until = now + VALID_FOR;
        }
        if limit == 0.0
            || (!exchange.is_lost() && (want == 0.0 || self.resource == Resource::Slots))
        {
            self.share = self.share.min(want);
        }
    }

    /// The store has answered the request that was `sent` then.
    pub(super) fn granted(&mut self, exchange: &Exchange, sent: Nanos, now: Nanos) {
        let (want, answer) = (exchange.told().want, exchange.answer());
        self.others.update(answer, now);
        self.floor_from.take_if(|_| want > 0.0);
        self.share = if self.resource == Resource::Elastic { want } else { answer.grant };
        self.valid_until = sent + VALID_FOR;
    }
}
