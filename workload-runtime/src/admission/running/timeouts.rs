//! Work with a slot that must be told when a time has come: its `timeout`, or its turn under a rate.
//!
//! A future is woken, and ends itself if it is still pending at its next poll. A closure's outcome is
//! settled on time, though it keeps its slot until it returns.

use std::collections::BTreeSet;

use super::Running;
use crate::admission::entry::Payload;
use crate::admission::{Section, Shared};
use crate::clock::{Nanos, nanos};
use crate::config::PipelinePlan;
use crate::effect::Effect;
use crate::index::{EntryKey, WorkloadIndex};
use crate::limits::CATCH_UP;

#[derive(Default)]
pub(super) struct Timeouts {
    /// For each workload, the shorter of its own and its pipeline's.
    allowed: Vec<Option<Nanos>>,
    /// The same among those that are only observed.
    observed: Vec<Option<Nanos>>,
    watched: BTreeSet<(Nanos, EntryKey)>,
}

impl Timeouts {
    pub(super) fn tune(&mut self, plan: &PipelinePlan) {
        let shortest = |is_observed: bool| {
            let of_pipeline = plan.quotas.timeout.filter(|_| plan.is_observed == is_observed);
            let own = plan
                .workloads
                .iter()
                .map(|it| it.quotas.timeout.filter(|_| it.is_observed == is_observed));
            own.map(|own| own.into_iter().chain(of_pipeline).min().map(nanos)).collect()
        };
        (self.allowed, self.observed) = (shortest(false), shortest(true));
    }

    #[inline]
    pub(super) fn would_have_passed(&self, workload: WorkloadIndex, ran: Nanos) -> bool {
        self.observed[workload].is_some_and(|allowed| ran >= allowed)
    }
}

/// When a future that has its slot may start under its rates.
pub(crate) enum RateTurn {
    Now,
    /// It has been given a time already, which is yet to come.
    Pending,
    /// It must be given this one. If that `is_new`, it must be reserved too.
    At {
        time: Nanos,
        is_new: bool,
    },
}

impl Running {
    #[inline]
    pub(crate) fn has_observed_timeout(&self, workload: WorkloadIndex) -> bool {
        self.timeouts.observed[workload].is_some()
    }

    #[inline]
    pub(crate) fn times_out_at(&self, workload: WorkloadIndex, started: Nanos) -> Option<Nanos> {
        self.timeouts.allowed[workload].map(|allowed| started + allowed)
    }

    #[inline]
    pub(crate) fn next_due(&self) -> Nanos {
        self.timeouts.watched.first().map_or(Nanos::MAX, |(due, _)| *due)
    }

    pub(crate) fn pop_due(&mut self, now: Nanos) -> Option<(Nanos, EntryKey)> {
        (self.next_due() <= now).then(|| self.timeouts.watched.pop_first())?
    }

    pub(crate) fn watch_until(
        &mut self,
        p: &mut Shared,
        s: &mut Section,
        key: EntryKey,
        due: Nanos,
    ) {
        if let Some(earlier) = p.entries[key].extras().due.replace(due) {
            self.timeouts.watched.remove(&(earlier, key));
        }
        self.timeouts.watched.insert((due, key));
        p.alarm.want(due, &mut s.effects);
    }

    pub(crate) fn stop_watching(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey) {
        let entry = &mut p.entries[key];
        let Some(due) = entry.extras.as_mut().and_then(|it| it.due.take()) else { return };
        self.timeouts.watched.remove(&(due, key));
        if let Payload::Waker(_) = entry.payload {
            s.effects.push(Effect::Discard(Box::new(entry.take_payload())));
        }
    }

    /// Keeps futures to their rates when they are polled long after they got their slots.
    pub(crate) fn rate_turn(&mut self, p: &mut Shared, s: &mut Section, key: EntryKey) -> RateTurn {
        let entry = &p.entries[key];
        if entry.due().is_some_and(|due| due > s.now) {
            return RateTurn::Pending;
        }
        let Some(times) = p.limits.start_times(&entry.request.claim(), s.now) else {
            self.stop_watching(p, s, key);
            return RateTurn::Now;
        };
        // One that has come on time keeps its place, though the one before it was late.
        let is_new = entry.due().is_none_or(|due| s.now - due > CATCH_UP);
        RateTurn::At { time: if is_new { times.free } else { times.next }, is_new }
    }
}
