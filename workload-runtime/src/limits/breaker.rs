//! The `breaker` of one partition.

use std::collections::VecDeque;
use std::time::Duration;

use super::partition::Memory;
use super::run_times::RunTimes;
use super::{Claim, FinishedRun};
use crate::clock::{Nanos, nanos};
use crate::config::BreakerOptions;
use crate::effect::Effect;
use crate::error::Label;
use crate::judgement::{Downstream, Judgement};
use crate::report::IncidentKind;

/// It looks at this many calls, or at `min_calls` if that is more. A call counts for `WINDOW`, or until
/// one is served.
const CALLS: usize = 100;
const WINDOW: Nanos = 60_000_000_000;
const TRIALS: u8 = 3;
/// A caller that makes several calls at once drops its trial when the others are refused. So each trial that is
/// dropped makes room for one more, up to this many.
const MOST_DROPPED: u8 = 64;

#[derive(Clone, Copy)]
pub(super) struct BreakerPlan {
    open_for: Nanos,
    /// `Nanos::MAX` is none, for both.
    slow: Nanos,
    timeout: Nanos,
    min_calls: u32,
    failure_percent: u8,
}

impl BreakerPlan {
    pub(super) fn new(options: BreakerOptions, timeout: Option<Duration>) -> Self {
        let BreakerOptions { open_for, min_calls, failure_percent, slow } = options;
        let [slow, timeout] = [slow, timeout].map(|it| it.map_or(Nanos::MAX, nanos));
        Self { open_for: nanos(open_for), slow, timeout, min_calls, failure_percent }
    }
}

pub(super) struct Breaker {
    state: State,
    run_times: RunTimes,
    is_reported_open: bool,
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
    trials_dropped: u8,
    last_trial: Nanos,
}

impl State {
    fn closed(since: Nanos) -> Self {
        Self::Closed(Closed { since, ..Closed::default() })
    }

    fn open(since: Nanos) -> Self {
        Self::Open(Open {
            since,
            trials_running: 0,
            trials_passed: 0,
            trials_dropped: 0,
            last_trial: since,
        })
    }
}

impl Closed {
    fn add(&mut self, plan: BreakerPlan, evidence: Evidence, now: Nanos) {
        let calls = CALLS.max(plan.min_calls as usize);
        self.recent.push_back((now, evidence));
        self.unserved += usize::from(evidence != Evidence::Served);
        self.in_a_row = if evidence == Evidence::Served { 0 } else { self.in_a_row + 1 };
        while let Some(&(ended, oldest)) = self.recent.front()
            && self.recent.len()
                > if now - ended > WINDOW { self.in_a_row.min(calls) } else { calls }
        {
            self.recent.pop_front();
            self.unserved -= usize::from(oldest != Evidence::Served);
        }
    }

    /// A call that was cut short has failed if it `is_too_long`, and else does not count.
    fn is_failing(&self, plan: BreakerPlan, is_too_long: impl Fn(Nanos) -> bool) -> bool {
        let served = self.recent.len() - self.unserved;
        let has_failed = |(_, evidence): &&(Nanos, Evidence)| match *evidence {
            Evidence::CutShort(ran) => is_too_long(ran),
            other => other == Evidence::Failed,
        };
        let is_enough = |failed: usize| {
            let calls = failed + served;
            100 * failed >= usize::from(plan.failure_percent) * calls
                && calls >= plan.min_calls as usize
        };
        is_enough(self.unserved) && is_enough(self.recent.iter().filter(has_failed).count())
    }
}

impl Open {
    /// A trial cannot pass without the calls that it makes, so those need no place of their own.
    fn is_part_of_trial(&self, claim: &Claim<'_>) -> bool {
        claim.ancestor_since > self.since
    }

    fn is_tried_by(&self, claim: &Claim<'_>) -> bool {
        claim.since > self.since && !self.is_part_of_trial(claim)
    }
}

impl Breaker {
    pub(super) fn new(now: Nanos) -> Self {
        Self { state: State::closed(now), run_times: RunTimes::default(), is_reported_open: false }
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// Its state, unless it is closed, or what opened it is too long ago to matter.
    #[inline]
    fn in_force(&self, plan: BreakerPlan, now: Nanos) -> Option<&Open> {
        let State::Open(open) = &self.state else { return None };
        let is_stale = now > open.since + plan.open_for + WINDOW && open.trials_running < TRIALS;
        (!is_stale).then_some(open)
    }

    /// When it lets this call through, if it is open.
    #[inline]
    pub(super) fn next_trial(
        &self,
        plan: BreakerPlan,
        claim: &Claim<'_>,
        now: Nanos,
    ) -> Option<Nanos> {
        let open = self.in_force(plan, now)?;
        // Trials that hang must not keep it open for good.
        let is_waiting_for_trials =
            open.trials_running.saturating_add(open.trials_passed) >= TRIALS + open.trials_dropped;
        let from = if is_waiting_for_trials { open.last_trial } else { open.since };
        (!open.is_part_of_trial(claim)).then_some(from + plan.open_for)
    }

    pub(super) fn acquire(&mut self, plan: BreakerPlan, claim: &Claim<'_>, now: Nanos) {
        let is_in_force = self.in_force(plan, now).is_some();
        self.run_times.began(claim.since);
        match &mut self.state {
            State::Open(_) if !is_in_force => self.state = State::closed(claim.since),
            State::Open(open) if open.is_tried_by(claim) => {
                open.trials_running = open.trials_running.saturating_add(1);
                open.last_trial = now;
            }
            _ => {}
        }
    }

    pub(super) fn release(&mut self, claim: &Claim<'_>) {
        self.run_times.ended(claim.since);
        if let State::Open(open) = &mut self.state
            && open.is_tried_by(claim)
        {
            open.trials_running = open.trials_running.saturating_sub(1);
        }
    }

    pub(super) fn learn(&mut self, plan: BreakerPlan, claim: &Claim<'_>, run: &FinishedRun) {
        if let Some(next) = self.next_state(plan, claim, run) {
            self.state = next;
        }
    }

    /// The incident, if it has opened or closed since the last call. A failed trial is no news.
    #[inline]
    pub(super) fn incident(&mut self, of: &Label, partition: Option<&str>) -> Option<Effect> {
        let is_open = self.is_open();
        if std::mem::replace(&mut self.is_reported_open, is_open) == is_open {
            return None;
        }
        let (kind, what) = match is_open {
            true => (IncidentKind::BreakerOpened, "has opened, since too many calls have failed"),
            false => (IncidentKind::BreakerClosed, "has closed"),
        };
        let partition = partition.map(|it| format!(" for {it:?}")).unwrap_or_default();
        Some(Effect::report(kind, format!("the breaker of {of}{partition} {what}")))
    }

    fn next_state(
        &mut self,
        plan: BreakerPlan,
        claim: &Claim<'_>,
        run: &FinishedRun,
    ) -> Option<State> {
        let (ran, now, judgement) = (run.ended - run.started, run.ended, run.report.judgement());
        if judgement == Judgement::SUCCESS {
            self.run_times.served(ran);
        }
        let too_long = self.run_times.too_long(plan.timeout);
        // A refusal further on may have taken its time there.
        let is_of_others = matches!(judgement, Judgement::Inconclusive | Judgement::Refused)
            && run.report.downstream != Downstream::Unknown;
        let evidence = match judgement {
            _ if ran > plan.slow && !is_of_others => Evidence::Failed,
            Judgement::SUCCESS | Judgement::Excused => Evidence::Served,
            Judgement::Is(_) => Evidence::Failed,
            Judgement::CutShort if ran > too_long => Evidence::CutShort(ran),
            Judgement::CutShort => {
                self.note_dropped(claim);
                return None;
            }
            Judgement::Inconclusive | Judgement::Refused => return None,
        };
        match &mut self.state {
            State::Closed(closed) if claim.since >= closed.since => {
                closed.add(plan, evidence, now);
                let earlier = now.saturating_sub(WINDOW).min(claim.since)..=claim.since;
                let is_known = !self.run_times.awaits_others(earlier);
                closed.is_failing(plan, |ran| is_known && ran > too_long).then(|| State::open(now))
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

    fn note_dropped(&mut self, claim: &Claim<'_>) {
        if let State::Open(open) = &mut self.state
            && open.is_tried_by(claim)
        {
            open.trials_dropped = (open.trials_dropped + 1).min(MOST_DROPPED);
        }
    }

    pub(super) fn memory(&self, plan: BreakerPlan, now: Nanos) -> Memory {
        match self.state {
            State::Closed(Closed { in_a_row: 1.., .. }) => Memory::Useful,
            _ if self.in_force(plan, now).is_some() => Memory::Needed,
            _ => Memory::None,
        }
    }
}
