//! A workload's `breaker`, with a copy for each of its partitions.

use std::collections::VecDeque;

use super::limit::{Ahead, Claim, Limit, NewPartition, Run, Scope, Surroundings};
use crate::clock::{Nanos, nanos};
use crate::config::PipelinePlan;
use crate::effect::Effects;
use crate::error::{Cause, Obstacle};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::limit::Judgement;

/// It looks at this many calls, if they ended within `WINDOW`, and needs `LEAST_CALLS` to open.
const CALLS: usize = 100;
const WINDOW: Nanos = 60_000_000_000;
const LEAST_CALLS: usize = 20;
const TRIALS: u8 = 3;

pub(super) struct Breakers {
    partitions: Vec<Breaker>,
    workloads: Vec<Workload>,
}

#[derive(Clone, Default)]
struct Workload {
    /// `None` if it has no breaker.
    open_for: Option<Nanos>,
    open: usize,
}

struct Breaker {
    workload: WorkloadIndex,
    state: State,
}

enum State {
    /// Calls that arrived before `since` belong to an earlier state.
    Closed {
        since: Nanos,
        recent: VecDeque<(Nanos, bool)>,
        failures: usize,
    },
    Open(Open),
}

/// Once `open_for` has passed, the calls that arrive are trials.
struct Open {
    since: Nanos,
    trials_running: u8,
    trials_passed: u8,
    last_trial: Nanos,
}

impl State {
    fn closed(since: Nanos) -> Self {
        Self::Closed { since, recent: VecDeque::new(), failures: 0 }
    }

    fn open(since: Nanos) -> Self {
        Self::Open(Open { since, trials_running: 0, trials_passed: 0, last_trial: since })
    }
}

impl Breakers {
    pub(super) fn open_in(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].open
    }

    /// When it lets the next call through, if it is open.
    #[inline]
    fn next_trial(&self, partition: PartitionKey) -> Option<Nanos> {
        let Breaker { workload, state: State::Open(open) } = &self.partitions[partition] else {
            return None;
        };
        // Trials that hang must not keep it open for good.
        let is_waiting_for_trials =
            open.trials_running.saturating_add(open.trials_passed) >= TRIALS;
        let from = if is_waiting_for_trials { open.last_trial } else { open.since };
        Some(from + self.workloads[*workload].open_for?)
    }

    /// The open breaker for which this call is a trial.
    #[inline]
    fn tried_by(&mut self, claim: Claim<'_>) -> Option<&mut Open> {
        let State::Open(open) = &mut self.partitions[claim.partition].state else { return None };
        (claim.since > open.since).then_some(open)
    }

    fn set(&mut self, partition: PartitionKey, new: State) {
        let Breaker { workload, state } = &mut self.partitions[partition];
        let count = |state: &State| usize::from(matches!(state, State::Open(_)));
        let open = &mut self.workloads[*workload].open;
        *open = *open + count(&new) - count(state);
        *state = new;
    }
}

impl Limit for Breakers {
    const SCOPE: Scope = Scope::Partition;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let places = 0..plan.workloads.len();
        let closed =
            |place| Breaker { workload: WorkloadIndex::new(place), state: State::closed(0) };
        let workloads = vec![Workload::default(); places.len()];
        let mut breakers = Self { partitions: places.map(closed).collect(), workloads };
        breakers.tune(plan, 0);
        breakers
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        for (workload, plan) in self.workloads.iter_mut().zip(&plan.workloads) {
            workload.open_for = plan.breaker.map(nanos);
        }
        for key in (0..self.partitions.len()).map(PartitionKey::new) {
            if !self.learns_from(self.partitions[key].workload) {
                self.set(key, State::closed(now));
            }
        }
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        match self.next_trial(claim.partition) {
            Some(at) if at > now => Err(Obstacle::Breaker),
            _ => Ok(()),
        }
    }

    fn room_at(&self, claim: Claim<'_>, _: Ahead, _: Nanos) -> Option<(Nanos, Obstacle)> {
        Some((self.next_trial(claim.partition)?, Obstacle::Breaker))
    }

    fn refusal(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<Cause> {
        self.check(claim, now).err().map(|_| Cause::BreakerOpen)
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        if let Some(open) = self.tried_by(claim) {
            (open.trials_running, open.last_trial) = (open.trials_running.saturating_add(1), now);
        }
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        if let Some(open) = self.tried_by(claim) {
            open.trials_running = open.trials_running.saturating_sub(1);
        }
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.workloads[workload].open_for.is_some()
    }

    fn learn(&mut self, claim: Claim<'_>, run: &Run, _: &mut Effects) {
        let has_failed = match run.report.judgement() {
            _ if !self.learns_from(claim.workload) => return,
            Judgement::Left => return,
            Judgement::SUCCESS | Judgement::Excused => false,
            Judgement::Is(_) => true,
        };
        let next = match &mut self.partitions[claim.partition].state {
            State::Closed { since, recent, failures } if claim.since >= *since => {
                let is_old = |(at, _): &(Nanos, _)| run.ended - at > WINDOW;
                while recent.len() >= CALLS || recent.front().is_some_and(is_old) {
                    *failures -= recent.pop_front().map_or(0, |(_, failed)| usize::from(failed));
                }
                recent.push_back((run.ended, has_failed));
                *failures += usize::from(has_failed);
                let opens = recent.len() >= LEAST_CALLS && 2 * *failures >= recent.len();
                opens.then(|| State::open(run.ended))
            }
            State::Open(open) if claim.since > open.since && has_failed => {
                Some(State::open(run.ended))
            }
            State::Open(open) if claim.since > open.since => {
                open.trials_passed += 1;
                (open.trials_passed == TRIALS).then(|| State::closed(run.ended))
            }
            _ => None,
        };
        next.into_iter().for_each(|next| self.set(claim.partition, next));
    }

    fn open(&mut self, new: &NewPartition<'_>, _: &mut Effects) {
        let fresh = Breaker { workload: new.workload, state: State::closed(0) };
        if let Some(Breaker { workload, state: State::Open(_) }) =
            new.put(&mut self.partitions, fresh)
        {
            self.workloads[workload].open -= 1;
        }
    }

    /// One that nobody has tried for a long time is as good as unknown.
    fn remembers(&self, partition: PartitionKey, now: Nanos) -> bool {
        self.next_trial(partition).is_some_and(|at| at + WINDOW > now)
    }
}
