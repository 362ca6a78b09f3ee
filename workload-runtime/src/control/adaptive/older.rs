//! Counts of the requests in flight that a limit, or its lowering, came too late for.

use super::cohorts::Ended;

/// A request overtakes a backlog if it takes under this part of the time that the backlog has lasted.
const OVERTAKING: f64 = 1.0 / 3.0;
/// So many of those show that the backlog is in no queue. On shared cores one or two are just cheap.
const ENOUGH_OVERTAKERS: f64 = 4.0;

/// The requests in flight that started by some time, or before their route came under the limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Older {
    than: f64,
    count: usize,
}

impl Older {
    pub fn new(in_flight: usize, now: f64) -> Self {
        Self { than: now, count: in_flight }
    }

    /// How many of those in flight are not among them.
    pub fn others(&self, in_flight: usize) -> usize {
        in_flight.saturating_sub(self.count)
    }

    /// A route has come or gone, with so many in flight.
    pub fn change(&mut self, by: isize) {
        self.count = self.count.saturating_add_signed(by);
    }

    /// Says whether it was one of them.
    pub fn ended(&mut self, ended: &Ended, in_flight: usize) -> bool {
        let is_older = !ended.is_known || ended.started <= self.than;
        self.count = self.count.saturating_sub(is_older.into()).min(in_flight);
        is_older
    }
}

/// Those from before the limit. They count against it, unless newer ones are answered while they stay.
#[derive(Debug)]
pub(super) struct Backlog {
    requests: Older,
    overtakers: f64,
}

impl Backlog {
    pub fn new(in_flight: usize, now: f64) -> Self {
        Self { requests: Older::new(in_flight, now), overtakers: 0.0 }
    }

    pub fn is_overtaken(&self) -> bool {
        self.overtakers >= ENOUGH_OVERTAKERS
    }

    /// How many of those in flight count against the limit.
    pub fn counted(&self, in_flight: usize) -> usize {
        if self.is_overtaken() { self.requests.others(in_flight) } else { in_flight }
    }

    pub fn change(&mut self, by: isize) {
        self.requests.change(by);
    }

    pub fn ended(&mut self, ended: &Ended, in_flight: usize, now: f64) {
        if !self.requests.ended(ended, in_flight) && !self.is_overtaken() {
            let is_quick = now - ended.started < OVERTAKING * (now - self.requests.than);
            let evidence = if ended.is_answered && is_quick { 1.0 } else { -0.5 };
            self.overtakers = (self.overtakers + evidence).max(0.0);
        }
    }
}
