//! `timeout`: running work that must be told when its time is up.
//!
//! A future is woken, and ends itself if it is still pending at its next poll. A closure's outcome is
//! settled on time, though it keeps its slot until it returns.

use std::collections::BTreeSet;
use std::task::Waker;
use std::time::Duration;

use super::entry::Payload;
use super::{Admission, BATCH, Section};
use crate::clock::{Nanos, nanos};
use crate::config::PipelinePlan;
use crate::effect::Effect;
use crate::error::{Cause, Error};
use crate::index::{EntryKey, WorkloadIndex};
use crate::judgement::{Judgement, Outcome, RunReport};
use crate::report::Reason;
use crate::task::{Job, WorkId};

#[derive(Default)]
pub(super) struct Timeouts {
    /// For each workload, the shorter of its own and its pipeline's.
    allowed: Vec<Option<Nanos>>,
    /// The same among those that are only observed.
    observed: Vec<Option<Nanos>>,
    watched: BTreeSet<(Nanos, EntryKey)>,
}

impl Timeouts {
    /// Work that is running keeps the time-out that it started with.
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

    pub(super) fn apply_to(&self, workload: WorkloadIndex) -> bool {
        self.allowed[workload].or(self.observed[workload]).is_some()
    }

    #[inline]
    pub(super) fn would_have_passed(&self, workload: WorkloadIndex, ran: Nanos) -> bool {
        self.observed[workload].is_some_and(|allowed| ran >= allowed)
    }

    #[inline]
    pub(super) fn due(&self, workload: WorkloadIndex, started: Nanos) -> Option<Nanos> {
        self.allowed[workload].map(|allowed| started + allowed)
    }

    #[inline]
    pub(super) fn next_due(&self) -> Nanos {
        self.watched.first().map_or(Nanos::MAX, |(due, _)| *due)
    }

    fn forget(&mut self, due: Nanos, key: EntryKey) {
        self.watched.remove(&(due, key));
    }
}

impl Admission {
    /// Has a running future woken at `due`.
    pub(crate) fn wake_at(&mut self, s: &mut Section, id: WorkId, due: Nanos, waker: Waker) {
        let outdated = std::mem::replace(&mut self.entries[id.key].payload, Payload::Waker(waker));
        if let Payload::Waker(outdated) = outdated {
            s.effects.push(Effect::Discard(Box::new(outdated)));
        }
        self.watch_until(s, id.key, due);
    }

    /// Keeps what it takes to fail a closure while that runs.
    pub(super) fn fail_at(&mut self, s: &mut Section, key: EntryKey, due: Nanos, job: &mut Job) {
        self.entries[key].extras().on_failure = Some(job.split());
        self.watch_until(s, key, due);
    }

    pub(super) fn watch_until(&mut self, s: &mut Section, key: EntryKey, due: Nanos) {
        if let Some(earlier) = self.entries[key].extras().due.replace(due) {
            self.timeouts.forget(earlier, key);
        }
        self.timeouts.watched.insert((due, key));
        self.alarm.want(due, &mut s.effects);
    }

    pub(super) fn stop_watching(&mut self, s: &mut Section, key: EntryKey) {
        let entry = &mut self.entries[key];
        let Some(due) = entry.extras.as_mut().and_then(|it| it.due.take()) else { return };
        self.timeouts.forget(due, key);
        if let Payload::Waker(_) = entry.payload {
            s.effects.push(Effect::Discard(Box::new(entry.take_payload())));
        }
    }

    pub(super) fn time_out_runs(&mut self, s: &mut Section) {
        for _ in 0..BATCH {
            let Some(&(due, key)) = self.timeouts.watched.first().filter(|it| it.0 <= s.now) else {
                return;
            };
            self.timeouts.forget(due, key);
            match self.entries[key].take_payload() {
                Payload::Waker(waker) => s.effects.push(Effect::Wake(waker)),
                _ => self.time_out_closure(s, key, due),
            }
        }
    }

    fn time_out_closure(&mut self, s: &mut Section, key: EntryKey, due: Nanos) {
        let error = self.time_out(s, key, due);
        let job = self.entries[key].extras().on_failure.take();
        self.fail(s, job.expect("a closure times out once"), error);
    }

    /// Gives running work its outcome. It keeps its slot.
    pub(super) fn time_out(&mut self, s: &mut Section, key: EntryKey, due: Nanos) -> Error {
        let report = RunReport::default().or(Judgement::Is(Outcome::Overload));
        self.conclude(s, key, report, Reason::TimedOut);
        let entry = &self.entries[key];
        self.error(s, &entry.request, Cause::TimedOut(Duration::from_nanos(due - entry.started)))
    }
}
