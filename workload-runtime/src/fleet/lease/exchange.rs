//! What a replica and the store have last said of one limit, and when they speak next.

use super::message::{Answer, Request, Supply};
use super::{MILLI, PATIENCE, QUICK_RENEWAL, RENEWAL};
use crate::clock::Nanos;
use crate::report::StoreState;

#[derive(Default)]
pub(super) struct Exchange {
    /// The last request. Its `seq` is 0 before the first.
    told: Request,
    /// When that was sent, until it is answered or given up.
    pending_since: Option<Nanos>,
    answer: Answer,
    renew_at: Nanos,
    is_hinted: bool,
    is_lost: bool,
    /// The store's clock less ours, in seconds.
    clock_offset: f64,
}

impl Exchange {
    pub(super) fn told(&self) -> &Request {
        &self.told
    }

    pub(super) fn answer(&self) -> &Answer {
        &self.answer
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending_since.is_some()
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Whether the store has a record of this replica, or should be tried again.
    pub(super) fn is_active(&self) -> bool {
        self.is_lost || self.told.held > 0.0 || self.told.want > 0.0
    }

    pub(super) fn is_renewal_due(&self, now: Nanos) -> bool {
        self.is_hinted || now >= self.renew_at
    }

    pub(super) fn clock_offset(&self) -> f64 {
        self.clock_offset
    }

    pub(super) fn follow_time(&mut self, now: Nanos, has_limit: bool) {
        if let Some(sent) = self.pending_since.take_if(|sent| now - *sent >= PATIENCE) {
            // Any later, and it is this process that has been stopped.
            self.is_lost |= now - sent < PATIENCE + RENEWAL;
            self.renew_at = now;
        }
        if self.is_lost && !has_limit {
            // The store will forget it unasked.
            (self.is_lost, self.told.held, self.told.want) = (false, 0.0, 0.0);
        }
    }

    /// Gives the request its place in the exchange.
    pub(super) fn send(&mut self, request: Request, now: Nanos) -> Request {
        self.told = Request { seq: self.told.seq + 1, seen: self.answer.now, ..request };
        (self.pending_since, self.is_hinted) = (Some(now), false);
        self.told
    }

    /// If this answers the last request in time, returns when that was sent.
    pub(super) fn receive(
        &mut self,
        seq: u64,
        answer: Option<Answer>,
        now: Nanos,
        wall_clock: f64,
    ) -> Option<Nanos> {
        let sent =
            self.pending_since.take_if(|sent| seq == self.told.seq && now - *sent < PATIENCE)?;
        (self.is_lost, self.renew_at) = (answer.is_none(), now + QUICK_RENEWAL);
        self.answer = answer?;
        let period = match self.answer.supply {
            Supply::Plentiful => RENEWAL,
            _ => (self.answer.replicas as Nanos * MILLI).clamp(QUICK_RENEWAL, RENEWAL),
        };
        self.renew_at =
            (sent + period).min(now.saturating_add((self.answer.turn_left * 1e3) as Nanos));
        // The store read its clock at some moment of the round trip.
        let latest = self.answer.now * 1e-6 - wall_clock;
        self.clock_offset = self.clock_offset.clamp(latest, latest + (now - sent) as f64 * 1e-9);
        Some(sent)
    }

    pub(super) fn hinted(&mut self) {
        self.is_hinted = true;
    }

    /// When it gives up on an answer, or else sends the next request, which it may want `sooner`.
    pub(super) fn due_at(&self, sooner: Option<Nanos>) -> Option<Nanos> {
        let next = self.is_active().then(|| self.renew_at.min(sooner.unwrap_or(Nanos::MAX)));
        self.pending_since.map(|sent| sent + PATIENCE).or(next)
    }

    pub(super) fn state(&self) -> StoreState {
        match &self.answer {
            _ if self.is_lost => StoreState::Lost,
            Answer { now: 0.0, .. } => StoreState::Connecting,
            Answer { is_learning: true, .. } if self.is_active() => StoreState::Learning,
            _ => StoreState::Connected,
        }
    }
}
