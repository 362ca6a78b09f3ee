//! Tells the requests that a limit has let in from those that it, or its lowering, came too late for.

use super::cohorts::Ended;

/// A request overtakes a backlog if it takes under this part of the time that the backlog has lasted.
const OVERTAKING: f64 = 1.0 / 3.0;
/// So many of those show that the backlog is in no queue. On shared cores one or two are just cheap.
const ENOUGH_OVERTAKERS: f64 = 4.0;

/// The requests in flight that have started under the limit since some time.
///
/// The count is never too high, so it holds nothing back wrongly. It is too low if an older request has the
/// same time, or if a route leaves with older ones. That ends when none is left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Newer {
    since: f64,
    count: usize,
}

impl Newer {
    pub fn new(now: f64) -> Self {
        Self { since: now, count: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn started(&mut self) {
        self.count += 1;
    }

    pub fn route_left(&mut self, in_flight: usize) {
        self.count = self.count.saturating_sub(in_flight);
    }

    /// Says whether it was one of them.
    pub fn ended(&mut self, ended: &Ended) -> bool {
        let is_newer = ended.is_known && ended.started >= self.since;
        self.count = self.count.saturating_sub(is_newer.into());
        is_newer
    }
}

/// The older requests. They count against the limit, unless newer ones are answered while they stay.
#[derive(Debug)]
pub(super) struct Backlog {
    newer: Newer,
    overtakers: f64,
}

impl Backlog {
    pub fn new(now: f64) -> Self {
        Self { newer: Newer::new(now), overtakers: 0.0 }
    }

    pub fn is_overtaken(&self) -> bool {
        self.overtakers >= ENOUGH_OVERTAKERS
    }

    /// How many of those in flight count against the limit.
    pub fn counted(&self, in_flight: usize) -> usize {
        if self.is_overtaken() { self.newer.count } else { in_flight }
    }

    pub fn started(&mut self) {
        self.newer.started();
    }

    pub fn route_left(&mut self, in_flight: usize) {
        self.newer.route_left(in_flight);
    }

    pub fn ended(&mut self, ended: &Ended, now: f64) {
        if self.newer.ended(ended) && !self.is_overtaken() {
            let is_quick = now - ended.started < OVERTAKING * (now - self.newer.since);
            let evidence = if ended.is_answered && is_quick { 1.0 } else { -0.5 };
            self.overtakers = (self.overtakers + evidence).max(0.0);
        }
    }
}
