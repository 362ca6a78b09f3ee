//! A workload's `breaker`, with a copy for each of its partitions.

use std::collections::VecDeque;

use super::limit::{
    Ahead, Claim, FinishedRun, Limit, LimitScope, Memory, NewPartition, Stated, Surroundings,
};
use super::run_times::RunTimes;
use crate::clock::{Nanos, nanos};
use crate::config::PipelinePlan;
use crate::effect::Effects;
use crate::error::{Cause, Obstacle};
use crate::index::{PartitionKey, WorkloadIndex};
use crate::judgement::Judgement;

/// It looks at this many calls, and needs `LEAST_CALLS` to open. A call counts for `WINDOW`, or until
/// one is served.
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
    timeout: Option<Nanos>,
    open: usize,
}

struct Breaker {
    workload: WorkloadIndex,
    state: State,
    run_times: RunTimes,
}

enum State {
    Closed(Closed),
    Open(Open),
}

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    Served,
    Failed,
    /// After this long, which seemed too long at the time.
    CutShort(Nanos),
}

#[derive(Default)]
struct Closed {
    /// Calls that arrived before this belong to an earlier state.
    since: Nanos,
    /// With the time at which each ended.
    recent: VecDeque<(Nanos, Evidence)>,
    /// How many of them were not served: in all, and since the last that was.
    unserved: usize,
    in_a_row: usize,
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
        Self::Closed(Closed { since, ..Closed::default() })
    }

    fn open(since: Nanos) -> Self {
        Self::Open(Open { since, trials_running: 0, trials_passed: 0, last_trial: since })
    }
}

impl Closed {
    fn add(&mut self, evidence: Evidence, now: Nanos) {
        self.recent.push_back((now, evidence));
        self.unserved += usize::from(evidence != Evidence::Served);
        self.in_a_row = if evidence == Evidence::Served { 0 } else { self.in_a_row + 1 };
        while let Some(&(ended, oldest)) = self.recent.front()
            && self.recent.len()
                > if now - ended > WINDOW { self.in_a_row.min(CALLS) } else { CALLS }
        {
            self.recent.pop_front();
            self.unserved -= usize::from(oldest != Evidence::Served);
        }
    }

    /// A call that was cut short has failed if it `is_too_long`, and else does not count.
    fn is_failing(&self, is_too_long: impl Fn(Nanos) -> bool) -> bool {
        let served = self.recent.len() - self.unserved;
        let has_failed = |(_, evidence): &&(Nanos, Evidence)| match *evidence {
            Evidence::CutShort(ran) => is_too_long(ran),
            other => other == Evidence::Failed,
        };
        let is_enough = |failed| failed >= served && failed + served >= LEAST_CALLS;
        is_enough(self.unserved) && is_enough(self.recent.iter().filter(has_failed).count())
    }
}

impl Open {
    /// A trial cannot pass without the calls that it makes, so those need no place of their own.
    fn is_part_of_trial(&self, claim: Claim<'_>) -> bool {
        claim.ancestor_since > self.since
    }

    fn is_tried_by(&self, claim: Claim<'_>) -> bool {
        claim.since > self.since && !self.is_part_of_trial(claim)
    }
}

impl Breakers {
    pub(super) fn open_in(&self, workload: WorkloadIndex) -> usize {
        self.workloads[workload].open
    }

    /// Its state and `open_for`, unless it is closed, or what opened it is too long ago to matter.
    #[inline]
    fn in_force(&self, partition: PartitionKey, now: Nanos) -> Option<(&Open, Nanos)> {
        let Breaker { workload, state: State::Open(open), .. } = &self.partitions[partition] else {
            return None;
        };
        let open_for = self.workloads[*workload].open_for?;
        let is_stale = now > open.since + open_for + WINDOW && open.trials_running < TRIALS;
        (!is_stale).then_some((open, open_for))
    }

    /// When it lets this call through, if it is open.
    #[inline]
    fn next_trial(&self, claim: Claim<'_>, now: Nanos) -> Option<Nanos> {
        let (open, open_for) = self.in_force(claim.partition, now)?;
        // Trials that hang must not keep it open for good.
        let is_waiting_for_trials =
            open.trials_running.saturating_add(open.trials_passed) >= TRIALS;
        let from = if is_waiting_for_trials { open.last_trial } else { open.since };
        (!open.is_part_of_trial(claim)).then_some(from + open_for)
    }

    fn set(&mut self, partition: PartitionKey, new: State) {
        let Breaker { workload, state, .. } = &mut self.partitions[partition];
        let count = |state: &State| usize::from(matches!(state, State::Open(_)));
        let open = &mut self.workloads[*workload].open;
        *open = *open + count(&new) - count(state);
        *state = new;
    }
}

impl Breaker {
    fn new(workload: WorkloadIndex) -> Self {
        Self { workload, state: State::closed(0), run_times: RunTimes::default() }
    }

    /// Returns the state that it must go into.
    fn learn(
        &mut self,
        claim: Claim<'_>,
        run: &FinishedRun,
        timeout: Option<Nanos>,
    ) -> Option<State> {
        let (ran, now, judgement) = (run.ended - run.started, run.ended, run.report.judgement());
        if judgement == Judgement::SUCCESS {
            self.run_times.served(ran);
        }
        let too_long = self.run_times.too_long(timeout);
        let evidence = match judgement {
            Judgement::SUCCESS | Judgement::Excused => Evidence::Served,
            Judgement::Is(_) => Evidence::Failed,
            Judgement::CutShort if ran > too_long => Evidence::CutShort(ran),
            Judgement::CutShort | Judgement::Inconclusive | Judgement::Refused => return None,
        };
        match &mut self.state {
            State::Closed(closed) if claim.since >= closed.since => {
                closed.add(evidence, now);
                let earlier = now.saturating_sub(WINDOW).min(claim.since)..=claim.since;
                let is_known = !self.run_times.awaits_others(earlier);
                closed.is_failing(|ran| is_known && ran > too_long).then(|| State::open(now))
            }
            State::Open(open) if claim.since > open.since && evidence != Evidence::Served => {
                Some(State::open(now))
            }
            State::Open(open) if open.is_tried_by(claim) => {
                open.trials_passed += 1;
                (open.trials_passed == TRIALS).then(|| State::closed(now))
            }
            _ => None,
        }
    }
}

impl Limit for Breakers {
    const SCOPE: LimitScope = LimitScope::Partition;

    fn new(_: &Surroundings, plan: &PipelinePlan) -> Self {
        let partitions = (0..plan.workloads.len()).map(WorkloadIndex::new).map(Breaker::new);
        let workloads = vec![Workload::default(); plan.workloads.len()];
        let mut breakers = Self { partitions: partitions.collect(), workloads };
        breakers.tune(plan, 0);
        breakers
    }

    fn tune(&mut self, plan: &PipelinePlan, now: Nanos) {
        for (workload, own) in self.workloads.iter_mut().zip(&plan.workloads) {
            workload.open_for = own.breaker.map(nanos);
            workload.timeout = own.quotas.timeout.or(plan.quotas.timeout).map(nanos);
        }
        for key in (0..self.partitions.len()).map(PartitionKey::new) {
            if !self.learns_from(self.partitions[key].workload) {
                self.set(key, State::closed(now));
                self.partitions[key].run_times = RunTimes::default();
            }
        }
    }

    fn applies_to(&self, workload: WorkloadIndex, _: Stated) -> bool {
        self.learns_from(workload)
    }

    #[inline]
    fn check(&self, claim: Claim<'_>, now: Nanos) -> Result<(), Obstacle> {
        match self.next_trial(claim, now) {
            Some(at) if at > now => Err(Obstacle::Breaker),
            _ => Ok(()),
        }
    }

    fn room_at(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<(Nanos, Obstacle)> {
        Some((self.next_trial(claim, now)?, Obstacle::Breaker))
    }

    fn refusal(&self, claim: Claim<'_>, _: Ahead, now: Nanos) -> Option<Cause> {
        self.check(claim, now).err().map(|_| Cause::BreakerOpen)
    }

    #[inline]
    fn acquire(&mut self, claim: Claim<'_>, now: Nanos) {
        if !self.learns_from(claim.workload) {
            return;
        }
        let is_in_force = self.in_force(claim.partition, now).is_some();
        let Breaker { state, run_times, .. } = &mut self.partitions[claim.partition];
        run_times.began(claim.since);
        match state {
            State::Open(_) if !is_in_force => self.set(claim.partition, State::closed(claim.since)),
            State::Open(open) if open.is_tried_by(claim) => {
                open.trials_running = open.trials_running.saturating_add(1);
                open.last_trial = now;
            }
            _ => {}
        }
    }

    #[inline]
    fn release(&mut self, claim: Claim<'_>, _: Nanos) {
        if !self.learns_from(claim.workload) {
            return;
        }
        let Breaker { state, run_times, .. } = &mut self.partitions[claim.partition];
        run_times.ended(claim.since);
        if let State::Open(open) = state
            && open.is_tried_by(claim)
        {
            open.trials_running = open.trials_running.saturating_sub(1);
        }
    }

    #[inline]
    fn learns_from(&self, workload: WorkloadIndex) -> bool {
        self.workloads[workload].open_for.is_some()
    }

    fn learn(&mut self, claim: Claim<'_>, run: &FinishedRun, _: &mut Effects) {
        let timeout = self.workloads[claim.workload].timeout;
        if self.learns_from(claim.workload)
            && let Some(next) = self.partitions[claim.partition].learn(claim, run, timeout)
        {
            self.set(claim.partition, next);
        }
    }

    fn open(&mut self, new: &NewPartition<'_>, _: &mut Effects) {
        if let Some(Breaker { workload, state: State::Open(_), .. }) =
            new.put(&mut self.partitions, Breaker::new(new.workload))
        {
            self.workloads[workload].open -= 1;
        }
    }

    fn memory(&self, partition: PartitionKey, now: Nanos) -> Memory {
        match &self.partitions[partition].state {
            State::Closed(Closed { in_a_row: 1.., .. }) => Memory::Useful,
            _ if self.in_force(partition, now).is_some() => Memory::Needed,
            _ => Memory::None,
        }
    }
}
